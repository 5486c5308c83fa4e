package manifest

import (
	"cmp"
	"math/bits"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// Past is what the steps that made a run have left out of it. With that, the run can be read as of any of its uploads.
// It is handed down to the run that replaces this one, so no two steps ever work on the same history.
type Past struct {
	// From is the first upload as of which nothing is missing.
	From  schema.Seq       `json:",omitempty"`
	Files []tablefile.File `json:",omitempty"`
	// Expiries has each one after From, and of the earlier ones those that no other covers.
	Expiries schema.Expiries `json:",omitempty"`

	// The sources' runs also say when each upload came, from Start on, and what the definitions were.
	Start    Tick       `json:",omitzero"`
	Replaced []Replaced `json:",omitempty"`
}

// Tick says that an upload, and those up to the next tick, were acknowledged at a time in microseconds.
type Tick struct {
	Seq  schema.Seq
	Time int64
}

// TickOf reads the least or greatest key of a Clock file.
func TickOf(key schema.Key) Tick { return Tick{schema.Seq(key[0].Word), key[1].Word} }

// Replaced is the definition that a table had until an upload. It has no SQL if that created the table.
type Replaced struct {
	Until   schema.Seq
	Table   schema.TableID
	Version schema.Seq `json:",omitempty"`
	SQL     string     `json:",omitempty"`
}

// History returns the run's Past.
func (r Run) History() Past {
	if r.Past == nil {
		return Past{From: r.Through, Expiries: r.Expiries}
	}
	return *r.Past
}

func (p *Past) withoutFiles() *Past {
	if p == nil {
		return nil
	}
	rest := *p
	rest.Files = nil
	return &rest
}

// History joins that of a table's runs.
func History(t *schema.Table, runs []Run) (all Past) {
	dropped := func(column int) bool { return column < len(t.Columns) && t.Columns[column].Dropped }
	for _, run := range runs {
		p := run.History()
		all.From, all.Files = max(all.From, p.From), append(all.Files, p.Files...)
		all.Replaced = append(all.Replaced, p.Replaced...)
		if p.Start.Seq > all.Start.Seq {
			all.Start = p.Start
		}
		for _, e := range p.Expiries {
			if slices.ContainsFunc(e.Columns(), dropped) {
				all.From = max(all.From, e.Seq) // nobody can tell any more which rows it took
			} else {
				all.Expiries = append(all.Expiries, e)
			}
		}
	}
	return all
}

// Take gives a run that is being made the files of a job, which has ended by some time.
func (r *Run) Take(files []tablefile.File, now time.Time) {
	for _, f := range files {
		if f.Traits.Past == nil {
			r.Files = append(r.Files, f)
			continue
		}
		past := *f.Traits.Past
		past.Ended = cmp.Or(past.Ended, now.UnixMicro())
		f.Traits.Past = &past
		r.Past.Files = append(r.Past.Files, f)
	}
}

// Expired describes one of the run's files as history, for a fold that ends with an upload.
func (r Run) Expired(f tablefile.File, until schema.Seq) tablefile.File {
	f.Traits.Seqs = new(f.SeqsIn(r.After, r.Through))
	f.Traits.Past = &tablefile.Past{Kind: tablefile.Expired, Until: until}
	return f
}

// Grace is how much further back than its history a table can be read, so that "a day ago" is within a day.
func Grace(history time.Duration) time.Duration { return history / 100 }

// period numbers the stretch of time in which a file of the history has ended. Those of one period lapse together.
func period(f tablefile.File, history time.Duration) (number, micros int64) {
	const periods = 24
	micros = max(time.Second, history/periods).Microseconds()
	return f.Traits.Past.Ended / micros, micros
}

// lapse returns when a file is no longer needed.
func lapse(f tablefile.File, history time.Duration) time.Time {
	if history == 0 {
		return time.Time{}
	}
	number, micros := period(f, history)
	return time.UnixMicro((number + 1) * micros).Add(history).Add(Grace(history))
}

// FirstLapse returns when the first of the files is no longer needed, unless there are none.
func (p Past) FirstLapse(history time.Duration) (_ time.Time, ok bool) {
	if len(p.Files) == 0 {
		return time.Time{}, false
	}
	return lapse(slices.MinFunc(p.Files, func(a, b tablefile.File) int {
		return cmp.Compare(a.Traits.Past.Ended, b.Traits.Past.Ended)
	}), history), true
}

// Trimmed returns what is left at some time of a history of some length, in at most so many bytes.
func (p Past) Trimmed(now time.Time, history time.Duration, room int64) Past {
	files := slices.SortedStableFunc(slices.Values(p.Files), func(a, b tablefile.File) int {
		return cmp.Compare(b.Traits.Past.Until, a.Traits.Past.Until)
	})
	p.Files = nil
	for _, f := range files {
		room -= f.Bytes
		if room >= 0 && lapse(f, history).After(now) {
			p.Files = append(p.Files, f)
		} else {
			p.forget(f)
		}
	}
	p.Replaced = slices.DeleteFunc(slices.Clone(p.Replaced), func(r Replaced) bool { return r.Until <= p.Start.Seq })
	old := 0
	for old < len(p.Expiries) && p.Expiries[old].Seq <= p.From {
		old++
	}
	p.Expiries = append(schema.Expiries{}.With(p.Expiries[:old]...), p.Expiries[old:]...)
	return p
}

// forget has the history start where a file is no longer needed.
func (p *Past) forget(f tablefile.File) {
	if f.Traits.Past.Kind != tablefile.Clock {
		p.From = max(p.From, f.Traits.Past.Until)
	} else if f.Traits.Seqs.Greatest > p.Start.Seq {
		p.Start = TickOf(f.Max)
	}
}

// Gather takes groups of small files out of the history, each to be made one. Only files of about one size
// go together until their period is over, so a row is written just a few times.
func (p *Past) Gather(now time.Time, history time.Duration) (groups [][]tablefile.File) {
	const fanIn, tierBits = 8, 3
	// A row counts as some bytes at least, or one that packs well would make a step long.
	const rowBytes, leastBytes, smallBytes = 16, 16 << 10, 8 << 20
	type place struct {
		kind         tablefile.PastKind
		period, tier int64
	}
	const over = -1 // the one tier of a period that is over
	var places []place
	waiting, left := map[place][]tablefile.File{}, []tablefile.File(nil)
	for _, f := range p.Files {
		size := max(f.Bytes, f.Rows*rowBytes)
		if f.Traits.Past.Kind == tablefile.Expired || size >= smallBytes {
			left = append(left, f)
			continue
		}
		number, micros := period(f, history)
		at := place{f.Traits.Past.Kind, number, over}
		if number >= now.UnixMicro()/micros {
			at.tier = int64(bits.Len64(uint64(size/leastBytes))+tierBits-1) / tierBits
		}
		if waiting[at] == nil {
			places = append(places, at)
		}
		waiting[at] = append(waiting[at], f)
	}
	for _, at := range places {
		for files := range slices.Chunk(waiting[at], 4*fanIn) {
			if len(files) >= fanIn || at.tier == over && len(files) > 1 {
				groups = append(groups, files)
			} else {
				left = append(left, files...)
			}
		}
	}
	p.Files = left
	return groups
}
