package alert

import (
	"fmt"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
)

const (
	// looks is how often a rule looks at its sources, in each Every.
	looks = 30
	// A query that fails is tried again, as the engine may have been ended by another. The second failure fires.
	tries = 3
	// The first run of a window does not wait for so few sources, nor for those that the last still waits for.
	few = 8
)

// world is what a machine runs in.
type world interface {
	now() time.Time
	fleet() recency.Fleet
	// evaluate returns neither an outcome nor an error if the work is to stop.
	evaluate(r *Rule, end time.Time) (*outcome, error)
}

// machine decides the windows of one rule.
//
// Windows may be decided in any order, and any number of times. What keeps that from doing harm is in the book:
// a window fires an alert only if it is newer than all that have fired it, and resolves it only if none of those is
// newer. So nothing here has to be stored: after a restart, the last windows are run again.
type machine struct {
	*Rule
	world
	book *book
	// windows has those within the horizon, oldest first. The one after them ends at next.
	windows []*window
	next    time.Time
	// awake is since when the sources have had a server to report to. No deadline counts from before that.
	awake time.Time
	// expected is whom the next window will probably wait for, or nobody if it is to be run as soon as it ends.
	expected recency.Scope
}

type window struct {
	end time.Time
	standing
	// ran is zero before the first run.
	ran, looked time.Time
	failures    int
	// revised is set if late rows may have come since that, and overdue once its deadline has been dealt with.
	revised, overdue bool
	// glimpsed is how many sources were pending at the last look.
	glimpsed int
}

// isDoomed reports whether it will be undecided at its deadline, unless somebody sees to its rejects.
func (w *window) isDoomed() bool { return !w.overdue && w.failures == 0 && w.holdup.Rejected > 0 }

// revision is some late rows, the last of which came with an upload.
type revision struct {
	recency.Revision
	seq schema.Seq
}

// wake starts afresh. It goes back a deadline, or to the windows that have been undecided for longer.
// The rest is history by now.
func (m *machine) wake(now time.Time) {
	first := now.Add(-m.Deadline)
	if since, firing := m.book.firingSince(m.Name, m.own(client.AlertIncomplete)); firing {
		// After an earlier restart, the deadline may have counted from that.
		first = first.Add(-min(max(0, now.Sub(since))+m.Deadline, lateWindows*m.Every))
	}
	if first.Before(m.Created) && !m.Created.After(now) {
		first = m.Created
	}
	m.windows, m.next, m.awake = nil, first.Truncate(m.Every), now
	m.book.disown(m.Name, m.Created, now)
}

// step does all that is due.
func (m *machine) step(revisions []revision) {
	now := m.now()
	// The process may have been frozen or cut off from its cluster, or the clock was set.
	if now.Sub(m.next) > m.horizon() || m.next.Sub(now) > 2*m.Every+time.Minute {
		m.wake(now)
	}
	if now.Sub(m.next) > m.Deadline {
		m.awake = now
	}
	for ; !m.next.After(now); m.next = m.next.Add(m.Every) {
		m.windows = append(m.windows, &window{end: m.next})
	}
	m.windows = slices.DeleteFunc(m.windows, func(w *window) bool { return now.Sub(w.end) > m.horizon() })
	fleet, backlog := m.fleet(), 0
	for _, w := range m.windows {
		if w.ran.IsZero() && now.Sub(w.end) > m.Deadline+2*m.Every {
			if backlog++; backlog > 1 { // one at a time, so that the present does not wait for them
				continue
			}
		}
		for _, r := range revisions {
			w.revised = w.revised || r.seq > w.seq && slices.ContainsFunc(w.reads, r.Revises)
		}
		if m.isDue(w, fleet, now) {
			m.run(w)
		}
		if w.waiting != nil && w.failures == 0 && m.isPastDeadline(w, now) {
			m.fire(w, m.now(), client.Alert{Labels: m.own(client.AlertIncomplete), Annotations: w.waiting})
			w.waiting, w.overdue = nil, true
		}
	}
}

func (m *machine) isPastDeadline(w *window, now time.Time) bool {
	return min(now.Sub(w.end), now.Sub(m.awake)) >= m.Deadline
}

// isDue reports whether a run could change anything, and has not been made too lately.
// While all goes well, a window is run when its last source has passed, and if its rows are lasting, when it ends.
func (m *machine) isDue(w *window, fleet recency.Fleet, now time.Time) bool {
	age, rested := now.Sub(w.end), now.Sub(w.ran)
	// The first rows of a new source are not late, but the answer lacks them all the same.
	joined := w.roll != fleet.Roll() && rested >= m.Every/2
	switch {
	case w.ran.IsZero():
		return age >= m.Every/2 || len(m.windows) == 1 ||
			fleet.Holdup(m.expected).Pending <= m.windows[len(m.windows)-2].glimpsed+few
	case w.revised && rested >= max(m.Every/6, age/4), joined && age < m.Every:
		return true
	case w.failures > 0:
		return w.failures < tries && rested >= m.Every/6
	case w.final:
		return false
	}
	atDeadline := !w.overdue && m.isPastDeadline(w, now)
	if !atDeadline && now.Sub(w.looked) < age/looks {
		return false
	}
	h, was, glimpsed := fleet.Holdup(w.scope), w.holdup, w.glimpsed
	w.looked, w.glimpsed = now, h.Pending
	switch {
	case atDeadline: // only a run is sure enough to begin an alert
		_, firing := m.book.firingSince(m.Name, m.own(client.AlertIncomplete))
		return h != was || !firing
	case h.Rejected < was.Rejected, h.Pending == 0 && (was.Pending > 0 || joined):
		return true
	case h.Pending < was.Pending && w.grouped:
		onlyStragglers := h.Pending <= was.Pending/8 && h.Pending == glimpsed
		return onlyStragglers || rested >= max(m.Every/2, age/8)
	}
	return w.lasting && h.Contact != was.Contact && rested >= max(m.Every/2, age/2)
}

// own returns the labels of an alert about the rule itself.
func (m *machine) own(name string) map[string]string {
	return map[string]string{"alertname": name, "rule": m.Name}
}

func (m *machine) run(w *window) {
	o, err := m.evaluate(m.Rule, w.end)
	now := m.now()
	switch {
	case err != nil:
		w.ran, w.revised, w.roll = now, false, m.fleet().Roll()
		if w.failures++; w.failures > 1 {
			m.fail(w, now, err)
		}
	case o != nil:
		m.runOlder(w, o.holdup.Pending)
		now = m.now()
		*w = window{end: w.end, standing: o.standing, ran: now, overdue: w.overdue, glimpsed: o.holdup.Pending}
		if !o.lasting && m.next.Sub(w.end) == m.Every {
			m.expected = o.scope.Later(recency.Instant(m.Every.Microseconds()))
		}
		if w.final {
			w.scope = recency.Scope{}
		}
		m.decide(w, o, now)
		// Were any final window to resolve it, it would flap for a source that stays a little too far behind,
		// and once for each window that has the same reject.
		inTime := !m.isPastDeadline(w, now) || w == m.windows[len(m.windows)-1]
		if o.final && inTime && !slices.ContainsFunc(m.windows, (*window).isDoomed) {
			m.resolveOwn(client.AlertIncomplete, w, now)
		}
	}
}

// runOlder comes before a window is decided that waits for so many sources. Older ones are looked at less often,
// so when a source is back, they would fire again what that one has just resolved.
func (m *machine) runOlder(than *window, pending int) {
	for _, w := range m.windows[:slices.Index(m.windows, than)] {
		if w.glimpsed <= pending {
			continue
		}
		if w.looked = (time.Time{}); m.isDue(w, m.fleet(), m.now()) {
			m.run(w)
		}
	}
}

func (m *machine) fire(w *window, now time.Time, a client.Alert) bool {
	a.StartsAt, a.WindowEnd = now, w.end
	return m.book.fire(record{Alert: a, Rule: m.Name, Hold: min(m.Every, maxHold), Keep: m.horizon()})
}

func (m *machine) fail(w *window, now time.Time, err error) {
	m.fire(w, now, client.Alert{
		Labels:      m.own(client.AlertRuleFailed),
		Annotations: map[string]string{"summary": cut(fmt.Sprintf("%s is failing: %v", m.Name, err))},
	})
}

// decide fires the rows of a window, and resolves the alerts that it is known not to have.
func (m *machine) decide(w *window, o *outcome, now time.Time) {
	fits := len(o.rows) <= maxAlerts
	m.book.resolve(m.Name, w.end, now, func(key string, r *record) bool {
		return fits && r.Name() == m.Name && o.rows[key].Labels == nil && o.isFinal(r.Labels)
	})
	for _, a := range o.rows {
		fits = m.fire(w, now, a) && fits
	}
	if !fits {
		m.fail(w, now, fmt.Errorf("only %d of its alerts can fire at once; group by fewer text columns", maxAlerts))
		return
	}
	m.resolveOwn(client.AlertRuleFailed, w, now)
}

func (m *machine) resolveOwn(name string, w *window, now time.Time) {
	m.book.resolve(m.Name, w.end, now, func(_ string, r *record) bool { return r.Name() == name })
}
