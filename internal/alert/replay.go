package alert

import (
	"context"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/recency"
)

// A replay has at most so many windows, and so many alerts.
const maxReplayed = 20_000

// past is a world in which the clock is moved by hand, and the data is that of the present.
type past struct {
	rules   *Rules
	ctx     context.Context //nolint:containedctx // it is that of one replay
	clock   time.Time
	sources recency.Fleet
	// final has each window that has been run.
	final map[time.Time]bool
	err   error
}

func (p *past) now() time.Time       { return p.clock }
func (p *past) fleet() recency.Fleet { return p.sources }

func (p *past) evaluate(r *Rule, end time.Time) (o *outcome, _ error) {
	if p.err == nil {
		o, p.err = p.rules.evaluate(p.ctx, r, end)
	}
	if p.err != nil {
		return nil, p.err
	}
	// Sources that go on reporting meanwhile are no reason to run it again.
	p.final[end], o.roll, o.holdup = o.final, p.sources.Roll(), p.sources.Holdup(o.scope)
	return o, nil
}

// Replay runs a rule on the windows that end between two times, as if each row had come on time.
func (rules *Rules) Replay(ctx context.Context, r *Rule, from, to time.Time) (client.AlertTest, error) {
	test, now := client.AlertTest{Alerts: []client.Alert{}}, rules.Store.Now()
	if to.After(now) {
		to = now
	}
	if from.After(to) || to.Sub(from)/r.Every > maxReplayed {
		return test, refusal.Errorf(refusal.BadRequest, "from must be before to, by at most %d windows", maxReplayed)
	}
	p := &past{
		rules: rules, ctx: ctx, clock: from.UTC().Truncate(r.Every), sources: rules.Store.Head().Fleet(now),
		final: map[time.Time]bool{},
	}
	m := machine{Rule: r, world: p, book: newBook(nil), next: p.clock, awake: p.clock}
	for ; !p.clock.After(to) && p.err == nil; p.clock = p.clock.Add(r.Every) {
		m.expected = recency.Scope{} // no source is worth waiting for
		if m.step(nil); len(m.book.history) > 2*maxReplayed {
			return test, refusal.Errorf(refusal.TooLarge, "it fires over %d times; test a shorter time", maxReplayed)
		}
	}
	latest := map[string]int{}
	for _, change := range m.book.history {
		if key := keyOf(change.Labels); change.State() == client.Firing {
			latest[key], test.Alerts = len(test.Alerts), append(test.Alerts, change.Alert)
		} else {
			test.Alerts[latest[key]].EndsAt = change.EndsAt
		}
	}
	slices.SortFunc(test.Alerts, byStart)
	for _, final := range p.final {
		if test.Windows++; !final {
			test.Undecided++
		}
	}
	return test, p.err
}
