package report

import (
	"context"
	"slices"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/relevance"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// Shares gives each row of a SELECT the share of its sources that can no longer change it.
type Shares struct {
	*recency.Completeness
	// Label and Time are the keys that the share depends on. Time may be nil.
	Label []sqltree.Key
	Time  *sqltree.Key
}

// Keys returns those of the label, and then that of the time.
func (s *Shares) Keys() []sqltree.Key {
	if s.Time == nil {
		return s.Label
	}
	return append(slices.Clip(s.Label), *s.Time)
}

// Of takes a row's values for the Keys. Any may be NULL, which stands for all values.
func (s *Shares) Of(keys []schema.Value) float64 {
	label, time := make([]byte, 0, 64), recency.AnyTime
	for i, v := range keys[:len(s.Label)] {
		switch {
		case v.IsNull():
			return s.Whole
		case i > 0:
			label = append(label, sqltree.LabelSeparator...)
		}
		label = v.AppendText(label)
	}
	if s.Time != nil && !keys[len(s.Label)].IsNull() {
		time = keys[len(s.Label)].Word
	}
	return s.Completeness.Of(label, time)
}

// GroupShares returns those of one of the SELECTs that call completeness().
func (r *Reporter) GroupShares(ctx context.Context, q Question, number int) (*Shares, error) {
	return r.shares(ctx, q, func(plan *sqltree.Query) []sqltree.Grouping {
		if plan.Groupings[number] == nil {
			return []sqltree.Grouping{{End: len(plan.Occurrences)}}
		}
		return plan.Groupings[number]
	})
}

// RowShares returns those of the answer's rows, whose keys are its columns.
func (r *Reporter) RowShares(ctx context.Context, q Question) (*Shares, error) {
	return r.shares(ctx, q, func(plan *sqltree.Query) []sqltree.Grouping { return []sqltree.Grouping{plan.Rows} })
}

func (r *Reporter) shares(
	ctx context.Context, q Question, of func(*sqltree.Query) []sqltree.Grouping,
) (*Shares, error) {
	if err := r.missing(q); err != nil {
		return nil, err
	}
	g, err := analyse(ctx, r, q, func(plan *sqltree.Query, e *evaluator, probes int) (relevance.Groups, error) {
		return relevance.Group(*plan, of(plan), e, probes)
	})
	if err != nil {
		return nil, err
	}
	return &Shares{r.Sources.Completeness(g.Stakes, g.Labels), g.Label, g.Time}, nil
}
