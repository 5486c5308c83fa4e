package query_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

// timedGenerator writes a random query with conditions on time. Each table in it has the columns src, time and n.
type timedGenerator struct {
	r *rand.Rand
	// times are those that its constants stand for. Rows have them too, so that each condition can be put to the test.
	times   []time.Time
	zone    string
	aliases int
	params  []schema.Value
}

var timedZones = []string{"UTC", "America/New_York", "Asia/Kolkata", "Australia/Lord_Howe", "America/Havana"}

// timedQuery has completeness() as its last column if it is grouped.
type timedQuery struct {
	query.Request
	grouped bool
}

func (q timedQuery) String() string { return fmt.Sprint(q.SQL, " ", q.Params, " in ", q.TimeZone) }

func (g *timedGenerator) pick(choices ...string) string { return dbtest.Pick(g.r, choices...) }

func (g *timedGenerator) chance(percent int) bool { return g.r.IntN(100) < percent }

func (g *timedGenerator) query() timedQuery {
	g.params = nil
	from, aliases := g.from(1)
	t := g.pick(aliases...)
	var keys []string
	if g.chance(15) {
		from, keys = from+g.pick(" JOIN", " LEFT JOIN")+" racks r ON r.src = "+t+".src", []string{"r.rack"}
	}
	if g.chance(40) {
		keys = append(keys, g.pick(aliases...)+g.pick(".src", ".src", ".n"))
	}
	if g.chance(70) {
		keys = append(keys, g.bucket(g.pick(t, aliases[0])+".time", true))
	}
	from += g.where(aliases, 1)
	q := timedQuery{grouped: g.chance(65)}
	if items := strings.Join(append(keys, ""), ", "); q.grouped {
		q.SQL = "SELECT " + items + "count(*), sum(" + strings.Join(aliases, ".n), sum(") + ".n), " + g.extra(aliases) +
			"completeness() AS c FROM " +
			from + g.groupBy(keys)
		if g.chance(10) {
			q.SQL = "FROM (" + q.SQL + ") WHERE c >= 0"
		}
	} else {
		q.SQL = "SELECT " + items + t + ".src AS s, " + t + ".time AS t, " + strings.Join(aliases, ".n, ") +
			".n FROM " + from
	}
	q.Params, q.TimeZone, q.Report = g.params, g.zone, dbtest.ListAll
	return q
}

func (g *timedGenerator) groupBy(keys []string) string {
	switch list := strings.Join(keys, ", "); {
	case keys == nil:
		return ""
	case g.chance(5):
		return " GROUP BY ROLLUP (" + list + ")"
	default:
		return " GROUP BY " + g.pick("ALL", list) + g.pick("", "", "", " HAVING count(*) < 9")
	}
}

// extra is an item that depends on more than the group, or nothing.
func (g *timedGenerator) extra(aliases []string) string {
	switch g.r.IntN(16) {
	case 0:
		return "sum(count(*)) OVER (), "
	case 1:
		return "(SELECT count(*) FROM " + g.table() + " x WHERE " + g.limit("x") + "), "
	case 2:
		return "max((SELECT count(*) FROM " + g.table() + " x WHERE " + g.link("x", g.pick(aliases...)) + ")), "
	}
	return ""
}

func (g *timedGenerator) table() string {
	if g.chance(4) {
		return "state"
	}
	return g.pick("logs", "logs", "errs", "errs", "gauges", "gauges", "claims")
}

func (g *timedGenerator) item(depth int) (sql, alias string) {
	g.aliases++
	alias = fmt.Sprint("t", g.aliases)
	switch {
	case depth == 0 || g.chance(70):
		return g.table() + " " + alias, alias
	case g.chance(25):
		return "(FROM " + g.table() + " UNION ALL FROM " + g.table() + ") " + alias, alias
	}
	from, inner := g.from(0)
	t := g.pick(inner...)
	if g.chance(40) {
		from += g.where(inner, 0)
	}
	head := "(SELECT " + t + ".src, " + g.bucket(t+".time", false) + " AS time, "
	return head + g.pick(
		t+".n FROM "+from, "count(*) AS n FROM "+from+" GROUP BY "+g.pick("ALL", "1, 2"),
		"count(*) AS n FROM "+from+" GROUP BY 1, 2", "count(*) OVER (PARTITION BY "+t+".src) AS n FROM "+from,
	) + ") " + alias, alias
}

func (g *timedGenerator) from(depth int) (from string, aliases []string) {
	from, first := g.item(depth)
	aliases = []string{first}
	for range dbtest.Pick(g.r, 0, 0, 0, 0, 0, 1, 1, 1+depth) {
		item, alias := g.item(depth)
		kind := g.pick("JOIN", "JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN", "ANTI JOIN")
		if len(aliases) == 1 && g.chance(20) {
			from += " " + kind + " " + item + " USING (" + g.pick("time", "src, time") + ")"
		} else {
			from += " " + kind + " " + item + " ON " + g.link(alias, g.pick(aliases...))
		}
		if kind != "ANTI JOIN" {
			aliases = append(aliases, alias)
		}
	}
	return from, aliases
}

// link ties one alias to another.
func (g *timedGenerator) link(t, other string) string {
	bucket := g.bucket("<>.time", true)
	times := g.pick(
		t+".time = "+other+".time", t+".time <= "+other+".time", t+".time > "+other+".time",
		strings.ReplaceAll(bucket, "<>", t)+" = "+strings.ReplaceAll(bucket, "<>", other),
		t+".time BETWEEN "+other+".time - "+g.interval()+" AND "+other+".time + "+g.interval(), "",
	)
	if times == "" {
		times = g.limit(t)
	}
	return times + g.pick("", " AND "+t+".src = "+other+".src", " AND "+t+".src = "+other+".src")
}

func (g *timedGenerator) where(aliases []string, depth int) string {
	var terms []string
	if g.chance(90) {
		terms = append(terms, g.limit(aliases[0]))
	}
	for g.chance(30) {
		terms = append(terms, g.condition(aliases, depth))
	}
	if terms == nil {
		return ""
	}
	return " WHERE " + strings.Join(terms, " AND ")
}

func (g *timedGenerator) condition(aliases []string, depth int) string {
	t := g.pick(aliases...)
	switch choice := g.r.IntN(6 + 2*depth); choice {
	case 0:
		return t + g.pick(".src = 'a'", ".src <> 'b'", ".src IN (SELECT src FROM racks WHERE rack = 'left')")
	case 1:
		return "(" + g.limit(t) + " OR " + g.pick(t+".time IS NULL", t+".src = 'c'", t+".n = 1") + ")"
	case 2:
		return t + ".time >= " + g.constant()
	case 6:
		return g.pick("", "NOT ") + "EXISTS (FROM " + g.table() + " x WHERE " + g.link("x", t) + " AND x.n = 1)"
	case 7:
		return t + ".time " + g.pick("", "NOT ") + "IN (SELECT time FROM " + g.table() + " WHERE n = 1)"
	}
	return g.limit(t)
}

// limit puts an upper limit on the time of an alias.
func (g *timedGenerator) limit(t string) string {
	value := t + ".time"
	if g.chance(10) {
		return value + "::DATE " + g.pick("<", "<=", "=") + " " + g.pick("", "DATE ") +
			dbtest.Pick(g.r, g.times...).Format("'2006-01-02'")
	}
	if g.chance(40) {
		value = g.bucket(value, false)
	}
	if g.chance(5) {
		value = "date_trunc('hour', " + t + ".time AT TIME ZONE '" + g.pick(timedZones...) + "')"
	}
	switch g.r.IntN(10) {
	case 0:
		return value + " BETWEEN '2000-01-01' AND " + g.constant()
	case 1:
		return "NOT " + value + g.pick(" > ", " >= ") + g.constant()
	case 2:
		return value + " IN (" + g.constant() + ", " + g.constant() + ")"
	case 3:
		return "(" + t + ".src = 'a' AND " + value + " < " + g.constant() + " OR " + g.limit(t) + ")"
	case 4:
		return g.constant() + g.pick(" > ", " >= ") + value
	}
	return value + g.pick(" < ", " < ", " <= ", " = ") + g.constant()
}

func (g *timedGenerator) constant() string {
	t := dbtest.Pick(g.r, g.times...)
	switch g.r.IntN(8) {
	case 0:
		g.params = append(g.params, dbtest.Pick(g.r, schema.TimeValue(t), schema.TextValue(t.Format(time.RFC3339))))
		return fmt.Sprint("$", len(g.params), g.pick("", "::TIMESTAMPTZ"))
	case 1:
		zone, _ := time.LoadLocation(g.zone) // all are known
		return t.In(zone).Format("'2006-01-02 15:04:05'")
	case 2:
		return t.Add(2*time.Hour).Format("TIMESTAMPTZ '2006-01-02 15:04:05Z'") + " - INTERVAL 2 HOUR"
	}
	return t.Format("'2006-01-02 15:04:05Z'")
}

func (g *timedGenerator) interval() string {
	return g.pick("INTERVAL 30 MINUTE", "INTERVAL '1 hour'", "INTERVAL '2 hours'", "INTERVAL 1 DAY")
}

// bucket returns a function of a time. With anyType that need not be an instant.
func (g *timedGenerator) bucket(t string, anyType bool) string {
	switch g.r.IntN(10) {
	case 0, 1, 2:
		return "date_trunc('" + g.pick("minute", "hour", "hour", "day", "day", "week", "month") + "', " + t + ")"
	case 3, 4:
		return "time_bucket(" + g.interval() + ", " + t + g.pick("", "", ", '"+g.pick(timedZones...)+"'") + ")"
	case 5:
		return "(" + t + g.pick(" + ", " - ") + g.interval() + ")"
	case 6:
		return g.bucket(g.bucket(t, false), anyType)
	case 7:
		if anyType {
			return g.pick(t+"::DATE", "floor(epoch("+t+") / 3600) * 3600")
		}
		return "to_timestamp(floor(extract(epoch FROM " + t + ") / 1800) * 1800)"
	}
	return t
}
