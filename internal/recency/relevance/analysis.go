package relevance

import (
	"cmp"
	"slices"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// analysis gathers the sources that matter through each occurrence of each disjunct of each goal.
type analysis struct {
	sqltree.Query
	Result
	snapshot Snapshot
	sources  *recency.Registry
	options  Options
	// probed holds the results of probes by their SQL, since disjuncts often ask the same.
	probed map[string]probeResult
	// batches holds the naming probes that wait to be run together.
	batches []*batch
	// work is what is left of maxWork.
	work int
	// links are followed at the end.
	links []link
	// firsts has the earliest time that matters in each table.
	firsts map[*schema.Table]recency.Instant
	stakes []stake
}

// link says that of the sources that a step admits, those which matter through some table matter through it too,
// as the two are joined on their sources.
type link struct {
	from *schema.Table
	to   step
}

func newAnalysis(q sqltree.Query, snapshot Snapshot, options Options) *analysis {
	return &analysis{
		Query: q, snapshot: snapshot, sources: snapshot.Sources(), options: options, work: maxWork,
		probed: map[string]probeResult{}, firsts: map[*schema.Table]recency.Instant{},
	}
}

func (a *analysis) addAll() error {
	if a.Irregular {
		a.doubt(IrregularShape)
	}
	for _, g := range goalsOf(a.Root, goal{}) {
		if err := a.addGoal(g); err != nil {
			return err
		}
	}
	// One pass would do, but for a link to an occurrence whose own comes later.
	for range min(len(a.links), len(a.Occurrences)-1) {
		for _, l := range a.links {
			a.Scope.Include(a.follow(l))
		}
	}
	for _, l := range a.links {
		if a.options.stakes {
			a.stakes = append(a.stakes, stake{l.to, a.follow(l)})
		}
	}
	for i, o := range a.Occurrences {
		if !o.Free && o.Table.ID > 0 && o.Table.Kind() == schema.Reference {
			a.add([]step{{occurrence: i}}, func(to *recency.Scope) {
				to.Name(recency.AllRows(o.Table), recency.Set{})
			}, nil)
		}
	}
	return nil
}

func (a *analysis) follow(l link) recency.Scope { return a.Through(l.from, l.to.rows, l.to.admitted) }

func (a *analysis) table(occurrence int) *schema.Table { return a.Occurrences[occurrence].Table }

func (a *analysis) sourceOf(occurrence int) schema.Ref {
	return schema.Ref{Occurrence: occurrence, Column: a.table(occurrence).Source}
}

// written reports whether sources can change an occurrence's rows.
func (a *analysis) written(occurrence int) bool {
	return a.table(occurrence).Kind() != schema.Reference || a.table(occurrence).IsSystem()
}

func (a *analysis) addGoal(g goal) error {
	free := func(occurrence int) bool { return a.Occurrences[occurrence].Free }
	if !slices.ContainsFunc(g.own, a.written) {
		return nil
	}
	disjuncts := a.disjuncts(g)
	given, own :=
		slices.DeleteFunc(slices.Clone(g.given), free), slices.DeleteFunc(slices.Sorted(slices.Values(g.own)), free)
	single := a.options.Single && !a.joinsWithItself(own)
	steps := make([][]step, len(disjuncts))
	for i, d := range disjuncts {
		var err error
		if steps[i], err = a.order(d, own); err != nil {
			return err
		}
		setEarlier(steps[i], given, single)
	}
	// The disjuncts advance together, so that their probes can be batched, and each can use the results of the last.
	for place := range own {
		for i := range disjuncts {
			s := steps[i][place]
			if a.written(s.occurrence) && !s.disjunct.exhausted {
				if err := a.addStep(s); err != nil {
					return err
				}
			}
		}
		if err := a.runBatches(!single); err != nil {
			return err
		}
	}
	return nil
}

func setEarlier(order []step, given []int, single bool) {
	for i := range order {
		s := &order[i]
		s.earlier, s.covered = slices.Clone(given), len(given)
		for j, other := range order {
			if j < i || single && j > i {
				s.earlier = append(s.earlier, other.occurrence)
			}
		}
		if !single {
			s.covered = len(s.earlier)
		}
	}
}

// joinsWithItself reports whether one new row can be in two of the occurrences. Every upload changes the system tables.
func (a *analysis) joinsWithItself(occurrences []int) bool {
	for i, occurrence := range occurrences {
		t := a.table(occurrence)
		if t.IsSystem() || a.written(occurrence) &&
			slices.ContainsFunc(occurrences[:i], func(other int) bool { return a.table(other) == t }) {
			return true
		}
	}
	return false
}

// step asks who matters through one occurrence in one disjunct.
type step struct {
	disjunct   *conjunction
	occurrence int
	// rows are those that could matter, and floors what their time implies for other columns.
	rows   recency.Rows
	floors map[schema.Ref]floor
	// writers tests the names that could matter whatever the other tables hold, and admitted holds those that pass.
	writers  *class
	admitted recency.Set
	// senders is nil unless series narrow those.
	senders *senders
	// earlier are the occurrences whose rows must exist.
	// For the first few, the sources of those rows are listed anyway.
	earlier []int
	covered int
}

// order puts first the occurrences that admit the fewest sources, since no probe can narrow the first.
func (a *analysis) order(d *conjunction, occurrences []int) ([]step, error) {
	steps, sizes := make([]step, len(occurrences)), map[int]int{}
	for i, occurrence := range occurrences {
		s := &steps[i]
		if s.disjunct, s.occurrence = d, occurrence; !a.written(occurrence) {
			continue
		}
		s.writers = a.writers(d, occurrence)
		a.timeRows(s)
		var err error
		if s.admitted, err = a.admit(s.writers); err != nil {
			return nil, err
		}
		if err := a.findSenders(s); err != nil {
			return nil, err
		}
		if sizes[occurrence] = s.admitted.Len(); !s.writers.finite {
			sizes[occurrence]++ // for the sources that are not known yet
		}
	}
	// A known source that passes a class's tests proves that they can be passed.
	for _, c := range d.classes {
		if !c.proven && !slices.ContainsFunc(steps, func(s step) bool {
			return s.writers == c && s.admitted.Strangers() == 0 && (len(steps) == 1 || s.admitted.Len() > 0)
		}) {
			a.doubt(Undecided)
		}
	}
	slices.SortStableFunc(steps, func(x, y step) int { return cmp.Compare(sizes[x.occurrence], sizes[y.occurrence]) })
	return steps, nil
}

func (a *analysis) writers(d *conjunction, occurrence int) *class {
	t, source := a.table(occurrence), a.sourceOf(occurrence)
	switch t.Kind() {
	case schema.Reference:
		a.doubt(SystemTable)
		return &class{}
	case schema.Shared:
		anyone, own := &class{tests: sourceConstraints(t, source)}, d.classOf(source)
		if len(own.members) > 1 || len(own.tests) > len(anyone.tests) {
			a.doubt(SharedTable)
		}
		return anyone
	}
	return d.classOf(source)
}

// admit returns the sources that pass a class's tests: those that it names, or else the known ones.
func (a *analysis) admit(c *class) (recency.Set, error) {
	admitted := a.named(c.values)
	if !c.finite {
		admitted = a.sources.Everyone()
	}
	for _, test := range c.tests {
		switch {
		case test.Op == schema.NotNull, c.finite && test.Expression == nil:
		case test.Op == schema.Ne || test.Op == schema.NotIn:
			admitted.Remove(a.named(test.Values))
		default:
			passing, err := a.snapshot.Passing(test)
			if err != nil {
				return admitted, err
			}
			admitted.Keep(passing)
		}
	}
	return admitted, nil
}

func (a *analysis) named(values []schema.Value) (set recency.Set) {
	names := make([][]byte, len(values))
	for i, v := range values {
		names[i] = v.Bytes
	}
	a.sources.Add(&set, names)
	return set
}

func (a *analysis) addStep(s step) error {
	if !s.disjunct.decidedBy(s.earlier) {
		a.doubt(Undecided)
	}
	naming, others := s.disjunct.probes(s.earlier, s.writers)
	if earlier := a.sameSource(s); earlier != schema.None {
		a.link(s, earlier, func() string { return a.recencyQuery(s.writers, naming, others) })
		return nil
	}
	if !a.options.Explain && !a.options.stakes && a.addsNothing(s, naming) {
		return nil
	}
	for _, p := range others {
		result, err := a.run(p)
		if err != nil || result.whole && len(result.values) == 0 {
			a.add([]step{s}, func(to *recency.Scope) { to.Name(s.rows, recency.Set{}) }, func() string {
				return a.recencyQuery(s.writers, naming, others)
			})
			return err
		}
	}
	if naming != nil {
		a.postpone(s, *naming)
	} else {
		a.add([]step{s}, func(to *recency.Scope) { a.addAdmitted(to, s) }, func() string {
			if s.senders != nil {
				return s.senders.sql + a.existing(others)
			}
			return a.recencyQuery(s.writers, nil, others)
		})
	}
	return nil
}

// addAdmitted adds the sources that matter through a step if no probe narrows it.
func (a *analysis) addAdmitted(to *recency.Scope, s step) {
	switch {
	case s.writers.finite:
		to.Name(s.rows, s.admitted)
	case s.senders != nil:
		to.AdmitBut(s.rows, s.admitted, s.senders.absent)
	default:
		to.Admit(s.rows, s.admitted)
	}
}

// add lists the sources that matter through some steps of one occurrence.
// It asks for the query that finds them only to explain, and if there is one.
func (a *analysis) add(steps []step, sources func(to *recency.Scope), query func() string) {
	sources(&a.Scope)
	if !a.options.Explain && !a.options.stakes {
		return
	}
	var alone recency.Scope
	if sources(&alone); query != nil {
		a.explain(steps[0].occurrence, alone, query)
	}
	for _, s := range steps {
		a.stakes = append(a.stakes, stake{s, alone})
	}
}

func (a *analysis) explain(occurrence int, sources recency.Scope, query func() string) {
	if !a.options.Explain {
		return
	}
	reason := Reason{a.Occurrences[occurrence], query(), sources}
	if !slices.ContainsFunc(a.Reasons, func(r Reason) bool {
		return r.SQL == reason.SQL && r.Occurrence == reason.Occurrence
	}) {
		a.Reasons = append(a.Reasons, reason)
	}
}

// sameSource returns an earlier occurrence whose sources are listed anyway, and whose rows have the step's source,
// or None.
func (a *analysis) sameSource(s step) int {
	for _, earlier := range s.earlier[:s.covered] {
		if slices.Contains(s.writers.members, a.sourceOf(earlier)) {
			return earlier
		}
	}
	return schema.None
}

// link spares such a step its probes.
func (a *analysis) link(s step, earlier int, query func() string) {
	l := link{a.table(earlier), s}
	if a.links = append(a.links, l); a.options.Explain {
		a.explain(s.occurrence, a.follow(l), query)
	}
}

// addsNothing reports whether all that a step could find is listed anyway, so that its probes can be spared.
func (a *analysis) addsNothing(s step, naming *probe) bool {
	// Rows may name sources that nobody has heard of.
	return (s.writers.finite || naming == nil) && a.Has(s.rows, s.admitted, !s.writers.finite)
}
