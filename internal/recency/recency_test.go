package recency

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
)

func minute(n float64) Instant { return Instant(n * 60e6) }

func forAll(through Instant, sources ...string) (vouches []Vouch) {
	for _, source := range sources {
		vouches = append(vouches, Vouch{Source: source, Through: through})
	}
	return vouches
}

// reportOn reports on a set of sources, with the least recency of each.
func reportOn(r *Registry, set Set, rule OutlierRule, list int, asOf Instant) Report {
	var scope Scope
	scope.Name(AllRows(nil), set)
	return Fleet{Registry: r, Now: minute(1e6)}.Report(scope, rule, list, asOf)
}

func describe(r *Registry, name string, now Instant) Source {
	s, _ := Fleet{Registry: r, Now: minute(1e6)}.Describe(now)(r.names.find(name))
	return s
}

// fleet returns sources s0, s1 and so on with these recencies, in minutes.
func fleet(minutes ...float64) *Registry {
	e := NewRegistry().Edit()
	for i, m := range minutes {
		e.Deliver(Delivery{Vouches: forAll(minute(m), fmt.Sprint("s", i))}, 1, minute(1e6), Never)
	}
	return e.Done()
}

func TestOutlierRules(t *testing.T) {
	healthy := func(n int, dead ...float64) []float64 { return append(slices.Repeat([]float64{5000}, n), dead...) }
	for _, c := range []struct {
		name           string
		minutes        []float64
		robust, zscore int
	}{
		{"the paper's section 5.1", []float64{5000, 5001, 5002, 5003, 5004, 5005, 5006, 5007, 5008, 5020, 863}, 1, 1},
		{"all alike", healthy(20), 0, 0},
		{"one dead among three", healthy(2, 0), 1, 0},
		{"one dead among nine", healthy(8, 0), 1, 0},
		{"one dead among ten scores exactly 3", healthy(9, 0), 1, 1},
		{"a fifth are dead", healthy(16, 0, 0, 0, 0), 4, 0},
		{"under a minute behind", healthy(20, 4999.1), 0, 1},
		{"far ahead is not behind", healthy(20, 9000), 0, 0},
	} {
		r := fleet(c.minutes...)
		for rule, want := range map[OutlierRule]int{Robust: c.robust, ZScore: c.zscore} {
			if got := reportOn(r, r.Everyone(), rule, 0, minute(9000)).Exceptional.Count; got != want {
				t.Errorf("%s: %s flags %d, want %d", c.name, rule, got, want)
			}
		}
	}
}

func TestReportOfASet(t *testing.T) {
	e := fleet(3, 1, 2, 0).Edit()
	e.Expect([]string{"due"}, nil)
	if err := e.Retire([]string{"s3"}); err != nil {
		t.Fatal(err)
	}
	r := e.Done()
	named := func(names ...string) (s Set) {
		for _, name := range names {
			r.Add(&s, [][]byte{[]byte(name)})
		}
		return s
	}
	for _, c := range []struct {
		set  Set
		want string
	}{
		{Set{}, "0 of 4, [], never []"},
		{r.Everyone(), "4 of 4, [s1 s2], never [due]"},
		{named("s2", "s3", "s2"), "1 of 4, [s2], never [], through 2m0s"},
		{named("s0", "s1"), "2 of 4, [s1 s0], never [], through 1m0s"},
		{named("stranger", "s0", "stranger"), "2 of 4, [s0], never [stranger]"},
	} {
		report := reportOn(r, c.set, Robust, 2, minute(3))
		names := func(g Group) (names []string) {
			for _, e := range g.Sources {
				names = append(names, e.Source)
			}
			return names
		}
		got := fmt.Sprintf("%d of %d, %v, never %v",
			report.Relevant(), report.Known, names(report.Normal), names(report.NeverReported))
		if report.Stalest.Recency != Never {
			got += fmt.Sprint(", through ", time.Duration(report.Stalest.Recency)*time.Microsecond)
		}
		if got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestLifeOfASource(t *testing.T) {
	e, restored := NewRegistry().Edit(), NewRegistry().Edit()
	deliver := func(stream string, interval time.Duration, through, now float64) {
		e.Deliver(Delivery{Stream: stream, Interval: interval, Vouches: forAll(minute(through), "a")},
			1, minute(now), Never)
	}
	want := func(now float64, state State, recency Instant, exceptional int) {
		t.Helper()
		if rows := e.TakeRows(); rows != nil {
			restored.Restore(rows)
		}
		for _, r := range []*Registry{e.Done(), restored.Done()} {
			s, report := describe(r, "a", minute(now)), reportOn(r, r.Everyone(), Robust, 0, minute(now))
			if s.State != state || s.Recency != recency || report.Exceptional.Count != exceptional {
				t.Errorf("got %s, %d, %d; want %s, %d, %d", s.State, s.Recency, report.Exceptional.Count, state,
					recency, exceptional)
			}
		}
	}
	e.Expect([]string{"a"}, nil)
	want(0, Expected, Never, 0)
	deliver("", 0, 99, 10) // never past the server's clock
	deliver("", 0, 5, 11)  // and never back
	want(500, Reporting, minute(10), 0)

	deliver("logs", time.Minute, 20, 20)
	deliver("", 0, 21, 21) // other uploads do not move it now
	want(23, Reporting, minute(20), 0)
	want(23.5, Behind, minute(20), 1)
	want(24.5, Silent, minute(20), 1)

	deliver("files", time.Hour, 2, 25)
	deliver("logs", 0, 30, 30)
	want(30, Reporting, minute(2), 0)

	if e.Retire([]string{"a", "typo"}) == nil || e.Retire([]string{"a"}) != nil {
		t.Fatal("only the known source can be retired")
	}
	want(30, Retired, minute(2), 0)
	deliver("", 0, 40, 40)
	want(500, Reporting, minute(40), 0)
}

func TestStoredSourceWithNoRowsFollowsItsOpenStream(t *testing.T) {
	e := NewRegistry().Edit()
	e.change("a", forever, func(s *source) {
		s.phase, s.scope, s.promised = active, unsplit, minute(1)
		e.open(s, "a", openName("agent")).interval = time.Minute
		s.streams[0].promised = minute(1)
	})
	e.Split("a", nil)
	want := func(listed, others int) {
		t.Helper()
		var scope Scope
		r := e.Done()
		scope.Admit(AllRows(schema.NewTable("errs")), r.Everyone())
		got := (Fleet{Registry: r, Now: minute(2)}).Report(scope, Robust, 0, minute(2))
		if got.Normal.Count != listed || got.Others != others {
			t.Errorf("got %+v, want %d listed and %d others", got, listed, others)
		}
	}
	want(1, 0)
	e.Deliver(Delivery{
		Stream: "agent", Vouches: []Vouch{{Source: "a", Through: minute(2), Tables: []TableVouch{{Table: "cpu"}}}},
	}, 1, minute(2), Never)
	want(0, 1)
}

func TestVersionsAreIndependent(t *testing.T) {
	first := fleet(slices.Repeat([]float64{1}, 2*pageSize*pageSize)...)
	abandoned, kept := first.Edit(), first.Edit()
	for i := range 2 * pageSize {
		abandoned.Expect([]string{fmt.Sprint("ghost", i)}, nil)
	}
	kept.Deliver(Delivery{Vouches: forAll(minute(2), "s200", "new")}, 2, minute(2), Never)
	for r, want := range map[*Registry]string{first: "8192 8192 60000000", kept.Done(): "8193 8193 120000000"} {
		if got := fmt.Sprint(r.Known(), r.Everyone().Len(), describe(r, "s200", 0).Recency); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// TestReportAgreesWithSorting holds the robust rule and the lists to their plain definitions.
func TestReportAgreesWithSorting(t *testing.T) {
	median := func(values []float64) float64 {
		sorted := slices.Sorted(slices.Values(values))
		return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
	}
	r := rand.New(rand.NewPCG(1, 0))
	for round := range 200 {
		minutes, distinct := make([]float64, 1+r.IntN(1<<r.IntN(15))), 1<<r.IntN(16)
		for i := range minutes {
			minutes[i] = 5e5 - float64(r.IntN(distinct)*(1+9*(r.IntN(10)/9)))/256 // within a day, so no crowd
		}
		// In every other fleet most are within a minute, and the rest at some distance.
		for i, behind, share := 0, r.IntN(40), r.IntN(7); round%2 == 1 && i < len(minutes); i++ {
			if minutes[i] = 5e5 - float64(r.IntN(5))/4; r.IntN(10) < share {
				minutes[i] -= float64(behind) / 4
			}
		}
		middle, deviations := median(minutes), slices.Clone(minutes)
		for i := range deviations {
			deviations[i] = math.Abs(deviations[i] - middle)
		}
		var normal, exceptional []Entry
		for i, margin := 0, max(1, 3.5*1.4826*median(deviations)); i < len(minutes); i++ {
			if e := (Entry{fmt.Sprint("s", i), minute(minutes[i])}); middle-minutes[i] > margin {
				exceptional = append(exceptional, e)
			} else {
				normal = append(normal, e)
			}
		}
		list := r.IntN(30)
		group := func(entries []Entry) Group {
			slices.SortFunc(entries, stalestFirst)
			g := Group{Count: len(entries), Sources: entries[:min(list, len(entries))]}
			if g.Count > 0 {
				g.Stalest = entries[0]
			}
			return g
		}
		want := Report{Known: len(minutes), Basis: Promised, Normal: group(normal), Exceptional: group(exceptional)}
		want.Stalest, want.LeastRecent, want.MostRecent =
			append(exceptional, normal...)[0], normal[0], normal[len(normal)-1]
		want.Verdict = Verdict{
			Pending: group(slices.Concat(normal, exceptional)), Bound: Never, Unbounded: AllRows(nil).whyUnbounded(),
		}
		sources := fleet(minutes...)
		if got := reportOn(sources, sources.Everyone(), Robust, list, 0); fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("of %d sources:\n got %v\nwant %v", len(minutes), got, want)
		}
	}
}

func TestNamesKeepTheirIDs(t *testing.T) {
	n, all := newNames(), [][]byte(nil)
	for i := range 300_000 {
		if all = append(all, fmt.Append(nil, i)); i%2 == 0 {
			n.intern(fmt.Sprint(i))
		}
	}
	for i, id := range n.findAll(all) {
		want := []ID{ID(i / 2), noID}[i%2]
		if id != want || n.find(fmt.Sprint(i)) != want {
			t.Fatalf("%d has the ID %d, want %d", i, id, want)
		}
	}
}
