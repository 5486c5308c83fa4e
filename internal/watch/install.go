package watch

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// Limits on compiled watches. Past them, a watch takes the other route.
const (
	MaxTerms    = 100_000
	maxAllTerms = 4_000_000
)

var (
	// errOvertaken is for work that an upload or a definition has made useless. Another run is on its way.
	errOvertaken = errors.New("rows join and leave faster than they can be listed")
	errSlowRead  = errors.New("uploads were slow to read when its terms were listed")
	errUnusable  = errors.New("it has NaN, an infinity, or an integer too large for exact arithmetic")
	errRounding  = lastingError{errors.New("its arithmetic rounds otherwise than the query's")}
)

// listing is the rows of Arithmetic.Listing at one snapshot.
type listing struct {
	seq  schema.Seq
	rows []listed
}

// listed is a term, or a group of a tally.
type listed struct {
	static string
	// keys has one for each occurrence.
	keys      []string
	constants []float64
	size      int64
	totals    []total
}

func (w *watch) list(ctx context.Context, a *sqltree.Arithmetic) (_ *listing, err error) {
	// The query itself has just run, so it is the listing that is at fault:
	// it casts text to a number, say, or lacks an alias.
	defer func() {
		code := refusal.CodeOf(err)
		if err != nil && (code == refusal.BadSQL || code == refusal.BadRequest) {
			err = lastingError{errors.New("its terms cannot be listed as numbers")}
		}
	}()
	request := query.Request{SQL: a.Listing, Params: w.params, Derived: true, Report: report.Options{Mode: report.Off}}
	answer, err := w.queries().Run(ctx, request)
	if err != nil {
		return nil, err
	}
	defer answer.Close()
	l := &listing{seq: answer.Snapshot.Seq}
	for answer.Next() {
		if l.rows = append(l.rows, readListed(answer, a)); len(l.rows) > MaxTerms {
			return nil, lastingError{fmt.Errorf("it has more than %d terms", MaxTerms)}
		}
	}
	return l, answer.Err()
}

func readListed(answer *query.Answer, a *sqltree.Arithmetic) (l listed) {
	var text []byte
	at := -1
	next := func(t schema.Type) schema.Value {
		at++
		return answer.Value(at, t)
	}
	for _, e := range a.Cells {
		if e == nil {
			at++
			text = append(answer.AppendJSON(text, at), 0)
		}
	}
	l.static = string(text)
	for _, o := range a.Occurrences {
		columns := o.Table.Key
		if text = text[:0]; a.Tally {
			columns = a.GroupBy
		}
		for _, column := range columns {
			text = appendKey(text, next(o.Table.Columns[column].Type))
		}
		l.keys = append(l.keys, string(text))
	}
	for _, input := range a.Inputs {
		if input.Constant {
			l.constants = append(l.constants, numberOf(next(schema.Double)))
		}
	}
	if a.Tally {
		l.size = next(schema.BigInt).Word
		for range a.Aggregates {
			l.totals = append(l.totals, total{count: next(schema.BigInt).Word, value: next(schema.Double).Float()})
		}
	}
	return l
}

// compile installs a program, from an answer and a listing that may be of a later snapshot.
func (w *watch) compile(ctx context.Context, nature *query.Nature, r result) error {
	l, err := w.list(ctx, nature.Arithmetic)
	if err != nil {
		return err
	}
	if !w.all.follower.catchUp(ctx, l.seq) {
		return errSlowRead
	}
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	if w.nature != nature || w.uses == nil {
		return nil // it is to be inspected again
	}
	if w.reshaped > r.seq || w.answer != r.answer {
		return errOvertaken
	}
	if w.all.terms+len(l.rows) > maxAllTerms {
		return fmt.Errorf("the compiled watches have %d terms in all, which is their limit", maxAllTerms)
	}
	p, err := newProgram(w, r.answer)
	if err == nil {
		err = p.fill(l)
	}
	if err == nil && !p.catchUp(l.seq) {
		err = errUnusable
	}
	// The hub is to compute only what uploads edit.
	if w.all.edited = w.all.edited[:0]; err != nil {
		return err
	}
	if w.touched <= r.seq && !p.agrees(r.answer) {
		return errRounding
	}
	p.bind()
	w.program, w.answer, w.pending = p, p.answer, nil
	delete(w.all.uncompiled, w)
	w.offer(nil, time.Now())
	// The program has the changes for which another run was asked.
	poll(w.kicked)
	w.waiting = time.Time{}
	return nil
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

// fill gives each row of the answer its terms. The static columns must pair them off.
func (p *program) fill(l *listing) error {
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
	p.byKey = map[string]*group{}
	for _, row := range l.rows {
		groups := unpaired[row.static]
		if len(groups) == 0 {
			return errOvertaken
		}
		if !p.Grouped {
			unpaired[row.static] = groups[1:]
		}
		if err := p.addListed(groups[0], row); err != nil {
			return err
		}
	}
	for _, g := range p.groups {
		switch {
		case g.inputs != nil || p.Tally && g.size > 0:
			if !p.Tally {
				p.addUp(g)
			}
			p.edit(g)
		case p.Tally || len(p.groups) > 1 || slices.Contains(p.Cells, nil) && len(l.rows) > 0:
			return errOvertaken
		}
	}
	return nil
}

func (p *program) addListed(g *group, row listed) error {
	t := &term{group: g, inputs: make([]*item, len(p.Inputs))}
	for i, input := range p.Inputs {
		switch m := p.watch.uses[input.Occurrence].mirror; {
		case input.Constant:
			t.inputs[i], row.constants = &item{value: row.constants[0]}, row.constants[1:]
		case p.Tally:
			t.inputs[i] = &item{}
		case m.rows[row.keys[input.Occurrence]] == nil:
			return errOvertaken
		default:
			t.inputs[i] = m.item(m.rows[row.keys[input.Occurrence]], input.Column)
		}
	}
	if g.inputs, g.size = t.inputs, g.size+1; p.Tally {
		g.size, g.totals, p.byKey[row.keys[0]] = row.size, row.totals, g
		return nil
	}
	for _, a := range p.Aggregates {
		x, ok := p.valueOf(a, t.inputs)
		if t.values = append(t.values, x); !ok {
			return errUnusable
		}
	}
	g.terms, p.terms = append(g.terms, t), p.terms+1
	return nil
}

// catchUp applies what a tally has missed since its listing, and computes the answer.
func (p *program) catchUp(listed schema.Seq) bool {
	for _, c := range p.watch.pending {
		if c.seq > listed && (!p.count(c.before, -1) || !p.count(c.after, 1)) {
			return false
		}
	}
	return p.compute()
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
