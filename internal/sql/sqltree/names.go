package sqltree

import (
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// names is what the names in an expression can stand for:
// first what its own SELECT has, then what those around it have.
//
// To take a name for the wrong column would lose a source. So wherever the
// engine has a rule of precedence that is not plain, the name stands for nothing.
type names struct {
	from relation
	// aliases has those of the select list. One has a ref if it only renames a column.
	aliases map[string]*schema.Ref
	// moreAliases is set if the select list may have others, as with * RENAME.
	moreAliases bool
	// A column hides an alias, unless aliasesCompete.
	aliasesCompete bool
	outer          *names
}

// unknownNames may have any name.
var unknownNames = &names{from: unknown()}

// keywordValues look like columns, and are functions where there is no such column.
var keywordValues = strings.Fields(`current_catalog current_date current_role current_schema current_time
	current_timestamp current_user localtime localtimestamp session_user user`)

// column returns the stored column that an expression is, or nil.
func (s *names) column(n node) *schema.Ref {
	ref := s.value(n)
	if ref == nil || IsDerived(*ref) {
		return nil
	}
	return ref
}

// value is column for a name that may stand for a derived one too.
func (s *names) value(n node) *schema.Ref {
	path := columnPath(n)
	if s == nil || path == nil {
		return nil
	}
	ref, claimed := s.own(path)
	if claimed || slices.Contains(keywordValues, path[0]) {
		return ref
	}
	for outer := s.outer; outer != nil; outer = outer.outer {
		if _, claimed := outer.own(path); claimed {
			return outer.inFrom(path).ref // an alias is not followed from afar
		}
	}
	return nil
}

// claims reports whether a name is, or may be, that of a column in sight.
func (s *names) claims(path []string) bool {
	for ; s != nil; s = s.outer {
		if _, claimed := s.own(path); claimed {
			return true
		}
	}
	return false
}

// columnPath returns the folded parts of a name, or nil if n is no name.
func columnPath(n node) []string {
	if n.text("type") != "COLUMN_REF" || !n.only("column_names") {
		return nil
	}
	path := n.texts("column_names")
	for i := range path {
		path[i] = schema.FoldCase(path[i])
	}
	return path
}

// own looks in this SELECT alone. It reports whether the name might stand for anything here,
// such as a field of a column.
func (s *names) own(path []string) (_ *schema.Ref, claimed bool) {
	alias, isAlias := s.aliases[path[0]]
	if c := s.inFrom(path); c.name != "" {
		if len(path) == 1 && s.aliasesCompete &&
			(s.moreAliases || isAlias && (alias == nil || c.ref == nil || *alias != *c.ref)) {
			return nil, true
		}
		return c.ref, true
	}
	// The engine reads alias.x as the alias x.
	if s.moreAliases || path[0] == "alias" && len(path) > 1 || s.from.mayHave(path[0]) {
		return nil, true
	}
	if len(path) > 1 || slices.Contains(keywordValues, path[0]) || s.aliasesCompete && s.outer.claims(path) {
		return nil, isAlias
	}
	return alias, isAlias
}

// mayHave reports whether a column or an item of FROM has a name, or one whose name is unknown might.
func (r relation) mayHave(name string) bool {
	return name == schema.SeqName || !allNamed(r.columns) ||
		slices.ContainsFunc(r.columns, column{name: name}.sameName) ||
		slices.ContainsFunc(r.items, func(i item) bool {
			return i.alias == name || i.alias == "" && strings.HasPrefix(name, "unnamed_subquery")
		})
}

// inFrom returns the column of FROM that has a name, or one with no name.
func (s *names) inFrom(path []string) column {
	var columns []column
	switch len(path) {
	case 1:
		columns = s.from.columns
		if slices.ContainsFunc(columns, func(c column) bool { return c.merged && c.name == path[0] }) {
			columns = slices.DeleteFunc(slices.Clone(columns), func(c column) bool { return !c.merged })
		}
	case 2:
		for _, i := range s.from.items {
			if i.alias == path[0] && i.alias != "alias" {
				columns = append(columns, i.columns...)
			}
		}
	default:
		return column{}
	}
	if i := find(columns, path[len(path)-1]); i >= 0 {
		return columns[i]
	}
	return column{}
}
