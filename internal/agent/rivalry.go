package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/hitherto-db/hitherto/internal/agent/spool"
)

const maxProbation = 30 * time.Second

// rivalry is what a stream knows of other agents that claim its name.
//
// An agent with no state cannot tell whether the last writer is dead, so it always takes the stream over.
// If that writer lives, it steps aside into a stream of its own. Both then deliver, and the source has the lesser recency.
type rivalry struct {
	course
	path string
	// probation ends when the last writer has had time to step aside. Vouching before that could speak for its rows.
	probation time.Time

	text string
	// seen is when the other last moved, watched when that was last asked, and batch the answer.
	seen, watched time.Time
	batch         int64
}

// course is the file that says where a spool's batches go, if that is not plain from its name.
type course struct {
	Version int `json:"version"`
	route
	// Earlier has the machine's former names, the latest first.
	Earlier []formerName `json:"earlier,omitempty"`
}

// route is the stream that a spool uses.
type route struct {
	Stream string `json:"stream"`
	// After is the batch after which the stream starts, if the agent has stepped aside.
	After spool.ID `json:"after"`
	// Over is the stream's last batch when a renamed agent came to it. It is nil until the server has said.
	Over *spool.ID `json:"over,omitempty"`
}

// isUsed reports whether the stream, which has a ledger, has taken any batch since the spool came to it.
func (r route) isUsed(l ledger) bool { return l.Version > 0 && (r.Over == nil || l.Batch != *r.Over) }

func (r *rivalry) load(dir, stream string) error {
	r.path = filepath.Join(dir, "stream.json")
	text, err := os.ReadFile(r.path)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("state: %w", err)
	case json.Unmarshal(text, &r.course) != nil || r.Stream == "":
		r.course = course{route: route{Stream: stream}} // the server's ledgers show again what a damaged one said
	case r.Version > 1:
		return fmt.Errorf("%s has format %d, from a later release; this one reads format 1", r.path, r.Version)
	}
	return nil
}

func (r *rivalry) save(next course) error {
	next.Version = 1
	text, _ := json.Marshal(next) // it has only plain values
	f, err := os.OpenFile(r.path+"~", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(text)
	if err = errors.Join(err, f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), r.path)
	}
	if err == nil {
		r.course = next
	}
	return err
}

// asideName returns the stream for this agent, if the one in use has to be left to another. It can be found again without any state.
func (s *stream) asideName(other writer) string {
	if other.Place == s.self.Place {
		return s.name + "-" + digest(s.self.Place, s.self.Boot, s.rivalry.Stream)[:8]
	}
	return s.asideOf(s.self.Place)
}

// asideOf returns the stream into which an agent steps aside for one that reads other files.
func (s *stream) asideOf(place string) string { return fmt.Sprintf("%s-%.8s", s.name, place) }

func (r *rivalry) stepAside(stream string, after spool.ID) error {
	next := r.course
	next.route = route{Stream: stream, After: after}
	if len(next.Earlier) > 0 {
		next.Over = &spool.ID{}
	}
	err := r.save(next)
	if err == nil {
		r.probation = time.Time{}
	}
	return err
}

func (r *rivalry) tookOver(from, self writer) {
	if from.Place != self.Place && !from.Once {
		r.probation = time.Now().Add(min(from.Interval*3/2, maxProbation))
	}
}

func (r *rivalry) onProbation() bool { return time.Now().Before(r.probation) }

func twinProblem(host, other string) string {
	return fmt.Sprintf("two agents report under this name, on %s and %s; give one another source, and then retire this one to close its stream", host, other)
}

func (r *rivalry) notice(s *stream, text string) {
	if r.problem(s.interval) != text {
		s.Log.Warn(text, "source", s.agent.source)
	}
	r.text, r.seen = text, time.Now()
}

// problem speaks of a rival for as long as that may be alive.
func (r *rivalry) problem(interval time.Duration) string {
	if time.Since(r.seen) > max(3*interval, 3*defaultInterval) {
		return ""
	}
	return r.text
}

// watch looks whether the agent for which this one stepped aside still reports.
func (r *rivalry) watch(ctx context.Context, s *stream) {
	if r.Stream == s.name || time.Since(r.watched) < s.interval {
		return
	}
	position, err := s.client.Stream(ctx, s.source, s.name)
	if err != nil {
		return // the upload that follows will tell of it
	}
	if theirs, err := decodeLedger(position.State); err == nil && r.batch != 0 && position.Batch != r.batch {
		r.notice(s, twinProblem(s.self.Host, theirs.Writer.Host))
	}
	r.watched, r.batch = time.Now(), position.Batch
}
