package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/internal/coherency"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
)

// catchUpTime is how long a new plan's relays get to hear of what the client has from the server already.
// It cannot wait until they have, since a relay with nothing to pass on learns the seq only from keep-alives.
const catchUpTime = 100 * time.Millisecond

// assembler puts values together as the plans of one stream say. It decides nothing:
// the server, which sees the true values, ends a plan that no longer keeps the bound.
type assembler struct {
	caller wire.Caller
	out    *Watcher
	// ctx ends with the first failure, of the stream or of a feed in use.
	ctx   context.Context
	fail  context.CancelCauseFunc
	feeds sync.WaitGroup

	mu sync.Mutex
	// current serves until every feed of next has answered. Either may be nil.
	current, next *plan
	// shown is the last value given out, or nil after a degradation.
	shown *Value
	// served is set once any plan has been current.
	served bool
}

type plan struct {
	wire.Plan
	stop     context.CancelFunc
	template Value
	// parts and seqs are the latest from each feed. parts is nil for one that has not answered.
	parts [][]float64
	seqs  []int64
	// void is since when the parts have come to no value, or zero.
	void time.Time
	// caughtUp is set after catchUpTime.
	caughtUp bool
}

// feedError is a feed that broke, fell silent or cannot keep its bounds.
type feedError struct {
	error
	from wire.Peer
}

func readPlan(data []byte) (*plan, error) {
	p := new(plan)
	if err := json.Unmarshal(data, &p.Plan); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(p.Value, &p.template); err != nil {
		return nil, err
	}
	if len(p.Feeds) == 0 || slices.ContainsFunc(p.Cells, p.dangles) {
		return nil, errors.New("it refers to cells or parts that it does not have")
	}
	p.parts, p.seqs = make([][]float64, len(p.Feeds)), make([]int64, len(p.Feeds))
	return p, nil
}

func (p *plan) dangles(c wire.Cell) bool {
	outside := func(i, n int) bool { return i < 0 || i >= n }
	return outside(c.Row, len(p.template.Rows)) || outside(c.Column, len(p.template.Rows[c.Row])) ||
		slices.ContainsFunc(c.Combine.Items(), func(i coherency.Item) bool { return outside(int(i), len(c.Parts)) }) ||
		slices.ContainsFunc(c.Parts, func(r wire.PartRef) bool {
			return outside(r.Feed, len(p.Feeds)) || outside(r.Part, len(p.Feeds[r.Feed].Parts))
		})
}

// value returns nil if a part is not a number. The answer then has other terms
// than the plan knows of, and the server is about to send it.
func (p *plan) value() *Value {
	v := p.template
	v.Seq, v.Rows = slices.Min(p.seqs), slices.Clone(v.Rows)
	for i, row := range v.Rows {
		v.Rows[i] = slices.Clone(row)
	}
	for _, parts := range p.parts {
		if slices.ContainsFunc(parts, math.IsNaN) {
			return nil
		}
	}
	for _, c := range p.Cells {
		x := c.Value(p.parts)
		text, err := json.Marshal(x)
		if err != nil {
			return nil
		}
		if c.Scale >= 0 {
			if math.Abs(x) <= math.Pow10(-c.Scale)/2 {
				x = 0 // or it might come out as -0
			}
			text = strconv.AppendFloat(nil, x, 'f', c.Scale, 64)
		}
		v.Rows[c.Row][c.Column] = text
	}
	return &v
}

func (p *plan) end() {
	if p != nil {
		p.stop()
	}
}

// dropPlans ends all plans, and passes on the value or the degradation, if e is one, that takes their place.
func (a *assembler) dropPlans(e Event) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.current.end()
	a.next.end()
	if a.current, a.next = nil, nil; e.Kind != "" {
		a.shown = e.Value
		a.out.put(e)
	}
}

// alive passes on a keep-alive, if the last value is still being kept up. The report may be nil.
func (a *assembler) alive(report *Report) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, p := range []*plan{a.current, a.next} {
		if p != nil && report != nil {
			p.template.Report = report
		}
	}
	if a.next == nil && (a.current == nil || a.current.void.IsZero()) {
		a.out.put(Event{Kind: EventAlive})
	}
}

func (a *assembler) start(p *plan) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.next.end()
	ctx, stop := context.WithCancel(a.ctx)
	a.next, p.stop = p, stop
	a.feeds.Go(func() { a.awaitCatchUp(ctx, p) })
	for i, f := range p.Feeds {
		a.feeds.Go(func() {
			request := wire.FeedRequest{Epoch: p.Epoch, Node: f.From.ID, Parts: f.Parts}
			err := a.caller.Feed(ctx, f.From, request, func(u wire.Update) error { return a.update(ctx, p, i, u) })
			if ctx.Err() == nil {
				a.fail(&feedError{err, f.From})
			}
		})
	}
}

func (a *assembler) awaitCatchUp(ctx context.Context, p *plan) {
	select {
	case <-time.After(catchUpTime):
	case <-ctx.Done():
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	p.caughtUp = true
	if ctx.Err() == nil && p == a.current {
		a.assemble(p)
	}
}

func (a *assembler) update(ctx context.Context, p *plan, feed int, u wire.Update) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	asked := p.Feeds[feed].Parts
	for _, r := range u.Readings {
		if math.IsInf(float64(r.Bound), 1) {
			return errors.New("it has lost touch with the server")
		} else if bound := asked[r.Part].Bound; float64(r.Bound) > bound {
			return fmt.Errorf("it is only within %.4g, not %.4g", r.Bound, bound)
		}
	}
	if p.seqs[feed] = u.Seq; p.parts[feed] == nil {
		p.parts[feed] = make([]float64, len(asked))
	}
	for _, r := range u.Readings {
		p.parts[feed][r.Part] = float64(r.Value)
	}
	if p == a.next && !slices.ContainsFunc(p.parts, func(parts []float64) bool { return parts == nil }) {
		a.current.end()
		a.current, a.next, a.served = p, nil, true
	}
	if p == a.current && len(u.Readings) > 0 {
		a.assemble(p)
	}
	if !p.void.IsZero() && time.Since(p.void) > wire.Patience {
		a.fail(errors.New("the answer has changed its shape, and no word of that has come"))
	}
	return nil
}

// assemble shows what the parts come to, unless that may be older than what was shown.
func (a *assembler) assemble(p *plan) {
	if v := p.value(); v != nil {
		p.void = (time.Time{})
		if p.caughtUp || a.shown == nil || v.Seq >= a.shown.Seq {
			a.show(v)
		}
	} else if p.void.IsZero() {
		p.void = time.Now()
	}
}

// show gives out a value, unless it is no news, as the first of a plan often is not.
func (a *assembler) show(v *Value) {
	last := a.shown
	if last == nil || last.Bound != v.Bound || !reflect.DeepEqual(last.Rows, v.Rows) ||
		!sameExceptions(last.Report, v.Report) {
		a.shown = v
		a.out.put(Event{Kind: EventValue, Value: v})
	}
}

func sameExceptions(a, b *Report) bool {
	return a == b || a != nil && b != nil && a.Final == b.Final && a.Pending.Count == b.Pending.Count &&
		reflect.DeepEqual(a.Exceptional, b.Exceptional) && reflect.DeepEqual(a.NeverReported, b.NeverReported)
}
