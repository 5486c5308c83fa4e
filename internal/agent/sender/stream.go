// Package sender owns an agent's side of a stream: it moves a spool's batches to the server, with heartbeats between.
//
// Its invariants:
//
//  1. A batch and its checkpoint are stored together. One that is too large goes in parts, each with its own.
//  2. A batch is never cut anew. Only when the spool does not follow on from what the server holds is it given up,
//     and reading starts again from the server's checkpoint. What that may lose is reported as a gap.
//  3. Every upload that vouches has a number, so a server that has lost batches refuses it.
//  4. An upload vouches for each table by itself, and for no later instant than all of that table's inputs had reached
//     before their next batches were spooled.
package sender

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
)

// Stream is one numbered run of uploads. Set its fields before Send, and leave them alone from then on.
type Stream struct {
	Env *config.Env
	// Source is "" for a central stream, whose rows name their own. Only that has a Table.
	Source, Name, Table string
	// Priority is that of its inputs, but for a central stream.
	Priority client.Priority
	Inputs   []*config.Input
	Self     spool.Writer
	Spool    *spool.Spool
	// TakePositions moves those that some inputs go on from between checkpoints, and reports whether there were any.
	TakePositions func(from, to *spool.Checkpoint, inputs []*config.Input) bool
	// The agent's own stream for the normal priority speaks for the central ones, whose Parent it is.
	Centrals []*Stream
	Parent   *Stream

	// Join sets these. spoken has the tables that it speaks for, and backlog the former inputs that it has batches of.
	siblings []*Stream
	spoken   []string
	backlog  map[leaver]bool
	ended    context.Context
	end      context.CancelFunc
	// released has the keys of the inputs for which AwaitEarlier has succeeded.
	released sync.Map

	// opened is set once the server has taken an upload, and problem is the latest. Both are for the other streams.
	opened  atomic.Bool
	problem atomic.Value
	// secured is set once that has the positions of all its inputs.
	secured atomic.Bool

	clash  clash
	totals totals
	// doubted is a former name of which the server will not say how far it has got.
	doubted spool.FormerName
}

// Send runs until ctx ends, or with Once until read has returned and all is stored, or until waiting is of no use.
// read is to fill the spool until its context ends. It is called again whenever the spool has been reset.
func (s *Stream) Send(ctx context.Context, read func(context.Context)) error {
	if s.end != nil {
		defer s.wakeOthers()
		defer s.end()
	}
	for from := (*takeover)(nil); ctx.Err() == nil; {
		if err := newSender(s).run(ctx, from, read); !errors.As(err, &from) {
			return err
		}
	}
	return nil
}

// tables returns the folded names of those that the configuration has the stream speak for.
func (s *Stream) tables() (names []string) {
	if s.Table != "" {
		names = append(names, s.Table)
	}
	for _, in := range s.Inputs {
		names = append(names, in.Tables()...)
	}
	// The agent's own stream has to name some, or it would be taken to fill all.
	for _, c := range s.Centrals {
		names = append(names, c.tables()...)
	}
	return names
}

// ask returns a stream's last batch on the server, and the checkpoint that it holds.
func (s *Stream) ask(ctx context.Context, source, stream string) (last client.Stream, c spool.Checkpoint, err error) {
	if last, err = s.Env.Client.Stream(ctx, source, stream); err != nil {
		return last, c, err
	}
	if c, err = spool.DecodeCheckpoint(last.State); err != nil {
		return last, spool.Checkpoint{}, fatalError{fmt.Errorf("stream %s on the server: %w", stream, err)}
	}
	return last, c, nil
}
