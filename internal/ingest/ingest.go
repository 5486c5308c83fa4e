// Package ingest turns records into the parts of an upload, for hitherto load and the agent alike.
//
// It chooses or infers the tables, fills in what the sender knows and the records do not, and checks
// each row as the server will. So every record becomes either a row that the server takes, or a reject.
// A log's record is a reject only if it is past a limit, or its table has no room for it.
package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/ingest/logs"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
)

// Options say how records become rows.
type Options struct {
	// Dialect is nil for a file of data rather than a log. Such a file has no pieces, and its rows get nothing added.
	Dialect *logs.Dialect
	// Table is "" for the format's own.
	Table string
	// Source is the sender's name. Without SourceColumn the upload must carry it, since the rows do not.
	Source string
	// SourceColumn is where each row names its own source. Source, if set, then stands in for localhost or no name.
	SourceColumn string
	// Host is the source of a log's records that name none, if Source is not set.
	Host       string
	TimeColumn string
	Key        []string
	// Shared leaves the source out of the key.
	Shared bool
	Set    []Setting
	Times  format.Times
	// Encoding is that of input with no byte order mark.
	Encoding charset.Encoding
}

// Setting gives a column one value in all rows. In it, {stem} stands for the file's name.
type Setting struct{ Column, Value string }

const stemMark = "{stem}"

// Settings returns Set as it applies to one file.
func (o Options) Settings(file string) []Setting {
	stem, _ := format.SplitName(filepath.ToSlash(file))
	filled := make([]Setting, len(o.Set))
	for i, s := range o.Set {
		filled[i] = Setting{s.Column, strings.ReplaceAll(s.Value, stemMark, stem)}
	}
	return filled
}

// UploadSource returns the source parameter for uploads, which is "" if the rows name their own.
func (o Options) UploadSource() string {
	if o.SourceColumn != "" {
		return ""
	}
	return o.Source
}

// Host returns this machine's short name, which is the default source.
func Host() (string, error) {
	name, err := os.Hostname()
	if err != nil {
		return "", fmt.Errorf("this machine's name is not known, so name a source: %w", err)
	}
	short, _, _ := strings.Cut(name, ".")
	return short, nil
}

func (o Options) is(name string) bool { return o.Dialect != nil && o.Dialect.Name() == name }

// infers reports whether the records name their own fields.
func (o Options) infers() bool { return o.Dialect == nil || o.Dialect.Infers() }

// Piece is whole records from one file, or from a command.
type Piece struct {
	File string
	// Offset and Line place the first byte of Text in the file. Lines count from 1.
	Offset, Line int64
	// Header is from Dialect.Header.
	Header, Text []byte
	// Owner is the file's owner.
	Owner string
	// Read is when the text was read. It places times that have no year,
	// and is the time of rows in a file that has none.
	Read time.Time
	// Before is the last time that came under the file's name, or zero if the file itself is to show that.
	// It places an hour that the clocks repeat.
	Before time.Time
	// Encoding is that of Text, which is as the file has it. Header is UTF-8.
	Encoding charset.Encoding
	// Whole is set if Text is all of a command's output, which is read as a file is.
	Whole bool
	// First and End narrow a Whole piece to some of its records, counted from 0. End is 0 for all the rest.
	First, End int
}

// FetchTable returns a table's definition, or nil if there is no such table.
func FetchTable(ctx context.Context, c *client.Client, name string) (*schema.Table, error) {
	t, err := c.Table(ctx, name)
	refused, ok := errors.AsType[*client.Error](err)
	if ok && refused.Status == http.StatusNotFound {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return statement.ParseTable(cmp.Or(t.Stored, t.Definition), schema.TableID(t.ID), 0)
}
