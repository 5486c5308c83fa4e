package relevance

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

const (
	// maxStrangers bounds the memory for the unknown names that one probe finds.
	maxStrangers = 100_000
	// fewValues is how many are worth listing in later probes.
	fewValues = 200
)

// probe is a query over the rows that exist now.
type probe struct {
	occurrences []int
	where       schema.Predicate
	// selected is the TEXT column whose values are wanted. Without it the probe asks only whether there is a row.
	selected *schema.Ref
	// labels are columns whose texts are wanted after each of those, as in a label.
	labels []schema.Ref
	// from, if it is set, is read in the place of its one occurrence's table. It has the columns by the same names.
	from *schema.Table
}

func (p probe) reads(r schema.Ref) bool { return slices.Contains(p.occurrences, r.Occurrence) }

// probes returns all that the conjunction asks of these occurrences. Those that no term links get a
// probe each, which spares the engine their cross product. If one can name the values of a class, it does.
func (c *conjunction) probes(occurrences []int, named *class) (naming *probe, others []probe) {
	occurrences = slices.DeleteFunc(slices.Clone(occurrences), func(o int) bool {
		return slices.Contains(c.resolved, o)
	})
	probes := make([]probe, len(occurrences))
	for i, occurrence := range occurrences {
		probes[i].occurrences = []int{occurrence}
	}
	find := func(r schema.Ref) int { return slices.IndexFunc(probes, func(p probe) bool { return p.reads(r) }) }
	for _, term := range c.termsOver(probe{occurrences: occurrences}) {
		i := find(term.Column)
		probes[i].where.Terms = append(probes[i].where.Terms, term)
		if term.Other == nil {
			continue
		}
		if j := find(*term.Other); j != i {
			probes[i].occurrences = append(probes[i].occurrences, probes[j].occurrences...)
			probes[i].where.Terms = append(probes[i].where.Terms, probes[j].where.Terms...)
			probes = slices.Delete(probes, j, j+1)
		}
	}
	for _, member := range named.members {
		if i := find(member); i >= 0 {
			naming = &probe{occurrences: probes[i].occurrences, where: probes[i].where, selected: &member}
			return naming, slices.Delete(probes, i, i+1)
		}
	}
	return nil, probes
}

// termsOver returns what follows from the conjunction for the columns that a probe reads.
func (c *conjunction) termsOver(p probe) []schema.Predicate {
	var terms []schema.Predicate
	for _, class := range c.classes {
		members := slices.DeleteFunc(slices.Clone(class.members), func(r schema.Ref) bool { return !p.reads(r) })
		if len(members) == 0 {
			continue
		}
		for _, test := range class.essentialTests() {
			test.Column = members[0]
			terms = append(terms, test)
		}
		for i := range members[1:] {
			terms = append(terms, schema.Predicate{Op: schema.Eq, Column: members[0], Other: &members[i+1]})
		}
	}
	for _, term := range c.comparisons {
		if p.reads(term.Column) && p.reads(*term.Other) {
			terms = append(terms, term)
		}
	}
	return terms
}

type probeResult struct {
	// whole is false if the probe was not run, or not to its end.
	whole bool
	names recency.Set
	// values has all that were found, retired sources too, or else more than fewValues of them.
	values []schema.Value
}

func (a *analysis) run(p probe) (probeResult, error) {
	key := a.probeKey(p)
	if result, ok := a.probed[key]; ok {
		return result, nil
	}
	a.Probed = true
	// Probes that name sources narrow most, so half are kept for them.
	if len(a.probed) >= a.options.Probes || p.selected == nil && len(a.probed) >= a.options.Probes/2 {
		a.doubt(CostlyProbes)
		return probeResult{}, nil
	}
	var params []schema.Value
	sql := a.probeSQL(p, schema.Parameters(&params))
	if p.selected == nil {
		sql += " LIMIT 1"
	}
	result := probeResult{whole: true}
	err := a.snapshot.Probe(sql, params, func(names [][]byte) bool {
		a.sources.Add(&result.names, names)
		for _, name := range names[:min(len(names), fewValues+1-len(result.values))] {
			result.values = append(result.values, schema.TextValue(string(name)))
		}
		result.whole = result.names.Strangers() <= maxStrangers
		return result.whole
	})
	if !result.whole {
		a.doubt(CostlyProbes)
	}
	a.probed[key] = result
	return result, err
}

func (a *analysis) columnSQL(r schema.Ref) string {
	o := a.Occurrences[r.Occurrence]
	return schema.QuoteName(o.Alias) + "." + schema.QuoteName(o.Table.Columns[r.Column].Name)
}

func (a *analysis) probeKey(p probe) string { return a.probeSQL(p, schema.Value.Key) }

func (a *analysis) probeSQL(p probe, constant func(schema.Value) string) string {
	selected := "''"
	if p.selected != nil {
		selected = a.columnSQL(*p.selected)
		for _, label := range p.labels {
			selected += " || " + schema.QuoteText(sqltree.LabelSeparator) + " || " + a.columnSQL(label) + "::VARCHAR"
		}
		// With at most a row for each source, looking them all up costs less than removing repeats.
		t := a.table(p.occurrences[0])
		if len(p.occurrences) > 1 || !slices.Equal(t.Key, []int{t.Source}) {
			selected = "DISTINCT " + selected
		}
	}
	from := make([]string, len(p.occurrences))
	for i, occurrence := range p.occurrences {
		o := a.Occurrences[occurrence]
		name := cmp.Or(p.from, o.Table).Name
		if from[i] = schema.QuoteName(name); o.Alias != name {
			from[i] += " " + schema.QuoteName(o.Alias)
		}
	}
	return "SELECT " + selected + " FROM " + strings.Join(from, ", ") + " WHERE " + p.where.SQL(a.columnSQL, constant)
}

// recencyQuery returns one query that finds what a step does, for people to read and run.
func (a *analysis) recencyQuery(writers *class, naming *probe, others []probe) string {
	if naming != nil {
		return a.probeSQL(*naming, schema.Value.SQL) + a.existing(others)
	}
	sql := "SELECT source FROM hitherto.sources WHERE state <> 'retired'"
	if writers.finite {
		names := make([]string, len(writers.values))
		for i, v := range writers.values {
			names[i] = v.SQL()
		}
		sql = "SELECT source FROM unnest([" + strings.Join(names, ", ") + "]) named(source) WHERE true"
	}
	for _, test := range writers.essentialTests() {
		if test.Expression != nil || !writers.finite && test.Op != schema.NotNull {
			sql += " AND " + test.SQL(func(schema.Ref) string { return "source" }, schema.Value.SQL)
		}
	}
	return strings.TrimSuffix(sql+a.existing(others), " WHERE true")
}

func (a *analysis) existing(others []probe) (sql string) {
	for _, p := range others {
		sql += " AND EXISTS (" + a.probeSQL(p, schema.Value.SQL) + ")"
	}
	return sql
}
