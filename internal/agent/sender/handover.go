package sender

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
)

// An input's positions move to a sibling at once in the state directory, but on the server by two uploads, in either
// order. If the directory is lost meanwhile, reading goes on from the server's. So those must be in one of the streams
// at all times, and never lie after rows that are yet to be stored.

// handover is what an upload's checkpoint means for that.
type handover struct {
	// secures is set if it has the positions of all the stream's inputs, and keeps if it has some of a sibling's.
	secures, keeps bool
}

// handOver returns the state to send with an upload, in which some inputs stay where the server has them:
// its own that wait for a sibling's batches, and those of a sibling that has yet to store their positions.
func (s *sender) handOver(u *upload, state string) (_ string, err error) {
	if state == "" {
		return "", nil
	}
	early, unsecured := s.stream.early(u.input), s.stream.unsecured()
	// A batch of an earlier run may be from before the positions were moved.
	u.handover.secures = len(early) == 0 && u.batch != nil && u.batch.ID.Run == s.runName
	if len(early)+len(unsecured) == 0 {
		return state, nil
	}
	c, err := spool.DecodeCheckpoint(state)
	if err != nil {
		return "", err
	}
	stored, err := spool.DecodeCheckpoint(s.state)
	if err != nil {
		return "", err
	}
	s.stream.TakePositions(&c, &spool.Checkpoint{}, early)
	s.stream.TakePositions(&stored, &c, early)
	u.handover.keeps = s.stream.TakePositions(&stored, &c, unsecured)
	return c.Encode()
}

// early returns the inputs whose positions may lie after a sibling's waiting batches.
// The one that has read the upload's rows, which may be nil, was then at its own.
func (s *Stream) early(reader *config.Input) []*config.Input {
	return slices.DeleteFunc(slices.Clone(s.Inputs), func(in *config.Input) bool {
		_, released := s.released.Load(in.Key())
		precedes := func(sibling *Stream) bool { return sibling.precedes(in) }
		return released || in == reader || !slices.ContainsFunc(s.siblings, precedes)
	})
}

// unsecured returns the inputs of the siblings that have not stored all their positions in this run.
func (s *Stream) unsecured() (inputs []*config.Input) {
	for _, sibling := range s.siblings {
		if !sibling.secured.Load() {
			inputs = append(inputs, sibling.Inputs...)
		}
	}
	return inputs
}

// noteState takes an upload that the server has.
func (s *sender) noteState(u *upload) {
	if u.request.State != "" {
		s.state, s.keeping = u.request.State, u.handover.keeps
	}
	if u.handover.secures && !s.stream.secured.Swap(true) {
		s.stream.wakeOthers()
	}
}

// letGo has the server forget the siblings' positions once they have stored their own, or those would grow stale.
// It reports whether that is worth waiting for.
func (s *sender) letGo() (awaiting bool, _ error) {
	if !s.keeping {
		return false, nil
	}
	// This comes first, since one may be secured at any moment.
	awaiting = slices.ContainsFunc(s.stream.siblings, func(sibling *Stream) bool {
		return sibling.ended.Err() == nil && !sibling.secured.Load()
	})
	if len(s.stream.unsecured()) > 0 {
		return awaiting, nil
	}
	s.keeping = false
	return false, s.spool.Append(&spool.Batch{}, nil)
}
