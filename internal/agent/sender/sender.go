package sender

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/convert"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/base/retry"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
	"github.com/hitherto-db/hitherto/internal/ingest"
)

const (
	// Patience is how long a small request waits for its answer, and how long an agent that runs once goes on trying.
	Patience = 15 * time.Second
	// Brief is that for what can be done without, such as sending what was read once the agent is told to stop.
	Brief = 3 * time.Second
	// urgentPause is the least time between an upload and a heartbeat that has news.
	urgentPause = 250 * time.Millisecond
	maxBackoff  = 30 * time.Second
)

// sender makes a stream's uploads one at a time, from one checkpoint until the next takeover.
type sender struct {
	stream *Stream
	env    *config.Env
	spool  *spool.Spool
	log    *slog.Logger
	// runName is in the IDs of the batches that are read for it. begunAnew is set if it began with an empty spool.
	runName          string
	begun, begunAnew time.Time
	// blind is set if it began so, and could not ask the server from where.
	blind bool

	converters map[string]*convert.Converter
	buf        bytes.Buffer
	parts      ingest.Parts
	marks      *watermarks
	allowed    allowance
	// pending is the upload on its way. It is kept, so that a retry has the same bytes.
	pending *upload
	// postponed is when a batch that the server was too busy for is sent again. It is zero from then on.
	postponed time.Time

	// synced is set while batch and seq are known to be the server's last. confirmed is set once that has taken one.
	synced, confirmed bool
	batch, seq        int64
	// last is the newest spooled batch that the server has, and upto is how much it has of the next.
	last spool.Number
	upto spool.Mark
	// state is the server's for the stream, and keeping is set while that has positions of a sibling's inputs.
	state   string
	keeping bool
	// These follow from its rows.
	hosts     hostTimes
	lastTimes spool.LastTimes

	// What the last upload said, and when.
	sentAt  time.Time
	vouched []watermark
	problem string

	// conflicts counts the tries in a row that found the stream elsewhere, and remade is set once one was refused.
	conflicts int
	remade    bool
	outage    outage
}

func newSender(s *Stream) *sender {
	s.doubted = spool.FormerName{}
	return &sender{
		stream: s, env: s.Env, spool: s.Spool, log: s.Env.Log.With("stream", s.Name), begun: time.Now(),
		converters: map[string]*convert.Converter{}, marks: newWatermarks(s),
		allowed: allowance{compress: slices.ContainsFunc(wire.SplitServers(s.Env.Server), isRemote)},
	}
}

// run has the inputs read while it sends. Once ctx has ended, it goes on briefly unless the spool is empty or stuck.
func (s *sender) run(ctx context.Context, from *takeover, read func(context.Context)) error {
	if err := s.begin(ctx, from); err != nil {
		return err
	}
	var inputs sync.WaitGroup
	var allRead atomic.Bool
	reading, stopReading := context.WithCancel(ctx)
	defer inputs.Wait()
	defer stopReading()
	inputs.Go(func() {
		read(reading)
		allRead.Store(s.env.Once)
		s.spool.Changed.Ring()
	})
	sending, stopSending := context.WithCancel(context.WithoutCancel(ctx))
	defer stopSending()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(Brief, stopSending) })()

	for backoff := (retry.Backoff{Limit: min(max(s.env.Interval, time.Second), maxBackoff)}); sending.Err() == nil; {
		changed, done, probation := s.spool.Changed.Next(), allRead.Load(), time.Until(s.stream.clash.probation)
		keeping, err := s.letGo()
		if err != nil {
			return fmt.Errorf("state: %w", err)
		}
		first, _, _ := s.spool.Waiting()
		ready, awaiting := s.nextBatch() > 0, keeping || s.stream.awaitsSibling(s.marks.tables)
		switch wait := s.untilHeartbeat(done && first == 0); {
		case !ready && ctx.Err() != nil:
			return nil
		case ready || s.pending != nil || wait <= 0:
			began := time.Now()
			if err := s.attempt(sending); err == nil {
				if s.recovered() {
					backoff.Reset()
				}
			} else if last := s.failed(sending, err, began); last != nil {
				return last
			} else if !s.postpone(err) && backoff.Wait(ctx, refusalOf(err).RetryAfter) != nil {
				return nil
			}
		case first > 0:
			_ = bell.Await(ctx, changed, min(wait, time.Until(s.postponed)))
		case probation > 0:
			_ = bell.Await(ctx, changed, min(wait, probation)) // the next turn sees the end of ctx
		case !done || awaiting:
			_ = bell.Await(ctx, changed, wait)
		default:
			more, err := s.marks.leaveForOthers(s.last)
			if !more || err != nil {
				return errors.Join(err, s.finish())
			}
		}
	}
	return nil
}

// untilHeartbeat returns how long it is until there is something to say, with no batch to send.
func (s *sender) untilHeartbeat(done bool) time.Duration {
	marks := s.marks.after(s.last)
	first, further := news(marks, s.vouched)
	problem, _ := s.describe()
	urgent := first || s.stream.Source != "" && problem != s.problem || s.hosts.ready(s.hostsThrough(marks, nil))
	switch {
	case done && (urgent || further):
		return 0
	case urgent:
		return time.Until(s.sentAt.Add(min(urgentPause, s.env.Interval)))
	}
	return time.Until(s.sentAt.Add(s.env.Interval))
}

// attempt makes one try at the next upload.
func (s *sender) attempt(ctx context.Context) error {
	if !s.synced {
		// It may find the pending upload stored, and then there may be nothing to send.
		return s.reconcile(ctx)
	}
	if s.pending == nil {
		u, err := s.prepare(ctx)
		if err != nil {
			return err
		}
		s.pending = u
	}
	receipt, err := s.send(ctx, s.pending)
	switch status := refusalOf(err).Status; {
	case err == nil && !receipt.Duplicate:
		s.batch, s.seq, s.confirmed = s.batch+1, receipt.Seq, true
		return s.acknowledge()
	case err == nil, status == http.StatusConflict:
		// Even a duplicate needs a look: another agent's heartbeat is just like this one's.
		s.synced = false
		// The conflict may also be with a table that was dropped.
		s.doubtTables()
		if s.conflicts++; s.conflicts > 2 {
			return fmt.Errorf("the stream %s keeps moving under this agent", s.stream.inUse())
		}
		return nil
	case status == http.StatusNotFound:
		s.pending = nil
		s.doubtTables()
	case status == http.StatusBadRequest, status == http.StatusUnprocessableEntity:
		return s.refused(ctx, err, false)
	case status == http.StatusRequestEntityTooLarge && !s.shrink():
		return s.refused(ctx, err, true)
	case status == http.StatusRequestEntityTooLarge:
		return nil
	}
	return err
}

// doubtTables has their definitions asked for again.
func (s *sender) doubtTables() {
	for _, c := range s.converters {
		c.Fetched = time.Time{}
	}
	clear(s.marks.definitions)
}

// acknowledge notes that the server has the pending upload.
func (s *sender) acknowledge() error {
	u := s.pending
	s.pending, s.conflicts, s.remade = nil, 0, false
	if s.hosts, s.lastTimes = u.hosts, u.result.LastTimes; u.result.Stored != nil {
		u.result.Stored()
	}
	s.stream.totals.add(u.counts, s.env.Log)
	s.noteState(u)
	if !s.stream.opened.Swap(true) || s.stream.Parent != nil {
		s.stream.wakeOthers()
	}
	if u.batch == nil {
		return nil
	}
	if u.result.Filled != 0 {
		s.marks.filled[u.input] = u.result.Filled
	}
	if s.last, s.upto = u.batch.ID.Completed(), u.batch.ID.Upto; s.upto != (spool.Mark{}) {
		s.allowed.grow()
	}
	return s.spool.Stored(s.last)
}
