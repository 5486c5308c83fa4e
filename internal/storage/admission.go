package storage

import (
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
)

// maxBacklogUploads bounds the memory for the index of the unsorted uploads.
const maxBacklogUploads = 1 << 20

var errLogFull = refusal.Later(5*time.Second, refusal.Errorf(refusal.Overloaded, "too many uploads are waiting to be sorted; is the pipeline paused?"))

// logFull reports whether the log takes nothing more, not even a heartbeat.
func (s *Store) logFull(st *state) bool {
	return st.backlog().Bytes >= s.options.BacklogBytes || len(st.unsorted) >= maxBacklogUploads
}

// updateRefusals refuses nothing for a pipeline that is paused: it is not behind, and waiting would not help.
func (s *Store) updateRefusals(state schedule.State) {
	var refusals schedule.Refusals
	if !s.Pipeline().Paused() {
		refusals = schedule.Refuse(state)
	}
	s.refusals.Store(&refusals)
}

// Refusals returns why uploads have to wait, if any do.
func (p Pipeline) Refusals() schedule.Refusals {
	if refusals := p.store.refusals.Load(); refusals != nil {
		return *refusals
	}
	return nil
}

// Admit refuses rows for a table while the pipeline is far behind with it. Commit does so too, but only once they are decoded.
func (s *Store) Admit(t *schema.Table) error {
	refusals := s.Pipeline().Refusals()
	if len(refusals) == 0 || t == schema.Views || t == schema.Goals || t == schema.Tokens {
		return nil
	}
	for _, id := range []schema.TableID{0, t.ID} {
		if r, refused := refusals[id]; refused {
			if failure := s.Pipeline().Journal().Failure; failure != nil {
				r.Why += ", and a step of the pipeline is failing: " + failure.Error()
			}
			return refusal.Later(r.RetryAfter, refusal.Errorf(refusal.Overloaded, "the server is far behind: %s", r.Why))
		}
	}
	return nil
}
