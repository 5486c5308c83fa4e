package spool

import (
	"context"
	"maps"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Progress is what the reader of some inputs says of itself.
type Progress struct {
	// Reader is as config.Input gives it.
	Reader string
	// Through is an instant such that all before it is in the spool. If it is zero, the last one holds.
	Through time.Time
	// Table is the one that a scan had made equal to its tree by then.
	Table   schema.TableID
	Problem error
	// Awaited is what holds a tail back although nothing has failed.
	Awaited []string
	// Period is how long the reader may take to say more, if that is longer than the interval.
	Period time.Duration
}

// Snapshot is how far each reader had got at some moment. The zero Snapshot vouches for nothing.
type Snapshot struct {
	At       time.Time
	Progress map[string]Progress
	// Full is set if reading had stopped for lack of room.
	Full bool
}

// Report takes a reader's progress, which must not speak of anything that is not in the spool.
func (s *Spool) Report(p Progress) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.report(p)
}

func (s *Spool) report(all ...Progress) {
	for _, p := range all {
		// A clock that was set back must be able to lower it, so it is not kept from falling.
		if before := s.progress[p.Reader]; p.Through.IsZero() {
			p.Through, p.Table = before.Through, before.Table
		}
		s.progress[p.Reader] = p
	}
	s.Changed.Ring()
}

func (s *Spool) snapshot() Snapshot { return Snapshot{time.Now(), maps.Clone(s.progress), s.full} }

// Now returns how far the readers have got, with all the batches.
func (s *Spool) Now() Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.snapshot()
}

// Reached returns what can be vouched for once a batch is stored: for each reader, what it had reported
// before the next batch that is its own. So one reader's backlog holds up no other's recency.
func (s *Spool) Reached(n Number) Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := s.index(n)
	if next == 0 {
		return Snapshot{}
	}
	reached, held := s.snapshot(), map[string]Progress{}
	for i := next; i < len(s.files); i++ {
		reader, before := s.files[i].reader, s.files[i-1].reached
		if reader == "" {
			reached = Snapshot{before.At, copyOf(before.Progress), before.Full}
			break
		}
		if _, found := held[reader]; !found {
			held[reader] = before.Progress[reader]
		}
	}
	maps.Copy(reached.Progress, held)
	return reached
}

// HasRoom reports whether the spool can take another batch.
func (s *Spool) HasRoom() bool {
	_, _, waiting := s.Waiting()
	s.mu.Lock()
	defer s.mu.Unlock()
	// It counts as full until it is half empty, so that a slow server does not fill the log with this.
	switch {
	case !s.full && waiting >= s.Limit:
		s.full = true
		s.Log.Warn("the spool is full, so reading stops until the server has taken some of it", "bytes", waiting)
	case s.full && waiting < s.Limit/2:
		s.full = false
		s.Log.Info("the spool has room again")
	}
	return waiting < s.Limit
}

// AwaitRoom waits until HasRoom.
func (s *Spool) AwaitRoom(ctx context.Context) error { return s.await(ctx, s.HasRoom) }

// AwaitStored waits until the server has all that is in the spool now.
func (s *Spool) AwaitStored(ctx context.Context) error {
	_, newest := s.Span()
	return s.await(ctx, func() bool {
		first, _, _ := s.Waiting()
		return first == 0 || first > newest
	})
}

func (s *Spool) await(ctx context.Context, done func() bool) error {
	for rung := s.Changed.Next(); !done(); rung = s.Changed.Next() {
		select {
		case <-rung:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
