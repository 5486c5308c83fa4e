// Package load puts files into a table through a server.
//
// It reads each file three times, holding little of it: to learn its types and
// spellings, to check every row, and to send it. So a bad row anywhere stores
// nothing, although the rows go in batches. The batches are numbered in a stream
// that is named after the file's content, so a second load stores no row twice.
package load

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/format"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/schema/statement"
)

// Options are the flags of hitherto load.
type Options struct {
	Table string
	// Source names the source of all rows; SourceColumn is where each row names its own.
	Source, SourceColumn string
	TimeColumn           string
	Key                  []string
	Shared               bool
	Format               format.Format
	Set                  []Setting
	Times                format.Times
	Quarantine           bool
	// Again loads files even if they were loaded before.
	Again bool
	// BatchBytes is how much of a file goes in one upload; 0 means 8 MiB.
	BatchBytes int
}

// Setting gives a column one value in all rows. In it, {stem} stands for the file's name.
type Setting struct{ Column, Value string }

// Console is the person who runs the load.
type Console interface {
	Stdin() io.Reader
	Note(text string)
	// Progress starts a pass over so many bytes. They are written to the result as they are read.
	Progress(what string, total int64) io.WriteCloser
}

// Totals counts records. Read is always Stored plus Rejected.
type Totals struct {
	Read, Stored, Rejected int64
	// Earlier is how many of those read an earlier load had dealt with.
	Earlier int64
}

type loader struct {
	Options
	client  *client.Client
	console Console
	files   []*file

	survey *format.Survey
	table  *schema.Table
	styles map[int]format.Style
	// salt sets this load's streams apart from those of other tables and options.
	salt   string
	began  time.Time
	totals Totals
}

// Run loads files, of which "-" is standard input. With an error, the totals say what was stored before it.
func Run(ctx context.Context, c *client.Client, paths []string, options Options, console Console) (Totals, error) {
	l := &loader{Options: options, client: c, console: console, began: time.Now()}
	defer l.closeFiles()
	err := l.run(ctx, paths)
	if err != nil && ctx.Err() != nil {
		err = interrupted{ctx.Err(), l.resumeAdvice()}
	}
	return l.totals, err
}

// interrupted stands in for the error of whichever request or read the user's signal cut short.
type interrupted struct {
	cause  error
	advice string
}

func (e interrupted) Error() string { return "the load was interrupted\n" + e.advice }
func (e interrupted) Unwrap() error { return e.cause }

func (l *loader) resumeAdvice() string {
	if l.Again {
		return "Some rows may be stored. A load with --again does not resume, but starts from the first row"
	}
	return "Run the same command again to resume"
}

func (l *loader) run(ctx context.Context, paths []string) error {
	// Asking first means that a server that is away costs no pass over the files.
	existing, err := l.fetchTable(ctx)
	if err != nil {
		return err
	}
	if err := l.openFiles(paths); err != nil {
		return err
	}
	if err := l.surveyFiles(ctx, existing); err != nil {
		return err
	}
	if l.table = existing; existing == nil {
		l.table, err = l.inferTable()
	} else {
		err = l.checkFlags()
	}
	if err != nil {
		return err
	}
	if err := l.chooseStyles(); err != nil {
		return err
	}
	latest, err := l.checkFiles(ctx)
	if err != nil {
		return fmt.Errorf("%w\nNothing was stored", err)
	}
	if existing == nil {
		if err := l.createTable(ctx); err != nil {
			return err
		}
	}
	if l.salt = fmt.Sprint(l.table.ID, l.BatchBytes); l.Again {
		l.salt += rand.Text()
	}
	if err := l.sendFiles(ctx); err != nil {
		return err
	}
	return l.vouch(ctx, latest)
}

// fetchTable returns nil if there is no such table.
func (l *loader) fetchTable(ctx context.Context) (*schema.Table, error) {
	t, err := l.client.Table(ctx, l.Table)
	if refused, ok := errors.AsType[*client.Error](err); ok && refused.Status == http.StatusNotFound {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return statement.ParseTable(t.Definition, schema.TableID(t.ID), 0)
}

func (l *loader) createTable(ctx context.Context) error {
	created, err := l.client.Exec(ctx, l.table.SQL())
	if err != nil {
		return err
	}
	l.table.ID = schema.TableID(created.Snapshot.Seq)
	l.console.Note(describe(l.table))
	return nil
}

// streamFor returns the name of the stream for content that is described by parts.
func (l *loader) streamFor(parts ...string) string {
	return fmt.Sprintf("load-%.16x", sha256.Sum256(fmt.Appendf(nil, "%q %q", l.salt, parts)))
}
