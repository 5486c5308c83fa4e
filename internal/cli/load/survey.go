package load

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/ingest/parquetfile"
)

// liveFor is how long after its last change a log's writer may still be about to finish a record.
const liveFor = time.Hour

func (l *loader) surveyFiles(ctx context.Context) error {
	l.survey = l.NewSurvey(l.tables[0])
	var notes []string
	err := l.pass(ctx, "reading", func(f *file, r *records) error {
		l.survey.AddHeader(r.Reader)
		if typed, ok := r.Reader.(*parquetfile.Reader); ok && l.tables[0] == nil {
			if err := l.survey.AddColumns(typed.Columns()); err != nil {
				return err
			}
		}
		ending, err := l.surveyFile(ctx, f, r)
		for _, note := range append(r.Notes(), ending...) {
			notes = append(notes, f.name+": "+note)
		}
		return err
	})
	for _, note := range notes {
		l.console.Note(note)
	}
	return err
}

// surveyFile also finds where the file's rows end: before a closing total, or a record that is still being written.
func (l *loader) surveyFile(ctx context.Context, f *file, r *records) (notes []string, err error) {
	var count int64
	var total *format.Total
	add := func(record *format.Record) {
		if count++; count == 1 {
			f.first = l.newChain().hash(record)
		}
		if l.Dialect == nil || l.Dialect.Infers() {
			l.survey.Add(record)
		}
	}
	err = r.each(func(record *format.Record) error {
		if total != nil {
			add(&total.Row)
		}
		if total = nil; l.beingWritten(f, record) {
			f.end = count + 1
			notes = append(notes, fmt.Sprintf("line %d seems to be still being written, and is left for the next load; if it is not, end it", record.Line))
		} else if total = format.NewTotal(r.Reader, record); total == nil {
			add(record)
		}
		return nil
	})
	if err != nil || total == nil {
		return notes, err
	}
	f.end = count + 1
	err = l.reread(ctx, f, func(record *format.Record) error {
		total.Add(record)
		return nil
	})
	note := "line %d is the total of the rows above it, and is not stored: %s. If it is a row, move it up"
	if !total.SumsUp() {
		f.end, note = 0, "line %d is called a total but is not the sum of the rows above it, so it is stored as a row: %s"
		add(&total.Row)
	}
	return []string{fmt.Sprintf(note, total.Row.Line, refusal.Excerpt(total.Row.Raw))}, err
}

// beingWritten needs proof, since many a finished file has no last line end.
func (l *loader) beingWritten(f *file, last *format.Record) bool {
	if last.End == format.Ended || f.spooled {
		return false
	}
	if l.Dialect != nil && last.End == format.CutShort && f.live {
		return true
	}
	// In this order, a writer that has just closed the file is not missed.
	path, _ := filepath.Abs(f.path)
	if path, err := filepath.EvalSymlinks(path); err == nil && l.written()[path] {
		return true
	}
	info, err := os.Stat(f.path)
	return err == nil && info.Size() > f.size
}
