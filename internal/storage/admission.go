package storage

import (
	"math"
	"sort"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/pace"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// maxBacklogUploads bounds the memory for the index of the unsorted uploads.
const maxBacklogUploads = 1 << 20

var errLogFull = refusal.Later(5*time.Second,
	refusal.Errorf(refusal.Overloaded, "too many uploads are waiting to be sorted; is the pipeline paused?"))

// logUsed returns the share of its limit that the log has reached.
func (r *Replica) logUsed(st *State) float64 {
	return max(float64(st.backlog().Bytes)/float64(r.Options.BacklogBytes),
		float64(len(st.Unsorted))/maxBacklogUploads)
}

// backpressure refuses each priority at its own backlog. Higher ones can keep the backlog above that for ever,
// so a priority that is refused may still send 1/leastShare as much as the tables which refuse it take.
type backpressure struct {
	mu       sync.Mutex
	refusals pace.Each[schedule.Refusals]
	// credit has those bytes, for the uploads up to counted.
	credit  pace.Each[int64]
	counted schema.Seq
}

const leastShare = 8

// updateRefusals refuses nothing for a pipeline that is paused: it is not behind, and waiting would not help.
func (p *Pipeline) updateRefusals(state schedule.State) {
	var refusals pace.Each[schedule.Refusals]
	for priority := pace.Low; priority <= pace.High && !p.Paused(); priority++ {
		*refusals.Of(priority) = schedule.Refuse(state, priority.Share())
	}
	p.backpressure.update(refusals, p.replica.State().Unsorted)
}

// update goes by the log, which in a cluster also has what the other servers have taken.
func (b *backpressure) update(refusals pace.Each[schedule.Refusals], unsorted []*wal.Upload) {
	b.mu.Lock()
	defer b.mu.Unlock()
	first := sort.Search(len(unsorted), func(i int) bool { return unsorted[i].Seq > b.counted })
	for p := pace.Low; p < pace.High; p++ {
		if len(*refusals.Of(p)) == 0 {
			*b.credit.Of(p) = 0
			continue
		}
		for _, u := range unsorted[first:] {
			for _, c := range u.Chunks {
				_, refused := b.refusals.Of(p).Of(c.Table)
				if refused && c.Table > 0 {
					*b.credit.Of(p) += int64(c.Bytes+leastShare-1) / leastShare
				}
			}
		}
	}
	if b.refusals = refusals; len(unsorted) > 0 {
		b.counted = unsorted[len(unsorted)-1].Seq
	}
}

func (b *backpressure) refuses(t *schema.Table, p pace.Priority) (schedule.Refusal, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if *b.credit.Of(p) > 0 {
		p = pace.High
	}
	return b.refusals.Of(p).Of(t.ID)
}

// charge takes an upload that is admitted from the credit, if it needed that, with what it will itself add to it.
func (b *backpressure) charge(u Upload) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, t := range u.Tables {
		_, refused := b.refusals.Of(u.Priority).Of(t.ID)
		if refused && !t.IsSystem() {
			*b.credit.Of(u.Priority) -= u.Body.Size() + u.Body.Size()/leastShare
			return
		}
	}
}

// Refusals returns why uploads of a priority have to wait, if any do.
func (p *Pipeline) Refusals(priority pace.Priority) schedule.Refusals {
	p.backpressure.mu.Lock()
	defer p.backpressure.mu.Unlock()
	return *p.backpressure.refusals.Of(priority)
}

// Admit refuses rows for a table while the pipeline is too far behind with it for their priority.
// Commit does so too, but only once they are decoded.
func (s *Store) Admit(t *schema.Table, p pace.Priority) error {
	r, refused := s.pipeline.backpressure.refuses(t, p)
	if !refused || t.IsSystem() && t != schema.Rejects {
		return nil
	}
	if failure := s.pipeline.Journal().Failure; failure != nil {
		r.Why += ", and a step of the pipeline is failing: " + failure.Error()
	}
	behind := "far behind"
	if p == pace.Low {
		behind = "too far behind for uploads of low priority"
	}
	return refusal.Later(r.RetryAfter, refusal.Errorf(refusal.Overloaded, "the server is %s: %s", behind, r.Why))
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
