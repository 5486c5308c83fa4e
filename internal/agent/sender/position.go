package sender

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
)

// position is ask for the stream in use.
// While that has none of the spool's batches, the checkpoint is from where they went before.
func (s *Stream) position(ctx context.Context) (client.Stream, spool.Checkpoint, error) {
	route := s.Spool.Route()
	last, theirs, err := s.ask(ctx, s.Source, route.Stream)
	switch {
	case err != nil:
	case len(route.Earlier) > 0 && route.Over == nil:
		if err = s.enter(route, theirs); err == nil {
			return s.position(ctx)
		}
	case route.IsUsed(theirs):
	case route.After != (spool.ID{}):
		theirs = spool.Checkpoint{Batch: route.After}
	case s.Parent != nil && route.Stream == s.Name:
		return s.keptPosition(ctx, last)
	default:
		theirs, err = s.formerCheckpoint(ctx, route)
	}
	return last, theirs, err
}

// enter notes how a renamed agent has found its stream. It leaves that to any other agent that has used it.
func (s *Stream) enter(route spool.Route, theirs spool.Checkpoint) error {
	returns := slices.ContainsFunc(route.Earlier, func(name spool.FormerName) bool { return name.Source == s.Source })
	own := theirs.Version == 0 || theirs.Writer.Place == s.Self.Place || returns && theirs.Writer.Host == s.Self.Host
	if own || route.Stream != s.Name {
		route.Over = &theirs.Batch
	} else {
		route.Stream = s.forkOf(s.Self.Place)
		s.noteClashWith(theirs.Writer)
	}
	return s.Spool.SetRoute(route)
}

// formerCheckpoint returns the last that the server has of the spool under any former name, or the zero one.
func (s *Stream) formerCheckpoint(ctx context.Context, route spool.Route) (spool.Checkpoint, error) {
	for _, name := range route.Earlier {
		switch _, theirs, err := s.ask(ctx, name.Source, name.Stream); {
		case refusalOf(err).Status == http.StatusForbidden:
			return s.doubt(route, name)
		case err != nil:
			return theirs, err
		case name.IsUsed(theirs):
			// This machine is a copy of one that has gone on under the name.
			if theirs.Batch.Number > name.Newest.Number {
				theirs.Batch = name.Newest
			}
			return theirs, nil
		case name.After != (spool.ID{}):
			return spool.Checkpoint{Batch: name.After}, nil
		}
	}
	return spool.Checkpoint{}, nil
}

// doubt returns where to go on if the server will not say how far a former name has got.
func (s *Stream) doubt(route spool.Route, name spool.FormerName) (_ spool.Checkpoint, err error) {
	// A central stream has gone on under the name until now.
	if s.Parent != nil && name.Newest == (spool.ID{}) {
		now := s.Spool.AsFormer(name.Source)
		name.Oldest, name.Newest = now.Oldest, now.Newest
		route.Earlier = []spool.FormerName{name}
		err = s.Spool.SetRoute(route)
	}
	s.doubted = name
	return spool.Checkpoint{Batch: name.Oldest}, err
}

// mayBeStored reports whether a batch may be so under the doubted name. Rows with a key can be sent again.
func (s *Stream) mayBeStored(b *spool.Batch, in *config.Input) bool {
	keyed := in.Kind == config.Scan || len(in.Rows.Key) > 0
	return b.After == s.doubted.Oldest && b.ID.Number <= s.doubted.Newest.Number && len(b.Entries) > 0 && !keyed
}

// keptPosition is position for a central stream that is new, unless the machine was renamed and then lost its state.
func (s *Stream) keptPosition(ctx context.Context, unused client.Stream) (client.Stream, spool.Checkpoint, error) {
	_, parent, err := s.ask(ctx, s.Parent.Source, s.Parent.Name)
	kept := parent.Kept[s.Table]
	if kept != "" && kept != s.Name {
		if err = s.fork(kept, spool.ID{}); err == nil {
			return s.position(ctx)
		}
	}
	return unused, spool.Checkpoint{}, err
}

// noteKept lists the central streams that have a former name of the machine in theirs.
func (s *Stream) noteKept(c *spool.Checkpoint) {
	for _, central := range s.Centrals {
		if name := central.inUse(); !strings.HasPrefix(name, central.Name) {
			c.Kept[central.Table] = name
		}
	}
}
