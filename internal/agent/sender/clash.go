package sender

import (
	"context"
	"fmt"
	"time"

	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
)

const maxProbation = 30 * time.Second

// clash is what a stream knows of another agent with its name.
//
// An agent with no state cannot tell whether the last writer is dead, so it always takes the stream over. If that
// writer lives, it forks into a stream of its own. Both then deliver, and the source has the lesser recency.
type clash struct {
	// probation ends when the last writer has had time to fork. Vouching before that could speak for its rows.
	probation time.Time

	text string
	// seen is when the other last moved, watched when that was last asked, and batch the answer.
	seen, watched time.Time
	batch         int64
}

// problem speaks of the other for as long as that may be alive.
func (c *clash) problem(interval time.Duration) string {
	if time.Since(c.seen) > 3*max(interval, config.DefaultInterval) {
		return ""
	}
	return c.text
}

func (s *Stream) noteClash(text string) {
	if s.clash.problem(s.Env.Interval) != text {
		s.Env.Log.Warn(text, "source", s.Env.Source)
	}
	s.clash.text, s.clash.seen = text, time.Now()
}

func (s *Stream) noteClashWith(other spool.Writer) {
	s.noteClash(fmt.Sprintf("two agents report under this name, on %s and %s; "+
		"give one another source, and then retire this one to close its stream", s.Self.Host, other.Host))
}

// watchClash looks whether the agent to which this one has left the stream still reports.
func (s *Stream) watchClash(ctx context.Context) {
	c := &s.clash
	if s.inUse() == s.Name || time.Since(c.watched) < s.Env.Interval {
		return
	}
	last, theirs, err := s.ask(ctx, s.Source, s.Name)
	if err != nil {
		return // the upload that follows will tell of it
	}
	if c.batch != 0 && last.Batch != c.batch {
		s.noteClashWith(theirs.Writer)
	}
	c.watched, c.batch = time.Now(), last.Batch
}

// inUse returns the name under which the batches go.
func (s *Stream) inUse() string { return s.Spool.Route().Stream }

// forkName returns this agent's stream if the one in use is left to another. It can be found again without any state.
func (s *Stream) forkName(other spool.Writer) string {
	if other.Place == s.Self.Place {
		return s.Name + "-" + config.Digest(s.Self.Place, s.Self.Boot, s.inUse())[:8]
	}
	return s.forkOf(s.Self.Place)
}

// forkOf returns the stream that an agent takes for the sake of one that reads other files.
func (s *Stream) forkOf(place string) string { return fmt.Sprintf("%s-%.8s", s.Name, place) }

// fork has the batches after one go to another stream.
func (s *Stream) fork(stream string, after spool.ID) error {
	route := s.Spool.Route()
	if route.Leg = (spool.Leg{Stream: stream, After: after}); len(route.Earlier) > 0 {
		route.Over = &spool.ID{}
	}
	err := s.Spool.SetRoute(route)
	if err == nil {
		s.clash.probation = time.Time{}
	}
	return err
}
