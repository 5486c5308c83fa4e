package sender

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/convert"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// watermark is what a stream can say of one table.
type watermark struct {
	table string
	spool.Watermark
	// idle is set if the stream has no input for the table, and so is never behind with it.
	idle bool
}

// include has m speak for some more inputs.
func (m *watermark) include(w spool.Watermark) {
	m.Through, m.Lateness = earlier(m.Through, w.Through), max(m.Lateness, w.Lateness)
	m.Learned, m.Filled = m.Learned || w.Learned, append(m.Filled, w.Filled...)
}

// watermarks works out how far a stream can vouch for each of its tables.
type watermarks struct {
	stream *Stream
	// It vouches for tables, no further than the inputs of other runs have got.
	tables        []string
	others        map[string][]spool.Producer
	othersWatched time.Time
	leftForOthers bool
	// filled has the keyed table that each command's last run went to.
	filled      map[*config.Input]schema.TableID
	definitions map[string]definition
}

func newWatermarks(s *Stream) *watermarks {
	return &watermarks{
		stream: s, others: map[string][]spool.Producer{},
		filled: map[*config.Input]schema.TableID{}, definitions: map[string]definition{},
	}
}

// after returns what can be said of each table once a batch is stored.
func (w *watermarks) after(n spool.Number) []watermark {
	reached := w.stream.Spool.Reached(n)
	if time.Now().Before(w.stream.clash.probation) {
		reached = spool.Snapshot{}
	}
	marks := w.own(reached)
	for i, m := range marks {
		for _, other := range w.others[m.table] {
			marks[i].include(other.Watermark)
		}
	}
	return marks
}

// own leaves out the inputs of other runs.
func (w *watermarks) own(reached spool.Snapshot) (marks []watermark) {
	for _, table := range w.tables {
		m := watermark{table, spool.Watermark{Through: reached.At}, true}
		for _, in := range w.stream.Inputs {
			if !in.Fills(table) {
				continue
			}
			p, learned := reached.Progress[in.Reader()], in.Kind != config.Scan && in.Get("lateness") == ""
			m.include(spool.Watermark{Through: p.Through, Lateness: in.Lateness, Learned: learned})
			if id := cmp.Or(p.Table, w.filled[in]); id != 0 {
				m.Filled = append(m.Filled, id)
			}
			m.idle = false
		}
		// This machine's rows can be in a central stream, which holds recency back only once it is open.
		for _, central := range w.stream.Centrals {
			if !central.opened.Load() && slices.Contains(central.tables(), table) {
				m.Through = time.Time{}
			}
		}
		if w.stream.unopened(table) != nil {
			m.Through = time.Time{}
		}
		marks = append(marks, m)
	}
	return marks
}

// news reports whether some marks are the first for a table, and whether any with inputs is further than before.
func news(marks, before []watermark) (first, further bool) {
	for i, m := range marks {
		var was time.Time
		if i < len(before) {
			was = before[i].Through
		}
		first = first || was.IsZero() && !m.Through.IsZero()
		further = further || !m.idle && m.Through.After(was)
	}
	return first, further
}

// least returns the instant that all marks have reached, or the zero time.
func least(marks []watermark) time.Time {
	if len(marks) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(marks, func(a, b watermark) int { return a.Through.Compare(b.Through) }).Through
}

// definition is what the server last said of a table. An upload names its tables, and is refused if one was dropped.
type definition struct {
	// Table is nil if there was none.
	*schema.Table
	fetched time.Time
}

// hasSources reports whether anybody can vouch for the table, as far as is known.
func (d definition) hasSources() bool { return d.Table == nil || d.Source != schema.None }

// isAll reports whether the table is the one that each ID stands for.
func (d definition) isAll(ids []schema.TableID) bool {
	return !slices.ContainsFunc(ids, func(id schema.TableID) bool { return d.Table == nil || d.ID != id })
}

// define returns a table's definition, and asks for it if it may be out of date, or is not of the table expected.
func (w *watermarks) define(ctx context.Context, table string, expected []schema.TableID) (definition, error) {
	d := w.definitions[table]
	if d.isAll(expected) && (d.Table != nil || time.Since(d.fetched) < convert.Refresh) {
		return d, nil
	}
	t, err := ingest.FetchTable(ctx, w.stream.Env.Client, table)
	if err == nil {
		w.definitions[table] = definition{t, time.Now()}
	}
	return w.definitions[table], err
}

// vouch gives u the part _through, for its marks and for how far some other hosts have delivered.
func (w *watermarks) vouch(ctx context.Context, u *upload, delivered map[string]time.Time) error {
	self := w.stream.Env.Source
	delete(delivered, self)
	var rows []byte
	for _, m := range u.marks {
		d, err := w.define(ctx, m.table, m.Filled)
		if err != nil {
			return err
		}
		if d.Table != nil {
			u.request.TableIDs = append(u.request.TableIDs, int64(d.ID))
		}
		if !d.hasSources() {
			continue
		}
		if !d.isAll(m.Filled) {
			m.Through = time.Time{}
		}
		rows = m.appendRow(rows, self, onWallClock(m.Through), d.Table == nil || d.Time != schema.None)
		for _, host := range slices.Sorted(maps.Keys(delivered)) {
			rows = m.appendRow(rows, host, delivered[host], true)
		}
	}
	if u.vouches = len(rows) > 0; u.vouches {
		u.addPart("_through", rows)
	}
	return nil
}

// appendRow adds a row of the part _through, for a source that has been read up to an instant, which may be zero.
// guessed is set if it may still have older rows to come.
func (m watermark) appendRow(rows []byte, source string, read time.Time, guessed bool) []byte {
	var through schema.Value
	if !read.IsZero() {
		through = schema.TimeValue(read.Add(-m.Lateness))
	}
	basis := "promised"
	if guessed && m.Learned {
		basis = "assumed"
	}
	rows = schema.AppendJSONString(append(rows, `{"source":`...), source)
	rows = schema.AppendJSONString(append(rows, `,"table_name":`...), m.table)
	rows = schema.AppendJSONString(append(rows, `,"basis":`...), basis)
	return append(through.AppendJSON(append(rows, `,"through":`...)), "}\n"...)
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

// onWallClock returns an instant as the clock now would have shown it, in case that has been set back since.
// It never moves one forward: the monotonic clock stands still while a machine sleeps.
func onWallClock(at time.Time) time.Time {
	if at.IsZero() {
		return at
	}
	return earlier(at.Round(0), time.Now().Round(0).Add(-time.Since(at)))
}
