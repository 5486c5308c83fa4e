package sender

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
)

// An agent has a stream of its own for each priority, so that no input waits behind a lesser one's batches.
// The server gives the source the least recency of those that it knows of.

// NameFor returns the name of the agent's stream for a priority.
func NameFor(p client.Priority) string {
	if p == client.Normal {
		return "agent"
	}
	return "agent." + string(p)
}

// ErrSiblingFound ends Send when the server tells of a sibling that the state directory lacked.
// Unless that is sent too, it holds its tables back for ever. The spool's checkpoint now lists it.
var ErrSiblingFound = errors.New("the server knows of another of the agent's streams")

// Join makes siblings of the agent's own streams, whose spools must be open.
func Join(streams []*Stream) {
	for _, s := range streams {
		s.siblings = slices.DeleteFunc(slices.Clone(streams), func(other *Stream) bool { return other == s })
		s.spoken = slices.AppendSeq(s.tables(), maps.Keys(s.Spool.Checkpoint().Tables))
		s.ended, s.end = context.WithCancel(context.Background())
	}
	for _, s := range streams {
		s.findBacklog()
	}
}

// leaver is an input that a stream no longer has.
type leaver struct{ key, table string }

// findBacklog notes those that still have batches in its spool, if a sibling may have taken their place.
func (s *Stream) findBacklog() {
	moved := func(sibling *Stream) bool {
		return slices.ContainsFunc(sibling.Inputs, func(in *config.Input) bool {
			return slices.Contains(s.spoken, in.Table())
		})
	}
	if !slices.ContainsFunc(s.siblings, moved) {
		return
	}
	s.backlog = map[leaver]bool{}
	for b := range s.Spool.After(0) {
		in, err := s.Env.NewInput(b.Input)
		if err == nil && !slices.ContainsFunc(s.Inputs, func(own *config.Input) bool { return own.Key() == in.Key() }) {
			s.backlog[leaver{in.Key(), in.Table()}] = true
		}
	}
}

// precedes reports whether its backlog has batches of an input, or of one that this may have replaced.
func (s *Stream) precedes(in *config.Input) bool {
	for left := range s.backlog {
		stays := slices.ContainsFunc(s.Env.Inputs, func(now *config.Input) bool { return now.Key() == left.key })
		if left.key == in.Key() || left.table == in.Table() && !stays {
			return true
		}
	}
	return false
}

// AwaitEarlier waits until the batches are stored that an input has spooled under another priority.
// They would else replace the rows of its later ones.
func (s *Stream) AwaitEarlier(ctx context.Context, in *config.Input) error {
	var waited bool
	for _, sibling := range s.siblings {
		if !sibling.precedes(in) {
			continue
		}
		waiting, stop := context.WithCancel(ctx)
		unhook := context.AfterFunc(sibling.ended, stop)
		err := sibling.Spool.AwaitStored(waiting)
		unhook()
		stop()
		_, count, _ := sibling.Spool.Waiting()
		if err != nil && count > 0 {
			return errors.New("the batches from before its priority was changed have to be sent first")
		}
		waited = true
	}
	if !waited {
		return nil
	}
	s.released.Store(in.Key(), true)
	return s.Spool.Append(&spool.Batch{}, nil) // only a batch brings the server the positions that were left out
}

// unopened returns a sibling that has to hold a table back, and that the server does not know of yet, or nil.
func (s *Stream) unopened(table string) *Stream {
	for _, sibling := range s.siblings {
		if !sibling.opened.Load() && slices.Contains(sibling.spoken, table) {
			return sibling
		}
	}
	return nil
}

// awaitsSibling reports whether it can vouch for more of some tables once a sibling that is still trying is heard.
func (s *Stream) awaitsSibling(tables []string) bool {
	return slices.ContainsFunc(tables, func(table string) bool {
		sibling := s.unopened(table)
		return sibling != nil && sibling.ended.Err() == nil
	})
}

// noteSiblings lists their priorities in a checkpoint, and reports whether that has one more.
func (s *Stream) noteSiblings(c *spool.Checkpoint) (more bool) {
	if s.Priority != client.Normal {
		return false
	}
	listed := c.Siblings
	c.Siblings = nil
	for _, p := range client.Priorities {
		open := slices.ContainsFunc(s.siblings, func(sibling *Stream) bool { return sibling.Priority == p })
		if open || slices.Contains(listed, p) && p != s.Priority {
			c.Siblings, more = append(c.Siblings, p), more || !open
		}
	}
	return more
}

// inherit adds to the server's checkpoint how far its inputs had got under other priorities.
// It reports whether any had. It asks for all, since the state may have been lost before that could list them.
func (s *Stream) inherit(ctx context.Context, into *spool.Checkpoint) (some bool, _ error) {
	if s.Parent != nil {
		return false, nil
	}
	for _, p := range client.Priorities {
		if p == s.Priority {
			continue
		}
		_, theirs, err := s.ask(ctx, s.Source, NameFor(p))
		if err != nil {
			return false, err
		}
		if theirs.Version > 0 && s.Priority == client.Normal && !slices.Contains(into.Siblings, p) {
			into.Siblings = append(into.Siblings, p)
		}
		some = s.TakePositions(&theirs, into, s.Inputs) || some
	}
	return some, nil
}

// wakeOthers has its parent and its siblings look at opened, secured, ended and problem.
func (s *Stream) wakeOthers() {
	if s.Parent != nil {
		s.Parent.Spool.Changed.Ring()
	}
	for _, sibling := range s.siblings {
		sibling.Spool.Changed.Ring()
	}
}
