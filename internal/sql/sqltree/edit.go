package sqltree

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Edit puts one expression in the place of another, which replace gets with the edits inside it made.
type Edit struct {
	old     node
	replace func(edited node) node
}

func replacing(old, replacement node) Edit { return Edit{old, func(node) node { return replacement }} }

// Edited returns the SQL of the query with some edits. Its columns keep their names.
func (t *Tree) Edited(engine Planner, edits []Edit) (string, error) {
	find := func(n node) int { return slices.IndexFunc(edits, func(e Edit) bool { return e.old.is(n) }) }
	var originals, items []node
	edited := rewrite(map[string]any(t.document), func(original, n node) node {
		if i := find(original); i >= 0 {
			n = maps.Clone(edits[i].replace(n))
			if n.text("type") != "BASE_TABLE" { // which has the name of the one that it replaces
				n["alias"] = original.text("alias")
			}
		}
		for i, item := range original.children("select_list") {
			if !contains(item, isStar) && losesName(item, func(n node) bool { return find(n) >= 0 }) {
				originals, items = append(originals, item), append(items, n.children("select_list")[i])
			}
		}
		return n
	})
	if err := keepNames(engine, originals, items); err != nil {
		return "", err
	}
	return unparse(engine, edited.(map[string]any))
}

// losesName reports whether an item of a select list is named after its text, some of which changes.
func losesName(item node, changes func(node) bool) (loses bool) {
	walk(item, func(n node) { loses = loses || changes(n) })
	return loses && item.text("alias") == ""
}

// keepNames gives items of select lists the names that the engine makes of the originals.
func keepNames(engine Planner, originals, items []node) error {
	if items == nil {
		return nil
	}
	separator := HiddenPrefix
	for text, _ := json.Marshal(originals); bytes.Contains(text, []byte(separator)); { // they came from JSON
		separator += "_"
	}
	var marked []any
	for _, original := range originals {
		marked = append(marked, original, columnNamed(separator))
	}
	list := selecting(nil)
	list["select_list"] = marked
	sql, err := unparse(engine, node{"error": false, "statements": []node{{"node": list}}})
	if err != nil {
		return err
	}
	names := strings.Split(strings.TrimPrefix(sql, "SELECT ")+", ", ", "+separator+", ")
	for i, item := range items {
		item["alias"] = names[i]
	}
	return nil
}

// StoppedClock returns the edits after which now() and its like always give one time.
func (t *Tree) StoppedClock(now time.Time, lookup func(name string) *schema.Table) (edits []Edit) {
	var aliases []string
	walk(t.root, func(n node) {
		aliases = slices.Concat(aliases, n.texts("column_name_alias"), n.texts("aliases"))
		if alias := n.text("alias"); alias != "" {
			aliases = append(aliases, alias)
		}
	})
	isColumn := func(name string) bool {
		return slices.ContainsFunc(aliases, func(alias string) bool { return schema.FoldCase(alias) == name }) ||
			slices.ContainsFunc(t.Tables, func(table string) bool {
				return lookup(table) != nil && lookup(table).Find(name) != schema.None
			})
	}
	instant := casting(constantOf("STRING", now.UTC().Format("2006-01-02 15:04:05.999999Z")), "TIMESTAMPTZ")
	walk(t.root, func(n node) {
		switch kind, path := clockType(n), columnPath(n); {
		case isCall(n, "ago", 1):
			edits = append(edits, Edit{n, func(call node) node { return spelledOut(call, instant) }})
		case kind == "" || path != nil && isColumn(path[0]):
		case kind == "TIMESTAMPTZ":
			edits = append(edits, replacing(n, instant))
		default:
			edits = append(edits, replacing(n, casting(instant, kind)))
		}
	})
	return edits
}

func isStar(n node) bool { return n.text("class") == "STAR" }

// otherClocks read the time in ways that StoppedClock does not change.
var otherClocks = strings.Fields(`localtime current_localtime current_time get_current_time`)

// RunningClock names a function that tells the time even after those edits, or returns "".
func (t *Tree) RunningClock() (name string) {
	walk(t.root, func(n node) {
		own, path := schema.FoldCase(n.text("function_name")), columnPath(n)
		if len(path) == 1 && slices.Contains(keywordValues, path[0]) {
			own = path[0]
		}
		isQualified := path == nil && own != schema.FoldCase(n.name())
		if slices.Contains(otherClocks, own) || isCall(n, "age", 1) ||
			isQualified && (own == "ago" || clockFunctions[own] != "") {
			name = own
		}
	})
	return name
}
