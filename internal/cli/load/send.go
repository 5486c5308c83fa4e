package load

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

const defaultBatchBytes = 8 << 20

// batch is one upload.
type batch struct {
	ingest.Parts
	// state is that of the file's stream once this is stored.
	state copyState
	size  int
}

// batchShare goes by a record as it was written, which no flag changes. The allowance for each column bounds a batch of short records.
func batchShare(r *format.Record) int { return len(r.Raw) + 4*len(r.Fields) + 16 }

func (l *loader) isFull(size int) bool { return size >= cmp.Or(l.BatchBytes, defaultBatchBytes) }

func (l *loader) sendFiles(ctx context.Context) error {
	var notes []string
	err := l.eachFile("loading", func(f *file, progress io.Writer) error {
		for before := l.totals; f.past.chain.Records > 0; progress = io.Discard {
			s := &sending{loader: l, file: f}
			err := s.run(ctx, progress)
			// Another load has come between, with this file or one that starts alike. --again would store its batches twice.
			if isRefusal(err, refusal.WrongBatch) && (!l.Again || s.sent == 0) {
				clear(l.copies)
				l.totals.Counts, l.totals.Earlier = before.Counts, before.Earlier
				continue
			}
			if err == nil {
				notes = append(notes, s.notes()...)
			}
			return err
		}
		return nil
	})
	for _, note := range notes {
		l.console.Note(note)
	}
	return err
}

// sending is one attempt to store what the server lacks of a file.
type sending struct {
	*loader
	file *file
	plan
	// sent counts records.
	sent int64
}

func (s *sending) run(ctx context.Context, progress io.Writer) error {
	if err := s.refreshPast(ctx, s.file); err != nil {
		return err
	}
	s.plan = s.loader.plan(s.file.past)
	if err := s.namePath(ctx); err != nil {
		return err
	}
	return s.readFile(ctx, s.file, progress, func(_ *file, r *records) error { return s.send(ctx, r) })
}

// refreshPast compares a file anew if files like it have been stored since it was checked, by this load or another.
func (l *loader) refreshPast(ctx context.Context, f *file) error {
	old := f.past
	p, err := l.fetchPast(ctx, f)
	if err != nil {
		return err
	}
	if slices.EqualFunc(p.copies, old.copies, func(a, b copyStream) bool { return a.batch == b.batch }) {
		old.copies, old.paths, old.path, old.named = p.copies, p.paths, p.path, p.named
		return nil
	}
	err = l.reread(ctx, f, func(r *format.Record) error {
		p.add(r, false)
		return nil
	})
	p.sample, p.undigested, f.past = old.sample, old.undigested, p
	if err != nil || l.Again || l.tables[0].Keyed() {
		return err
	}
	return cmp.Or(p.checkShorter(), p.checkHalfRow())
}

// namePath comes before the rows, so that a file is known even if it is edited after a load that was stopped.
func (s *sending) namePath(ctx context.Context) error {
	p := s.file.past
	state := nameState{stateVersion, s.stream.name, p.sample, p.path.Turn + 1}
	for _, path := range p.paths {
		if path.state.Copy == state.Copy && slices.Equal(path.state.Sample.Hashes, state.Sample.Hashes) {
			continue
		}
		if err := s.upload(ctx, client.Upload{Stream: path.name, Batch: path.batch + 1, State: encodeState(state)}); err != nil {
			return err
		}
	}
	return nil
}

func encodeState(state any) string {
	text, _ := json.Marshal(state) // numbers and strings always can be
	return string(text)
}

// send encodes each batch while the one before is on its way.
func (s *sending) send(ctx context.Context, r *records) error {
	batches := make(chan *batch)
	group, ctx := errgroup.WithContext(ctx)
	var earlier ingest.Counts
	group.Go(func() (err error) {
		defer close(batches)
		earlier, err = s.cutBatches(r, func(b *batch) error {
			select {
			case batches <- b:
				return nil
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		})
		return err
	})
	group.Go(func() error {
		for b := range batches {
			if err := s.sendBatch(ctx, b); err != nil {
				return err
			}
		}
		return nil
	})
	err := group.Wait()
	s.totals.Add(earlier)
	s.totals.Earlier += earlier.Read
	return err
}

// sendBatch settles a batch only now that those before it are stored.
func (s *sending) sendBatch(ctx context.Context, b *batch) error {
	if err := s.converter.Settle(ctx, &b.Parts); err != nil {
		return fmt.Errorf("%w\n%s", err, s.resumeAdvice())
	}
	next := copyStream{s.stream.name, s.stream.batch + 1, b.state}
	if err := s.upload(ctx, client.Upload{Parts: b.List(), Stream: next.name, Batch: next.batch, State: encodeState(next.state)}); err != nil {
		return err
	}
	s.remember(s.file, next)
	s.stream, s.sent = next, s.sent+b.Read
	s.totals.Add(b.Counts)
	return nil
}

// cutBatches returns the counts of the records that it passes over. It uses a batch's memory again once emit has taken the next.
func (s *sending) cutBatches(r *records, emit func(*batch) error) (earlier ingest.Counts, err error) {
	f, known := s.file, s.file.past.match != nil
	if err := s.start(f); err != nil {
		return earlier, err
	}
	b, spare, read := &batch{}, &batch{}, s.newChain()
	var rejected int64
	state := func() copyState {
		if read.Records < s.stored {
			return f.past.match.state // a replay that is stopped starts again
		}
		rejected += b.Rejected
		next := copyState{
			Version: stateVersion, prefix: read.prefix, Rejected: earlier.Rejected + rejected,
			Follows: f.follows, Last: s.converter.LastTime(), Path: f.past.pathName(), Tables: s.tableIDs(),
		}
		if read.Unended {
			next.OpenRow = f.openRow
		}
		return next
	}
	err = r.each(func(record *format.Record) error {
		if s.isFull(b.size) {
			b.state = state()
			if err := emit(b); err != nil {
				return err
			}
			spare.Reset()
			spare.size = 0
			b, spare = spare, b
		}
		switch read.add(record); {
		case read.Records <= s.stored:
			s.countEarlier(&earlier, s.passOver(record, b))
			return nil
		case read.Records == s.stored+1 && s.storedBytes > 0:
			record = s.restOf(record, b)
		}
		b.size += batchShare(record)
		return s.add(record, &b.Parts)
	})
	if b.state = state(); err != nil || b.Read == 0 && known && !s.replay {
		return earlier, err
	}
	return earlier, emit(b)
}

// passOver decodes a record that is stored, since the next may need its time. It reports whether it fits the table as it is.
func (s *sending) passOver(r *format.Record, b *batch) bool {
	var problem *format.RowError
	if s.replay {
		problem, b.size = s.converter.Replay(r, &b.Parts), b.size+batchShare(r)
	} else {
		_, problem = s.converter.Decode(r)
	}
	return problem == nil && r.Problem == nil
}

// countEarlier goes by what the earlier load said, if it did: the table may have been mended since.
func (s *sending) countEarlier(earlier *ingest.Counts, fits bool) {
	if match := s.file.past.match; match != nil {
		fits = earlier.Rejected >= match.state.Rejected
	}
	if earlier.Read++; fits {
		earlier.Stored++
	} else {
		earlier.Rejected++
	}
}

var errContinued = errors.New("these lines go on from a record that is stored")

// restOf returns what to store of a record that has become longer: the lines that it has gained, or all of it if its last line has.
func (s *sending) restOf(r *format.Record, b *batch) *format.Record {
	if s.tables[0].Keyed() || s.file.past.grownLine > 0 {
		return r
	}
	s.passOver(r, b)
	stored, rest := r.Raw[:s.storedBytes+1], r.Raw[s.storedBytes+1:]
	return &format.Record{Line: r.Line + int64(bytes.Count(stored, []byte("\n"))), Offset: format.NoOffset, Raw: rest, Problem: errContinued}
}

func (s *sending) add(r *format.Record, out *ingest.Parts) error {
	switch problem := s.converter.Add(r, out); {
	case problem == nil:
	case s.Quarantine:
		s.converter.Reject(r, problem, out)
	default:
		return problem
	}
	return nil
}

func (s *sending) notes() []string {
	switch name := s.file.name; {
	case s.sent == 0:
		return []string{name + " was already loaded into this table, so no row was stored twice; --again loads it anyway"}
	case s.stored > 0:
		return []string{fmt.Sprintf("%s: resumed after the %s already loaded", name, terminal.Count(s.stored, "record"))}
	}
	return nil
}
