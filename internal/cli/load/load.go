// Package load puts files into a table through a server.
//
// It checks every row before it sends the first, so a bad row anywhere stores nothing, although the rows go in batches.
// Each batch is committed with a digest of the file's records up to there,
// so a later load stores only those that follow.
//
// Mostly it parses each row once. It takes types and spellings from the first records, and then in one pass surveys all
// of them, checks them, and stashes them as typed batches. If the survey ends up elsewhere, it checks them again.
package load

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/fileinfo"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Options are the flags of hitherto load.
type Options struct {
	ingest.Options
	// Format is for files that are not logs, and so have no Dialect. Parquet says that they must all be Parquet.
	Format     format.Format
	Parquet    bool
	Quarantine bool
	// Again loads files even if they were loaded before.
	Again    bool
	Priority client.Priority
	// BatchBytes is about the size of one upload; 0 means 8 MiB.
	BatchBytes int
	// restoring leaves recency alone.
	restoring bool
}

// Console is the person who runs the load.
type Console interface {
	Stdin() io.Reader
	Note(text string)
	// Progress starts a pass over so many bytes. They are added as they are read.
	Progress(what string, total int64) (add func(int64), end func())
}

// Totals counts records.
type Totals struct {
	ingest.Counts
	// Earlier is how many of those read an earlier load had dealt with.
	Earlier int64
	// Late is how many of the rows now stored are from before their source's recency.
	Late int64
	// Superseded is how many of them have not replaced a row with a later time.
	Superseded int64
}

type loader struct {
	// Options are those that were given, and the source that was chosen.
	Options
	given   Options
	client  *client.Client
	console Console
	files   []*file
	// written is fileinfo.BeingWritten, which is asked at most once.
	written func() map[string]bool

	survey *format.Survey
	// tables are in the order of TableNames, so the records go to the first.
	// existing has nil for those that are to be made.
	tables, existing []*schema.Table
	converter        *ingest.Converter
	// idle has the packers that are between two blocks.
	idle    []*packer
	stash   stash
	buffers [2][]byte
	// refilled is set if the first table may have the rows of an earlier one of its name.
	refilled bool
	// copies holds what the server knows of the files with each first record.
	copies map[string][]copyStream
	began  time.Time
	totals Totals
}

// Run loads files, of which "-" is standard input. With an error, the totals say what was stored before it.
func Run(ctx context.Context, c *client.Client, paths []string, options Options, console Console) (Totals, error) {
	l := &loader{
		Options: options, given: options, client: c, console: console, copies: map[string][]copyStream{},
		began: time.Now(),
	}
	l.written = sync.OnceValue(fileinfo.BeingWritten)
	defer l.closeFiles()
	err := l.run(ctx, paths)
	if refused, ok := errors.AsType[*ingest.OptionError](err); ok {
		flag := "--" + strings.ReplaceAll(refused.Option, "_", "-")
		err = errors.New(strings.Replace(err.Error(), refused.Error(), flag+": "+refused.Cause.Error(), 1))
	}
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
	if err := l.fetchTables(ctx); err != nil {
		return err
	}
	if err := l.noteRefill(ctx); err != nil {
		return err
	}
	if err := l.openFiles(paths); err != nil {
		return err
	}
	latest, err := l.checkAndCreate(ctx)
	if err != nil {
		return err
	}
	if l.existing[0] == nil && !l.tables[0].Keyed() {
		err = l.markDigested(ctx)
	}
	if err == nil {
		err = l.sendFiles(ctx)
	}
	if err == nil && !l.restoring {
		err = l.vouch(ctx, latest)
	}
	if _, unreachable := errors.AsType[*url.Error](err); unreachable {
		return err
	}
	// Each batch is refused once a table is gone, but that may be after the last,
	// and is the cause of whatever else failed.
	if dropped := l.droppedTable(ctx); dropped != nil {
		if dropped == l.tables[0] {
			l.totals = Totals{}
		}
		return fmt.Errorf("table %s was dropped during the load, and the rows that had been stored went with it\n"+
			"Run the same command again to load them all", dropped.Name)
	}
	return err
}

// checkFiles finds the tables that the files need, and checks every row. It returns the latest time of each source.
func (l *loader) checkFiles(ctx context.Context) (latest ingest.Latest, err error) {
	// Whatever fails on the strength of the sample is left for a pass of its own, since a later value may mend it.
	var c *checker
	if sample, err := l.sampleFiles(ctx); err == nil {
		if _, err := l.prepare(sample); err == nil {
			c = l.newChecker()
		}
	}
	survey, notes, err := l.surveyFiles(ctx, c)
	if err != nil && c != nil {
		c = nil
		survey, notes, err = l.surveyFiles(ctx, nil)
	}
	guess := l.converter
	if l.note(notes); err != nil {
		return nil, err
	}
	notes, err = l.prepare(survey)
	if l.note(notes); err != nil {
		return nil, err
	}
	if c == nil || !guess.Agrees(l.converter) || slices.ContainsFunc(l.files, func(f *file) bool { return f.end > 0 }) {
		c = l.newChecker()
		err = l.pass(ctx, "checking", func(f *file, r *records) error { return c.checkFile(ctx, f, r) })
	}
	if err == nil {
		latest, err = c.conclude(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("%w\nNothing was stored", err)
	}
	return latest, nil
}

func (l *loader) note(notes []string) {
	for _, note := range notes {
		l.console.Note(note)
	}
}

// prepare chooses the source, the tables and the converter by a survey, whatever an earlier one has chosen.
func (l *loader) prepare(survey *format.Survey) (notes []string, err error) {
	l.Options, l.tables, l.survey = l.given, slices.Clone(l.existing), survey
	notes = l.chooseSource()
	if err := l.defineTables(); err != nil {
		return notes, err
	}
	l.orderRotations()
	converter, learnt, err := l.newConverter()
	l.converter = converter
	return append(notes, learnt...), err
}

func (l *loader) newConverter() (c *ingest.Converter, notes []string, err error) {
	if c, err = ingest.NewConverter(l.Options.Options, l.tables, l.client); err != nil {
		return nil, nil, err
	}
	notes, err = c.Learn(l.survey)
	return c, notes, err
}
