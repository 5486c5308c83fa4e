package sqltree

import (
	"slices"
	"strconv"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Series is a query on one table that filters its rows, and either picks columns or aggregates them
// by columns and buckets of time.
type Series struct {
	Items []Item
	// Grouped is set if it has a row for each value of those of its items that are no aggregates.
	Grouped bool
	Order   []Ordering
	// Limit is -1 if there is none.
	Limit int

	table *schema.Table
	root  node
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
)

// IsAggregate reports whether it has neither.
func (i Item) IsAggregate() bool { return i.Function != Itself && i.Function != Bucket }

// Ordering sorts by an item.
type Ordering struct {
	Item                   int
	Descending, NullsFirst bool
}

// time_bucket counts from this Monday.
var bucketOrigin = time.Date(2000, 1, 3, 0, 0, 0, 0, time.UTC).UnixMicro()

type seriesReader struct {
	Series
	alias string
	// aliases has that of each item, or "".
	aliases []string
}

// Series returns the query as one on its only table, or nil. It takes for granted that the engine accepts the query.
func (t *Tree) Series(table *schema.Table) *Series {
	n, from := t.root, t.root.child("from_table")
	if n.text("type") != "SELECT_NODE" || len(t.Tables) != 1 || t.UsesSeq || table.IsSystem() ||
		!n.only("modifiers", "cte_map", "select_list", "from_table", "where_clause", "aggregate_handling",
			"group_expressions", "group_sets") ||
		len(n.child("cte_map").list("map")) > 0 || !isPlainTable(from) {
		return nil
	}
	r := &seriesReader{Series: Series{Limit: -1, table: table, root: n}, alias: schema.FoldCase(aliasOf(from))}
	if !all(n.children("select_list"), r.addItem) || !r.groups(selection{node: n}) ||
		!all(n.children("modifiers"), r.modifier) {
		return nil
	}
	return &r.Series
}

func isPlainTable(from node) bool {
	return from.text("type") == "BASE_TABLE" && from.only("table_name", "qualified_name")
}

// Condition returns the query's, or false if it has a part that only the engine can evaluate.
func (s *Series) Condition(environment Environment) (where schema.Predicate, ok bool) {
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

func (r *seriesReader) addItem(n node) bool {
	if isWholeStar(n, r.alias) {
		for column := range r.table.Columns {
			r.Items, r.aliases = append(r.Items, Item{Column: column}), append(r.aliases, "")
		}
		return true
	}
	item, ok := r.item(n)
	r.Items, r.aliases = append(r.Items, item), append(r.aliases, schema.FoldCase(n.text("alias")))
	return ok
}

func (r *seriesReader) item(n node) (item Item, ok bool) {
	name, arguments := schema.FoldCase(n.name()), n.arguments()
	item.Column = r.table.Find(columnName(n, r.table, r.alias))
	if len(arguments) > 0 {
		item.Column = r.table.Find(columnName(arguments[len(arguments)-1], r.table, r.alias))
	}
	if item.Column == schema.None {
		return Item{Function: Count, Column: schema.None}, isCall(n, "count_star", 0)
	}
	switch kind := r.table.Columns[item.Column].Type; {
	case len(arguments) == 0:
		return item, true
	case isCall(n, "date_trunc", 2):
		item.Width = units[schema.FoldCase(arguments[0].child("literal").text("text"))].Microseconds()
	case isCall(n, "time_bucket", 2):
		width, _ := spanOf(arguments[0])
		item.Width, item.Origin = width.Microseconds(), bucketOrigin
	default:
		item.Function = Function(name)
		return item, isCall(n, name, 1) && slices.Contains(aggregatesOf(kind), item.Function)
	}
	item.Function = Bucket
	return item, item.Width > 0 && r.table.Columns[item.Column].Type == schema.Timestamp
}

func aggregatesOf(t schema.Type) []Function {
	switch t {
	case schema.BigInt, schema.Double:
		return []Function{Count, Min, Max, Sum, Avg}
	case schema.Timestamp:
		return []Function{Count, Min, Max}
	default:
		return []Function{Count}
	}
}

// place returns the item that an expression of GROUP BY or ORDER BY stands for, or -1.
// A name that is both an alias and a column is taken for the alias only with aliasFirst.
func (r *seriesReader) place(n node, aliasFirst bool) int {
	if n.child("literal").text("kind") == "INTEGER" {
		number, err := strconv.Atoi(n.child("literal").text("text"))
		if err != nil || number > len(r.Items) {
			return -1
		}
		return number - 1
	}
	place := -1
	if item, ok := r.item(n); ok {
		place = slices.Index(r.Items, item)
	}
	// Inside an expression, the engine's rules for such a name are not plain.
	isAlias := func(inner node) bool {
		path := columnPath(inner)
		return len(path) == 1 && slices.Contains(r.aliases, path[0])
	}
	if !isAlias(n) {
		if aliasFirst && contains(n, isAlias) {
			return -1
		}
		return place
	}
	name := columnPath(n)[0]
	aliased := slices.Index(r.aliases, name)
	if slices.Contains(r.aliases[aliased+1:], name) ||
		!aliasFirst && r.table.Find(name) != schema.None && place != aliased {
		return -1
	}
	return aliased
}

func (r *seriesReader) groups(s selection) bool {
	r.Grouped = len(s.list("group_sets")) > 0 ||
		slices.ContainsFunc(r.Items, Item.IsAggregate)
	if s.groupsByAll() && !r.Grouped {
		return false
	}
	// Each key is an item, and the engine has seen to it that the other items follow from those.
	isItem := func(n node) bool { return r.place(n, false) >= 0 }
	return s.plainGroups() && all(s.children("group_expressions"), isItem) &&
		!slices.ContainsFunc(r.Items, func(item Item) bool {
			if !r.Grouped {
				return item.Function == Bucket
			}
			return item.Function == Itself && !isKeyType(r.table.Columns[item.Column].Type)
		})
}

// isKeyType reports whether values are equal just if their bytes are.
func isKeyType(t schema.Type) bool { return t != schema.Double && t != schema.JSON }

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
		return place >= 0 && by.only("null_order", "expression") &&
			(r.Items[place].Function != Itself || r.table.Columns[r.Items[place].Column].Type != schema.JSON)
	})
}
