package dialect_test

import (
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/dialect"
)

var (
	calls = flag.Int("calls", 4, "how many sets of arguments each entry gets in each zone")
	only  = flag.String("entry", "", "the start of the names of the entries to try")
)

// TestEveryEntry calls each in each zone with edge values, both as constants and from rows.
// Those that edges cannot reach, or whose answers are not the same on any two servers, are in the questions.
func TestEveryEntry(t *testing.T) {
	t.Parallel()
	e := examination{pair: newQuestionedPair(t), counts: map[string]map[outcome]int{}}
	all := slices.DeleteFunc(usable(e.pair), func(s signature) bool { return !strings.HasPrefix(s.name, *only) })
	for _, zone := range zones {
		e.both("SET TimeZone = '" + zone + "'")
		e.agreed = map[string]bool{}
		e.tryAll(all, zone)
		e.askQuestions()
		missed := slices.DeleteFunc(dialect.Entries(), func(entry string) bool { return e.agreed[entry] })
		if *only == "" && len(missed) > 0 {
			t.Errorf("in %s, no answer that agrees has come from:\n%s", zone, strings.Join(missed, "\n"))
		}
	}
	total := map[outcome]int{}
	for _, s := range all {
		counts := e.counts[s.String()]
		for outcome, n := range counts {
			total[outcome] += n
		}
		if counts[onlyWeRefused] > counts[agreed] && !mayRefuse(s) {
			t.Errorf("%v: %d answers agree, and %d are refused", s, counts[agreed], counts[onlyWeRefused])
		}
	}
	t.Logf("%d calls agree, both refuse %d, and only we refuse %d",
		total[agreed], total[bothRefused], total[onlyWeRefused])
}

type examination struct {
	*pair
	// counts has the outcomes of each signature's calls.
	counts map[string]map[outcome]int
	// agreed has the entries that have had a part in an answer that agrees, in the present zone.
	agreed map[string]bool
}

// trial is a signature with arguments that PostgreSQL has answers for.
type trial struct {
	signature
	tuples [][]string
}

func (e *examination) tryAll(signatures []signature, zone string) {
	var scalars []trial
	for _, s := range signatures {
		r := rand.New(rand.NewPCG(*seed, uint64(crc32.ChecksumIEEE([]byte(s.String()+zone)))))
		switch {
		case s.kind == "a" || s.kind == "w" || s.kind == "s":
			e.tryOverRows(s, r)
		case s.setOf:
			e.tryTogether(e.draw(s, r)...)
		default:
			scalars = append(scalars, e.draw(s, r)...)
		}
	}
	// Most of what a small query costs is the same however many calls it has.
	for trials := range slices.Chunk(scalars, 8) {
		e.tryTogether(trials...)
	}
}

func (s signature) arguments(r *rand.Rand) (tuple []string) {
	params := s.params
	if s.variadic {
		params = append(slices.Clone(params), params[len(params)-1])
	}
	for place, t := range params {
		tuple = append(tuple, edge(r, t))
		values := fitting[s.name][place]
		if values != "" && (t == "text" || s.name == "make_interval") && r.IntN(8) > 0 {
			tuple[place] = schema.QuoteText(pick(r, strings.Split(values, "|")...)) + "::" + t
		}
	}
	return tuple
}

// draw returns a trial, or none if PostgreSQL refuses all that it draws. We must refuse the first few of those too.
func (e *examination) draw(s signature, r *rand.Rand) []trial {
	drawn, refused := trial{signature: s}, 0
	for n := 0; n < 10**calls && len(drawn.tuples) < *calls; n++ {
		tuple := s.arguments(r)
		if s.mayBeHuge(tuple) {
			continue
		}
		sql := together(trial{s, [][]string{tuple}})
		if theirs := ask(e.t, e.theirs, sql); theirs.err == nil {
			drawn.tuples = append(drawn.tuples, tuple)
		} else if refused++; refused <= *calls/2 {
			fromRow := s.call(columnNames(0, tuple)) + fromRows([][]string{tuple})
			e.count(s, "SELECT "+pick(r, s.call(tuple), fromRow))
		}
	}
	if drawn.tuples == nil {
		return nil
	}
	return []trial{drawn}
}

// columnNames returns those for a tuple that comes after so many other values in a row.
func columnNames(after int, tuple []string) (names []string) {
	for i := range tuple {
		names = append(names, fmt.Sprint("c", after+i))
	}
	return names
}

func fromRows(tuples [][]string) string {
	rows := make([]string, len(tuples))
	for i, tuple := range tuples {
		rows[i] = "(" + strings.Join(append([]string{fmt.Sprint(i)}, tuple...), ", ") + ")"
	}
	names := append([]string{"n"}, columnNames(0, tuples[0])...)
	return " FROM (VALUES " + strings.Join(rows, ", ") + ") v(" + strings.Join(names, ", ") + ")"
}

// together writes a query that calls each signature with all its tuples as rows, and with some as constants.
func together(trials ...trial) string {
	longest := slices.MaxFunc(trials, func(a, b trial) int { return len(a.tuples) - len(b.tuples) })
	items, rows := []string{"n"}, make([][]string, len(longest.tuples))
	for _, t := range trials {
		items = append(items, t.call(columnNames(len(rows[0]), t.tuples[0])))
		for i := range rows {
			rows[i] = append(rows[i], t.tuples[i%len(t.tuples)]...)
			if i%4 == 0 && i < len(t.tuples) {
				items = append(items, t.call(t.tuples[i]))
			}
		}
	}
	return "SELECT " + strings.Join(items, ", ") + fromRows(rows)
}

// tryTogether sends the calls in one query, and if the answers differ or we refuse it, each half in turn.
func (e *examination) tryTogether(trials ...trial) {
	if len(trials) == 0 {
		return
	}
	sql, first := together(trials...), trials[0]
	dialect.TakeUsed()
	switch half := len(first.tuples) / 2; {
	case len(trials) == 1 && half == 0:
		e.count(first.signature, sql)
	case ask(e.t, e.theirs, sql).same(ask(e.t, e.ours, sql), false):
		for _, t := range trials {
			e.note(t.signature, agreed, len(t.tuples))
		}
	case len(trials) > 1:
		e.tryTogether(trials[:len(trials)/2]...)
		e.tryTogether(trials[len(trials)/2:]...)
	default:
		e.tryTogether(trial{first.signature, first.tuples[:half]})
		e.tryTogether(trial{first.signature, first.tuples[half:]})
	}
}

// tryOverRows goes on a little longer if it has had no answer yet.
func (e *examination) tryOverRows(s signature, r *rand.Rand) {
	for n, answered := 0, false; n < *calls/2 || !answered && n < 2**calls; n++ {
		group := make([][]string, 1+r.IntN(4))
		for i := range group {
			group[i] = s.arguments(r)
		}
		sql := "SELECT " + s.overRows(columnNames(0, group[0]), group[0], r) + withoutTies.Replace(fromRows(group))
		if r.IntN(4) > 0 {
			sql = withoutExtremes.Replace(sql)
		}
		answered = e.count(s, sql) == agreed || answered
	}
}

// count also fails the test if we answer where the values are an error to PostgreSQL.
func (e *examination) count(s signature, sql string) outcome {
	dialect.TakeUsed()
	theirs := ask(e.t, e.theirs, sql)
	outcome := e.judge(sql, theirs, false)
	e.note(s, outcome, 1)
	// PostgreSQL's average of floats overflows in a sum of squares that it has no use for.
	if outcome == onlyTheyRefused && strings.HasPrefix(theirs.err.Code, "2") && s.name != "avg" {
		e.t.Errorf("%s\nPostgreSQL: %v\n        we: %v", sql, theirs, ask(e.t, e.ours, sql))
	}
	return outcome
}

// note takes the outcome of the latest query.
func (e *examination) note(s signature, result outcome, calls int) {
	if e.counts[s.String()] == nil {
		e.counts[s.String()] = map[outcome]int{}
	}
	if e.counts[s.String()][result] += calls; result != agreed {
		return
	}
	// A comparison goes to its code without a look at the table.
	for _, entry := range append(dialect.TakeUsed(), s.name) {
		e.agreed[entry] = true
	}
}

// mayRefuse reports whether most of the edges are beyond what we do with an entry.
func mayRefuse(s signature) bool {
	switch s.name {
	case "@>", "<@", "&&", "array_position", "array_remove":
		return s.params[0] == "numeric[]"
	case "to_date", "to_timestamp":
		return true // most texts are no formats, and package pgfunc tries those that are
	case "to_char":
		return s.params[0] == "float8" // likewise
	case "json_object_agg", "jsonb_object_agg":
		return s.params[0] == "jsonb" // which PostgreSQL takes for a key only if there are no rows
	case "array_to_json":
		return len(s.params) == 2
	}
	return false
}

// Of equal values that are spelled differently, an aggregate may give any.
var withoutTies = strings.NewReplacer("'0.00'", "'0'", "'{1.0}'", "'{1}'", "'-0'", "'0'", "'24 hours'", "'1 day'",
	"'30 days'", "'1 mon'", "'-1 mon 31 days'", "'1 day'")

// One of these decides the result of most aggregates.
var withoutExtremes = strings.NewReplacer("1e308", "7", "1e-308", "8", "3.4e38", "4", "NaN", "1.25", "Infinity",
	"3", "12345678901234567890123", "6")

// mayBeHuge reports whether a call could keep PostgreSQL busy for long.
func (s signature) mayBeHuge(arguments []string) bool {
	all := strings.Join(arguments, " ")
	hasAny := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(all, part) })
	}
	switch s.name {
	case "generate_series":
		return s.result != "int4" && s.result != "int8" && !hasAny("1000 hours", "30 days", "'1 mon'") ||
			hasAny("infinity", "21474", "12345", "9007", "9223", "10240")
	case "repeat", "lpad", "rpad", "factorial":
		return hasAny("21474", "12345", "9007", "9223")
	}
	return false
}

// overRows writes the call of an aggregate or a window function. What must be a constant is taken from a row.
func (s signature) overRows(names, constants []string, r *rand.Rand) string {
	arguments := slices.Clone(names)
	switch {
	case s.kind == "s" && len(names) > 1, s.name == "ntile":
		arguments[0] = constants[0]
	case s.name == "string_agg":
		arguments[1] = constants[1]
	}
	switch call := s.call(arguments); {
	case s.kind == "s":
		return strings.TrimSuffix(call, ")") + []string{")", " DESC)"}[r.IntN(2)]
	case s.kind == "w" || r.IntN(3) == 0:
		return "n, " + call + " OVER (ORDER BY n)"
	case len(names) == 0:
		return s.name + "(*)"
	default:
		return strings.TrimSuffix(call, ")") + " ORDER BY n)" + []string{"", "", " FILTER (WHERE n > 0)"}[r.IntN(3)]
	}
}
