package query

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/hitherto-db/hitherto/internal/query/relevance"
	"github.com/hitherto-db/hitherto/internal/query/sqltree"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// ReportMode says which sources a report lists.
type ReportMode string

// The modes. The zero ReportMode is Joint.
const (
	Joint ReportMode = "joint"
	All   ReportMode = "all"
	Off   ReportMode = "off"
)

// maxProbeNames bounds the memory for the names that a join's rows lead to.
const maxProbeNames = 2_000_000

// Report is the recency report of an answer.
type Report struct {
	recency.Report
	Mode ReportMode
	// Exact is set if no more sources are listed than the mode's definition asks for.
	Exact bool
	// Open is set if a source that is not known yet could also matter.
	Open bool
}

func (s *snapshot) report(tree *sqltree.Tree, request Request) (_ *Report, err error) {
	mode := cmp.Or(request.Report, Joint)
	var relevant relevance.Result
	switch mode {
	case Off:
		return nil, nil
	case All:
		relevant = relevance.Result{Set: recency.Set{All: true}, Exact: true}
	case Joint:
		relevant = relevance.Unanalysed(s.tables)
		if block, ok := tree.Block(s.lookupAnalysable, request.Params); ok {
			if relevant, err = relevance.Joint(block, prober{s, block}); err != nil {
				return nil, err
			}
		}
	}
	report := s.cut.Sources.Report(relevant.Set, request.Outliers, request.List, s.asOf)
	return &Report{report, mode, relevant.Exact, relevant.Set.Open()}, nil
}

// lookupAnalysable leaves out the system tables that any source can change, though they have no source column.
func (s *snapshot) lookupAnalysable(name string) *schema.Table {
	if t := s.lookup(name); !t.IsSystem() || t == sourcesTable {
		return t
	}
	return nil
}

// prober runs a block's probes on the tables as the snapshot has bound them.
type prober struct {
	*snapshot
	block relevance.Block
}

func (p prober) Count(test func(string) bool) int { return p.cut.Sources.Count(test) }

func (p prober) Exists(probe relevance.Probe) (bool, error) {
	found, err := p.run(probe, "''", 1)
	return len(found) > 0, err
}

func (p prober) Names(probe relevance.Probe) ([]string, bool, error) {
	names, err := p.run(probe, "DISTINCT "+p.column(*probe.Select), maxProbeNames)
	return names, len(names) < maxProbeNames, err
}

func (p prober) column(r schema.Ref) string {
	return fmt.Sprintf("r%d.%s", r.Occurrence, schema.QuoteName(p.block.Tables[r.Occurrence].Columns[r.Column].Name))
}

func (p prober) run(probe relevance.Probe, selected string, limit int) ([]string, error) {
	var from []string
	for _, occurrence := range probe.Occurrences {
		from = append(from, fmt.Sprintf("%s AS r%d", schema.QuoteName(p.block.Tables[occurrence].Name), occurrence))
	}
	var params []schema.Value
	where := probe.Where.SQL(p.column, schema.Parameters(&params))
	rows, err := p.session.Query(fmt.Sprintf("SELECT %s FROM %s WHERE %s LIMIT %d", selected, strings.Join(from, ", "), where, limit), params)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var found []string
	for rows.Next() {
		found = append(found, rows.Text(0))
	}
	return found, rows.Err()
}
