package coherency

import (
	"math"
	"reflect"
	"testing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func near(got, want, share float64) bool { return math.Abs(got-want) <= share*math.Abs(want) }

func lookup[T any](values []T) func(Item) T { return func(i Item) T { return values[i] } }

// weighted returns the sum of weights[i] times item i.
func weighted(weights ...float64) Cell {
	var terms []Polynomial
	for i, w := range weights {
		terms = append(terms, Variable(Item(i)).Scale(w))
	}
	return Cell{Polynomial: must(Add(terms...))}
}

// The paper's items, its two aggregators, and Q1 = 50 S1 + 200 S2 + 150 S3.
const (
	s1, s2, s3, s4 Item   = 0, 1, 2, 3
	d1, d2         NodeID = 1, 2
)

var (
	q1    = weighted(50, 200, 150)
	paper = Planner{
		Holders: lookup([][]Holder{s1: {{d1, 0.5}, {d2, 1}}, s2: {{d2, 0.1}}, s3: {{d1, 0.2}}, s4: {{d2, 0.2}}}),
		Value:   func(Item) float64 { return 100 },
	}
	plan1 = lookup([]NodeID{s1: d1, s2: d2, s3: d1})
	plan2 = lookup([]NodeID{s1: d2, s2: d2, s3: d1})
)

func floorsOf(p Plan) map[NodeID]float64 {
	floors := map[NodeID]float64{}
	for _, part := range p.Parts {
		floors[part.Relay] += part.Floor
	}
	return floors
}

// "Data coherency": a refresh is sent when the incoherency exceeds the bound.
// That is enough at the source, but a relay that does the same misses updates.
func TestPaperMissedUpdate(t *testing.T) {
	const parentBound, childBound = 0.3, 0.5
	source := []float64{1, 1.4, 1.65}
	childError := func(threshold float64) float64 {
		parent, child := Filter{Threshold: Threshold(parentBound, 0)}, Filter{Threshold: threshold}
		for _, x := range source {
			if parent.Offer(x) {
				child.Offer(x)
			}
		}
		held, _ := child.Last()
		return source[len(source)-1] - held
	}
	if got := childError(childBound); !near(got, 0.65, 1e-9) {
		t.Errorf("pushing on the bound leaves an error of %v, want 0.65", got)
	}
	if got := childError(Threshold(childBound, parentBound)); !near(got, 0.25, 1e-9) {
		t.Errorf("pushing on the threshold leaves an error of %v, want 0.25", got)
	}
}

// "Dynamic content distribution network": tighter aggregators are higher, so two
// may each be the other's parent, for different items.
func TestPaperPeers(t *testing.T) {
	for _, c := range []struct {
		tolerances    [2]float64
		parent, child NodeID
	}{{[2]float64{0.5, 1}, d1, d2}, {[2]float64{0.3, 0.1}, d2, d1}} {
		tree := NewTree(1)
		for i, id := range []NodeID{d1, d2} {
			if err := tree.Insert(Node{id, c.tolerances[i], 1}); err != nil {
				t.Fatal(err)
			}
		}
		if got, _ := tree.Parent(c.child); got != c.parent {
			t.Errorf("at %v, the parent of %d is %d", c.tolerances, c.child, got)
		}
	}
}

// "How do we plan the query executions": Q1 at 80.
func TestPaperPlans(t *testing.T) {
	one, two := must(paper.Assign(q1, 80, plan1)), must(paper.Assign(q1, 80, plan2))
	if !one.Feasible() || one.Least != 75 || !reflect.DeepEqual(floorsOf(one), map[NodeID]float64{d1: 55, d2: 20}) {
		t.Errorf("plan 1 is %+v", one)
	}
	if two.Feasible() || two.Least != 100 || !reflect.DeepEqual(floorsOf(two), map[NodeID]float64{d1: 30, d2: 70}) {
		t.Errorf("plan 2 is %+v", two)
	}
	a, b := one.Parts[0].Bound, one.Parts[1].Bound
	if !near(a, 57.30, 1e-4) || !near(b, 22.70, 1e-3) || a+b > 80 {
		t.Errorf("plan 1 divides 80 into %v and %v", a, b)
	}
	if got := must(paper.Plan(q1, 80)); !reflect.DeepEqual(got, one) {
		t.Errorf("the planner chose %+v", got)
	}
	if got := must(paper.Assign(q1, 0, paper.Tightest)).Least; got != 75 {
		t.Errorf("the least bound is %v, want 75", got)
	}
	for _, alone := range []NodeID{d1, d2} {
		if _, err := paper.Assign(q1, 80, func(Item) NodeID { return alone }); err == nil {
			t.Errorf("aggregator %d serves all of Q1", alone)
		}
	}
}

// The same section: items whose updates cancel belong in one sub-query.
func TestPaperCancellingUpdates(t *testing.T) {
	for opposite, want := range map[Item]func(Item) NodeID{s3: plan1, s2: plan2} {
		pl, r := paper, seeded(1)
		pl.Statistics = new(Statistics)
		weights, values := []float64{50, 200, 150}, make([]float64, 3)
		for range 1000 {
			steps := []float64{r.NormFloat64(), r.NormFloat64(), r.NormFloat64()}
			steps[opposite] = -steps[s1]
			for i := range values {
				values[i] += steps[i] / weights[i]
				pl.Statistics.Observe(Item(i), values[i])
			}
			pl.Statistics.Tick()
		}
		if got := must(pl.Plan(q1, 1000)); !reflect.DeepEqual(got, must(pl.Assign(q1, 1000, want))) {
			t.Errorf("with S%d against S1, the planner chose %+v", opposite+1, got)
		}
	}
}

// "How should we assign accuracy bounds": the product of two items. The paper
// gives no figures. The first is exact, since 2b + 2b + b² = 5 at b = 1.
func TestPaperProduct(t *testing.T) {
	xy := must(Mul(Variable(0), Variable(1)))
	for _, c := range []struct {
		values, want         []float64
		bound, price, radius float64
	}{
		{values: []float64{2, 2}, bound: 5, want: []float64{1, 1}},
		{values: []float64{-2, 2}, bound: 5, want: []float64{1, 1}},
		{values: []float64{40, 20}, bound: 50, price: 2, want: []float64{0.861, 0.700}, radius: 2.67},
	} {
		x := must(Planner{Value: lookup(c.values)}.expand(xy))
		d := newDual(x, c.bound, []float64{0, 0}, []float64{0.1, 0.1})
		bounds, radii, ok := d.solve(c.price)
		if !ok || !near(bounds[0], c.want[0], 0.002) || !near(bounds[1], c.want[1], 0.002) ||
			!near(radii[0], c.radius, 0.01) {
			t.Errorf("at %v: bounds %v and radii %v, want %v and %v", c.values, bounds, radii, c.want, c.radius)
		}
	}
}
