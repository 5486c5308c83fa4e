package sender

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/hitherto-db/hitherto/internal/agent/convert"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/ingest"
)

// asideDir has the batches that will not be sent.
func (s *Stream) asideDir() string { return filepath.Join(s.Env.State, "set-aside") }

func (s *Stream) setAside(b *spool.Batch) (path string, _ error) {
	s.totals.setAside = true
	return b.SetAside(s.asideDir())
}

// refused deals with an upload that the server will never take. It is made once more, by the tables as they now are.
// Then its records are set aside, and a reject that says so takes their place.
func (s *sender) refused(ctx context.Context, cause error, tooLarge bool) error {
	u := s.pending
	switch {
	case !s.remade:
		s.remade, s.pending = true, nil
		s.doubtTables()
		return nil
	case u.input == nil || len(u.batch.Entries) == 0:
		return fatalError{fmt.Errorf("the server refuses even an upload with no rows: %w", cause)}
	}
	first := u.batch.Entries[0]
	what, stored := "a batch from "+first.File, func() { s.spool.Refusals.Add(1) }
	if tooLarge {
		// A scan that made up for it would only have it refused at each pass.
		what, stored = fmt.Sprintf("a record from %s, at byte %d, as too large", first.File, first.Offset), nil
	}
	notice := fmt.Sprintf("gap: the server refused %s, which is kept in this file: %v", what, cause)
	gap, err := s.gapFor(ctx, u, stored, notice)
	if err == nil {
		s.pending = gap
	}
	return err
}

// gapFor sets an upload's batch aside, and returns the one that says so in its place.
func (s *sender) gapFor(ctx context.Context, u *upload, stored func(), notice string) (_ *upload, err error) {
	at := ingest.Piece{Read: time.Now()}
	if at.File, err = s.stream.setAside(u.batch); err != nil {
		return nil, err
	}
	s.env.Log.Error(notice, "file", at.File)
	s.parts.Reset()
	convert.AddGap(&s.parts, at, s.stream.Source, u.input.Rows.TableNames(), notice)
	gap := &upload{batch: u.batch, result: convert.Result{LastTimes: s.lastTimes, Stored: stored}}
	return gap, s.seal(ctx, gap)
}
