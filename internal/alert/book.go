package alert

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

// A resolution that no receiver takes is given up after this long.
const maxUntold = 24 * time.Hour

// record is the latest alert with some labels. Its maps are never changed.
type record struct {
	client.Alert
	Rule string `json:"rule"`
	// Hold is the least time for which a receiver sees it firing, and Keep how long it is kept once it is resolved.
	Hold time.Duration `json:"hold_ns"`
	Keep time.Duration `json:"keep_ns"`
	// Told is the state that all receivers have acknowledged, or "".
	Told string `json:"told,omitempty"`

	// told has what each of them knows, and is nil until the record has been offered to the store.
	told []telling
	// fresh keeps a new state from them until then, so that a kill cannot lose what they have heard.
	fresh bool
}

func keyOf(labels map[string]string) string {
	text, _ := json.Marshal(labels) // texts cannot fail
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:16])
}

// book has the alerts that are firing, and those that were resolved lately.
type book struct {
	mu     sync.Mutex
	byRule map[string]map[string]*record
	// firing counts those of each name.
	firing map[string]int
	// changed has the records that are not stored as they are, with nil for one that is gone.
	changed map[string]*record
	// history has a copy from each change of state since then.
	history []record
}

func newBook(stored map[string]*record) *book {
	b := &book{byRule: map[string]map[string]*record{}, firing: map[string]int{}, changed: map[string]*record{}}
	for key, r := range stored {
		b.put(key, r)
	}
	return b
}

func (b *book) put(key string, r *record) {
	if b.byRule[r.Rule] == nil {
		b.byRule[r.Rule] = map[string]*record{}
	}
	if b.byRule[r.Rule][key] = r; r.State() == client.Firing {
		b.firing[r.Name()]++
	}
}

func (b *book) noteState(key string, r *record) {
	b.changed[key], b.history, r.fresh = r, append(b.history, *r), true
}

// fire reports false if the rule has no room for another alert.
func (b *book) fire(next record) bool {
	key := keyOf(next.Labels)
	b.mu.Lock()
	defer b.mu.Unlock()
	switch r := b.byRule[next.Rule][key]; {
	case r != nil && r.State() == client.Firing:
		same := next.WindowEnd.Equal(r.WindowEnd) && maps.Equal(next.Annotations, r.Annotations)
		if !same && !next.WindowEnd.Before(r.WindowEnd) {
			r.Annotations, r.WindowEnd, b.changed[key] = next.Annotations, next.WindowEnd, r
		}
	case r != nil && !r.WindowEnd.IsZero() && !next.WindowEnd.After(r.WindowEnd): // people have heard of that
	case next.Name() == next.Rule && b.firing[next.Rule] >= maxAlerts:
		return false
	default:
		b.put(key, &next)
		b.noteState(key, &next)
	}
	return true
}

func (b *book) firingSince(rule string, labels map[string]string) (_ time.Time, firing bool) {
	key := keyOf(labels)
	b.mu.Lock()
	defer b.mu.Unlock()
	r := b.byRule[rule][key]
	if r == nil {
		return time.Time{}, false
	}
	return r.StartsAt, r.State() == client.Firing
}

// resolve ends those alerts of a rule that a window says are over, unless a newer one has them.
func (b *book) resolve(rule string, end, now time.Time, isOver func(key string, r *record) bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for key, r := range b.byRule[rule] {
		if r.State() == client.Firing && !end.Before(r.WindowEnd) && isOver(key, r) {
			b.end(key, r, now)
			if !end.IsZero() && end.Equal(r.WindowEnd) {
				r.WindowEnd = end.Add(-1) // it has been revised, and may be again
			}
		}
	}
}

func (b *book) end(key string, r *record, now time.Time) {
	if r.EndsAt = now; now.Before(r.StartsAt) {
		r.EndsAt = r.StartsAt
	}
	b.firing[r.Name()]--
	b.noteState(key, r)
}

// disown resolves the alerts that are from before a rule was made, or removed. It forgets their windows,
// and any that are in the future since the clock was set back.
func (b *book) disown(rule string, before, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for key, r := range b.byRule[rule] {
		old := r.StartsAt.Before(before) && before.Sub(now) < time.Second
		if old && r.State() == client.Firing {
			b.end(key, r, now)
		}
		if old && !r.WindowEnd.IsZero() || r.WindowEnd.After(now) {
			r.WindowEnd, b.changed[key] = time.Time{}, r
		}
	}
}

// all yields every record. It holds the lock meanwhile.
func (b *book) all(yield func(key string, r *record) bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, records := range b.byRule {
		for key, r := range records {
			if !yield(key, r) {
				return
			}
		}
	}
}

// prune forgets the resolved alerts that nobody needs any more.
func (b *book) prune(now time.Time) {
	for key, r := range b.all {
		since := now.Sub(r.EndsAt)
		if r.State() == client.Resolved && since > r.Keep && (r.Told == client.Resolved || since > maxUntold) {
			delete(b.byRule[r.Rule], key)
			b.changed[key] = nil
		}
	}
}
