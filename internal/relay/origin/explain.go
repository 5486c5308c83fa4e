package origin

import (
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/coherency"
	"github.com/hitherto-db/hitherto/internal/watch"
)

const (
	// explainedCells and explainedItems limit what an explanation lists.
	explainedCells, explainedItems = 100, 20
	ticksPerSecond                 = float64(time.Second / tick)
)

// Explain says how a subscription would be served to a client that follows plans.
func (o *Origin) Explain(s *watch.Subscription) (*client.WatchPlan, error) {
	out := &client.WatchPlan{Route: client.RouteCompiled, Cells: []client.CellPlan{}}
	if compiled, why := s.Route(); !compiled {
		out.Route, out.Why = client.RouteAny, why
		return out, nil
	}
	var p *plan
	why := unplannable(s.Request)
	if why == nil {
		p, why = o.plan(s, o.directory.market(), func(coherency.NodeID) bool { return false })
	}
	if why == nil {
		out.Route = client.RouteRelayed
	} else {
		out.Why = why.Error()
	}
	if p == nil {
		return out, nil
	}
	out.CellCount = len(p.cells)
	for _, c := range p.cells[:min(len(p.cells), explainedCells)] {
		cell, err := o.explainCell(p, c)
		if err != nil {
			return nil, err
		}
		out.Cells = append(out.Cells, cell)
	}
	return out, nil
}

func (o *Origin) explainCell(p *plan, c cellPlan) (client.CellPlan, error) {
	out := client.CellPlan{
		Row: c.Row, Column: p.formula.Value.Columns[c.Column].Name, Bound: c.plan.Bound,
		Messages: c.plan.Messages() * ticksPerSecond,
	}
	for _, part := range c.plan.Parts {
		shown := client.PartPlan{
			Relay: p.market.relays[part.Relay].URL, ItemCount: len(part.Terms), Floor: part.Floor, Bound: part.Bound,
			Messages: part.Messages * ticksPerSecond,
		}
		for _, t := range part.Terms[:min(len(part.Terms), explainedItems)] {
			shown.Items = append(shown.Items, o.hub.Name(t.Item))
		}
		slices.Sort(shown.Items)
		out.Parts = append(out.Parts, shown)
	}
	tightest, err := p.planner.Assign(c.Cell.Cell, c.plan.Bound, p.planner.Tightest)
	if err != nil {
		return out, err
	}
	if out.Least = tightest.Least; !tightest.Feasible() {
		tightest = c.plan
	}
	perItem, err := perItemMessages(p.planner, c.Cell.Cell, tightest)
	out.PerItemMessages = perItem * ticksPerSecond
	return out, err
}

// perItemMessages predicts the cost of subscribing to each item by itself,
// at the node that a feasible plan has it from.
// The items of a sum share the slack equally, and a polynomial is planned again at every message.
func perItemMessages(planner coherency.Planner, cell coherency.Cell, feasible coherency.Plan) (float64, error) {
	if cell.Polynomial.Degree() > 1 {
		planner.SingleBounds = true
		single, err := planner.Plan(cell, feasible.Bound)
		return single.Messages(), err
	}
	share := (feasible.Bound - feasible.Least) / float64(len(cell.Items()))
	var each coherency.Plan
	for _, part := range feasible.Parts {
		for _, t := range part.Terms {
			alone := coherency.Subquery{
				Relay: part.Relay, Part: coherency.Part{Terms: []coherency.Term{t}, Bound: feasible.Bound},
			}
			if cell.Op == coherency.Sum {
				alone.Bound = share + planner.Floor(alone)
			}
			each.Parts = append(each.Parts, alone)
		}
	}
	return planner.Cost(each), nil
}
