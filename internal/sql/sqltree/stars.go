package sqltree

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// selectBlock is what belongs to one SELECT, and not to its subqueries.
type selectBlock struct {
	node          node
	tables, stars []node
	// completeness has its calls of that.
	completeness      []node
	natural, searches bool
}

// hideSeq makes each star leave out _seq, and reports whether it changed the tree.
// Tables have that column only in queries that name it, so most need no change.
func (w *walker) hideSeq(hasSeq func(table string) bool) (changed bool, err error) {
	if !w.usesSeq {
		return false, nil
	}
	for _, b := range w.blocks {
		tables := slices.DeleteFunc(slices.Clone(b.tables), func(t node) bool { return !hasSeq(t.name()) })
		if b.natural && len(tables) > 0 {
			return false, refusal.Errorf(refusal.BadSQL,
				"a query that names _seq cannot use NATURAL JOIN; list the columns with USING")
		}
		for _, star := range b.stars {
			for _, t := range tables {
				changed = exclude(star, aliasOf(t), schema.SeqName) || changed
			}
		}
	}
	return changed, nil
}

func exclude(star node, table, column string) bool {
	const field = "qualified_exclude_list"
	same := func(name string) bool { return schema.FoldCase(name) == schema.FoldCase(table) }
	isIt := func(name string) bool { return schema.FoldCase(name) == column }
	excluded := slices.ContainsFunc(star.texts("exclude_list"), isIt) ||
		slices.ContainsFunc(star.children(field), func(n node) bool {
			return same(n.text("table")) && isIt(n.text("column"))
		})
	relation := star.text("relation_name")
	if excluded || relation != "" && !same(relation) || star.child("expr") != nil {
		return false
	}
	star[field] = append(star.list(field), map[string]any{
		"catalog": "", "schema": "", "table": table, "column": column,
	})
	return true
}

// Unnamed reports, for each item of the first select list, whether the engine has to make up its name.
func (t *Tree) Unnamed() (unnamed []bool) {
	first := t.root
	for len(first.children("children")) > 0 { // of a UNION or its like
		first = first.children("children")[0]
	}
	for _, item := range first.children("select_list") {
		named := slices.Contains([]string{"COLUMN_REF", "STAR", "POSITIONAL_REFERENCE", "CONSTANT"}, item.text("class"))
		unnamed = append(unnamed, !named && item.text("alias") == "")
	}
	return unnamed
}
