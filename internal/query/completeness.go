package query

import (
	"context"
	"fmt"
	"slices"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// planCompleteness gives the session a macro for each SELECT that calls completeness(),
// and returns the edits that put those in the place of the calls.
func (s *snapshot) planCompleteness(ctx context.Context, request Request) (edits []sqltree.Edit, _ error) {
	for number := range s.query.tree.Completenesses() {
		shares, err := s.reporter.GroupShares(ctx, s.question(request), number)
		if err != nil {
			return nil, err
		}
		steps := s.session.ReadRows(stepRows(shares.Completeness))
		err = s.session.BindMacro(sqltree.ShareMacro(number), "label, time", fmt.Sprintf(shareSQL,
			schema.FloatValue(shares.Whole).SQL(), recency.AnyTime, steps, schema.FloatValue(shares.Sourceless).SQL()))
		if err != nil {
			return nil, err
		}
		edits = append(edits, s.query.tree.ShareEdits(number, shares.Label, shares.Time, recency.AnyTime)...)
	}
	return edits, nil
}

// shareSQL is report.Shares.Of. Its count makes it an aggregate, whatever its arguments are.
const shareSQL = `CASE WHEN count(*) < 0 OR label IS NULL THEN %s ELSE coalesce((
	SELECT max(if(hitherto_before > coalesce(time, %d), hitherto_share, 0)) FROM %s WHERE hitherto_label = label
), %s) END::DOUBLE`

var stepColumns = []schema.Column{
	{Name: "hitherto_label", Type: schema.Text}, {Name: "hitherto_before", Type: schema.BigInt},
	{Name: "hitherto_share", Type: schema.Double},
}

func stepRows(c *recency.Completeness) *schema.Rowset {
	var labels []string
	var steps []recency.Step
	for label, step := range c.Steps() {
		labels, steps = append(labels, label), append(steps, step)
	}
	return &schema.Rowset{Columns: stepColumns, Len: len(steps), Row: func(i int, cells []schema.Value) bool {
		cells[0].SetText(labels[i])
		cells[1], cells[2] = schema.IntValue(int64(steps[i].Before)), schema.FloatValue(steps[i].Share)
		return true
	}}
}

// counting returns a query that counts rows in the place of completeness(), for fillShares to write over.
func counting(q *sqltree.Series) *sqltree.Series {
	plain := *q
	plain.Items = slices.Clone(q.Items)
	for i, item := range q.Items {
		if item.Function == sqltree.CompletenessFunction {
			plain.Items[i].Function = sqltree.Count
		}
	}
	return &plain
}

// fillShares gives the groups of a series query their completeness().
func (s *snapshot) fillShares(ctx context.Context, request Request, q *sqltree.Series, groups *schema.Batch) error {
	if s.query.tree.Completenesses() == 0 {
		return nil
	}
	shares, err := s.reporter.GroupShares(ctx, s.question(request), 0)
	if err != nil {
		return err
	}
	column, keys := schema.Vector{Type: schema.Double}, shares.Keys()
	places, values := make([]int, len(keys)), make([]schema.Value, len(keys))
	for k, key := range keys {
		places[k] = q.Place(key)
	}
	for row := range groups.Vectors[0].Len() {
		for k, place := range places {
			values[k] = groups.Vectors[place].At(row)
		}
		column.Append(schema.FloatValue(shares.Of(values)))
	}
	for i, item := range q.Items {
		if item.Function == sqltree.CompletenessFunction {
			groups.Vectors[i] = column
		}
	}
	return nil
}

// RowShares says how complete each row of the answer is, by its own values. So it also speaks of rows that
// are not there: where the share is 1, no upload without late rows adds, changes or removes one with those values.
func (a *Answer) RowShares(ctx context.Context) (*report.Shares, error) {
	return a.snapshot.reporter.RowShares(ctx, a.snapshot.question(a.request))
}
