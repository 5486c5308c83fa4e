package sender

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/agent/convert"
	"github.com/hitherto-db/hitherto/internal/base/watchdog"
)

// fatalError is one that no retry can mend.
type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// refusalOf returns the server's answer, or the zero one if the error is no such thing.
func refusalOf(err error) client.Error {
	if refusal, ok := errors.AsType[*client.Error](err); ok {
		return *refusal
	}
	return client.Error{}
}

// outage is the failures since an upload was last taken. It is zero if there are none.
type outage struct {
	since time.Time
	// lasting counts those that time alone is not likely to mend.
	lasting int
	logged  string
}

// failed takes the error of an attempt that began then. It returns one if waiting is of no use.
func (s *sender) failed(ctx context.Context, err error, began time.Time) error {
	o, refusal := &s.outage, refusalOf(err)
	if o.since.IsZero() {
		if o.since = time.Now(); errors.Is(err, watchdog.ErrSilent) {
			o.since = began
		}
	}
	passing := is[*url.Error](err) || refusal.Status >= http.StatusInternalServerError || refusal.RetryAfter > 0
	if !passing {
		o.lasting++
	}
	switch hopeless := o.lasting > 2; {
	case is[*takeover](err):
		return err
	case is[fatalError](err), hopeless && refusal.Status == http.StatusBadRequest,
		s.env.Once && (hopeless || time.Since(o.since) >= Patience):
		_, count, _ := s.spool.Waiting()
		const rest = "Nothing is lost: the next run goes on from here"
		return fmt.Errorf("%w\n%s (batches waiting in %s: %d)", err, rest, s.spool.Dir, count)
	case ctx.Err() != nil, err.Error() == o.logged:
	case is[convert.MisfitError](err):
		s.log.Error("a setting does not fit; nothing is sent until it or the table is mended", "error", err)
	default:
		s.log.Warn("cannot send; trying again", "error", err)
	}
	o.logged = err.Error()
	s.stream.problem.Store(err.Error())
	if !passing && refusal.Status == 0 {
		s.complain(ctx, err)
	}
	return nil
}

// recovered follows an attempt that did not fail, and reports whether that has ended an outage.
func (s *sender) recovered() bool {
	// To be told the position is no sign that an upload will be taken.
	taken := s.pending == nil && s.synced && !s.sentAt.Before(s.outage.since) && s.postponed.IsZero()
	if s.outage.since.IsZero() || !taken {
		return false
	}
	s.log.Info("sending again")
	s.outage = outage{}
	return true
}

// complain keeps in contact while no batch can be made.
func (s *sender) complain(ctx context.Context, cause error) {
	s.stream.wakeOthers()
	if u, needed := s.contact(cause.Error()); needed {
		s.sendContact(ctx, u)
	}
}
