package schedule_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/cost"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
)

// table is one of a world's, with its sources.
type table struct {
	*schema.Table
	// rate is in rows a second, which come in an upload every so often.
	rate     int64
	every    time.Duration
	next     time.Time
	arrivals schedule.Arrivals
	tally
}

type tally struct {
	accepted, refused int64
	mostRuns          int
}

// keyed adds a folded table.
func (w *world) keyed(name string, rows, rate int64) *table {
	t := w.logTable(name, rate)
	t.Key, t.Time = []int{0}, schema.None
	authority := manifest.Run{Table: t.ID, Through: 1, Stage: manifest.Authority, Order: t.SortOrder()}
	for from := int64(0); from < rows; from += fileRows {
		authority.Files = append(authority.Files, keyedFile(min(fileRows, rows-from), from, from+fileRows-1))
	}
	w.manifest.Runs[t.ID] = []manifest.Run{authority}
	return t
}

// logTable adds an empty one.
func (w *world) logTable(name string, rate int64) *table {
	t := &table{Table: schema.NewTable(name, make([]schema.Column, rowBytes/8)...), rate: rate, every: tick}
	t.ID, t.Time = schema.TableID(len(w.tables)+1), 0
	w.tables, w.manifest.Tables = append(w.tables, t), w.manifest.Tables.With(t.ID, t.Table)
	return t
}

func (w *world) takeUploads() {
	sizes := map[schema.TableID]schedule.Size{}
	for _, t := range w.tables {
		rows := t.rate * int64(t.every) / int64(time.Second)
		if rows == 0 || w.now.Before(t.next) {
			continue
		}
		if t.next = w.now.Add(t.every); w.refusals[0].Why+w.refusals[t.ID].Why != "" {
			t.refused += rows
			continue
		}
		sizes[t.ID], t.accepted = schedule.Size{Rows: rows, Bytes: rows * rowBytes}, t.accepted+rows
		t.arrivals.Add(w.now, sizes[t.ID])
	}
	if len(sizes) > 0 {
		w.commit(upload{sizes: sizes})
	}
}

// client sends one query every so often.
type client struct {
	schedule.Query
	tables []*table
	every  time.Duration
	next   time.Time
	times  []time.Duration
}

// querySeconds is the truth that the scheduler has to learn. A folded table of 20 million rows takes 43 ms.
func querySeconds(r cost.Reading) float64 {
	return 0.001 + 300e-6*r.Files + 2e-9*r.Rows + 0.001*r.Branches + 4e-9*r.Checked + 200e-9*r.Versions +
		60e-9*r.Unsorted
}

// client adds one that nobody has told the scheduler of.
func (w *world) client(staleness, target time.Duration, tables ...*table) *client {
	c := &client{tables: tables, every: 500 * time.Millisecond}
	c.Demand = schedule.Demand{Shape: cost.Shape(len(w.clients) + 1), MaxStaleness: staleness, TargetLatency: target}
	for _, t := range tables {
		c.Tables = append(c.Tables, t.Name)
	}
	c.SQL, w.clients = fmt.Sprint(c.Tables, staleness, target), append(w.clients, c)
	return c
}

func (w *world) declare(name string, priority int, c *client) *client {
	w.declared = append(w.declared, schedule.Goal{Name: name, Priority: priority, Query: c.Query})
	return c
}

// ask takes the freshest snapshot that fits the target, or else the cheapest.
func (w *world) ask(c *client) {
	if c.every == 0 || w.now.Before(c.next) {
		return
	}
	model, readings := w.models.Query(c.Shape), w.readings(c)
	chosen := readings[0]
	for _, r := range readings {
		if model.Fits(r, c.TargetLatency) || model.Time(r) <= model.Time(chosen) {
			chosen = r
		}
	}
	took := w.vary(querySeconds(chosen))
	c.times, c.next = append(c.times, took), w.now.Add(c.every)
	w.models.LearnQuery(c.Shape, chosen, took)
	w.habits.Note(c.Query, w.now)
}

// readings returns the work of a query at each cut that it allows, oldest first.
func (w *world) readings(c *client) (readings []cost.Reading) {
	unsorted := map[schema.TableID]schedule.Size{}
	for _, cut := range w.cuts() {
		var r cost.Reading
		allowed := cut.LeftOut.IsZero() || w.now.Sub(cut.LeftOut) < c.MaxStaleness
		for _, t := range c.tables {
			unsorted[t.ID] = unsorted[t.ID].Plus(cut.Unsorted[t.ID])
			l := cost.Layout{Table: t.Table, Unsorted: unsorted[t.ID].Rows, UnsortedBytes: unsorted[t.ID].Bytes}
			for _, run := range w.manifest.Runs[t.ID] {
				if run.Through <= cut.Seq {
					l.Add(run)
				}
			}
			r, allowed = r.Plus(l.Reading()), allowed && !w.manifest.Straddles(t.ID, cut.Seq)
		}
		if allowed {
			readings = append(readings, r)
		}
	}
	return readings
}

// met returns the share of the client's queries that were within its target.
func (c *client) met() float64 {
	late := slices.DeleteFunc(slices.Clone(c.times), func(took time.Duration) bool { return took <= c.TargetLatency })
	return 1 - float64(len(late))/float64(len(c.times))
}

func (c *client) median() time.Duration { return slices.Sorted(slices.Values(c.times))[len(c.times)/2] }
