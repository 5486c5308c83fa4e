package origin

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/coherency"
	"github.com/hitherto-db/hitherto/internal/watch"
)

// Walks seldom put every part at the edge of its bound at once, so this does.
func TestPlanHoldsAtItsCorners(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	term := func(k float64, items ...coherency.Item) coherency.Monomial {
		return coherency.Monomial{Coefficient: k, Factors: items}
	}
	cells := []coherency.Cell{
		{Polynomial: coherency.Polynomial{term(7), term(2, 0), term(-3, 1)}},
		{Polynomial: coherency.Polynomial{term(-1, 0), term(1, 0, 1)}},
		{Op: coherency.Min, Terms: []coherency.Term{{Item: 0, Weight: 1}, {Item: 1, Weight: -2, Offset: 5}}},
	}
	var held, ended int
	for range 600 {
		values := []float64{float64(random.IntN(200) - 100), float64(random.IntN(200) - 100)}
		value := func(item coherency.Item) float64 { return values[item] }
		c := watch.Cell{Cell: cells[random.IntN(3)], Scale: random.IntN(2) - 1}
		tolerance := client.Tolerance{Amount: 60 * random.Float64(), Percent: random.IntN(2) == 0}
		c.Present, c.Bound = c.Value(value), tolerance.Amount
		cell, bound := newCellPlan(c, watch.Request{Tolerance: &tolerance})
		var err error
		cell.plan, err = coherency.Planner{Value: value, Holders: func(item coherency.Item) []coherency.Holder {
			return []coherency.Holder{{Relay: coherency.NodeID(item + 1), Tolerance: 0.05}}
		}}.Plan(c.Cell, bound)
		if err != nil {
			t.Fatal(err)
		}
		p := &plan{cells: []cellPlan{cell}, market: new(market), formula: &watch.Formula{Value: new(watch.Value)}}
		message, promise := p.message(1)
		for range 20 {
			if !p.validAt(value) {
				ended++
				break
			}
			held++
			for corner := range 4 {
				parts := make([][]float64, len(message.Feeds))
				for i, f := range message.Feeds {
					for j, part := range f.Parts {
						parts[i] = append(parts[i], part.Value(value)+part.Bound*float64(corner>>(i+j)&1*2-1))
					}
				}
				shown, allowed := message.Cells[0].Value(parts), tolerance.Amount
				if c.Scale == 0 {
					shown = math.Round(shown)
				}
				if tolerance.Percent {
					allowed *= math.Abs(shown) / 100
				}
				if math.Abs(shown-c.Value(value)) > min(allowed, promise.Bound)*(1+1e-9) {
					t.Fatalf("%+v at %v is %v, and is shown as %v within %v",
						c, values, c.Value(value), shown, tolerance)
				}
			}
			values[random.IntN(2)] += float64(random.IntN(7) - 3)
		}
		if values[0] = 1e18; p.validAt(value) {
			t.Fatalf("%+v is left to a plan where floats are too coarse for it", c)
		}
	}
	if held < 1000 || ended < 100 {
		t.Errorf("plans held %d times, and ended %d times", held, ended)
	}
}

func TestPlanIsReplacedWhenStatisticsChange(t *testing.T) {
	var statistics coherency.Statistics
	random, values := rand.New(rand.NewPCG(1, 2)), []float64{100, 100}
	walk := func(steps ...float64) {
		for range 4000 {
			for i, step := range steps {
				values[i] += step * random.NormFloat64()
				statistics.Observe(coherency.Item(i), values[i])
			}
			statistics.Tick()
		}
	}
	sum := coherency.Cell{
		Polynomial: coherency.Polynomial{
			{Coefficient: 1, Factors: []coherency.Item{0}}, {Coefficient: 1, Factors: []coherency.Item{1}},
		},
	}
	newPlan := func() *plan {
		p := &plan{planner: coherency.Planner{
			Statistics: statistics.Select(sum.Items()),
			Value:      func(item coherency.Item) float64 { return values[item] },
			Holders: func(item coherency.Item) []coherency.Holder {
				return []coherency.Holder{{Relay: coherency.NodeID(item + 1), Tolerance: 0.05}}
			},
		}}
		cell, err := p.planner.Plan(sum, 10)
		if err != nil {
			t.Fatal(err)
		}
		p.cells = []cellPlan{{plan: cell}}
		return p
	}
	walk(1, 0.01)
	first := newPlan()
	if walk(1, 0.01); newPlan().beats(first) {
		t.Error("a plan is replaced though its items move as before")
	}
	if walk(0.01, 1); !newPlan().beats(first) {
		t.Error("a plan is kept though its slack is with the item that no longer moves")
	}
}
