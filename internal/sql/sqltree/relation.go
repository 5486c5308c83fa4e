package sqltree

import (
	"regexp"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// relation is a query or a FROM item. Each of its rows comes from combinations that its block
// selects, all of which have that row's values in the columns with a ref. So to join or filter
// the relation is to join or filter its block.
type relation struct {
	block *Block
	// columns are those of SELECT *, and items the parts of FROM by their aliases.
	columns []column
	items   []item
	// summary is set unless there is just one row for each combination.
	summary bool
}

type item struct {
	alias   string
	columns []column
}

type column struct {
	// name is folded, or "" if only the engine knows it.
	name string
	// ref is nil unless the column holds the values of an occurrence's column.
	ref *schema.Ref
	// A gap stands for any number of columns.
	isGap bool
	// A column that USING has merged takes its name from all others, where a second would be ambiguous.
	merged bool
}

var (
	gap = column{isGap: true}
	// mergedGap may hide a merged column of any name.
	mergedGap = column{isGap: true, merged: true}
)

func isGap(c column) bool { return c.isGap }

func unknown() relation {
	return relation{block: &Block{}, columns: []column{gap}, summary: true}
}

// absorb joins another block to b.
func absorb(b, other *Block) {
	b.Occurrences, b.Where, b.Inner = append(b.Occurrences, other.Occurrences...), append(b.Where, other.Where...),
		append(b.Inner, other.Inner...)
}

// detached returns the relation for rows that depend on r's in some unknown way, and may exist where r has none.
func (r relation) detached() relation {
	r.block, r.summary = &Block{Inner: []*Block{r.block}}, true
	r.columns = keeping(r.columns, nil)
	r.items = slices.Clone(r.items)
	for i := range r.items {
		r.items[i].columns = keeping(r.items[i].columns, nil)
	}
	return r
}

// keeping returns the columns with no refs but these.
func keeping(columns []column, refs []schema.Ref) []column {
	columns = slices.Clone(columns)
	for i, c := range columns {
		if c.ref != nil && !slices.Contains(refs, *c.ref) {
			columns[i].ref = nil
		}
	}
	return columns
}

// The engine renames the second column with a name by adding a number. The names
// that it makes for expressions are literals or have signs in them.
var mayBeMadeUp = regexp.MustCompile(`^\d|\W|_\d+$|^(null|true|false)$`)

// renamed returns a query's columns as the query around it sees them, with the first few given these names.
func renamed(columns []column, names []string) []column {
	var result []column
	trusted := true
	for i, c := range columns {
		if c.isGap {
			break
		}
		if c.merged = false; i < len(names) {
			c.name = schema.FoldCase(names[i])
		}
		if slices.ContainsFunc(result, c.sameName) || !trusted && mayBeMadeUp.MatchString(c.name) {
			c.name = ""
		}
		result, trusted = append(result, c), trusted && c.name != ""
	}
	if len(result) < max(len(columns), len(names)) {
		result = append(result, gap)
	}
	return result
}

func (c column) sameName(other column) bool { return c.name == other.name }

// aliased returns the relation as one item of FROM.
func (r relation) aliased(alias string, names []string) relation {
	r.columns = renamed(r.columns, names)
	r.items = []item{{schema.FoldCase(alias), r.columns}}
	return r
}

// allNamed reports whether the name of every column is known.
func allNamed(columns []column) bool {
	return !slices.ContainsFunc(columns, func(c column) bool { return c.name == "" })
}

// find returns the place of the only column known to have a name, or -1.
// Were a column of unknown name to have it too, the engine would refuse the name as ambiguous.
func find(columns []column, name string) int {
	wanted := column{name: schema.FoldCase(name)}
	i := slices.IndexFunc(columns, wanted.sameName)
	if name == "" || slices.Contains(columns, mergedGap) || slices.ContainsFunc(columns[i+1:], wanted.sameName) {
		return -1
	}
	return i
}
