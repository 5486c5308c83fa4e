package coherency

import (
	"errors"
	"math"
	"slices"
	"testing"
)

func onServer(p Plan) (items []Item) {
	for _, part := range p.Parts {
		if part.Relay == Server {
			for _, t := range part.Terms {
				items = append(items, t.Item)
			}
		}
	}
	return items
}

func TestServerIsTheLastResort(t *testing.T) {
	pl := paper
	pl.Holders = lookup([][]Holder{paper.Holders(s1), paper.Holders(s2), paper.Holders(s3), nil})
	largest := Cell{Op: Max, Terms: []Term{{s1, 50, 0}, {s2, 200, 0}, {s3, -150, 0}}}
	product := Cell{Polynomial: must(Mul(Variable(s1), Variable(s2)))}
	for _, c := range []struct {
		name  string
		cell  Cell
		bound float64
		want  []Item
	}{
		// The floors of Q1's items are 25, 20 and 30.
		{"ample", q1, 1e6, nil},
		{"just feasible", q1, 75, nil},
		{"one short", q1, 74, []Item{s3}},
		{"feasible without S3, but with too little slack", q1, 46, []Item{s1, s3}},
		{"exact", q1, 0, []Item{s1, s2, s3}},
		{"an item that no relay holds", weighted(50, 200, 150, 1), 80, []Item{s4}},
		{"maximum", largest, 30, nil},
		{"tight maximum", largest, 25, []Item{s3}},
		// At 100 each, the floors of the product come to 50 and 10.
		{"product", product, 70, nil},
		{"tight product", product, 60, []Item{s1}},
		{"exact product", product, 0, []Item{s1, s2}},
	} {
		plan := must(pl.Plan(c.cell, c.bound))
		got := onServer(plan)
		if !slices.Equal(got, c.want) || !plan.Feasible() {
			t.Errorf("%s: the server has %v, want %v, in %+v", c.name, got, c.want, plan)
		}
	}
}

func TestExtremesUseFewParts(t *testing.T) {
	// Relay 9 holds everything, nearly as tightly as the one that has only that item.
	pl := Planner{
		Value: paper.Value, Holders: func(i Item) []Holder { return []Holder{{NodeID(1 + i), 0.1}, {9, 0.2}} },
	}
	plan := must(pl.Plan(Cell{Op: Min, Terms: []Term{{0, 1, 0}, {1, 1, 0}, {2, 1, 5}}}, 1))
	if len(plan.Parts) != 1 || plan.Parts[0].Relay != 9 || plan.Parts[0].Bound != 1 {
		t.Errorf("%+v", plan)
	}
}

func TestCost(t *testing.T) {
	pl, r, values := paper, seeded(1), []float64{100, 100, 100}
	pl.Statistics, pl.Value = new(Statistics), lookup(values)
	walk := func(steps ...float64) {
		for range 3000 {
			for i, step := range steps {
				values[i] += step * r.NormFloat64()
				pl.Statistics.Observe(Item(i), values[i])
			}
			pl.Statistics.Tick()
		}
	}
	for _, cell := range []Cell{q1, {Polynomial: must(Mul(q1.Polynomial, Variable(s1))).Scale(0.005)}} {
		pl.Holders = paper.Holders
		walk(0.001, 0.001, 0.1)
		old := must(pl.Plan(cell, 500))
		if got := pl.Cost(old); !near(got, old.Messages(), 1e-9) {
			t.Errorf("a new plan costs %v, but predicts %v", got, old.Messages())
		}
		walk(0.001, 0.1, 0.001)
		if stale, fresh := pl.Cost(old), must(pl.Plan(cell, 500)).Messages(); stale < 3*fresh {
			t.Errorf("after the statistics changed, the old plan costs %v and a new one %v", stale, fresh)
		}
		pl.Holders = func(i Item) []Holder { return paper.Holders(i)[:1-i%2] }
		if got := pl.Cost(old); got != inf {
			t.Errorf("a plan whose relay dropped S2 costs %v", got)
		}
	}
}

func TestOddValuesStillGetAPlan(t *testing.T) {
	odd := []float64{0, -1, 1e-300, 1e300, -math.MaxFloat64, inf, -inf, nan}
	for seed := range 400 {
		r := seeded(seed)
		pl, cell := market(r, 3, 2, 0.7), kinds[seed%len(kinds)].cell(r, firstItems(3))
		values := make([]float64, 3)
		for i := range values {
			values[i] = odd[r.IntN(len(odd))]
			pl.Statistics.Observe(Item(i), values[i])
		}
		pl.Statistics.Tick()
		pl.Value = lookup(values)
		plan := must(pl.Plan(cell, []float64{0, 1e-300, 1, 1e300}[r.IntN(4)]))
		if !plan.Feasible() || !plan.ValidAt(pl.Value) || !finite(plan.Messages()) ||
			slices.ContainsFunc(plan.Parts, func(s Subquery) bool { return !finite(s.Bound) || s.Bound < s.Floor }) {
			t.Fatalf("seed %d, at %v: %+v", seed, values, plan)
		}
	}
}

func TestNaNIsServedExactlyUntilItGoes(t *testing.T) {
	values := []float64{40, nan, 1.3, 70}
	pl := Planner{Value: lookup(values), Holders: paper.Holders}
	plan := must(pl.Plan(portfolio, 1000))
	if slices.ContainsFunc(plan.Parts, func(s Subquery) bool { return s.Bound != 0 }) {
		t.Errorf("%+v", plan)
	}
	if values[0] = 50; !plan.ValidAt(pl.Value) {
		t.Error("an exact plan ended while it was still needed")
	}
	if values[1] = 25; plan.ValidAt(pl.Value) {
		t.Error("an exact plan outlived its NaN")
	}
}

func TestCellsWithoutItems(t *testing.T) {
	for _, cell := range []Cell{{}, {Polynomial: Constant(7)}, {Op: Min}} {
		plan := must(Planner{}.Plan(cell, 1))
		if len(plan.Parts) > 0 || !Within(plan.Value(nil), cell.Value(nil), 0) {
			t.Errorf("%+v", plan)
		}
	}
}

func TestPlannerRefusals(t *testing.T) {
	for _, bound := range []float64{-1, nan, inf} {
		if _, err := paper.Plan(q1, bound); err == nil {
			t.Errorf("planned for a bound of %v", bound)
		}
	}
	for _, cell := range []Cell{
		weighted(1, nan),
		{Op: Max, Terms: []Term{{s1, inf, 0}}},
		{Op: Max, Polynomial: q1.Polynomial},
		{Op: Sum, Terms: []Term{{s1, 1, 0}}},
		{Op: Max + 1},
	} {
		if _, err := paper.Plan(cell, 1); err == nil {
			t.Errorf("planned %v", cell)
		}
	}
	wide := slices.Repeat(Polynomial{{1, firstItems(MaxDegree)}}, MaxExpansion>>MaxDegree+1)
	if _, err := paper.Plan(Cell{Polynomial: wide}, 1); !errors.Is(err, ErrTooLarge) {
		t.Errorf("too large an expansion gives %v", err)
	}
}
