package watch

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// Limits on programs. Past them, a watch takes another route.
const (
	MaxTerms    = 100_000
	maxAllTerms = 4_000_000
)

var (
	// errOvertaken is for work that an upload or a definition has made useless. Another run is on its way.
	errOvertaken = errors.New("rows join and leave faster than they can be listed")
	errTerms     = fmt.Errorf("it has more than %d terms", MaxTerms)
	errSlowRead  = errors.New("uploads were slow to read when it was compiled")
	errUnusable  = errors.New("it has NaN, an infinity, or an integer too large for exact arithmetic")
	errRounding  = lastingError{errors.New("its arithmetic rounds otherwise than the query's")}
)

// findProgram installs one without the engine.
func (w *watch) findProgram(ctx context.Context, nature *query.Nature, columns []engine.Column) error {
	return w.installProgram(ctx, nature, func() (*listing, result, error) {
		l, r, err := w.find(ctx, nature)
		if err == nil {
			r.answer, err = l.outline(nature, columns)
		}
		return l, r, err
	}, false)
}

// listProgram installs one from the engine's answer, and a listing that may be of a later snapshot.
func (w *watch) listProgram(ctx context.Context, nature *query.Nature, r result) error {
	return w.installProgram(ctx, nature, func() (*listing, result, error) {
		l, err := w.list(ctx, nature.Arithmetic)
		return l, r, err
	}, true)
}

// outline returns the answer that a listing would have if no number were NULL, with 0 for each.
func (l *listing) outline(nature *query.Nature, columns []engine.Column) (*answer, error) {
	if len(l.terms) == 0 {
		return nil, errNotFound
	}
	a, seen := newDraft(columns, nature), map[string]bool{}
	for _, t := range l.terms {
		if nature.Arithmetic.Grouped && seen[t.static] {
			continue
		}
		statics := t.static
		seen[t.static] = true
		if _, err := a.add(func(dst []byte, column int) []byte {
			text := "0"
			if nature.Arithmetic.Cells[column] == nil {
				text, statics, _ = strings.Cut(statics, "\x00")
			}
			return append(dst, text...)
		}); err != nil {
			return nil, err
		}
	}
	return a.finish(), nil
}

// installProgram takes a way to list the terms. Its answer has been published, or else is only an outline.
func (w *watch) installProgram(
	ctx context.Context, nature *query.Nature, list func() (*listing, result, error), published bool,
) error {
	ws := w.all
	backlogs := w.startBacklogs()
	defer ws.locked(func() {
		for _, b := range backlogs {
			b.end()
		}
	})
	l, r, err := list()
	if err != nil {
		return err
	}
	if !ws.follower.catchUp(ctx, l.seq) {
		return errSlowRead
	}
	defer ws.lockBetweenUploads()()
	if w.nature != nature || w.uses == nil {
		return errRedefined
	}
	if w.reshaped > r.seq || published && w.answer != r.answer {
		return errOvertaken
	}
	if ws.terms+len(l.terms) > maxAllTerms {
		return fmt.Errorf("the compiled watches have %d terms in all, which is their limit", maxAllTerms)
	}
	if err := ws.taps.roomFor(int64(len(l.terms)) * rowBytes); err != nil {
		return err
	}
	p, err := newProgram(w, r.answer)
	if err == nil {
		err = p.fill(l, backlogs)
	}
	if err == nil && !p.compute() {
		err = errUnusable
	}
	// The hub is to compute only what uploads edit.
	if ws.edited = ws.edited[:0]; err != nil {
		return err
	}
	if published && w.touched <= r.seq && !p.agrees(r.answer) {
		return errRounding
	}
	p.bind()
	w.program, w.answer = p, p.answer
	if !published {
		w.setRelevant(r)
		nature.Shed()
	}
	w.becomeCompiled()
	w.offer(nil, time.Now())
	return nil
}

// startBacklogs returns one for each occurrence.
func (w *watch) startBacklogs() (backlogs []*backlog) {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	for _, u := range w.uses {
		backlogs = append(backlogs, u.tap.startBacklog())
	}
	return backlogs
}

func newProgram(w *watch, from *answer) (*program, error) {
	a := *from
	a.numbers, a.computed = slices.Clone(a.numbers), make([]bool, len(a.columns))
	p := &program{
		Arithmetic: w.nature.Arithmetic, watch: w, answer: &a, limit: math.Inf(1),
		limits: make([]float64, len(a.columns)),
	}
	for i, c := range a.columns {
		scale, isNumber := scaleOf(c)
		switch a.computed[i] = p.Cells[i] != nil; {
		case !a.computed[i]:
		case !isNumber || c.Type == "FLOAT" || w.nature.Identifies(i, c.Name):
			return nil, lastingError{fmt.Errorf("its column %s is not a number to which a tolerance applies", c.Name)}
		case scale == floating:
			p.limits[i] = math.Inf(1)
		default:
			p.limits[i] = math.Pow10(exactDigits - 1 - scale)
			p.limit = min(p.limit, p.limits[i])
		}
	}
	return p, nil
}

// itemsOf returns the inputs of each term, as of the hub's head.
func itemsOf(a *sqltree.Arithmetic, l *listing, backlogs []*backlog) (inputs [][]*item, err error) {
	intakes := make([]*intake, len(backlogs))
	for i, b := range backlogs {
		if intakes[i], err = b.intake(l.seq); err != nil {
			return nil, err
		}
	}
	for _, t := range l.terms {
		items := make([]*item, len(a.Inputs))
		for i, input := range a.Inputs {
			if input.Constant {
				items[i] = &item{value: t.inputs[i]}
			} else {
				items[i] = intakes[input.Occurrence].item(t.rows[input.Occurrence], input.Column, t.inputs[i])
			}
		}
		inputs = append(inputs, items)
	}
	for _, in := range intakes {
		in.finish()
	}
	return inputs, nil
}

// fill gives each row of the answer its terms. The static columns must pair them off.
func (p *program) fill(l *listing, backlogs []*backlog) error {
	unpaired := map[string][]*group{}
	for _, cells := range p.answer.rows {
		var static []byte
		for i, c := range cells {
			if p.Cells[i] == nil {
				static = append(append(static, c.json...), 0)
			}
		}
		g := &group{cells: cells, totals: make([]total, len(p.Aggregates))}
		p.groups, unpaired[string(static)] = append(p.groups, g), append(unpaired[string(static)], g)
		// Rows that look alike can have each other's terms only if neither has a place of its own.
		if len(unpaired[string(static)]) > 1 && (p.Grouped || p.watch.nature.Ordered) {
			return errors.New("its rows cannot be told apart by the columns that it selects")
		}
	}
	inputs, err := itemsOf(p.Arithmetic, l, backlogs)
	if err != nil {
		return err
	}
	for i, t := range l.terms {
		groups := unpaired[t.static]
		if len(groups) == 0 {
			return errOvertaken
		}
		if !p.Grouped {
			unpaired[t.static] = groups[1:]
		}
		if err := p.addTerm(groups[0], inputs[i]); err != nil {
			return err
		}
	}
	for _, g := range p.groups {
		if g.inputs != nil {
			p.addUp(g)
			p.edit(g)
		} else if len(p.groups) > 1 || slices.Contains(p.Cells, nil) && len(l.terms) > 0 {
			return errOvertaken
		}
	}
	return nil
}

func (p *program) addTerm(g *group, inputs []*item) error {
	t := &term{group: g, inputs: inputs}
	for _, a := range p.Aggregates {
		x, ok := p.valueOf(a, t.inputs)
		if t.values = append(t.values, x); !ok {
			return errUnusable
		}
	}
	g.inputs, g.terms, p.terms = inputs, append(g.terms, t), p.terms+1
	return nil
}

// agrees compares the program's answer with the engine's on the same rows. Sums that
// cancel depend on their order, and those are better left to the engine.
func (p *program) agrees(engine *answer) bool {
	ours, theirs := slices.Clone(p.answer.numbers), slices.Clone(engine.numbers)
	if !p.Grouped {
		slices.Sort(ours)
		slices.Sort(theirs)
	}
	return slices.EqualFunc(ours, theirs, func(a, b float64) bool {
		return math.Abs(a-b) <= 1e-6*max(math.Abs(a), math.Abs(b))+1e-9
	})
}
