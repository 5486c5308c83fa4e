package storage

import (
	"math"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// maxBacklogUploads bounds the memory for the index of the unsorted uploads.
const maxBacklogUploads = 1 << 20

var errLogFull = refusal.Later(5*time.Second,
	refusal.Errorf(refusal.Overloaded, "too many uploads are waiting to be sorted; is the pipeline paused?"))

// logFull reports whether the log takes nothing more, not even a heartbeat.
func (r *Replica) logFull(st *State) bool {
	return st.backlog().Bytes >= r.Options.BacklogBytes || len(st.Unsorted) >= maxBacklogUploads
}

// updateRefusals refuses nothing for a pipeline that is paused: it is not behind, and waiting would not help.
func (p *Pipeline) updateRefusals(state schedule.State) {
	var refusals schedule.Refusals
	if !p.Paused() {
		refusals = schedule.Refuse(state)
	}
	p.refusals.Store(&refusals)
}

// Refusals returns why uploads have to wait, if any do.
func (p *Pipeline) Refusals() schedule.Refusals {
	if refusals := p.refusals.Load(); refusals != nil {
		return *refusals
	}
	return nil
}

// Admit refuses rows for a table while the pipeline is far behind with it.
// Commit does so too, but only once they are decoded.
func (s *Store) Admit(t *schema.Table) error {
	refusals := s.pipeline.Refusals()
	if len(refusals) == 0 || t.IsSystem() && t != schema.Rejects {
		return nil
	}
	for _, id := range []schema.TableID{0, t.ID} {
		if r, refused := refusals[id]; refused {
			if failure := s.pipeline.Journal().Failure; failure != nil {
				r.Why += ", and a step of the pipeline is failing: " + failure.Error()
			}
			return refusal.Later(r.RetryAfter,
				refusal.Errorf(refusal.Overloaded, "the server is far behind: %s", r.Why))
		}
	}
	return nil
}

// Uploads and the scratch files of queries leave the last of the disk alone. It is for what makes room:
// DROP TABLE and expiries. They also leave as much as is unsorted, since those take effect only with a sort.
const (
	maxReserveBytes = 128 << 20
	reserveShare    = 8
)

var errDiskFull = refusal.Later(5*time.Second,
	refusal.Errorf(refusal.Unavailable, "the server's disk is full; uploads are taken again when there is room"))

// room returns the free bytes beyond that. If it cannot tell, the writes will.
func (r *Replica) room() int64 {
	space, err := r.files.Space(r.Dir.Path)
	if err != nil || space.Total == 0 {
		return math.MaxInt64
	}
	return space.Free - min(maxReserveBytes, space.Total/reserveShare) - r.State().backlog().Bytes
}

// lacksRoom lets an upload that fits in memory overdraw, so that those are taken or refused alike, as DiskFull says.
func (g *group) lacksRoom(body *wal.Body) bool {
	return g.room <= 0 || body.Spooled() && g.room < body.Size()
}

// DiskFull reports whether there is no room for any upload.
func (s *Store) DiskFull() bool { return s.replica.room() <= 0 }
