package sqltree

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Series is a query on one table that filters its rows, and either picks columns or aggregates them
// by columns and buckets of time.
type Series struct {
	// Table has, after its own columns, one for each of the Paths.
	Table *schema.Table
	Paths []HiddenPath
	Items []Item
	// Grouped is set if it has a row for each value of those of its items that are no aggregates.
	Grouped bool
	Order   []Ordering
	// Limit is -1 if there is none.
	Limit int
	// HasRest is set if the items are not yet the answer, but what the Rest makes it from.
	HasRest bool

	root  node
	alias string
}

// Item is a column of a Series' answer.
type Item struct {
	Function Function
	// Column is the table's, or None for count(*).
	Column int
	// Width is that of a Bucket, in microseconds. One starts at Origin.
	Width, Origin int64
}

// An item that is no aggregate has one of these for its Function.
const (
	Itself Function = ""
	Bucket Function = "bucket"
	// other is for an expression that cannot be an item.
	other Function = "other"
)

// IsAggregate reports whether it has none of those.
func (i Item) IsAggregate() bool {
	return i.Function != Itself && i.Function != Bucket && i.Function != other
}

// Ordering sorts by an item.
type Ordering struct {
	Item                   int
	Descending, NullsFirst bool
}

type seriesReader struct {
	Series
	// aliases has that of each item, or "".
	aliases []string
}

// Series returns the query as one on its only table, or nil. It takes for granted that the engine accepts the query.
func (t *Tree) Series(table *schema.Table) *Series {
	n, from := t.root, t.root.child("from_table")
	if n.text("type") != "SELECT_NODE" || len(t.Tables) != 1 || t.UsesSeq || table.IsSystem() ||
		!n.only("modifiers", "cte_map", "select_list", "from_table", "where_clause", "aggregate_handling",
			"group_expressions", "group_sets", "having", "qualify") ||
		len(n.child("cte_map").list("map")) > 0 || !isPlainTable(from) {
		return nil
	}
	r := &seriesReader{Series: Series{Table: table, Limit: -1, root: n, alias: schema.FoldCase(aliasOf(from))}}
	if t.UsesPaths && !r.addPaths() {
		return nil
	}
	s := selection{node: r.root}
	for _, n := range s.children("select_list") {
		r.addItem(n, table)
	}
	if r.isWhole(s) || !slices.ContainsFunc(table.Columns, isHidden) && r.split(s) {
		return &r.Series
	}
	return nil
}

func isHidden(c schema.Column) bool { return mayBeHidden(c.Name) }

// addPaths puts a column in the place of each path whose value has one of our types.
func (r *seriesReader) addPaths() bool {
	own, plain := r.Table, !slices.ContainsFunc(r.Table.Columns, isHidden)
	r.Table = own.Clone()
	r.root = rewrite(map[string]any(r.root), func(original, copied node) node {
		// An alias could hide the document.
		alias := original.text("alias")
		column := own.Find(alias)
		plain = plain && !mayBeHidden(alias) && (column == schema.None || own.Columns[column].Type != schema.JSON)
		e := extractionOf(original)
		if e == nil || e.wanted == WantsInteger {
			return copied
		}
		path := HiddenPath{Column: own.Find(columnName(e.column, own, r.alias)), Keys: e.keys, Wanted: e.wanted}
		if path.Column == schema.None || own.Columns[path.Column].Type != schema.JSON {
			return copied
		}
		ref := columnNamed(r.pathColumn(path))
		ref["alias"] = alias
		return ref
	}).(map[string]any)
	return plain
}

// pathColumn returns the name of a path's, which it adds if need be.
func (r *seriesReader) pathColumn(path HiddenPath) string {
	for _, known := range r.Paths {
		if known.Column == path.Column && known.Wanted == path.Wanted && slices.Equal(known.Keys, path.Keys) {
			return known.Value
		}
	}
	path.Value = fmt.Sprint(HiddenPrefix, len(r.Table.Columns))
	r.Paths = append(r.Paths, path)
	r.Table.Columns = append(r.Table.Columns, schema.Column{Name: path.Value, Type: path.Wanted.Type()})
	return path.Value
}

func isPlainTable(from node) bool {
	return from.text("type") == "BASE_TABLE" && from.only("table_name", "qualified_name")
}

// Condition returns the query's, or false if it has a part that only the engine can evaluate.
func (s *Series) Condition(environment Environment) (where schema.Predicate, ok bool) {
	environment.Table = func(string) *schema.Table { return s.Table }
	p := &planner{Environment: environment, aliases: map[string]bool{}}
	from := p.from(s.root.child("from_table"), site{})
	for _, n := range conjuncts(s.root.child("where_clause")) {
		where.Terms = append(where.Terms, p.predicate(n, &names{from: from}))
	}
	return where, p.err == nil && isPlain(where)
}

// isPlain reports whether Go can evaluate a predicate.
func isPlain(p schema.Predicate) bool {
	return p.Op < schema.Holds &&
		!slices.ContainsFunc(p.Terms, func(term schema.Predicate) bool { return !isPlain(term) })
}

// addItem takes one of the select list, in which a star stands for the columns of the stored table.
func (r *seriesReader) addItem(n node, stored *schema.Table) {
	if !isWholeStar(n, r.alias) {
		r.Items, r.aliases = append(r.Items, r.item(n)), append(r.aliases, schema.FoldCase(n.text("alias")))
		return
	}
	for column := range stored.Visible() {
		r.Items, r.aliases = append(r.Items, Item{Column: column}), append(r.aliases, "")
	}
}

func (s *Series) item(n node) Item {
	name, arguments, named := schema.FoldCase(n.name()), n.arguments(), n
	if len(arguments) > 0 {
		named = arguments[len(arguments)-1]
	}
	item := Item{Function: other, Column: s.Table.Find(columnName(named, s.Table, s.alias))}
	switch {
	case isCall(n, "count_star", 0):
		item.Function = Count
	case isCall(n, CompletenessFunction, 0):
		item.Function = CompletenessFunction
	case item.Column == schema.None:
	case len(arguments) == 0:
		item.Function = Itself
	case isCall(n, "date_trunc", 2):
		item.Width, item.Origin = units[schema.FoldCase(stringOf(arguments[0]))].nominal(), bucketOrigin
	case isCall(n, "time_bucket", 2):
		width := arguments[0]
		if stringOf(width) != "" { // which the engine takes for an interval
			width = casting(width, "INTERVAL")
		}
		item.Width, item.Origin = spanOf(width), bucketOrigin
	case isCall(n, name, 1) && slices.Contains(aggregatesOf(s.Table.Columns[item.Column].Type), Function(name)):
		item.Function = Function(name)
	}
	if item.Width > 0 && s.Table.Columns[item.Column].Type == schema.Timestamp {
		item.Function = Bucket
	}
	return item
}

// Place returns the item that has a key of the query's grouping.
func (s *Series) Place(k Key) int { return slices.Index(s.Items, s.item(k.expression)) }

func aggregatesOf(t schema.Type) []Function {
	switch t {
	case schema.BigInt, schema.Double:
		return []Function{Count, Min, Max, Sum, Avg}
	case schema.Timestamp, schema.Date:
		return []Function{Count, Min, Max}
	default:
		return []Function{Count}
	}
}

// place returns the item that an expression of GROUP BY or ORDER BY stands for, or -1.
// A name that is both an alias and a column is taken for the alias only with aliasFirst.
func (r *seriesReader) place(n node, aliasFirst bool) int {
	number := ordinal(n)
	if number > 0 && number <= len(r.Items) {
		return number - 1
	}
	place := -1
	if item := r.item(n); item.Function != other {
		place = slices.Index(r.Items, item)
	}
	if !r.isAlias(n) {
		// Inside an expression, the engine's rules for such a name are not plain.
		if aliasFirst && contains(n, r.isAlias) {
			return -1
		}
		return place
	}
	name := columnPath(n)[0]
	aliased := slices.Index(r.aliases, name)
	if slices.Contains(r.aliases[aliased+1:], name) ||
		!aliasFirst && r.Table.Find(name) != schema.None && place != aliased {
		return -1
	}
	return aliased
}

func (r *seriesReader) isAlias(n node) bool {
	path := columnPath(n)
	return len(path) == 1 && slices.Contains(r.aliases, path[0])
}

// isWhole reports whether the items, in some order and up to some limit, are the answer.
func (r *seriesReader) isWhole(s selection) bool {
	r.Grouped = len(s.list("group_sets")) > 0 || slices.ContainsFunc(r.Items, Item.IsAggregate)
	fits := func(item Item) bool {
		return r.Grouped && (item.IsAggregate() || r.isKey(item)) || !r.Grouped && item.Function == Itself
	}
	// Each key is an item, and the engine has seen to it that the other items follow from those.
	isItem := func(n node) bool { return r.place(n, false) >= 0 }
	return s.child("having") == nil && s.child("qualify") == nil && (r.Grouped || !s.groupsByAll()) &&
		s.plainGroups() && all(r.Items, fits) && all(s.children("group_expressions"), isItem) &&
		all(s.children("modifiers"), r.modifier)
}

// isKey takes only columns whose values are equal just if their bytes are.
func (r *seriesReader) isKey(item Item) bool {
	if item.Function != Itself {
		return item.Function == Bucket
	}
	t := r.Table.Columns[item.Column].Type
	return t != schema.Double && t.Ordered()
}

func (r *seriesReader) modifier(n node) bool {
	if n.text("type") == "LIMIT_MODIFIER" && n.only("limit", "limit_type") && n.text("limit_type") == "ROW_COUNT" {
		limit, err := strconv.ParseInt(n.child("limit").child("literal").text("text"), 10, 32)
		r.Limit = int(limit)
		return err == nil && limit >= 0
	}
	return n.text("type") == "ORDER_MODIFIER" && n.only("orders") && all(n.children("orders"), func(by node) bool {
		place := r.place(by.child("expression"), true)
		r.Order = append(r.Order, Ordering{
			Item: place, Descending: by.text("type") == "DESCENDING",
			NullsFirst: by.text("null_order") == "NULLS FIRST",
		})
		return place >= 0 && r.Items[place].Function != CompletenessFunction && by.only("null_order", "expression") &&
			(r.Items[place].Function != Itself || r.Table.Columns[r.Items[place].Column].Type.Ordered())
	})
}
