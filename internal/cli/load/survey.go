package load

import (
	"cmp"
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

// sampleFiles surveys the first records, which mostly show all that the rest would.
func (l *loader) sampleFiles(ctx context.Context) (*format.Survey, error) {
	survey, left := l.newSurvey(), l.batchBytes()/8
	for i := 0; i < len(l.files) && left >= 0; i++ {
		err := l.readFile(ctx, l.files[i], func(int64) {}, func(_ *file, r *records) error {
			if err := l.surveyHeader(survey, r); err != nil {
				return err
			}
			return r.each(func(record *format.Record) error {
				l.surveyRecord(survey, record)
				if left -= batchShare(record); left < 0 {
					return errEnough
				}
				return nil
			})
		})
		if err != nil {
			return nil, err
		}
	}
	return survey, nil
}

func (l *loader) newSurvey() *format.Survey { return l.given.NewSurvey(l.existing[0]) }

func (l *loader) surveyHeader(survey *format.Survey, r *records) error {
	survey.AddHeader(r.Reader)
	typed, ok := r.Reader.(*parquetfile.Reader)
	if ok && l.existing[0] == nil {
		return survey.AddColumns(typed.Columns())
	}
	return nil
}

func (l *loader) surveyRecord(survey *format.Survey, record *format.Record) {
	if l.Dialect == nil || l.Dialect.Infers() {
		survey.Add(record)
	}
}

// surveyFiles surveys all records, and checks them in the same pass unless c is nil.
func (l *loader) surveyFiles(ctx context.Context, c *checker) (survey *format.Survey, notes []string, err error) {
	survey = l.newSurvey()
	err = l.pass(ctx, "reading", func(f *file, r *records) (err error) {
		s := &surveying{loader: l, file: f, reader: r.Reader, into: survey}
		f.end, f.blockEnds = 0, nil
		switch err = l.surveyHeader(survey, r); {
		case err != nil:
		case c != nil:
			err = c.checkFile(ctx, f, r, s.begin)
		default:
			err = r.run(s.begin)
		}
		ending := ""
		if err == nil {
			ending, err = s.findEnd(ctx)
		}
		for _, note := range append(r.Notes(), ending) {
			if note != "" {
				notes = append(notes, f.name+": "+note)
			}
		}
		return err
	})
	return survey, notes, err
}

// surveying is the survey of one file, or as a worker of one block.
type surveying struct {
	*loader
	file   *file
	reader format.Reader
	into   *format.Survey
	// parent is nil for a file's.
	parent *surveying

	// count leaves out the last record if it may be a total, or is unfinished. That is its line, or else 0.
	count      int64
	total      *format.Total
	unfinished int64
}

func (s *surveying) begin(b *block) (worker, error) {
	w := &surveying{loader: s.loader, file: s.file, reader: s.reader, into: s.into, parent: s}
	if b.open != nil {
		w.into = s.into.Fork()
	}
	return w, nil
}

func (s *surveying) visit(record *format.Record) error {
	if s.addTotal(); s.beingWritten(s.file, record) {
		s.unfinished = cmp.Or(s.unfinished, record.Line)
	} else if s.total = format.NewTotal(s.reader, record); s.total == nil {
		s.count++
		s.surveyRecord(s.into, record)
	}
	return nil
}

func (s *surveying) visitAll(g *format.Grid) bool {
	s.into.AddGrid(g)
	s.count = int64(len(g.Rows))
	return true
}

// addTotal takes what might have been a total for a row.
func (s *surveying) addTotal() {
	if s.total != nil {
		s.surveyRecord(s.into, &s.total.Row)
		s.count, s.total = s.count+1, nil
	}
}

func (s *surveying) done() {}

func (s *surveying) finish() error {
	file := s.parent
	if s.count == 0 && s.total == nil && s.unfinished == 0 {
		return nil
	}
	if file.addTotal(); s.into != file.into {
		file.into.Join(s.into)
	}
	file.count, file.total, file.unfinished = file.count+s.count, s.total, cmp.Or(file.unfinished, s.unfinished)
	return nil
}

// findEnd finds where the file's rows end: before a closing total, or a record that is still being written.
func (s *surveying) findEnd(ctx context.Context) (note string, err error) {
	f, total := s.file, s.total
	switch {
	case s.unfinished > 0:
		f.end = s.count + 1
		return fmt.Sprintf("line %d seems to be still being written, and is left for the next load; "+
			"if it is not, end it", s.unfinished), nil
	case total == nil:
		return "", nil
	}
	f.end = s.count + 1
	err = s.reread(ctx, f, func(record *format.Record) error {
		total.Add(record)
		return nil
	})
	note = "line %d is the total of the rows above it, and is not stored: %s. If it is a row, move it up"
	if !total.SumsUp() {
		f.end = 0
		note = "line %d is called a total but is not the sum of the rows above it, so it is stored as a row: %s"
		s.addTotal()
	}
	return fmt.Sprintf(note, total.Row.Line, refusal.Excerpt(total.Row.Raw)), err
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
	path, err := filepath.EvalSymlinks(path)
	if err == nil && l.written()[path] {
		return true
	}
	info, err := os.Stat(f.path)
	return err == nil && info.Size() > f.size
}
