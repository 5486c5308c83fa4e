package query

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/query/engine/protocol"
	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// shownDetails has the engine's names for those that users are shown, and ours. Others have paths of files.
var shownDetails = [][2]string{
	{"Projections", "Columns"}, {"Filters", "Filter"}, {"Expression", "Filter"}, {"Conditions", "Condition"},
	{"Condition", "Condition"}, {"Join Type", "Kind"}, {"Groups", "Group by"}, {"Aggregates", "Aggregates"},
	{"Order By", "Order by"}, {"Top", "Limit"}, {"CTE Name", "Name"},
}

// stepNames has those that are more than the engine's in lower case.
var stepNames = map[string]string{
	"PROJECTION": "Compute", "ORDER_BY": "Sort", "TOP_N": "Top N", "UNGROUPED_AGGREGATE": "Aggregate",
	"UNION": "Append", "DUMMY_SCAN": "One row", "COLUMN_DATA_SCAN": "Rows that are known in advance",
	"CTE": "With", "CTE_SCAN": "Scan of a WITH query", "REC_CTE": "With recursive", "EMPTY_RESULT": "No rows",
	strings.ToUpper(protocol.RowsFunction): "Scan of rows in memory", "READ_PARQUET": "Scan of files",
}

var (
	markPattern  = regexp.MustCompile(markPrefix + `(\d+)_`)
	placePattern = regexp.MustCompile(`'[^']*'|#\d+`)
	// ownPattern matches a text, which is left alone, or the name of something of ours or of the engine's.
	ownPattern = regexp.MustCompile(`'[^']*'|"?\b(hitherto_|__internal_|_path_[0-9a-f]{16}_)\w*"?`)
	// maskPattern matches a call of the MaskFunction, up to the parenthesis after the row's number.
	maskPattern = regexp.MustCompile(protocol.MaskFunction + `\(\(.*?` + engine.RowNumber + `\)\)`)
)

// stepOf puts an operator into the user's words.
func (s *snapshot) stepOf(o engine.Operator, ran bool) *client.PlanStep {
	kind := cmp.Or(o.Name, o.Type)
	if function := o.Details["Function"]; len(function) == 1 {
		kind = function[0]
	}
	computes := func(item string) bool { return strings.Contains(item, "(") && !strings.Contains(item, "__internal_") }
	// An item shows only its alias if it has one, so its time may be all that tells of it.
	idle := o.Seconds < 0.001 && !slices.ContainsFunc(o.Details["Projections"], computes)
	if kind == "PROJECTION" && len(o.Children) == 1 && idle {
		return s.stepOf(o.Children[0], ran)
	}
	step := &client.PlanStep{Name: s.stepName(kind, o), EstimatedRows: o.Estimate()}
	for _, names := range shownDetails {
		var items []string
		for _, text := range o.Details[names[0]] {
			text = inUsersWords(resolved(text, o))
			if !strings.Contains(text, engine.RowNumber) &&
				text != engine.FileNumber+" = "+engine.FileNumber {
				items = append(items, text)
			}
		}
		if separator := ", "; items != nil {
			if names[1] == "Filter" || names[1] == "Condition" {
				separator = " AND "
			}
			step.Details = append(step.Details, names[1]+": "+strings.Join(items, separator))
		}
	}
	if ran && o.Type != "" && kind != "UNION" && kind != "CTE" { // which only pass rows on, and count none
		step.Actual = &client.Actual{Rows: o.Rows, MS: o.Seconds * 1000}
	}
	for _, child := range o.Children {
		step.Inputs = append(step.Inputs, s.stepOf(child, ran))
	}
	return step
}

func (s *snapshot) stepName(kind string, o engine.Operator) string {
	table := -1
	if mark := markPattern.FindStringSubmatch(strings.Join(
		slices.Concat(o.Details["Projections"], o.Details["Filters"]), " ")); mark != nil {
		table, _ = strconv.Atoi(mark[1]) // they are digits
	} else if len(s.tables) == 1 && kind == "READ_PARQUET" {
		table = 0
	}
	switch known := table >= 0 && table < len(s.tables); {
	case known && kind == "READ_PARQUET":
		return "Scan on " + s.tables[table].Name + ", from files"
	case known && strings.EqualFold(kind, protocol.RowsFunction):
		return "Scan on " + s.tables[table].Name + ", from memory"
	case stepNames[kind] != "":
		return stepNames[kind]
	}
	return kind[:min(1, len(kind))] + strings.ToLower(strings.ReplaceAll(kind[min(1, len(kind)):], "_", " "))
}

// maxResolvedBytes keeps an expression that is used again at each level from doubling at each.
const maxResolvedBytes = 400

// resolved puts in what #0 and its like stand for, where the operator's input tells that.
func resolved(text string, o engine.Operator) string {
	if len(o.Children) != 1 {
		return text
	}
	input := o.Children[0]
	columns := slices.Concat(input.Details["Groups"], input.Details["Aggregates"])
	if input.Details["Function"] != nil || cmp.Or(input.Name, input.Type) == "PROJECTION" {
		columns = input.Details["Projections"]
	}
	return placePattern.ReplaceAllStringFunc(text, func(place string) string {
		n, err := strconv.Atoi(place[1:])
		if err != nil || n >= len(columns) || strings.Count(columns[n], "#") > 1 || len(columns[n]) > maxResolvedBytes {
			return place
		}
		column := columns[n]
		_, packed, ok := strings.Cut(column, "(")
		if ok && strings.HasPrefix(column, "__internal_") {
			column = packed[:max(0, strings.IndexAny(packed, ",)"))]
		}
		return resolved(column, input)
	})
}

func inUsersWords(text string) string {
	text = maskPattern.ReplaceAllString(markPattern.ReplaceAllString(text, ""), "(row is not left out)")
	text = strings.ReplaceAll(text, "count_star()", "count(*)")
	return ownPattern.ReplaceAllStringFunc(text, func(name string) string {
		bare := strings.Trim(name, `"`)
		i := slices.IndexFunc(pgfunc.Functions, func(f *pgfunc.Function) bool { return f.Name == bare })
		switch {
		case i >= 0:
			name, _, _ = pgfunc.Functions[i].Parts()
		case strings.HasPrefix(bare, sqltree.HiddenPrefix) || strings.HasPrefix(bare, "_path_"):
			name = "(a JSON path)"
		case strings.HasPrefix(bare, sqltree.RollupPrefix):
			name = "(a total)"
		case name[0] != '\'':
			name = "…"
		}
		return name
	})
}
