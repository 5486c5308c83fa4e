package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/internal/agent/spool"
)

// farewell is how long an agent that is told to stop goes on sending what it has read.
const farewell = 3 * time.Second

// stream is one numbered run of uploads, and the inputs that feed it.
type stream struct {
	*agent
	// source is "" for a central stream, whose rows name their own.
	source, name string
	dir          string
	inputs       []*input
	// The agent's own stream speaks for the central ones, whose parent it is.
	centrals []*stream
	parent   *stream

	// opened is set once the server has taken an upload, and trouble is the stream's latest problem.
	opened  atomic.Bool
	trouble atomic.Value
	// wake tells the sender that there may be something to send.
	wake chan struct{}

	// The rest is the sender's alone.
	self    writer
	rivalry rivalry
	hosts   hostTimes
	totals  totals
}

func (a *agent) newStream(source, name string) *stream {
	dir := url.QueryEscape(strings.TrimPrefix(source+" "+name, " "))
	if len(dir) > 200 {
		dir = digest(source, name)
	}
	s := &stream{agent: a, source: source, name: name, dir: filepath.Join(a.state, "spool", dir), wake: make(chan struct{}, 1)}
	s.trouble.Store("")
	return s
}

// leads returns the input of each feed: all but the tails that go with an earlier one.
func (s *stream) leads() (leads []*input) {
	for _, in := range s.inputs {
		isWith := func(lead *input) bool { return lead.kind == tailKind && lead.sharesTable(in) }
		if in.kind != tailKind || !slices.ContainsFunc(leads, isWith) {
			leads = append(leads, in)
		}
	}
	return leads
}

func (s *stream) nudge() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *stream) run(ctx context.Context) error {
	s.self = s.identify()
	queue, err := spool.Open(s.dir)
	if err != nil {
		return fmt.Errorf("state: %w", err)
	}
	if err := s.rivalry.load(s.dir, s.name); err != nil {
		return err
	}
	for from := (*takeover)(nil); ctx.Err() == nil; {
		if err := s.runSession(ctx, queue, from); !errors.As(err, &from) {
			return err
		}
	}
	return nil
}

// runSession runs the inputs from one set of positions: the spool's, or the server's after a takeover.
func (s *stream) runSession(ctx context.Context, queue *spool.Spool, from *takeover) error {
	out := &outbox{stream: s, queue: queue, run: rand.Text()[:12], progress: map[*input]progress{}, throughs: map[spool.Number]time.Time{}}
	send := newSender(out)
	if err := send.begin(ctx, from); err != nil {
		return err
	}
	reading, stopReading := context.WithCancel(ctx)
	var inputs sync.WaitGroup
	defer inputs.Wait()
	defer stopReading()
	for _, in := range s.leads() {
		f := &feed{outbox: out, input: in}
		inputs.Go(func() { f.run(reading) })
	}
	finished := make(chan struct{})
	if s.Once {
		go func() {
			inputs.Wait()
			close(finished)
		}()
	}

	sending, stopSending := context.WithCancel(context.WithoutCancel(ctx))
	defer stopSending()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(farewell, stopSending) })()
	return send.run(sending, ctx.Done(), finished)
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
