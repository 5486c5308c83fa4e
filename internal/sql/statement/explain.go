package statement

import (
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// ExplainColumn names the one column of an EXPLAIN's answer.
const ExplainColumn = "QUERY PLAN"

// Explain is EXPLAIN of a Query, an Insert, an Update, a Delete or a CreateAs. Only a Query can have Analyze.
type Explain struct {
	Of                     Statement
	Analyze, Costs, Timing bool
}

func (Explain) statement() {}

// CutExplain splits a statement after EXPLAIN and its options. The head of any other is "".
func CutExplain(sql string) (head, rest string, err error) {
	p := newParser(sql)
	if !p.Accept("EXPLAIN") {
		return "", sql, nil
	}
	p.explainOptions()
	start := p.Token.Start
	if p.Rest(); p.Finish() != nil {
		return "", "", refusal.Errorf(refusal.BadSQL, "%w", p.Finish())
	}
	return sql[:start] + " ", sql[start:], nil
}

func (p *parser) explain() Explain {
	e := p.explainOptions()
	if p.Failed() {
		return e
	}
	var err error
	e.Of, err = parse(p.Rest(), p.clocks, false)
	switch e.Of.(type) {
	case Query:
	case Insert, Update, Delete, CreateAs:
		if e.Analyze {
			p.Refusef(refusal.Unsupported, "EXPLAIN ANALYZE runs only queries; for a write, leave out ANALYZE")
		}
	default:
		if err == nil {
			p.Refusef(refusal.Unsupported,
				"EXPLAIN takes a query, an INSERT, an UPDATE, a DELETE or a CREATE TABLE … AS")
		}
	}
	if err != nil {
		p.Failf("%w", err)
	}
	return e
}

var queryStarts = strings.Fields(`( SELECT WITH VALUES FROM TABLE PIVOT UNPIVOT`)

func (p *parser) explainOptions() Explain {
	e := Explain{Costs: true, Timing: true}
	ahead := *p
	if ahead.Accept("(") && !slices.ContainsFunc(queryStarts, ahead.At) {
		p.List(func() { p.explainOption(&e) })
	} else {
		e.Analyze = p.Accept("ANALYZE") || p.Accept("ANALYSE")
		p.Accept("VERBOSE")
	}
	if p.Token.Kind == sqltext.End || p.At("EXPLAIN") {
		p.Expected("a statement to explain")
	}
	return e
}

func (p *parser) explainOption(e *Explain) {
	switch name := strings.ToUpper(p.Name("an option of EXPLAIN")); name {
	case "ANALYZE", "ANALYSE":
		e.Analyze = p.onOrOff()
	case "COSTS":
		e.Costs = p.onOrOff()
	case "TIMING":
		e.Timing = p.onOrOff()
	case "VERBOSE", "BUFFERS", "SETTINGS", "SUMMARY", "WAL": // which tools send unasked
		p.onOrOff()
	case "FORMAT":
		if !strings.EqualFold(p.Advance().Text, "TEXT") {
			p.Refusef(refusal.Unsupported, "EXPLAIN has only FORMAT TEXT; for JSON, use hitherto explain --output json")
		}
	default:
		p.Refusef(refusal.Unsupported, "EXPLAIN has no option %s; it has ANALYZE, COSTS and TIMING",
			refusal.Excerpt(name))
	}
}

func (p *parser) onOrOff() bool {
	if p.At(",") || p.At(")") {
		return true
	}
	value := strings.ToLower(p.Token.Text)
	on := value == "on" || value == "true" || value == "1"
	if !on && value != "off" && value != "false" && value != "0" {
		p.Expected("ON or OFF")
	}
	p.Advance()
	return on
}
