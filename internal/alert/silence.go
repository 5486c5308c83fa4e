package alert

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/recency"
)

// silence is the built-in rule.
var silence = client.AlertRule{Name: client.AlertSourceSilent}

const (
	// Fewer sources than this are never called a fleet.
	leastFleet = 3
	// After the server was away, a source may take this long to try again, or as long as it was away.
	maxBackoff = time.Minute
)

// watchman fires an alert for each source that is silent, or one for them all if most fall silent together.
type watchman struct {
	book *book
	// Silence counts only from awake: since when the server has been there, and the fleet too.
	awake, looked time.Time
}

// census sorts the sources that have promised to keep in contact.
type census struct {
	// still has those whose alerts go on firing, and others counts the rest.
	still  map[string]bool
	others int
	// Of those, some are silent. They do not all get there at the same moment,
	// so the first must know how many are quiet: at least half way there.
	silent []recency.Pulse
	quiet  int
}

func (w *watchman) count(fleet recency.Fleet, firing map[string]bool) census {
	c := census{still: map[string]bool{}}
	for p := range fleet.Pulses() {
		since := fleet.Now - p.Contact
		if since > p.Grace && firing[fleet.Name(p.ID)] {
			c.still[fleet.Name(p.ID)] = true
			continue
		}
		if c.others++; since > p.Grace/2 {
			c.quiet++
		}
		missed := max(0, recency.At(w.awake)-p.Contact)
		if since-missed > p.Grace+min(missed, recency.Instant(maxBackoff.Microseconds())) {
			c.silent = append(c.silent, p)
		}
	}
	return c
}

func isMost(some, all int) bool { return some >= leastFleet && 2*some > all }

func (w *watchman) look(fleet recency.Fleet, now time.Time) {
	if now.Sub(w.looked).Abs() > maxBackoff {
		w.awake = now
	}
	w.looked = now
	firing, outage := map[string]bool{}, time.Time{}
	for _, r := range w.book.all {
		switch {
		case r.State() != client.Firing:
		case r.Name() == client.AlertSourceSilent:
			firing[r.Labels["source"]] = true
		case r.Name() == client.AlertFleetSilent:
			outage = r.StartsAt
		}
	}
	c := w.count(fleet, firing)
	most := isMost(c.quiet, c.others) || len(c.still)+len(c.silent) > maxAlerts
	w.book.resolve(silence.Name, time.Time{}, now, func(_ string, r *record) bool {
		return !c.still[r.Labels["source"]] && (r.Name() == client.AlertSourceSilent || !most)
	})
	alone := c.silent
	switch {
	case most && len(c.silent) > 0:
		w.fireForAll(fleet, c, now)
		// An outage that lasts must not hide the death of one that has outlived its start.
		alone = slices.DeleteFunc(alone, func(p recency.Pulse) bool {
			return outage.IsZero() || p.Contact <= recency.At(outage)
		})
		if isMost(len(alone), c.others-c.quiet+len(alone)) {
			return
		}
	case !most && !outage.IsZero():
		w.awake = now // the rest are probably on their way back too
		return
	}
	for _, p := range alone {
		name, contact := fleet.Name(p.ID), p.Contact.Time().Format(time.RFC3339)
		w.fire(now, map[string]string{"alertname": client.AlertSourceSilent, "source": name},
			map[string]string{"summary": name + " has been silent since " + contact, "last_contact": contact})
	}
}

func (w *watchman) fireForAll(fleet recency.Fleet, c census, now time.Time) {
	var names []string
	for _, p := range c.silent[:min(len(c.silent), maxNamed)] {
		names = append(names, fleet.Name(p.ID))
	}
	w.fire(now, map[string]string{"alertname": client.AlertFleetSilent}, map[string]string{
		"summary": fmt.Sprintf("%d of %d sources have fallen silent together", c.quiet, c.others),
		"sources": listOf(names, c.quiet), "silent": strconv.Itoa(c.quiet),
	})
}

func (w *watchman) fire(now time.Time, labels, annotations map[string]string) {
	a := client.Alert{Labels: labels, Annotations: annotations, StartsAt: now}
	w.book.fire(record{Alert: a, Rule: silence.Name})
}
