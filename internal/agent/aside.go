package agent

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/ingest"
)

// asideDir, in the state directory, has the batches that will not be sent.
const asideDir = "set-aside"

// setAside keeps a batch that will not be sent, and returns its path.
func (s *stream) setAside(b *spool.Batch) (string, error) {
	s.totals.setAside++
	return spool.SetAside(filepath.Join(s.state, asideDir), b)
}

// refused deals with an upload that the server will never take. It is made smaller if that may help, and else once
// more, by the tables as they now are. Then its records are set aside, and a reject that says so takes their place.
func (s *sender) refused(ctx context.Context, cause *client.Error) error {
	p, tooLarge := s.pending, cause.Status == http.StatusRequestEntityTooLarge
	switch {
	case tooLarge && s.shrink():
		return nil
	case !s.remade:
		s.remade = true
		s.forgetTables()
		return nil
	case p.standIn || p.input == nil || len(p.batch.Entries) == 0:
		return fatalError{fmt.Errorf("the server refuses even an upload with no rows: %w", cause)}
	}
	first := p.batch.Entries[0]
	what, stored := "a batch from "+first.File, func() { s.refusals.Add(1) }
	if tooLarge {
		// A scan that made up for it would only have it refused at each pass.
		what, stored = fmt.Sprintf("a record from %s, at byte %d, as too large", first.File, first.Offset), func() {}
	}
	standIn, err := s.standIn(ctx, p, fmt.Sprintf("gap: the server refused %s, which is kept in this file: %v", what, cause), stored)
	if err == nil {
		s.pending = standIn
	}
	return err
}

// standIn sets a parcel's batch aside, and returns the upload that says so in its place.
func (s *sender) standIn(ctx context.Context, p *parcel, notice string, stored func()) (_ *parcel, err error) {
	at := ingest.Piece{Read: time.Now()}
	if at.File, err = s.setAside(p.batch); err != nil {
		return nil, err
	}
	s.Log.Error(notice, "file", at.File)
	s.parts.Reset()
	addGap(&s.parts, at, s.source, p.input.rows.TableNames(), notice)
	standIn := &parcel{batch: p.batch, standIn: true, stored: stored, lastTimes: s.lastTimes}
	return standIn, s.wrap(ctx, standIn)
}
