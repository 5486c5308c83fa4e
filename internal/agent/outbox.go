package agent

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/schema"
)

const (
	maxBatchBytes = 2 << 20
	// maxProblemBytes leaves room within the server's limit.
	maxProblemBytes = 900
	// recheck is how often something that waits on the spool looks again.
	recheck = 10 * time.Millisecond
)

// outbox is where a stream's inputs meet its sender.
type outbox struct {
	*stream
	run string

	// appending is held while a batch is written, and guards ledger.
	appending sync.Mutex
	ledger    ledger

	mu       sync.Mutex
	newest   spool.Number
	progress map[*input]progress
	// frontiers holds, for each batch of this session that is no longer the newest, what can be vouched for once it is stored.
	frontiers map[spool.Number]frontier
	full      bool

	// refusals counts the batches that were set aside. After one, a scan no longer knows what the server has.
	refusals atomic.Int64
}

func (s *stream) newOutbox() *outbox {
	return &outbox{stream: s, run: rand.Text()[:12], progress: map[*input]progress{}, frontiers: map[spool.Number]frontier{}}
}

// progress is what an input says of itself.
type progress struct {
	// through is an instant such that all before it is in the spool.
	through time.Time
	// table is the one that a scan had made equal to its tree by then.
	table   schema.TableID
	problem error
	// awaited is what holds a tail back although nothing has failed.
	awaited []string
	// period is how long the input may take to say more, if that is longer than the interval.
	period time.Duration
}

// append spools a batch, with the ledger as edit leaves it, and then calls spooled, with mu held.
// in is nil for the stream's own batches. Either function may be nil.
func (o *outbox) append(b *spool.Batch, in *input, edit func(*ledger), spooled func()) (err error) {
	o.appending.Lock()
	defer o.appending.Unlock()
	next := o.ledger
	if edit != nil {
		edit(&next)
	}
	if b.Input = nil; in != nil {
		b.Input = in.settings
	}
	_, newest := o.queue.Span()
	b.After, b.ID = o.ledger.Batch, spool.ID{Run: o.run, Number: newest + 1}
	next.Batch = b.ID
	if b.State, err = next.encode(); err != nil {
		return err
	}
	if err := o.queue.Append(b); err != nil {
		return fmt.Errorf("the spool cannot be written: %w", err)
	}
	o.ledger = next
	defer o.nudge()

	o.mu.Lock()
	defer o.mu.Unlock()
	if o.newest > 0 {
		o.frontiers[o.newest] = o.reached()
	}
	if o.newest = b.ID.Number; spooled != nil {
		spooled()
	}
	return nil
}

// report takes an input's progress, which must not speak of anything that is not in the spool.
func (o *outbox) report(in *input, p progress) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.setProgress(in, p)
}

func (o *outbox) setProgress(in *input, p progress) {
	before := o.progress[in]
	// A clock that was set back must be able to lower it, so it is not kept from falling.
	if p.through.IsZero() {
		p.through, p.table = before.through, before.table
	}
	o.progress[in] = p
	switch was, is := errorText(before.problem), errorText(p.problem); {
	case was == is:
	case is != "":
		o.Log.Warn("recency stops until this is mended", in.kind, in.target(), "problem", is)
	default:
		o.Log.Info("the problem is gone", in.kind, in.target())
	}
	o.nudge()
}

// current returns what an input last said.
func (o *outbox) current(in *input) progress {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.progress[in]
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// reached returns how far the inputs have got. It needs mu.
func (o *outbox) reached() frontier { return frontier{time.Now(), maps.Clone(o.progress)} }

// frontier returns what can be vouched for once a batch is stored.
func (o *outbox) frontier(n spool.Number) frontier {
	o.mu.Lock()
	defer o.mu.Unlock()
	if n == o.newest {
		return o.reached()
	}
	return o.frontiers[n]
}

// stored lets go of the batches before n.
func (o *outbox) stored(n spool.Number) error {
	oldest, _ := o.queue.Span()
	o.mu.Lock()
	for number := oldest; number < n; number++ {
		delete(o.frontiers, number)
	}
	o.mu.Unlock()
	return o.queue.Stored(n)
}

// status returns the inputs' problems, and the time within which all have promised to report.
func (o *outbox) status() (problems []string, interval time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	interval = o.interval
	for _, in := range o.inputs {
		p := o.progress[in]
		// A source is behind after three intervals, which its lateness must not use up.
		interval = max(interval, max(o.interval, in.every, p.period)+in.lateness/3)
		if p.problem != nil {
			problems = append(problems, p.problem.Error())
		}
	}
	if o.full {
		problems = append(problems, "the spool is full, so reading waits for the server")
	}
	return problems, interval
}

// sumUp joins problems into one line that the server takes.
func sumUp(problems []string) string {
	text := strings.Join(strings.Fields(strings.Join(problems, "; ")), " ")
	if len(text) > maxProblemBytes {
		text = text[:maxProblemBytes] + "…"
	}
	return strings.ToValidUTF8(text, "?")
}

// batchBytes returns about how large a batch may be.
func (o *outbox) batchBytes() int { return int(min(maxBatchBytes, o.spoolBytes/4)) }

// hasRoom reports whether the spool can take another batch.
func (o *outbox) hasRoom() bool {
	_, _, waiting := o.queue.Waiting()
	o.mu.Lock()
	defer o.mu.Unlock()
	// It counts as full until it is half empty, so that a slow server does not fill the log with this.
	switch {
	case !o.full && waiting >= o.spoolBytes:
		o.full = true
		o.Log.Warn("the spool is full, so reading stops until the server has taken some of it", "bytes", waiting)
	case o.full && waiting < o.spoolBytes/2:
		o.full = false
		o.Log.Info("the spool has room again")
	}
	return waiting < o.spoolBytes
}

// waitForRoom returns false if ctx ends first.
func (o *outbox) waitForRoom(ctx context.Context) bool {
	for delay := recheck; !o.hasRoom(); delay = min(2*delay, time.Second) {
		if !sleep(ctx, delay) {
			return false
		}
	}
	return true
}

// drain waits until the server has all that is in the spool now. It returns false if ctx ends first.
func (o *outbox) drain(ctx context.Context) bool {
	_, newest := o.queue.Span()
	for delay := recheck; ; delay = min(2*delay, time.Second) {
		if first, _, _ := o.queue.Waiting(); first == 0 || first > newest {
			return true
		}
		if !sleep(ctx, delay) {
			return false
		}
	}
}
