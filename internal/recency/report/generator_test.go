package report_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// generator writes a random query. Every table and derived table in it has the columns src, peer, k and n.
type generator struct {
	r        *rand.Rand
	aliases  int
	ctes     []string
	postgres bool
}

// randomQuestion reports false for one that cannot be translated.
func (w *world) randomQuestion() (q question, ok bool) {
	r := w.r
	g := &generator{r: r, postgres: w.postgres}
	parameter := schema.Parameters(&q.params)
	q.sql = parameterMark.ReplaceAllStringFunc(g.query(pick(r, 0, 1, 1, 1, 2), nil), func(mark string) string {
		return parameter(schema.TextValue(mark[1:]))
	})
	if w.postgres {
		return w.translated(q)
	}
	return q, true
}

// parameterMark stands for a parameter with the value after its sign, until it is known which are used.
var parameterMark = regexp.MustCompile(`\$\w+`)

func (g *generator) chance(percent int) bool { return g.r.IntN(100) < percent }

func (g *generator) oneOf(choices ...func() string) string { return pick(g.r, choices...)() }

func (g *generator) alias(prefix string) string {
	g.aliases++
	return fmt.Sprint(prefix, g.aliases)
}

// query may refer to the outer aliases, and has subqueries up to a depth.
func (g *generator) query(depth int, outer []string) string {
	switch {
	case depth > 0 && g.chance(12):
		name := pick(g.r, g.alias("w"), g.alias("w"), g.alias("w"), "log")
		definition := pick(g.r, "", "", "(peer, src)") + " AS " + pick(g.r, "", "MATERIALIZED ") + "(" +
			g.query(depth-1, nil) + ")"
		g.ctes = append(g.ctes, name, name, name, name)
		defer func() { g.ctes = g.ctes[:len(g.ctes)-4] }()
		return "WITH " + name + definition + " " + g.selection(depth-1, outer)
	case g.chance(10):
		operation := pick(g.r, "UNION", "UNION ALL", "UNION ALL", "INTERSECT", "EXCEPT", "EXCEPT ALL", "UNION BY NAME")
		return fmt.Sprintf("(%s) %s (%s)", g.selection(max(0, depth-1), outer), operation, g.selection(0, outer)) +
			pick(g.r, "", "", "", " ORDER BY ALL LIMIT 2")
	}
	return g.selection(depth, outer)
}

func (g *generator) selection(depth int, outer []string) string {
	from, aliases, where := g.from(depth, outer)
	visible := slices.Concat(aliases, aliases, outer)
	for g.chance(40) {
		where = append(where, g.condition(depth, 2, visible))
	}
	if len(where) > 0 {
		from += " WHERE " + strings.Join(where, " AND ")
	}
	t, u := pick(g.r, aliases...), pick(g.r, aliases...)
	first, second := t+pick(g.r, ".src", ".src", ".src", ".peer"), u+pick(g.r, ".peer", ".peer", ".src")
	last := u + ".n"
	if depth > 0 && g.chance(15) {
		last = g.scalar(depth-1, aliases)
	}
	texts := strings.NewReplacer("<1>", first, "<2>", second, "<k>", t+".k", "<n>", last, "<t>", t, "<from>", from)
	plain := "<1> AS src, <2> AS peer, <k> AS k, <n> AS n"
	return texts.Replace(g.oneOf(
		func() string { return "SELECT " + plain + " FROM <from>" },
		func() string { return "SELECT " + plain + " FROM <from>" },
		func() string {
			return "SELECT " + pick(g.r, "<2> AS peer, <1> AS src", "coalesce(<1>, 'a1') AS src, <2> AS peer") +
				", <k> AS k, <n> AS n FROM <from>"
		},
		func() string {
			return "SELECT <t>.* " + pick(g.r, "EXCLUDE (n), <n> AS n", "REPLACE (<2> AS src, <n> AS n)") +
				" FROM <from>"
		},
		func() string {
			return "SELECT " + pick(g.r, "", "DISTINCT ", "DISTINCT ON (<1>) ", "DISTINCT ON (src) ",
				"DISTINCT ON (2) ") + plain + " FROM <from> ORDER BY ALL" + pick(g.r, "", "", " LIMIT 1", " OFFSET 1")
		},
		func() string {
			return "SELECT <1> AS src, max(<2>) AS peer, count(*) AS k, min(<n>) AS n FROM <from> GROUP BY " +
				pick(g.r, "1", "<1>", "<1>, <k>", "ALL", "ROLLUP (<1>)") +
				pick(g.r, "", "", " HAVING <1> = 'a1'", " HAVING <1> IS NULL", " HAVING src = 'b1'",
					" HAVING max(<2>) = 'a1' OR <1> = 'a2'")
		},
		func() string {
			return "SELECT min(<1>) AS src, 'a1' AS peer, count(*) AS k, " +
				pick(g.r, "max(<n>)", "max(<n>) + (SELECT count(*) FROM state WHERE src = 'c1')") + " AS n FROM <from>"
		},
		func() string {
			window := func() string {
				return " OVER (" + pick(g.r, "", "PARTITION BY <1>", "PARTITION BY <1>, <k>", "PARTITION BY <2>") +
					" ORDER BY <k>)"
			}
			return "SELECT <1> AS src, <2> AS peer, count(*)" + window() + " AS k, <n> AS n FROM <from>" +
				pick(g.r, "", " QUALIFY rank()"+window()+" = 1")
		},
	))
}

// from returns a FROM clause, the aliases that it offers, and terms for WHERE that mostly narrow its sources.
func (g *generator) from(depth int, outer []string) (from string, aliases, where []string) {
	from, first := g.item(depth, nil)
	aliases, where = []string{first}, []string{g.anchor(first, outer)}
	for range pick(g.r, 0, 0, 0, 1, 1, 2) {
		kind := pick(g.r, ",", "JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN",
			"SEMI JOIN", "ANTI JOIN")
		var lateral []string
		if (kind == "," || kind == "JOIN") && g.chance(30) {
			lateral = aliases
		}
		item, alias := g.item(depth, lateral)
		both := append(slices.Clone(aliases), alias)
		switch {
		case kind == ",":
			from, where = from+", "+item, append(where, g.anchor(alias, aliases))
		case len(aliases) == 1 && g.chance(8):
			from += " NATURAL " + kind + " " + item
		case g.chance(25):
			from += fmt.Sprintf(" %s %s USING (%s)", kind, item, pick(g.r, "src", "src", "src, k", "peer"))
			if g.chance(50) {
				where[0] = g.anchor("", nil)
			}
		default:
			from += " " + kind + " " + item + " ON " + g.anchor(alias, aliases)
			for g.chance(25) {
				from += " AND " + g.condition(0, 1, both)
			}
			if (kind == "RIGHT JOIN" || kind == "FULL JOIN") && g.chance(70) {
				where = append(where[:g.r.IntN(2)], g.anchor(alias, nil))
			}
		}
		if kind != "SEMI JOIN" && kind != "ANTI JOIN" {
			aliases = both
		}
		if kind == "LEFT JOIN" && g.chance(30) {
			where = append(where, alias+".k IS NULL")
		}
	}
	if len(aliases) > 1 && g.chance(10) {
		alias := g.alias("j")
		return fmt.Sprintf("(SELECT * FROM %s) %s(src, peer, k, n)",
			from, alias), []string{alias}, []string{g.anchor(alias, outer)}
	}
	return from, aliases, where
}

func (g *generator) item(depth int, lateral []string) (item, alias string) {
	alias = g.alias("t")
	if depth > 0 && g.chance(30) {
		return "(" + g.query(depth-1, lateral) + ") " + alias, alias
	}
	if g.chance(6) {
		return g.oneOf(
			func() string {
				return "(VALUES (" + g.name() + ", 'b1', 1, 1), ('a2', " + pick(g.r, "NULL", "'a1'") + ", 0, 2))"
			},
			func() string { return "(SELECT " + g.name() + ", 'b1', 1, 1)" },
			func() string { return "(SELECT unnest({'a': " + g.name() + ", 'b': 'b1'}), 1, 1)" },
		) + " " + alias + "(src, peer, k, n)", alias
	}
	table := pick(g.r,
		append([]string{
			"owned", "owned", "owned", "owned", "state", "state", "state", "log", "log", "log", "fenced", "byhand",
		}, g.ctes...)...)
	if g.chance(5) {
		table = "shared"
	}
	if g.chance(3) {
		return table + " " + alias + "(peer, src)", alias
	}
	return table + " " + alias, alias
}

// anchor ties an alias's source to a few names, or to a column of another. With no alias, it uses the bare name.
func (g *generator) anchor(alias string, others []string) string {
	source := strings.TrimPrefix(alias+".src", ".")
	if len(others) > 0 && g.chance(75) {
		return source + " = " + pick(g.r, others...) + pick(g.r, ".peer", ".peer", ".src")
	}
	return g.oneOf(
		func() string { return source + " = " + g.name() },
		func() string { return source + " = " + g.name() },
		func() string { return source + " IN (" + g.name() + ", " + g.name() + ")" },
		func() string { return fmt.Sprintf("(%s = %s OR %[1]s IS NULL)", source, g.name()) },
		func() string { return g.textTest(source) },
	)
}

func (g *generator) name() string {
	name := pick(g.r, "a1", "a1", "a2", "b1", "b2", "c1", "z1")
	switch g.r.IntN(20) {
	case 0, 1:
		return "$" + name
	case 2:
		return "lower('" + strings.ToUpper(name) + "')"
	}
	return "'" + name + "'"
}

func (g *generator) textTest(column string) string {
	not := pick(g.r, "", "", "NOT ")
	if g.postgres && g.chance(50) {
		return not + column + pick(g.r, postgresTests...)
	}
	return g.oneOf(
		func() string {
			return column + " " + not + "LIKE " + pick(g.r, "'a%'", "'%1'", "'b_'", "'c1'", "'b1%'")
		},
		func() string {
			return column + pick(g.r, " <> ", " < ", " >= ", " IS DISTINCT FROM ", " IS NOT DISTINCT FROM ") + g.name()
		},
		func() string { return column + " " + not + "IN (" + g.name() + ", " + pick(g.r, "'b1'", "NULL") + ")" },
		func() string { return column + " " + not + "BETWEEN " + g.name() + " AND 'b2'" },
		func() string { return not + "upper(" + column + ") = upper(" + g.name() + ")" },
		func() string { return not + "regexp_matches(" + column + ", '^[ac]1')" },
		func() string { return not + "coalesce(" + column + ", 'a1') = " + g.name() },
		func() string { return not + column + " COLLATE nocase = 'B1'" },
		func() string { return not + column + " = ANY (['a2', " + pick(g.r, "'c1'", "NULL") + "])" },
	)
}

// condition nests connectives up to one depth, and subqueries up to another.
func (g *generator) condition(depth, nesting int, aliases []string) string {
	column := func(names ...string) string {
		if g.chance(10) {
			return pick(g.r, names...)
		}
		return pick(g.r, aliases...) + "." + pick(g.r, names...)
	}
	text, number := func() string { return column("src", "peer") }, func() string { return column("k", "n") }
	compare, not := pick(g.r, " = ", " = ", " <> ", " < ", " >= "), pick(g.r, "", "NOT ")
	switch {
	case nesting > 0 && g.chance(30):
		return fmt.Sprintf("%s(%s %s %s)", not, g.condition(depth, nesting-1, aliases), pick(g.r, "AND", "OR", "OR"),
			g.condition(depth, nesting-1, aliases))
	case g.postgres && g.chance(15):
		return number() +
			pick(g.r, " / 2 = 0", " / 2 * 2 = "+number(), " = 3 / 2", " < 1.5::int", " = ANY ('{0,NULL}')")
	case depth > 0 && g.chance(70):
		return g.oneOf(
			func() string { return not + "EXISTS (" + g.query(depth-1, aliases) + ")" },
			func() string {
				return not + "EXISTS (" +
					g.narrow(depth-1, aliases, pick(g.r, "1", "*", "count(*)", pick(g.r, aliases...)+".*, count(*)",
						"<t>.* RENAME (peer AS other)")) + ")"
			},
			func() string {
				return text() + " " + not + "IN (" +
					g.narrow(depth-1, nil, pick(g.r, "<t>.src", "<t>.peer", "max(<t>.src)")) + ")"
			},
			func() string {
				return text() + " " + not + "IN (SELECT src FROM " + pick(g.r, "owned", "state", "log") +
					" WHERE n = 1)"
			},
			func() string {
				return number() + compare + pick(g.r, "ANY", "ALL") + " (" + g.narrow(depth-1, aliases, "<t>.n") + ")"
			},
			func() string {
				return text() + " = (SELECT " + pick(g.r, "peer", "src", "max(peer)") + " FROM state WHERE src = " +
					pick(g.r, g.name(), pick(g.r, aliases...)+".peer") + ")"
			},
			func() string { return number() + compare + g.scalar(depth-1, aliases) },
		)
	}
	return g.oneOf(
		func() string { return g.textTest(text()) },
		func() string { return text() + compare + text() },
		func() string { return text() + " IS " + not + "DISTINCT FROM " + text() },
		func() string { return column("src", "peer", "k", "n") + " IS " + not + "NULL" },
		func() string { return number() + compare + pick(g.r, "0", "1", "2", "1.5", "'1'", "NULL", "1 + 1") },
		func() string { return number() + compare + number() + pick(g.r, "", "", " + 1") },
	)
}

// narrow returns a query with this select list, in which <t> is one of its aliases.
func (g *generator) narrow(depth int, outer []string, selected string) string {
	from, aliases, where := g.from(depth, outer)
	if g.chance(30) {
		where = append(where, g.condition(depth, 1, slices.Concat(aliases, outer)))
	}
	return "SELECT " + strings.ReplaceAll(selected, "<t>", pick(g.r, aliases...)) + " FROM " + from + " WHERE " +
		strings.Join(where, " AND ")
}

func (g *generator) scalar(depth int, outer []string) string {
	if g.chance(20) {
		return "(" + g.narrow(depth, outer, "<t>.n") + " ORDER BY 1 LIMIT 1)"
	}
	return "(" + g.narrow(depth, outer, pick(g.r, "count(*)", "max(<t>.n)")) + ")"
}
