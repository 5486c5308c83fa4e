package sqltree

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Query is what matters of a query: its answer depends on the combinations of rows
// that its blocks select, and on no other rows.
type Query struct {
	// Occurrences are numbered as in schema.Ref.
	Occurrences []Occurrence
	Derived     []Derived
	Root        *Block
	// Rows is the grouping of the answer's rows by their own values.
	Rows Grouping
	// Groupings has those of each SELECT that calls completeness(), one for each time that it is used.
	Groupings map[int][]Grouping
	// Irregular is set if the query is more than the modes define a set for:
	// blocks, summaries of them, and set operations.
	Irregular bool
}

// Occurrence is one mention of a table.
type Occurrence struct {
	Table *schema.Table
	// Alias is unique in the query.
	Alias string
	// A Free occurrence is no stored table. It stands for columns that inner blocks supply.
	Free bool
	// Last is set if the mention needs only those rows.
	Last *schema.Last
}

// Block selects the combinations of its occurrences' rows that satisfy all of Where.
//
// An inner block, such as a subquery, matters only beside a combination that the blocks
// around it select, and its Where may mention their occurrences. As it may matter by having
// no rows, it never narrows them.
type Block struct {
	Occurrences []int
	Where       []schema.Predicate
	Inner       []*Block
	// An Optional block is the side of an outer join whose columns are NULL where it has no combination.
	Optional bool
	// A side of a full join has the Rest of its blocks. Where its columns are not NULL, the join is a left one,
	// and has AsLeft in their place.
	Rest, AsLeft []*Block
	// Supplies maps columns of a free occurrence to this block's own. What the
	// blocks around it ask of the former, this block's rows must satisfy to matter.
	Supplies map[schema.Ref]schema.Ref
}

// Unanalysed returns a query that depends on all rows of these tables.
func Unanalysed(tables []*schema.Table) Query {
	q := Query{Root: &Block{}, Rows: Grouping{End: len(tables)}, Irregular: true}
	for i, t := range tables {
		q.Occurrences = append(q.Occurrences, Occurrence{Table: t, Alias: t.Name})
		q.Root.Inner = append(q.Root.Inner, &Block{Occurrences: []int{i}})
	}
	return q
}

// Has reports whether an occurrence is in the block, or in one inside it.
func (b *Block) Has(occurrence int) bool {
	return slices.Contains(b.Occurrences, occurrence) ||
		slices.ContainsFunc(b.Inner, func(inner *Block) bool { return inner.Has(occurrence) })
}
