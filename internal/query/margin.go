package query

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// Margin is how far the numbers of an answer may be from what their sources' present readings would give,
// since those send with a tolerance.
type Margin struct {
	Amount float64
	// Unknown says why there is no such amount, or is "".
	Unknown string
}

// mayHaveMargin reports whether the query uses a column that could have a tolerance.
func (s *snapshot) mayHaveMargin() bool {
	loose := sqltree.Loose{}
	for _, t := range s.tables {
		if t.ToleranceColumn() != schema.None {
			loose[t] = allLoose(t)
		}
	}
	sql, err := s.query.tree.Margin(s.session, s.lookup, loose)
	return sql != "" || err != nil
}

func allLoose(t *schema.Table) map[int]string {
	columns := map[int]string{}
	for i := range t.Visible() {
		if t.IsReading(i) || i == t.Time {
			columns[i] = ""
		}
	}
	return columns
}

// Margin returns that of a request's answer, which must have been read with its Pin.
func (r *Runner) Margin(ctx context.Context, request Request, tables []*schema.Table) (Margin, error) {
	ask := Request{Derived: true, Report: report.Options{Mode: report.Off}, Wait: Wait{Now: request.Now}}
	ask.Pin = request.Pin
	found := map[schema.TableID]map[int]string{}
	for _, t := range tables {
		if t.ToleranceColumn() == schema.None {
			continue
		}
		var err error
		if found[t.ID], err = r.looseColumns(ctx, ask, t); err != nil {
			return Margin{}, err
		}
	}
	sql, err := r.marginSQL(ctx, request, found)
	if errors.Is(err, sqltree.ErrNoMargin) {
		return Margin{Unknown: err.Error()}, nil
	} else if err != nil || sql == "" {
		return Margin{}, err
	}
	var numbers []int
	ask.SQL, numbers = sqltext.Renumber(sql)
	for _, n := range numbers {
		ask.Params = append(ask.Params, request.Params[n-1])
	}
	a, err := r.Run(ctx, ask)
	if err != nil {
		return unknownMargin(err)
	}
	defer a.Close()
	if !a.Next() {
		return unknownMargin(a.Err())
	}
	amount := a.Value(0, schema.Double).Float()
	if !(amount <= math.MaxFloat64) {
		const why = ", within which a divisor may be 0, or a number infinite"
		return Margin{Unknown: sqltree.ErrNoMargin.Error() + why}, nil
	}
	return Margin{Amount: amount}, nil
}

// unknownMargin takes the error of a margin's query. The answer is good even if the engine will not run that.
func unknownMargin(err error) (Margin, error) {
	if refusal.CodeOf(err) != refusal.BadSQL {
		return Margin{}, err
	}
	return Margin{Unknown: fmt.Sprintf("%v, whose effect on it cannot be worked out", sqltree.ErrNoMargin)}, nil
}

func (r *Runner) marginSQL(
	ctx context.Context, request Request, found map[schema.TableID]map[int]string,
) (string, error) {
	session, err := r.session(ctx, Request{})
	if err != nil {
		return "", err
	}
	s := r.newSnapshot(session, request.Private)
	defer s.close()
	if err := r.parseAll(&s, request.SQL); err != nil {
		return "", err
	}
	loose := sqltree.Loose{}
	for _, t := range s.tables {
		if len(found[t.ID]) > 0 {
			loose[t] = found[t.ID]
		}
	}
	return s.query.tree.Margin(session, s.lookup, loose)
}

// looseColumns returns those to which any row gives a tolerance. If one cannot be understood, as after a column
// is renamed, it may be about any.
func (r *Runner) looseColumns(ctx context.Context, ask Request, t *schema.Table) (map[int]string, error) {
	ask.SQL = fmt.Sprintf("SELECT DISTINCT %s::TEXT FROM %s WHERE %[1]s IS NOT NULL",
		schema.ToleranceName, schema.QuoteName(t.Name))
	a, err := r.Run(ctx, ask)
	if err != nil {
		return nil, err
	}
	defer a.Close()
	columns := map[int]string{}
	for a.Next() {
		var amounts map[string]*float64
		if json.Unmarshal(a.Value(0, schema.Text).Bytes, &amounts) != nil {
			return allLoose(t), nil
		}
		for key, amount := range amounts {
			column := t.Find(key)
			if column == schema.None {
				return allLoose(t), nil
			}
			earlier, seen := columns[column]
			if amount == nil || !t.IsReading(column) || seen && earlier != key {
				key = ""
			}
			columns[column] = key
		}
	}
	return columns, a.Err()
}
