package agent

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/schema"
)

const (
	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 30 * time.Second
	// patience is how long a small request waits for its answer, and how long an agent that runs once goes on trying.
	patience = 15 * time.Second
)

// fatalError is one that no retry can mend.
type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

// sender moves a stream's batches from the spool to the server, one at a time, with heartbeats between.
type sender struct {
	*outbox
	converters map[string]*converter
	parts      ingest.Parts
	buf        []byte
	// lastTimes are those after the server's last batch.
	lastTimes lastTimes

	// It vouches for the tables in tableNames, no further than the inputs of other runs have got.
	tableNames    []string
	others        feeders
	othersWatched time.Time
	leftReach     bool
	// filled has the keyed table that each command's last run went to.
	definitions map[string]definition
	filled      map[*input]schema.TableID

	// synced is set while batch and seq are known to be those of the server's last. confirmed stays set from the first upload that it takes.
	synced, confirmed bool
	batch, seq        int64
	// begun is when the session began, and begunAnew is the same if that was with an empty spool.
	begun, begunAnew time.Time
	// last is the newest spooled batch that the server has, and upto is how much it has of the next.
	last    spool.Number
	upto    spool.Mark
	allowed allowance
	// pending is the upload on its way. It is kept, so that a retry has the same bytes.
	pending *parcel

	// What the last upload said, and when.
	sentAt  time.Time
	vouched []claim
	problem string

	// doubted is a former name of which the server will not say how far it has got.
	doubted formerName

	// conflicts counts the tries in a row that found the stream elsewhere, and remade is set once one was refused.
	conflicts int
	remade    bool
	// failures counts the errors in a row, and lasting those of them that time alone is not likely to mend.
	failures, lasting int
	failingSince      time.Time
	failure           string
}

func newSender(out *outbox) *sender {
	return &sender{
		outbox: out, converters: map[string]*converter{}, definitions: map[string]definition{}, filled: map[*input]schema.TableID{},
		others: feeders{}, begun: time.Now(), allowed: allowance{compress: slices.ContainsFunc(wire.SplitServers(out.server), isRemote)},
	}
}

// run sends until ctx ends. It ends sooner if the spool is empty or stuck once stopping is closed, or if all is said once finished is.
func (s *sender) run(ctx context.Context, stopping, finished <-chan struct{}) error {
	for ctx.Err() == nil {
		done := isClosed(finished)
		first, _, _ := s.queue.Waiting()
		wait := s.untilHeartbeat(done)
		switch {
		case first == 0 && isClosed(stopping):
			return nil
		case first == 0 && s.pending == nil && wait > 0:
			if !done || s.rivalry.onProbation() {
				s.rest(wait, stopping, finished, done)
			} else if more, err := s.leaveReach(); !more || err != nil {
				return errors.Join(err, s.finish())
			}
			continue
		}
		began := time.Now()
		err := s.attempt(ctx)
		if err == nil {
			s.recover()
			continue
		}
		delay, err := s.backoff(ctx, err, began)
		if err != nil {
			return err
		}
		select {
		case <-stopping:
			return nil
		case <-time.After(delay):
		}
	}
	return nil
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (s *sender) rest(wait time.Duration, stopping, finished <-chan struct{}, done bool) {
	if done {
		finished, wait = nil, min(wait, 10*recheck)
	}
	timer := time.NewTimer(wait)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-s.wake:
	case <-stopping:
	case <-finished:
	}
}

// untilHeartbeat returns how long it is until there is something to say, with no batch to send.
func (s *sender) untilHeartbeat(done bool) time.Duration {
	claims := s.claims(s.last)
	first, further := news(claims, s.vouched)
	problem, _ := s.describe()
	urgent := first || s.source != "" && problem != s.problem || s.hosts.ready(least(claims))
	switch {
	case done && (urgent || further):
		return 0
	case urgent:
		return time.Until(s.sentAt.Add(min(minPoll, s.interval)))
	}
	return time.Until(s.sentAt.Add(s.interval))
}

// attempt makes one try at the next upload.
func (s *sender) attempt(ctx context.Context) error {
	if !s.synced {
		// It may find the pending upload stored, and then there may be nothing to send.
		return s.reconcile(ctx)
	}
	if s.pending == nil {
		p, err := s.pack(ctx)
		if err != nil {
			return err
		}
		s.pending = p
	}
	receipt, err := s.upload(ctx, s.pending)
	refused, _ := errors.AsType[*client.Error](err)
	switch {
	case err == nil && !receipt.Duplicate:
		s.batch, s.seq, s.confirmed = s.batch+1, receipt.Seq, true
		return s.acknowledge()
	case err == nil, refused != nil && refused.Status == http.StatusConflict:
		// Even a duplicate needs a look: another agent's heartbeat is just like this one's.
		s.synced = false
		// The conflict may also be with a table that was dropped.
		s.doubtTables()
		if s.conflicts++; s.conflicts > 2 {
			return fmt.Errorf("the stream %s keeps moving under this agent", s.rivalry.Stream)
		}
		return nil
	case refused == nil:
	case refused.Status == http.StatusNotFound:
		s.forgetTables()
	case refused.Status == http.StatusBadRequest, refused.Status == http.StatusRequestEntityTooLarge, refused.Status == http.StatusUnprocessableEntity:
		return s.refused(ctx, refused)
	}
	return err
}

// doubtTables has their definitions asked for again.
func (s *sender) doubtTables() {
	for _, c := range s.converters {
		c.fetched = time.Time{}
	}
	clear(s.definitions)
}

// forgetTables also has the pending upload made anew.
func (s *sender) forgetTables() {
	s.doubtTables()
	s.pending = nil
}

// acknowledge notes that the server has the pending upload.
func (s *sender) acknowledge() error {
	p := s.pending
	s.pending, s.conflicts, s.remade = nil, 0, false
	p.stored()
	if s.opened.Store(true); s.parent != nil {
		s.parent.nudge()
	}
	if p.batch == nil {
		return nil
	}
	if s.last, s.upto = p.batch.ID.Completed(), p.batch.ID.Upto; s.upto != (spool.Mark{}) {
		s.allowed.grow()
	}
	return s.stored(s.last)
}

// backoff returns how long to wait after the error of an attempt that began then, or the error if waiting is no use.
func (s *sender) backoff(ctx context.Context, err error, began time.Time) (time.Duration, error) {
	refused, _ := errors.AsType[*client.Error](err)
	_, unreachable := errors.AsType[*url.Error](err)
	_, restart := errors.AsType[*takeover](err)
	_, fatal := errors.AsType[fatalError](err)
	if s.failures++; s.failures == 1 {
		s.failingSince = time.Now()
		if errors.Is(err, errSilent) {
			s.failingSince = began
		}
	}
	passing := unreachable || refused != nil && (refused.Status >= http.StatusInternalServerError || refused.RetryAfter > 0)
	if !passing {
		s.lasting++
	}
	switch hopeless := s.lasting > 2; {
	case restart:
		return 0, err
	case fatal, hopeless && refused != nil && refused.Status == http.StatusBadRequest, s.Once && (hopeless || time.Since(s.failingSince) >= patience):
		_, count, _ := s.queue.Waiting()
		return 0, fmt.Errorf("%w\nNothing is lost: the next run goes on from here (batches waiting in %s: %d)", err, s.dir, count)
	}
	// Between half and all of a delay that doubles, so that a fleet does not come back at once.
	delay := min(firstBackoff<<min(s.failures-1, 16), maxBackoff, max(s.interval, time.Second))
	delay -= rand.N(delay / 2)
	if refused != nil && refused.RetryAfter > 0 {
		delay = max(delay, refused.RetryAfter+rand.N(refused.RetryAfter/4))
	}
	if ctx.Err() == nil && err.Error() != s.failure {
		s.failure = err.Error()
		if _, misfit := errors.AsType[misfitError](err); misfit {
			s.Log.Error("a setting does not fit; nothing is sent until it or the table is mended", "stream", s.name, "error", err)
		} else {
			s.Log.Warn("cannot send; trying again", "stream", s.name, "error", err)
		}
	}
	if s.trouble.Store(err.Error()); !passing && refused == nil {
		s.complain(ctx, err)
	}
	return delay, nil
}

func (s *sender) recover() {
	// To be told the position is no sign that an upload will be taken.
	if s.failures == 0 || s.pending != nil || !s.synced || s.sentAt.Before(s.failingSince) {
		return
	}
	s.Log.Info("sending again", "stream", s.name)
	s.failures, s.lasting, s.failure = 0, 0, ""
}

// complain keeps in contact while no batch can be sent. Having no number, it must not vouch.
func (s *sender) complain(ctx context.Context, cause error) {
	if s.parent != nil {
		s.parent.nudge()
		return
	}
	tables := slices.DeleteFunc(slices.Clone(s.tableNames), func(table string) bool { return !s.definitions[table].takesClaims() })
	if len(tables) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, farewell)
	defer cancel()
	problem, interval := s.describe()
	_, _ = s.client.Upload(ctx, client.Upload{ // the cause is in the log in any case
		Source: s.source, Stream: s.rivalry.Stream, Interval: interval, Tables: tables, KeepRecency: true,
		Problem: sumUp([]string{cause.Error(), problem}),
	})
}

// finish ends a run with Once.
func (s *sender) finish() error {
	var errs []error
	if problems, _ := s.status(); len(problems) > 0 {
		errs = append(errs, errors.New("not everything could be read: "+sumUp(problems)))
	}
	if s.totals.setAside > 0 {
		errs = append(errs, fmt.Errorf("records were set aside in %s; hitherto.rejects says why", filepath.Join(s.state, asideDir)))
	}
	if awaited := s.awaited(); len(awaited) > 0 {
		s.Log.Warn("recency is held back: " + sumUp(awaited))
	}
	counts := []any{"read", s.totals.Read, "stored", s.totals.Stored, "rejected", s.totals.Rejected}
	if errs == nil && len(s.inputs) > 0 {
		s.Log.Info("done", counts...)
	} else if s.totals.Read > 0 {
		s.Log.Warn("done only in part", counts...)
	}
	return errors.Join(errs...)
}
