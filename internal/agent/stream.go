package agent

import (
	"context"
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
	// source is "" for a central stream, whose rows name their own. Only that has a table.
	source, name, table string
	dir                 string
	queue               *spool.Spool
	inputs              []*input
	// The agent's own stream speaks for the central ones, whose parent it is.
	centrals []*stream
	parent   *stream
	// kept is as in a ledger, for the central streams as they were at the start.
	kept map[string]string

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
	s.kept = map[string]string{}
	s.trouble.Store("")
	return s
}

// leadOf returns the input under whose name another's feed runs: the first tail of its table, or itself.
func (s *stream) leadOf(in *input) *input {
	return s.inputs[slices.IndexFunc(s.inputs, func(lead *input) bool {
		return lead == in || in.kind == tailKind && lead.kind == tailKind && lead.sharesTable(in)
	})]
}

// tables returns the folded names of those that the configuration has the stream speak for.
func (s *stream) tables() (names []string) {
	if s.table != "" {
		names = append(names, s.table)
	}
	for _, in := range s.inputs {
		names = append(names, in.tables()...)
	}
	// The agent's own stream has to name some, or it would be taken to feed all.
	for _, c := range s.centrals {
		names = append(names, c.tables()...)
	}
	return names
}

func (s *stream) nudge() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *stream) open() (err error) {
	s.self = s.identify()
	if s.queue, err = spool.Open(s.dir); err != nil {
		return fmt.Errorf("state: %w", err)
	}
	return s.rivalry.load(s.dir, s.name)
}

// spooledLedger returns that of the newest batch, or the zero one if there is none.
func (s *stream) spooledLedger() (ledger, error) {
	_, newest := s.queue.Span()
	if newest == 0 {
		return ledger{}, nil
	}
	b, err := s.queue.Read(newest, nil)
	if err != nil {
		return ledger{}, err
	}
	return decodeLedger(b.State)
}

func (s *stream) run(ctx context.Context) error {
	for from := (*takeover)(nil); ctx.Err() == nil; {
		if err := s.runSession(ctx, from); !errors.As(err, &from) {
			return err
		}
	}
	return nil
}

// runSession runs the inputs from one set of positions: the spool's, or the server's after a takeover.
func (s *stream) runSession(ctx context.Context, from *takeover) error {
	out := s.newOutbox()
	send := newSender(out)
	if err := send.begin(ctx, from); err != nil {
		return err
	}
	reading, stopReading := context.WithCancel(ctx)
	var inputs sync.WaitGroup
	defer inputs.Wait()
	defer stopReading()
	for _, in := range s.inputs {
		if f := (&feed{outbox: out, input: in}); s.leadOf(in) == in {
			inputs.Go(func() { f.run(reading) })
		}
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
