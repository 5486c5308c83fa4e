package recency

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
)

var seeds = flag.Int("seeds", 2, "how many random histories the property test tries")

// trial makes random edits to a few pages of sources. What those should lead to is shown by a registry for each source
// alone, which has nothing to share with a neighbour. The rules themselves have their own oracle, in package db.
type trial struct {
	*testing.T
	r      *rand.Rand
	names  []string
	tables []*schema.Table
	now    Instant
	seq    schema.Seq

	all     *Registry
	alone   map[string]*Registry
	rejects Rejects
	// stored has the latest row for each key, as the pipeline leaves them.
	stored map[[2]string]storedRow
}

func newTrial(t *testing.T, seed uint64) *trial {
	tr := &trial{
		T: t, r: rand.New(rand.NewPCG(seed, 0)), now: 1000 * day,
		all: NewRegistry(), alone: map[string]*Registry{}, rejects: Rejects{}, stored: map[[2]string]storedRow{},
	}
	for i := range 4*pageSize + 9 {
		tr.names = append(tr.names, fmt.Sprint("s", i))
		tr.all.names.intern(tr.names[i]) // so that pages fill in no order
		tr.alone[tr.names[i]] = tr.all.Emptied()
	}
	for i, name := range []string{"a", "b", "c"} {
		tr.tables = append(tr.tables, &schema.Table{ID: schema.TableID(i + 1), Name: name, Time: schema.None})
	}
	return tr
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func (tr *trial) someNames() []string {
	first := pick(tr.r, 0, pageSize, tr.r.IntN(len(tr.names)))
	return tr.names[first:min(len(tr.names), first+pick(tr.r, 1, 1, 5, pageSize, 3*pageSize))]
}

func (tr *trial) someTables() (names []string) {
	for _, i := range tr.r.Perm(len(tr.tables))[:tr.r.IntN(len(tr.tables))] {
		names = append(names, tr.tables[i].Name)
	}
	return names
}

// change is applied to some sources, all at once or one by one.
type change func(e *Edit, names []string)

func (tr *trial) randomChange(rejects Rejects) ([]string, change) {
	names, tables, now := tr.someNames(), tr.someTables(), tr.now
	switch tr.r.IntN(14) {
	case 0:
		return names, func(e *Edit, names []string) { e.Expect(names, tables) }
	case 1:
		return names, func(e *Edit, names []string) {
			// they all exist
			_ = e.Retire(slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !e.next.Exists(name) }))
		}
	case 2:
		table := pick(tr.r, tr.tables...).Name
		return tr.names, func(e *Edit, _ []string) { e.Drop(table) }
	case 3:
		return names, func(e *Edit, names []string) {
			for _, name := range names {
				_ = e.Retire([]string{name}, tables...) // which changes nothing unless they are its tables
			}
		}
	case 4:
		clear(rejects)
		return tr.names, func(e *Edit, _ []string) { e.Deliver(Delivery{Replaces: new(int64)}, 1, now, Never) }
	}
	return names, tr.randomUpload(names, tables, rejects)
}

func (tr *trial) randomUpload(names, tables []string, rejects Rejects) change {
	tr.seq++
	seq, now, spread := tr.seq, tr.now, pick(tr.r, 0, minute(0.01))
	d := Delivery{Stream: pick(tr.r, "", "x", "y"), Interval: pick(tr.r, 0, 0, time.Minute, time.Hour)}
	ago := func() Instant { return pick(tr.r, Never, now, now-minute(1), now-minute(500)) }
	like := Vouch{Through: pick(tr.r, Never, ago())}
	for _, table := range tables {
		like.Tables = append(like.Tables, TableVouch{
			table, pick(tr.r, "", Promised, Assumed), ago(), ago(), ago(), tr.r.IntN(2) == 0,
			pick(tr.r, "", "", "odd"),
		})
	}
	if len(names) == 1 && d.Stream != "" {
		d.Source, d.Batch, d.Problem = names[0], int64(seq), pick(tr.r, "", "stuck")
		d.Tables = tables
	}
	rejected, count := pick(tr.r, "", "a", "b"), pick[int64](tr.r, 0, 0, 0, 2)
	for _, name := range names {
		rejects[Pair{name, rejected}] = rejects[Pair{name, rejected}].Plus(Tally{count, Always})
	}
	return func(e *Edit, names []string) {
		d.Vouches, d.Rejects = nil, Rejects{}
		for _, name := range names {
			v, behind := like, spread*Instant(slices.Index(tr.names, name))
			v.Source, v.Through, v.Tables = name, v.Through.Less(behind), slices.Clone(v.Tables)
			for i := range v.Tables {
				v.Tables[i].Through = v.Tables[i].Through.Less(behind)
			}
			if d.Vouches = append(d.Vouches, v); count > 0 {
				d.Rejects[Pair{name, rejected}] = Tally{count, Always}
			}
		}
		e.Deliver(d, seq, now, Never)
	}
}

// edit makes a few changes, and returns their rows. With abort it then forgets them.
func (tr *trial) edit(abort bool) *schema.Batch {
	tr.now += pick(tr.r, 1, minute(1), minute(10), day)
	e, rejects := tr.all.Edit(), maps.Clone(tr.rejects)
	for range 1 + tr.r.IntN(3) {
		names, apply := tr.randomChange(rejects)
		if apply(e, names); abort {
			continue
		}
		for _, name := range names {
			own := tr.alone[name].Edit()
			apply(own, []string{name})
			tr.alone[name] = own.Done()
		}
	}
	rows, done := e.TakeRows(), e.Done()
	if abort || rows == nil {
		return nil
	}
	tr.all, tr.rejects = done, rejects
	for i := range rows.Len() {
		r := storedRow{rows, i}
		tr.stored[[2]string{r.text(sourceColumn), r.text(streamColumn)}] = r
	}
	return rows
}

// restart reads the rows in the order of their keys, in batches that end within a source.
func (tr *trial) restart() *Registry {
	e := NewRegistry().Edit()
	keys := slices.SortedFunc(maps.Keys(tr.stored), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) })
	for keys := range slices.Chunk(keys, 97) {
		rows := schema.NewBatch(schema.Streams)
		for _, key := range keys {
			if stored := tr.stored[key]; !stored.IsDelete(stored.i) {
				var r row
				for column := range r {
					r[column] = stored.Column(column).At(stored.i)
				}
				rows.Append(r[:], false)
			}
		}
		e.Restore(rows)
	}
	return e.Done()
}

func sourceIn(r *Registry, name string) *source {
	s := new(source)
	r.unpack(s, r.names.find(name))
	return s
}

// dump gives all that is known of a source, in no form that depends on IDs or on the order of events.
func dump(r *Registry, name string) string {
	s := sourceIn(r, name)
	lines := []string{
		fmt.Sprint(name, s.phase, s.scope, s.wanted, s.reached, s.notices, s.contact, s.unnumbered, s.promised,
			r.Position(name, "x")),
	}
	for _, o := range s.streams {
		lines = append(lines,
			fmt.Sprint(o.name.Value(), o.interval, o.promised, o.narrowed, o.position, o.problem != nil))
	}
	for _, t := range s.tables {
		lines = append(lines, fmt.Sprint(r.tableName(t.id), t.tableFacts, t.ownCourse()))
		for _, f := range t.courses {
			if f.stream != noStream {
				lines = append(lines,
					fmt.Sprint(r.tableName(t.id), f.stream.Value(), f.inherited, f.promised, f.latest))
			}
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// version is what a registry should have, as plain sources.
type version struct {
	*trial
	now     Instant
	all     *Registry
	alone   map[string]*Registry
	rejects Rejects
}

func (tr *trial) version() version {
	return version{tr, tr.now, tr.all, maps.Clone(tr.alone), tr.rejects}
}

// in returns a source's progress in a table, and whether it is one of that table's.
func (v version) in(name, tableName string) (_ progress, belongs bool) {
	s := sourceIn(v.alone[name], name)
	t := s.table(v.alone[name].tableID(tableName))
	if t != nil && t.member {
		return s.in(t), true
	}
	return s.elsewhere(), s.everywhere()
}

func (v version) known(name string) bool {
	phase := sourceIn(v.alone[name], name).phase
	return phase == expected || phase == active
}

func (v version) check(what string, r *Registry) {
	v.Helper()
	f, rows := Fleet{Registry: r, Tables: schema.NewTables(v.tables...), Now: v.now}, map[Pair]Instant{}
	count, at := f.SourceTables()
	for i := range count {
		if row, ok := at(i); ok {
			rows[Pair{row.Source, row.Table}] = row.Recency
		}
	}
	for _, name := range v.names {
		if got, want := dump(r, name), dump(v.alone[name], name); got != want {
			v.Fatalf("%s has\n%s\nwant\n%s", what, got, want)
		}
		least := progress{promise(forever), forever}
		for _, t := range v.tables {
			p, belongs := v.in(name, t.Name)
			got, ok := rows[Pair{name, t.Name}]
			if ok != (belongs && v.known(name)) || ok && got != p.Recency {
				v.Fatalf("%s has %s in %s at %d (%t), want %d (%t)", what, name, t.Name, got, ok, p.Recency, belongs)
			}
			if belongs {
				least = least.least(p)
			}
		}
		s, _ := f.Describe(v.now)(r.names.find(name))
		if least.Recency != forever && s.Recency != least.Recency {
			v.Fatalf("%s has %s at %d, want %d", what, name, s.Recency, least.Recency)
		}
	}
	for range 4 {
		v.checkReport(what, f)
	}
}

// randomScope also works out whom that lists, with what progress, and its basis, rejects, others and verdict.
func (v version) randomScope(r *Registry) (scope Scope, listed map[string]progress, want Report) {
	listed, asked := map[string]progress{}, map[string]bool{}
	pending := map[string]Instant{}
	want.Bound = Never
	for _, i := range v.r.Perm(len(v.tables))[:1+v.r.IntN(len(v.tables))] {
		t, names, byName := v.tables[i], pick(v.r, v.names, v.someNames()), v.r.IntN(4) == 0
		var set Set
		rows := Rows{t, Period{Never, pick(v.r, forever, v.now-minute(1), v.now-minute(5), v.now-minute(50))}}
		for _, name := range v.names {
			p, belongs := v.in(name, t.Name)
			inScope := v.known(name) && slices.Contains(names, name)
			if v.known(name) && (inScope || !belongs) {
				want.Rejected += v.rejects[Pair{name, t.Name}].Count
			}
			if !inScope {
				continue
			}
			set.Put(r.names.find(name))
			asked[name] = true
			if (belongs || byName) && want.Basis != Assumed {
				want.Basis = cmp.Or(p.Basis(), want.Basis)
			}
			if belongs || byName {
				want.Bound = max(want.Bound, rows.Last)
				least, ok := pending[name]
				if p.Recency <= rows.Last && (!ok || p.Recency < least) {
					pending[name] = p.Recency
				}
			}
			earlier, ok := listed[name]
			if ok && (belongs || byName) {
				listed[name] = p.least(earlier)
			} else if belongs || byName {
				listed[name] = p
			}
		}
		if byName {
			scope.Name(rows, set)
		} else {
			scope.Admit(rows, set)
		}
	}
	for name := range listed {
		want.Rejected += v.rejects[Pair{name, ""}].Count
	}
	want.Others = len(asked) - len(listed)
	for name, recency := range pending {
		want.Pending.Sources = append(want.Pending.Sources, Entry{name, recency})
	}
	slices.SortFunc(want.Pending.Sources, stalestFirst)
	want.Pending.Count = len(pending)
	want.Final = len(pending) == 0 && want.Rejected == 0 && (len(listed) > 0 || !scope.Open())
	return scope, listed, want
}

// crowdsFront returns the latest of some recencies if they are a crowd's, or else Never.
func crowdsFront(recencies []Instant) Instant {
	front := slices.Max(append([]Instant{Never}, recencies...))
	stopped := slices.DeleteFunc(slices.Clone(recencies), func(r Instant) bool { return r >= front-day })
	if !isCrowd(len(stopped), len(recencies)) {
		return Never
	}
	return front
}

func (v version) checkReport(what string, f Fleet) {
	v.Helper()
	scope, listed, want := v.randomScope(f.Registry)
	var entries []Entry
	var recencies []Instant
	for name, p := range listed {
		if entries = append(entries, Entry{name, p.Recency}); p.Recency != Never {
			recencies = append(recencies, p.Recency)
		}
		if f.Awaits(scope, name) != slices.ContainsFunc(want.Pending.Sources, func(e Entry) bool {
			return e.Source == name
		}) {
			v.Fatalf("%s is wrong on whether %s is pending", what, name)
		}
	}
	slices.SortFunc(entries, stalestFirst)
	limit, list := Never, pick(v.r, 0, 3, 1000)
	front := crowdsFront(recencies)
	if len(recencies) > 0 {
		limit = max(Robust.limit(recencies), front.Less(hour))
	} else {
		want.Basis = ""
	}
	want.Stalest.Recency = Never
	for i, e := range entries {
		group := &want.Normal
		switch {
		case e.Recency == Never:
			group = &want.NeverReported
		case e.Recency < limit || listed[e.Source].due < v.now:
			group = &want.Exceptional
		case group.Count == 0:
			want.LeastRecent, want.MostRecent = e, e
		default:
			want.MostRecent = e
		}
		if group.Count, group.Sources = group.Count+1, append(group.Sources, e); i == 0 {
			want.Stalest = e
		}
	}
	for _, name := range v.names {
		if v.known(name) {
			want.Known++
		}
	}
	for _, g := range []*Group{&want.Pending, &want.Exceptional} {
		strays := func(e Entry) bool { return e.Recency != Never && e.Recency < front.Less(stray) }
		slices.SortStableFunc(g.Sources, func(a, b Entry) int {
			if !strays(a) || !strays(b) {
				return stalestFirst(a, b)
			}
			x := f.straggler(f.names.find(a.Source), listed[a.Source].Recency, front)
			y := f.straggler(f.names.find(b.Source), listed[b.Source].Recency, front)
			x.recency, y.recency = a.Recency, b.Recency
			return worstFirst(x, y)
		})
	}
	for _, g := range []*Group{&want.Pending, &want.Normal, &want.Exceptional, &want.NeverReported} {
		if g.Count > 0 {
			g.Stalest, g.Sources = g.Sources[0], g.Sources[:min(list, g.Count)]
		}
	}
	got := f.Report(scope, Robust, list, v.now)
	want.Unbounded = got.Unbounded
	if len(listed) == 0 || want.Bound == forever && got.Unbounded != "" {
		want.Bound = got.Bound
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		v.Fatalf("%s reports\n%+v\nwant\n%+v", what, got, want)
	}
}

func TestPackingChangesNothing(t *testing.T) {
	for seed := range uint64(*seeds) {
		tr, follower := newTrial(t, seed), NewRegistry()
		var versions []version
		for step := 1; step <= 60; step++ {
			if rows := tr.edit(tr.r.IntN(5) == 0); rows != nil {
				e := follower.Edit()
				e.Restore(rows)
				follower = e.Done()
			}
			if step%10 == 0 {
				v, when := tr.version(), fmt.Sprintf("with seed %d, after %d steps, ", seed, step)
				v.check(when+"a follower", follower)
				v.check(when+"a restart", tr.restart())
				versions = append(versions, v)
			}
		}
		for _, v := range versions {
			v.check(fmt.Sprintf("with seed %d, a version that later edits started from", seed), v.all)
		}
	}
}
