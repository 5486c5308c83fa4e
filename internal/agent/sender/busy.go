package sender

import (
	"context"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/base/bell"
)

// A busy server refuses a batch, or is slow to take it. Heartbeats go on all the same.

const busyProblem = "the server is busy, so batches wait"

// postpone reports whether an error is the server's wish to get the pending batch later. If so, heartbeats take
// its place until then. They vouch only for what is stored, and whichever is stored first has the number.
func (s *sender) postpone(err error) bool {
	refusal := refusalOf(err)
	if s.pending == nil || s.pending.batch == nil || refusal.Status != http.StatusTooManyRequests {
		return false
	}
	pause := max(refusal.RetryAfter, urgentPause)
	s.pending, s.postponed = nil, time.Now().Add(pause+rand.N(pause/4))
	return true
}

// nextBatch returns the spooled batch that is to be sent now, or 0.
func (s *sender) nextBatch() spool.Number {
	if time.Now().Before(s.postponed) {
		return 0
	}
	first, _, _ := s.spool.Waiting()
	return first
}

// contact returns an upload that only says that the agent is there, if it has to. Having no number, it must not vouch.
func (s *sender) contact(problems ...string) (_ client.Upload, needed bool) {
	tables := slices.DeleteFunc(slices.Clone(s.marks.tables), func(table string) bool {
		return !s.marks.definitions[table].hasSources()
	})
	problem, interval := s.describe()
	return client.Upload{
		Source: s.stream.Source, Stream: s.stream.inUse(), Interval: interval, Tables: tables, KeepRecency: true,
		Problem: oneLine(append(problems, problem)...), Priority: client.High,
	}, s.stream.Parent == nil && len(tables) > 0
}

func (s *sender) sendContact(ctx context.Context, u client.Upload) {
	ctx, cancel := context.WithTimeout(ctx, Brief)
	defer cancel()
	_, _ = s.env.Client.Upload(ctx, u) // the numbered uploads tell of any failure
}

// keepContact does so at each interval, while a batch is on its way.
func (s *sender) keepContact(ctx context.Context) (stop func()) {
	u, needed := s.contact()
	if !needed || !s.confirmed {
		return func() {}
	}
	var keeping sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	first := max(time.Until(s.sentAt.Add(s.env.Interval)), s.env.Interval/2)
	keeping.Go(func() {
		for pause := first; bell.Sleep(ctx, pause) == nil; pause = s.env.Interval {
			s.sendContact(ctx, u)
		}
	})
	return func() {
		cancel()
		keeping.Wait()
	}
}
