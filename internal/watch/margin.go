package watch

import (
	"context"
	"math"

	"github.com/hitherto-db/hitherto/internal/query"
)

// A source that sends with a tolerance is one more hop above the server, so its error adds to that of the pushes.
// A query that uses such readings is not compiled: each run also works out its margin, at the same snapshot.

// readWithMargin is readAnswer for one that was asked for with a pin, if its nature is Loose.
func (w *watch) readWithMargin(
	ctx context.Context, request query.Request, from *query.Answer, nature *query.Nature,
) (*answer, error) {
	a, err := readAnswer(from, nature)
	if err == nil && nature.Loose {
		a.margin, err = w.queries().Margin(ctx, request, from.Tables())
	}
	return a, err
}

// marginGrowth returns how much of the room for the answer's own moves its margin has taken since the last value.
func (s *Subscription) marginGrowth(a *answer) float64 {
	if a.margin.Unknown != s.margin.Unknown {
		return math.Inf(1)
	}
	return max(0, a.margin.Amount-s.margin.Amount)
}

func (v *Value) addMargin(m query.Margin) {
	v.Margin, v.Unbounded, v.Bound = m.Amount, m.Unknown, min(v.Bound+m.Amount, math.MaxFloat64)
	if m.Unknown != "" {
		v.Bound = math.Inf(1)
	}
}
