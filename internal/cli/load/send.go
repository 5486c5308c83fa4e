package load

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

func (l *loader) sendFiles(ctx context.Context) error {
	var notes []string
	err := l.eachFile("loading", func(f *file, progress func(int64)) error {
		for before := l.totals; f.past.chain.Records > 0; progress = func(int64) {} {
			s := &sending{loader: l, file: f}
			err := s.run(ctx, progress)
			// Another load has come between, with this file or one that starts alike.
			// --again would store its batches twice.
			if isRefusal(err, refusal.WrongBatch) && (!l.Again || s.sent.Read == 0) {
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
	l.note(notes)
	return err
}

// sending is one attempt to store what the server lacks of a file.
type sending struct {
	*loader
	file *file
	plan
	// sent counts the records that it has sent, and earlier those that it has passed over.
	sent, earlier ingest.Counts
}

func (s *sending) run(ctx context.Context, progress func(int64)) error {
	if err := s.refreshPast(ctx, s.file); err != nil {
		return err
	}
	s.plan = s.loader.plan(s.file.past)
	if err := s.namePath(ctx); err != nil {
		return err
	}
	return s.send(ctx, progress)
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
		p.add(new(l.traceOf(r)))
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
		err := s.upload(ctx, client.Upload{Stream: path.name, Batch: path.batch + 1, State: encodeState(state)})
		if err != nil {
			return err
		}
	}
	return nil
}

func encodeState(state any) string {
	text, _ := json.Marshal(state) // numbers and strings always can be
	return string(text)
}

// send gets each batch ready while the one before is on its way.
func (s *sending) send(ctx context.Context, progress func(int64)) error {
	batches := make(chan *batch)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(batches)
		return s.makeBatches(ctx, progress, func(b *batch) error {
			select {
			case batches <- b:
				return nil
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		})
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
	s.totals.Add(s.earlier)
	s.totals.Earlier += s.earlier.Read
	return err
}

func (s *sending) makeBatches(ctx context.Context, progress func(int64), emit func(*batch) error) error {
	f := s.file
	if f.stashed != nil && s.stored == 0 && s.storedBytes == 0 {
		for _, stashed := range f.stashed {
			b, err := s.stash.get(stashed, s.nextBuffer())
			if err == nil {
				err = emit(b)
			}
			if err != nil {
				return err
			}
			progress(f.size / int64(len(f.stashed)))
		}
		return nil
	}
	p := &packing{loader: s.loader, file: f, plan: s.plan, chain: s.newChain(), emit: emit}
	p.follow = func(traces []trace) error {
		for i := range traces {
			p.chain.add(&traces[i])
		}
		return nil
	}
	return s.readFile(ctx, f, progress, func(_ *file, r *records) error { return p.run(r) })
}

// sendBatch applies a batch's events only now that those before it are stored.
func (s *sending) sendBatch(ctx context.Context, b *batch) error {
	f, match := s.file, s.file.past.match
	// The table may have been mended since, so what the earlier load said counts.
	if s.earlier.Add(b.earlier); match != nil {
		s.earlier.Rejected = min(s.earlier.Read, match.state.Rejected)
		s.earlier.Stored = s.earlier.Read - s.earlier.Rejected
	}
	if b.Read == 0 && match != nil && !s.replay {
		return nil
	}
	if err := s.converter.ApplyEvents(ctx, &b.Parts); err != nil {
		return fmt.Errorf("%w\n%s", err, s.resumeAdvice())
	}
	next := copyStream{s.stream.name, s.stream.batch + 1, copyState{
		Version: stateVersion, prefix: b.prefix, Rejected: s.earlier.Rejected + s.sent.Rejected + b.Rejected,
		Follows: f.follows, Last: b.last, Path: f.past.pathName(), Tables: s.tableIDs(), Table: s.firstName(),
	}}
	switch {
	case b.prefix.Records < s.stored:
		next.state = match.state // a replay that is stopped starts again
	case b.prefix.Unended:
		next.state.OpenRow = f.openRow
	}
	u := client.Upload{Parts: b.List(), Stream: next.name, Batch: next.batch, State: encodeState(next.state)}
	if len(b.rows) > 0 {
		u.Parts = append(u.Parts, client.Part{
			Table: s.tables[0].Name, Format: format.BatchesType, Body: bytes.NewReader(b.rows),
		})
	}
	if err := s.upload(ctx, u); err != nil {
		return err
	}
	s.remember(f, next)
	s.stream = next
	s.sent.Add(b.Counts)
	s.totals.Add(b.Counts)
	return nil
}

func (s *sending) notes() []string {
	switch name := s.file.name; {
	case s.sent.Read == 0:
		return []string{
			name + " was already loaded into this table, so no row was stored twice; --again loads it anyway",
		}
	case s.stored > 0:
		return []string{
			fmt.Sprintf("%s: resumed after the %s already loaded", name, terminal.Count(s.stored, "record")),
		}
	}
	return nil
}
