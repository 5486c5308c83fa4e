package coherency

import (
	"math"
	"testing"
)

// worstCorner returns the client's largest error, as a share of the bound, with
// every item at an end of its range stretched so many times, and every part at
// an end of its bound.
func worstCorner(pl Planner, cell Cell, plan Plan, stretch float64) float64 {
	sign := func(corner, i int) float64 { return float64(corner>>i&1)*2 - 1 }
	var worst float64
	parts := make([]float64, len(plan.Parts))
	for where := range 1 << len(plan.Ranges) {
		moved := map[Item]float64{}
		for _, item := range cell.Items() {
			moved[item] = pl.Value(item)
			if where%2 == 0 {
				moved[item] -= 1000 // an item with no range may be anywhere
			}
		}
		for i, r := range plan.Ranges {
			moved[r.Item] = r.Center + sign(where, i)*stretch*r.Radius
		}
		value := func(item Item) float64 { return moved[item] }
		truth := cell.Value(value)
		for wrong := range 1 << len(parts) {
			for i, part := range plan.Parts {
				parts[i] = part.Value(value) + sign(wrong, i)*part.Bound
			}
			worst = max(worst, math.Abs(plan.Value(parts)-truth)/plan.Bound)
		}
	}
	return worst
}

func TestEveryCornerIsWithinTheBound(t *testing.T) {
	for _, kind := range kinds {
		for seed := range 200 {
			r := seeded(seed)
			items := 1 + r.IntN(5)
			pl, cell := market(r, items, 3, 0.6), kind.cell(r, firstItems(items))
			pl.SingleBounds = seed%10 == 0
			bound := max(leastBound(pl, cell), 0.1) * []float64{0.1, 0.7, 1, 1.2, 5, 1000}[r.IntN(6)]
			plan := must(pl.Plan(cell, bound))
			worst := worstCorner(pl, cell, plan, 1)
			if !plan.Feasible() || !(worst <= rounding) {
				t.Fatalf("%s, seed %d: an error of %v of the bound under %+v", kind.name, seed, worst, plan)
			}
			served := map[Item]bool{}
			for _, part := range plan.Parts {
				if part.Floor != pl.Floor(part) || part.Bound < part.Floor {
					t.Fatalf("%s, seed %d: its relay cannot keep %+v", kind.name, seed, part)
				}
				for _, item := range (Cell{Op: Max, Terms: part.Terms}).Items() {
					if served[item] {
						t.Fatalf("%s, seed %d: item %d is in two parts", kind.name, seed, item)
					}
					served[item] = true
				}
			}
		}
	}
}

// portfolio is 10·x₀·x₂ + 20·x₁·x₂ + 5·x₃: two holdings abroad and one at home.
var portfolio = Cell{Polynomial: must(Add(
	must(Mul(weighted(10, 20).Polynomial, Variable(2))),
	Variable(3).Scale(5),
))}

func TestDualBoundsWasteNothing(t *testing.T) {
	pl := Planner{Value: lookup([]float64{40, 25, 1.3, 70})}
	plan := must(pl.Plan(portfolio, 20))
	if len(plan.Ranges) != 3 {
		t.Fatalf("ranges %v, want them for the three items that are multiplied", plan.Ranges)
	}
	if worst := worstCorner(pl, portfolio, plan, 1); !near(worst, 1, 1e-6) {
		t.Errorf("the worst corner comes to %v of the bound", worst)
	}
	if worst := worstCorner(pl, portfolio, plan, 1.01); worst <= rounding {
		t.Errorf("beyond the ranges, the worst corner comes to only %v of the bound", worst)
	}
}

// No thresholds at random, scaled to fill the bound, may beat the solver's.
func TestSolverAgainstRandomSearch(t *testing.T) {
	for seed := range 30 {
		r := seeded(seed)
		pl := market(r, 4, 0, 0)
		x := must(pl.expand(polynomialCell(r, firstItems(4)).Polynomial))
		zero, deviations := make([]float64, 4), make([]float64, 4)
		for i := range deviations {
			deviations[i] = pl.deviation(Item(i))
		}
		d := newDual(x, math.Pow(10, 6*r.Float64()), zero, deviations)
		for range 200 {
			b := make([]float64, 4)
			for i := range b {
				b[i] = d.b[i] * math.Exp(0.2*r.NormFloat64())
			}
			var cost float64
			s := x.reach(zero, b, d.bound)
			for i := range b {
				b[i] *= s
				cost += square(deviations[i] / b[i])
			}
			if !near(x.growth(zero, b), d.bound, 1e-9) || cost < d.single*0.999 {
				t.Fatalf("seed %d: %v costs %v, and the solver's %v costs %v", seed, b, cost, d.b, d.single)
			}
		}
	}
}

// The area of the paper's oil spill does not depend on where it is, and nor should its bounds.
func TestWhatCancelsCostsNothing(t *testing.T) {
	mean := weighted(0.25, 0.25, 0.25, 0.25).Polynomial
	terms := []Polynomial{must(Mul(mean, mean)).Scale(-1)}
	for _, item := range firstItems(4) {
		terms = append(terms, must(Mul(Variable(item), Variable(item))).Scale(0.25))
	}
	x := func(origin float64) *expansion {
		return must(Planner{Value: func(i Item) float64 { return origin + float64(i) }}.expand(must(Add(terms...))))
	}
	c, e := []float64{1, 1, 1, 1}, []float64{0.1, 0.1, 0.1, 0.1}
	if here, there := x(0).growth(c, e), x(1e6).growth(c, e); !near(there, here, 1e-6) {
		t.Errorf("the error is at most %v at the origin, but %v far from it", here, there)
	}
}
