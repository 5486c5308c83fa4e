// Package relevance works out which sources could change an answer.
//
// The joint set promises that whatever all the other sources send, together and in any
// number of uploads, the answer stays the same. For each disjunct of a block's predicate it
// puts the table occurrences in an order, and for each asks: who could supply a row for it,
// given rows that exist now for the earlier ones and any rows at all for the later ones?
// A combination of rows that is gained has a first new row, and all before that exist, so its
// source is listed. One that is lost existed, so all of its sources are.
//
// The single set is TRAC's: rows must exist now for all the other occurrences. It promises
// only that no one row from another source changes the answer.
//
// Each source is listed with the last time at which its rows could matter there. A first new row that is not late
// has a time from its source's recency on, so once all have passed theirs, the answer is final.
//
// Where it cannot tell, the package lists more, and says why. It is pure: the caller runs
// the probes that read tables.
package relevance

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// Snapshot is what the analysis needs of the snapshot that a query reads.
type Snapshot interface {
	Sources() *recency.Registry
	// Passing returns a set that has, of the known sources, those whose names pass a test.
	Passing(test schema.Predicate) (recency.Set, error)
	// Probe runs a query for one TEXT column, and hands over its values until found returns false.
	Probe(sql string, params []schema.Value, found func(names [][]byte) bool) error
}

// Options say how to analyse.
type Options struct {
	// Single asks for the single set, and not the joint one.
	Single bool
	// Probes is how many may be run.
	Probes int
	// Explain asks for Reasons, even for those that add no source.
	Explain bool
	// stakes asks for the sources of each step, likewise.
	stakes bool
}

// Result is the relevant sources of a query.
type Result struct {
	recency.Scope
	// Doubts say why its Set may be larger than the mode's definition makes it.
	Doubts  []Doubt
	Reasons []Reason
	// Probed is set if the result depends on rows.
	Probed bool
	// Joint is set beside the single set, which is too weak for a verdict.
	Joint *recency.Scope
}

// Reason is the sources that matter through one occurrence, in one disjunct.
type Reason struct {
	Occurrence sqltree.Occurrence
	// SQL is a query for those sources.
	SQL   string
	Scope recency.Scope
}

// Doubt is a reason why a set may be too large, in words for users.
type Doubt string

// The doubts.
const (
	IrregularShape Doubt = "in an outer join, a subquery or a summary that is joined, a source may be listed needlessly"
	OpaqueTerm     Doubt = "a condition is not one that the analysis understands, and was taken to be true"
	ManyDisjuncts  Doubt = "the conditions have too many alternatives, and some were taken to be true"
	Undecided      Doubt = "the analysis could not tell whether any new row can satisfy the conditions"
	SharedTable    Doubt = "in a shared table any source can replace the row of another"
	SystemTable    Doubt = "any source can change hitherto.rejects, hitherto.revisions and hitherto.storage"
	CostlyProbes   Doubt = "finding out which rows join would have cost too much"
)

// Exact reports whether the set is provably no larger than the mode's definition makes it.
func (r Result) Exact() bool { return len(r.Doubts) == 0 || !r.Open() && r.Set.Len() == 0 }

func (r *Result) doubt(d Doubt) {
	if !slices.Contains(r.Doubts, d) {
		r.Doubts = append(r.Doubts, d)
	}
}

// Include adds the result for another part of the same query.
func (r *Result) Include(other Result) {
	if !other.Exact() {
		for _, d := range other.Doubts {
			r.doubt(d)
		}
	}
	if r.Scope.Include(other.Scope); r.Joint != nil {
		r.Joint.Include(other.Scope)
	}
	r.Probed, r.Reasons = r.Probed || other.Probed, append(r.Reasons, other.Reasons...)
}

// Analyse returns the relevant sources of a query.
func Analyse(q sqltree.Query, snapshot Snapshot, options Options) (Result, error) {
	a := newAnalysis(q, snapshot, options)
	if err := a.addAll(); err != nil {
		return Result{}, err
	}
	if options.Single {
		joint, err := Analyse(q, snapshot, Options{Probes: options.Probes})
		a.Joint = &joint.Scope
		return a.Result, err
	}
	return a.Result, nil
}

// Everyone returns the result that leaves nobody out, for a query of these tables.
func Everyone(sources *recency.Registry, tables []*schema.Table) (r Result) {
	everyone := sources.Everyone()
	r.Admit(recency.AllRows(nil), everyone)
	for _, t := range tables {
		switch {
		case t.ID <= 0:
		case t.Kind() == schema.Reference:
			r.Name(recency.AllRows(t), recency.Set{})
		default:
			r.Admit(recency.AllRows(t), everyone)
		}
	}
	return r
}
