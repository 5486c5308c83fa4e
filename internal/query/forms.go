package query

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/cache"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

const maxForms = 256

// Forms remembers watched queries by what is left of them without their values. Once the engine has run one of
// a form, and so has found any fault and named the columns, the others need nothing of it.
type Forms struct {
	known cache.LRU[formKey, *knownForm]
}

// NewForms returns one that knows none.
func NewForms() Forms { return Forms{cache.New[formKey, *knownForm](maxForms)} }

type formKey struct {
	limit schema.Limit
	// kinds has a letter for the type of each value.
	sql, kinds string
}

// knownForm is the nature of a template. Its Columns are nil if the template does not compile.
type knownForm struct {
	Nature
	// floats is set if the answer has no numbers but floats, whose type then does not depend on those of a VALUES.
	floats bool
}

// formOf also reports whether all the numbers that it has made parameters of are INTEGERs.
func (r *Runner) formOf(sql string, params []schema.Value) (_ formKey, all []schema.Value, narrow bool) {
	text, all := templateBy(sql, params, listedOrCompared, anyValueOf)
	var kinds strings.Builder
	narrow = true
	for i, v := range all {
		if i < len(params) || !v.Type.IsNumber() {
			kinds.WriteString(v.Type.String())
		}
		kinds.WriteByte(',')
		narrow = narrow && (i < len(params) || v.Type == schema.Text ||
			v.Type == schema.BigInt && max(v.Word, -v.Word) <= math.MaxInt32)
	}
	return formKey{r.limit, text, kinds.String()}, all, narrow
}

// anyValueOf also takes a number with a point.
func anyValueOf(t sqltext.Token) (schema.Value, bool) {
	if t.Kind == sqltext.Number && strings.Contains(t.Text, ".") && !strings.ContainsAny(t.Text, "eE_") {
		return schema.NumberLiteral(t.Text, schema.Double)
	}
	return valueOf(t)
}

var (
	withValues    = strings.Fields(`VALUES WHERE HAVING ON`)
	withoutValues = strings.Fields(`SELECT GROUP ORDER LIMIT OFFSET`)
	comparing     = strings.Fields(`= == <> != < <= > >= AND BETWEEN LIKE`)
)

// listedOrCompared chooses a watch's values: whole cells of a VALUES or an IN, and whole right sides of conditions.
func listedOrCompared(tokens []sqltext.Token) (values []sqltext.Token) {
	from, active, chosen := slices.IndexFunc(tokens, func(t sqltext.Token) bool { return t.Is("FROM") }), false, 0
	for i := max(from, 2); i < len(tokens); i++ {
		t, before, earlier := tokens[i], tokens[i-1], tokens[i-2]
		if t.Kind == sqltext.Word {
			active = slices.ContainsFunc(withValues, t.Is) || active && !slices.ContainsFunc(withoutValues, t.Is)
		}
		if !active || t.Kind != sqltext.String && t.Kind != sqltext.Number {
			continue
		}
		listed := before.Is(",") && chosen == i-2 ||
			before.Is("(") && (earlier.Is("IN") || earlier.Is("VALUES") || earlier.Is(",") && chosen == i-4)
		isPath := before.Is(">") && (earlier.Is("-") || earlier.Is(">"))
		whole := i+1 == len(tokens) || tokens[i+1].Kind == sqltext.Word || tokens[i+1].Is(",") || tokens[i+1].Is(")")
		if whole && (listed || !isPath && slices.ContainsFunc(comparing, before.Is)) {
			values, chosen = append(values, t), i
		}
	}
	return values
}

// Recognise returns the nature of a query of a known form, or nil.
func (r *Runner) Recognise(forms Forms, sql string, params []schema.Value) *Nature {
	key, all, narrow := r.formOf(sql, params)
	f, known := forms.known.Get(key)
	if !known || f.Columns == nil || !areCurrent(f.Tables, r.store.Head()) {
		return nil
	}
	n := f.Nature
	n.params = all
	n.compile(func(name string) *schema.Table {
		named := func(t *schema.Table) bool { return schema.FoldCase(t.Name) == schema.FoldCase(name) }
		return n.Tables[slices.IndexFunc(n.Tables, named)]
	}, nil)
	if !f.serves(&n, narrow) {
		return nil
	}
	return &n
}

// serves reports whether a query of the form can do without the engine.
func (f *knownForm) serves(n *Nature, narrow bool) bool {
	if n.Arithmetic == nil {
		return n.Standing != nil && f.Arithmetic == nil
	}
	return n.Arithmetic.Finding != nil && (narrow || f.floats || n.Arithmetic.Finding.Starts[0] == 0)
}

// Learn remembers the form of a query that the engine has answered with these columns.
func (r *Runner) Learn(ctx context.Context, forms Forms, sql string, params []schema.Value, columns []engine.Column) {
	key, all, narrow := r.formOf(sql, params)
	f, known := forms.known.Peek(key)
	if key.sql == "" || known && areCurrent(f.Tables, r.store.Head()) {
		return
	}
	n, err := r.inspect(ctx, key.sql, all)
	if err != nil {
		return // the next of the form goes to the engine too
	}
	f = &knownForm{Nature: *n, floats: n.Arithmetic != nil}
	for i := 0; f.floats && i < len(columns); i++ {
		f.floats = columns[i].Type == "DOUBLE" || columns[i].Type == "TEXT"
	}
	// A column can be named after a value in it.
	if !n.ReadsViews && f.serves(n, narrow) && !n.tree.SelectsParameterAfter(len(params)) {
		f.Columns = columns
	}
	forms.known.Add(key, f)
}
