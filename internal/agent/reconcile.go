package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/agent/tail"
	"github.com/hitherto-db/hitherto/internal/ingest"
)

// takeover ends a session whose spool does not follow on from what the server holds. The next starts from the server's positions.
type takeover struct {
	theirs ledger
	// cause is nil if nothing can have been lost.
	cause error
}

func (t *takeover) Error() string { return "the stream is to be taken over" }

// position returns the server's last batch, and the ledger that it holds.
func (s *sender) position(ctx context.Context, source, stream string) (client.Stream, ledger, error) {
	position, err := s.client.Stream(ctx, source, stream)
	if err != nil {
		return position, ledger{}, err
	}
	theirs, err := decodeLedger(position.State)
	if err != nil {
		return position, ledger{}, fatalError{fmt.Errorf("stream %s on the server: %w", stream, err)}
	}
	return position, theirs, nil
}

// begin chooses the positions for a session, and spools a batch that says so. From
// that one on the stream bears this run's name, by which any other writer can tell.
func (s *sender) begin(ctx context.Context, from *takeover) (err error) {
	if from == nil {
		if s.ledger, err = s.spooledLedger(); err != nil && !errors.Is(err, spool.ErrDamaged) {
			return err
		}
		if err != nil {
			from = &takeover{cause: err}
		}
	}
	// Without the server, reading starts from nothing. If the server then turns out to have positions, it starts again.
	if s.ledger.Version == 0 && (from == nil || from.theirs.Version == 0) {
		asking, cancel := context.WithTimeout(ctx, farewell)
		defer cancel()
		if found, ok := errors.AsType[*takeover](s.takeOver(asking, nil)); ok && from == nil {
			from = found
		} else if ok {
			from.theirs = found.theirs
		}
	}
	var first spool.Batch
	if from != nil {
		if err := s.adopt(from, &first); err != nil {
			return fmt.Errorf("state: %w", err)
		}
	}
	if _, newest := s.queue.Span(); newest == 0 {
		s.begunAnew = time.Now()
	}
	s.noteFeeders()
	kept := maps.Clone(s.kept)
	for table, name := range s.ledger.Kept {
		kept[table] = cmp.Or(kept[table], name)
	}
	s.ledger.Writer, s.ledger.Kept = s.self, kept
	return s.append(&first, nil, nil, nil)
}

// takeOver returns a takeover from the server's present positions.
func (s *sender) takeOver(ctx context.Context, cause error) error {
	_, theirs, err := s.ownPosition(ctx)
	if err != nil {
		return err
	}
	// This agent may have stepped aside for another before it lost its state.
	if aside := s.asideName(theirs.Writer); theirs.Version > 0 && theirs.Writer.Place != s.self.Place {
		last, own, err := s.position(ctx, s.source, aside)
		if err != nil {
			return err
		}
		if last.Batch > 0 {
			if err := s.rivalry.stepAside(aside, spool.ID{}); err != nil {
				return err
			}
			theirs = own
		}
	}
	return &takeover{theirs, cause}
}

// adopt replaces the spool with the server's positions. What it held is read again, where that is still possible.
func (s *sender) adopt(from *takeover, first *spool.Batch) error {
	kept := 0
	for n, newest := s.queue.Span(); n > 0 && n <= newest && from.cause != nil; n++ {
		if b, err := s.queue.Read(n, &s.buf); err == nil && len(b.Entries) > 0 {
			if _, err := s.setAside(b); err != nil {
				return err
			}
			kept++
		}
	}
	if from.cause != nil {
		notice := fmt.Sprintf("possible gap: %v. The agent has gone back to the server's positions; what is no longer in the files is not sent again", from.cause)
		if kept > 0 {
			notice += fmt.Sprintf(" (its last batches are kept in %s)", filepath.Join(s.state, asideDir))
		}
		s.Log.Warn(notice, "stream", s.name)
		first.Reject(tail.Piece{Piece: ingest.Piece{Read: time.Now()}}, notice)
	}
	if s.ledger, s.hosts = from.theirs, (hostTimes{}); s.ledger.Version > 0 {
		s.ledger.sequel = sequel{}
		s.ledger.Took = append(s.ledger.Took[max(0, len(s.ledger.Took)+1-maxTakeovers):], s.ledger.Batch)
		s.rivalry.tookOver(s.ledger.Writer, s.self)
		// No probation can wait for the next run of an agent that runs once.
		if w := s.ledger.Writer; w.Once && w.Machine != "" && w.Machine != s.self.Machine {
			s.ledger.Tables = s.ledger.Tables.onMachine(w.Machine)
		}
	}
	return s.queue.Clear()
}

// find returns how far the server has the spool's batches, by number and mark, if its last is the one given.
func (s *sender) find(last spool.ID) (stored spool.ID, found bool, err error) {
	oldest, newest := s.queue.Span()
	if oldest <= last.Number && last.Number <= newest {
		if b, err := s.queue.Read(last.Number, nil); err == nil && b.ID == last.Whole() {
			return last, true, nil
		} else if err != nil && !errors.Is(err, spool.ErrDamaged) {
			return spool.ID{}, false, err
		}
	}
	// The batch that was stored last may be damaged or gone, and yet be named by the next.
	for _, n := range []spool.Number{oldest, last.Number + 1} {
		if n < oldest || n > newest {
			continue
		}
		if b, err := s.queue.Read(n, nil); err == nil && b.After == last {
			return spool.ID{Number: n - 1}, true, nil
		} else if err != nil && !errors.Is(err, spool.ErrDamaged) {
			return spool.ID{}, false, err
		}
	}
	return spool.ID{}, false, nil
}

// reconcile asks the server where the stream is, and finds that place in the spool.
func (s *sender) reconcile(ctx context.Context) error {
	last, theirs, err := s.ownPosition(ctx)
	if err != nil {
		return err
	}
	stored, found, err := s.find(theirs.Batch)
	switch {
	case err != nil:
		return err
	case found:
		s.inherit(theirs)
		return s.resume(last, stored)
	}
	for _, taken := range slices.Backward(theirs.Took) {
		if stored, found, err = s.find(taken); err != nil {
			return err
		} else if found && (s.confirmed || stored.Number > 0) {
			return s.displaced(theirs, taken)
		}
	}
	// It has only just begun to read, from positions that another has since moved on.
	if !s.confirmed && time.Since(s.begunAnew) < patience {
		return s.takeOver(ctx, nil)
	}
	return s.takeOver(ctx, errors.New("the server's last batch is not the agent's, as when one of them is restored from a backup or has lost its state"))
}

// resume goes on after the server's last batch.
func (s *sender) resume(last client.Stream, stored spool.ID) error {
	s.batch, s.seq, s.synced = last.Batch, last.Seq, true
	if p := s.pending; p != nil && p.batch != nil && p.batch.ID.Number == stored.Number && p.batch.ID.Upto == stored.Upto {
		return s.acknowledge()
	}
	if stored.Completed() != s.last || stored.Upto != s.upto {
		// The server has lost a batch that is still here, or has taken one unnoticed. What was remembered of it is void.
		clear(s.converters)
		clear(s.definitions)
	}
	s.pending, s.last, s.upto = nil, stored.Completed(), stored.Upto
	return s.stored(s.last)
}

// displaced deals with another agent of this name, which took the stream over after one of this agent's batches.
func (s *sender) displaced(theirs ledger, last spool.ID) error {
	if other := theirs.Writer; other.Place == s.self.Place && (other.Boot == s.self.Boot || !s.confirmed) {
		// It reads the same files. Sharing one set of positions with it keeps each record to one copy.
		if s.confirmed {
			s.rivalry.notice(s.stream, "two agents on "+other.Host+" read the same files under this name; stop one")
		}
		return &takeover{theirs: theirs}
	}
	s.rivalry.notice(s.stream, twinProblem(s.self.Host, theirs.Writer.Host))
	if err := s.rivalry.stepAside(s.asideName(theirs.Writer), last); err != nil {
		return err
	}
	// Only a batch brings the ledger to the new stream, where the other looks for it.
	return s.append(&spool.Batch{}, nil, nil, nil)
}
