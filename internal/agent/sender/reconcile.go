package sender

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/agent/tail"
	"github.com/hitherto-db/hitherto/internal/ingest"
)

const maxTakeovers = 16

var errDiverged = errors.New("the server's last batch is not the agent's, " +
	"as when one of them is restored from a backup or has lost its state")

// takeover ends a sender whose spool does not follow on from what the server holds. The next starts from that.
type takeover struct {
	theirs spool.Checkpoint
	// cause is nil if nothing can have been lost.
	cause error
	// inherited is set if theirs has positions from a sibling.
	inherited bool
}

func (t *takeover) Error() string { return "the stream is to be taken over" }

// takeOver returns a takeover from the server's present checkpoint.
func (s *Stream) takeOver(ctx context.Context, cause error) error {
	_, theirs, err := s.position(ctx)
	if err != nil {
		return err
	}
	// This agent may have forked before it lost its state.
	name := s.forkName(theirs.Writer)
	if theirs.Version > 0 && theirs.Writer.Place != s.Self.Place {
		last, own, err := s.ask(ctx, s.Source, name)
		if err == nil && last.Batch > 0 {
			theirs, err = own, s.fork(name, spool.ID{})
		}
		if err != nil {
			return err
		}
	}
	inherited, err := s.inherit(ctx, &theirs)
	if err != nil {
		return err
	}
	return &takeover{theirs, cause, inherited}
}

// begin chooses the checkpoint to read from, and spools a batch that says so.
// From that one on the stream bears this run's name, by which any other writer can tell.
func (s *sender) begin(ctx context.Context, from *takeover) error {
	if from == nil && s.spool.Checkpoint().Version == 0 {
		from = &takeover{cause: s.spool.Damage}
	}
	// Without the server, reading starts from nothing. If that then turns out to have a checkpoint, it starts again.
	if from != nil && from.theirs.Version == 0 && !from.inherited {
		asking, cancel := context.WithTimeout(ctx, Brief)
		defer cancel()
		found, asked := errors.AsType[*takeover](s.stream.takeOver(asking, nil))
		if s.blind = !asked; asked {
			from.theirs = found.theirs
		}
	}
	var first spool.Batch
	if from != nil {
		if err := s.stream.adopt(from, &first); err != nil {
			return fmt.Errorf("state: %w", err)
		}
		s.begunAnew = time.Now()
	}
	var found bool
	err := s.spool.Append(&first, func(c *spool.Checkpoint) {
		c.Writer, found = s.stream.Self, s.stream.noteSiblings(c)
		s.stream.noteKept(c)
		s.marks.noteProducers(c)
	})
	s.runName = first.ID.Run
	if err == nil && found {
		return ErrSiblingFound
	}
	return err
}

// adopt resets the spool to the server's checkpoint. What it held is read again, where that is still possible.
func (s *Stream) adopt(from *takeover, first *spool.Batch) error {
	if from.cause != nil {
		kept := ""
		for b := range s.Spool.After(0) {
			if len(b.Entries) == 0 {
				continue
			}
			if _, err := s.setAside(b); err != nil {
				return err
			}
			kept = fmt.Sprintf(" (its last batches are kept in %s)", s.asideDir())
		}
		notice := fmt.Sprintf("possible gap: %v. The agent has gone back to the server's positions; "+
			"what is no longer in the files is not sent again%s", from.cause, kept)
		s.Env.Log.Warn(notice, "stream", s.Name)
		first.Reject(tail.Piece{Piece: ingest.Piece{Read: time.Now()}}, notice)
	}
	c, last := from.theirs, from.theirs.Writer
	if c.Version == 0 {
		return s.Spool.Reset(c)
	}
	c.Carryover, c.Took = spool.Carryover{}, append(c.Took[max(0, len(c.Took)+1-maxTakeovers):], c.Batch)
	switch {
	case !last.Once && last.Place != s.Self.Place:
		s.clash.probation = time.Now().Add(min(last.Interval*3/2, maxProbation))
	case last.Once && last.Machine != "" && last.Machine != s.Self.Machine:
		// No probation can wait for its next run. Its inputs count as another run's, which none here can be taken for.
		for _, producers := range c.Tables {
			for i, p := range producers {
				producers[i].Input, producers[i].File = config.Digest(last.Machine, p.Input), ""
			}
		}
	}
	return s.Spool.Reset(c)
}

// reconcile asks the server where the stream is, and finds that place in the spool.
func (s *sender) reconcile(ctx context.Context) error {
	last, theirs, err := s.stream.position(ctx)
	if err != nil {
		return err
	}
	if s.blind && theirs.Version == 0 {
		err := s.stream.takeOver(ctx, nil)
		found, asked := errors.AsType[*takeover](err)
		if !asked || found.inherited {
			return err
		}
		s.blind = false
	}
	if stored, found, err := s.spool.Find(theirs.Batch); err != nil {
		return err
	} else if found {
		return s.resume(last, theirs, stored)
	}
	for _, taken := range slices.Backward(theirs.Took) {
		if stored, found, err := s.spool.Find(taken); err != nil {
			return err
		} else if found && (s.confirmed || stored.Number > 0) {
			return s.displaced(theirs, taken)
		}
	}
	// It has only just begun to read, from positions that another has since moved on.
	if !s.confirmed && time.Since(s.begunAnew) < Patience {
		return s.stream.takeOver(ctx, nil)
	}
	return s.stream.takeOver(ctx, errDiverged)
}

// resume goes on after the server's last batch.
func (s *sender) resume(last client.Stream, theirs spool.Checkpoint, stored spool.ID) error {
	s.batch, s.seq, s.synced, s.lastTimes = last.Batch, last.Seq, true, theirs.LastTimes
	s.state = last.State
	if len(theirs.Hosts) > 0 && theirs.Batch.Run != s.runName {
		s.hosts = inheritHosts(theirs.Carryover, s.begun)
	}
	u := s.pending
	if u != nil && u.batch != nil && u.batch.ID.Number == stored.Number && u.batch.ID.Upto == stored.Upto {
		return s.acknowledge()
	}
	if stored.Completed() != s.last || stored.Upto != s.upto {
		// The server has lost a batch that is still here, or has taken one unnoticed. What was known of it is void.
		clear(s.converters)
		clear(s.marks.definitions)
	}
	s.pending, s.postponed, s.last, s.upto = nil, time.Time{}, stored.Completed(), stored.Upto
	return s.spool.Stored(s.last)
}

// displaced deals with another agent of this name, which took the stream over after one of this agent's batches.
func (s *sender) displaced(theirs spool.Checkpoint, last spool.ID) error {
	self, other := s.stream.Self, theirs.Writer
	if other.Place == self.Place && (other.Boot == self.Boot || !s.confirmed) {
		// It reads the same files. Sharing one set of positions with it keeps each record to one copy.
		if s.confirmed {
			s.stream.noteClash("two agents on " + other.Host + " read the same files under this name; stop one")
		}
		return &takeover{theirs: theirs}
	}
	s.stream.noteClashWith(other)
	if err := s.stream.fork(s.stream.forkName(other), last); err != nil {
		return err
	}
	// Only a batch brings the checkpoint to the new stream, where the other looks for it.
	return s.spool.Append(&spool.Batch{}, nil)
}
