// Package relevance works out which sources could change an answer.
//
// It gives the joint set, which promises that whatever all the other sources send,
// together and in any number of uploads, the answer stays the same. For each
// disjunct of the predicate it puts the table occurrences in an order, and for each
// asks: who could supply a row for it, given rows that exist now for the earlier
// ones and any rows at all for the later ones? A combination of rows that is gained
// has a first new row, and all before that exist, so its source is listed. One that
// is lost existed, so all of its sources are.
//
// Where it cannot tell, it lists more, and says that the set is not exact.
// It is pure: the caller runs the probes that read tables.
package relevance

import (
	"cmp"
	"slices"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Block is a select-project-join query: a predicate over occurrences of tables.
type Block struct {
	Tables []*schema.Table
	Where  schema.Predicate
}

// Probe is a query over the rows that exist now.
type Probe struct {
	// Occurrences are joined under Where, which mentions no others.
	Occurrences []int
	Where       schema.Predicate
	// Select is the TEXT column whose different values are wanted.
	// Without it the probe asks only whether there is a row.
	Select *schema.Ref
}

// Snapshot is what the analysis needs of the snapshot that a query reads.
type Snapshot interface {
	// Count returns how many known sources pass a test.
	Count(test func(name string) bool) int
	// Exists runs a probe without Select.
	Exists(Probe) (bool, error)
	// Names runs a probe with Select. It may give up, and report that the names are not all.
	Names(Probe) (names []string, all bool, err error)
}

// Result is the relevant sources of a query.
type Result struct {
	Set recency.Set
	// Exact is true only if Set is provably no larger than the definition makes it.
	Exact bool
}

// Unanalysed is the result for a query of unknown shape over these tables.
func Unanalysed(tables []*schema.Table) Result {
	if slices.ContainsFunc(tables, func(t *schema.Table) bool { return t.IsSystem() || t.Kind() != schema.Reference }) {
		return Result{Set: recency.Set{All: true}}
	}
	return Result{Exact: true}
}

// Joint returns the joint set of a block.
func Joint(b Block, snapshot Snapshot) (Result, error) {
	if r := Unanalysed(b.Tables); r.Exact {
		return r, nil
	}
	disjuncts, complete := disjunctsOf(b)
	a := analysis{block: b, snapshot: snapshot, Result: Result{Exact: complete}}
	for _, d := range disjuncts {
		if err := a.addDisjunct(d); err != nil {
			return Result{}, err
		}
	}
	return a.Result, nil
}

type analysis struct {
	Result
	block    Block
	snapshot Snapshot
}

func (a *analysis) addDisjunct(d *conjunction) error {
	if a.Set.All {
		return nil
	}
	a.Exact = a.Exact && d.proven
	order := a.order(d)
	for i, occurrence := range order {
		if a.block.Tables[occurrence].Kind() == schema.Reference || a.Set.All {
			continue
		}
		possible, err := a.addOccurrence(d, occurrence, order[:i])
		if err != nil || !possible {
			return err
		}
	}
	return nil
}

// order puts first the occurrences that admit the fewest sources: their sets cannot be narrowed by a probe.
func (a *analysis) order(d *conjunction) []int {
	order, admitted := make([]int, len(a.block.Tables)), make([]int, len(a.block.Tables))
	for i, t := range a.block.Tables {
		if order[i] = i; t.Kind() == schema.Reference || len(order) == 1 {
			continue
		}
		if writers := a.writers(d, i); writers.finite {
			admitted[i] = len(writers.values)
		} else {
			// One more for the sources that are not known yet.
			admitted[i] = a.snapshot.Count(writers.admitsName) + 1
		}
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(admitted[i], admitted[j]) })
	return order
}

func (a *analysis) sourceOf(occurrence int) schema.Ref {
	return schema.Ref{Occurrence: occurrence, Column: a.block.Tables[occurrence].Source}
}

// writers returns the names that could change an occurrence's part in the disjunct, whatever the other tables hold.
func (a *analysis) writers(d *conjunction, occurrence int) *class {
	source := a.sourceOf(occurrence)
	if t := a.block.Tables[occurrence]; t.Kind() == schema.Shared {
		// Anyone who may write here can replace the row of another.
		return &class{tests: sourceConstraints(t, source)}
	}
	return d.classOf(source)
}

// addOccurrence adds the sources that matter through one occurrence. It reports
// false if the earlier ones have no fitting rows, so that no later one matters.
func (a *analysis) addOccurrence(d *conjunction, occurrence int, earlier []int) (bool, error) {
	writers := a.writers(d, occurrence)
	own := d.classOf(a.sourceOf(occurrence))
	if writers != own && (len(own.members) > 1 || len(own.tests) > len(writers.tests)) || !d.decidedBy(earlier) {
		a.Exact = false
	}
	var naming *Probe
	for _, probe := range d.probes(earlier) {
		if i := slices.IndexFunc(writers.members, probe.reads); i >= 0 {
			probe.Select, naming = &writers.members[i], &probe
		} else if exists, err := a.snapshot.Exists(probe); !exists {
			return false, err
		}
	}
	if naming != nil {
		names, all, err := a.snapshot.Names(*naming)
		if err != nil || all {
			a.addNames(names)
			return len(names) > 0, err
		}
		a.Exact = false
	}
	switch {
	case writers.finite:
		for _, v := range writers.values {
			a.addNames([]string{string(v.Bytes)})
		}
	case writers.admitsAny():
		a.Set.All = true
	default:
		a.Set.Tests = append(a.Set.Tests, writers.admitsName)
	}
	return true, nil
}

// addNames leaves out text that no source can be called, which would never report.
func (a *analysis) addNames(names []string) {
	for _, name := range names {
		if schema.CheckName("source", name) == nil {
			a.Set.Names = append(a.Set.Names, name)
		}
	}
}

func (p Probe) reads(r schema.Ref) bool { return slices.Contains(p.Occurrences, r.Occurrence) }
