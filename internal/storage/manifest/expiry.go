package manifest

import (
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// ExpiryGrain is how long past its table's retention a row may stay. Each expiry makes
// the table's watches start over, and has a file rewritten, so they are kept that far apart.
func ExpiryGrain(retain time.Duration) time.Duration {
	return max(time.Second, min(time.Hour, retain/100))
}

// Fate is what expiries do to a file.
type Fate int

// The fates, from the mildest.
const (
	Spared Fate = iota
	// Thinned files may have lost any of their rows.
	Thinned
	Expired
)

// Fate returns what expiries do to one of the run's files, as far as its range of times tells.
func (r Run) Fate(f tablefile.File, expiries schema.Expiries) Fate {
	fate := Spared
	for _, e := range expiries {
		times, reaches, passes := f.TimesOf(e.Column), false, true
		for number := range len(e.Cases) + 1 {
			oldest, before := f.OldestIn(&e, number), e.BeforeIn(number)
			reaches, passes = reaches || oldest < before, passes && (times.Greatest < before || oldest > times.Greatest)
		}
		switch {
		case e.Before == schema.Everything && e.Seq > r.Through:
			return Expired
		case e.Before == schema.Everything && e.Seq > r.After: // its own upload may have brought rows
			fate = Thinned
		case e.Seq <= r.After || !reaches:
		case e.Seq >= r.Through && passes && !times.Nulls:
			return Expired
		default:
			fate = Thinned
		}
	}
	return fate
}

// Expiries returns those that a table's runs hold.
func Expiries(runs []Run) (all schema.Expiries) {
	for _, run := range runs {
		all = all.With(run.Expiries...)
	}
	return all
}
