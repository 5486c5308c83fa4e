package db

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
)

// Views, goals and alerts are kept as text, which does not follow a change of names.
// So a change is refused if one of their queries would fail after it, or mean something else.

// dependent is a query that the database keeps.
type dependent struct {
	noun, name, sql string
	// plain is set for a view that is not watched.
	plain bool
}

func (tx *Transaction) dependents() (all []dependent) {
	for _, v := range tx.viewsIn(&tx.draft) {
		all = append(all, dependent{"view", v.Name, v.SQL, v.plain})
	}
	for _, g := range tx.db.goals.list() {
		all = append(all, dependent{noun: "goal", name: g.Name, sql: g.SQL})
	}
	for _, rule := range tx.db.alerts.list() {
		all = append(all, dependent{noun: "alert", name: rule.Name, sql: rule.Sample()})
	}
	return all
}

// harm is a change to a table or a view, as its dependents feel it.
type harm struct {
	// what starts the refusal, and name is the one that they know it by.
	what, name string
	// columns has the names that stop, or start, standing for a column of the table.
	columns []string
	// onlyPlain spares only plain views. The others then say by themselves that they fail, until that is mended.
	onlyPlain bool
	// onlyFailure lets the dependents' columns change.
	onlyFailure bool
	cascade     bool
}

// spare refuses the change from an earlier draft to the present one if it breaks a dependent, or drops those views.
func (tx *Transaction) spare(ctx context.Context, before *draft, h harm) error {
	tx.draft.restOnViews(tx.db)
	for _, d := range tx.dependentsOf(h.name) {
		if h.onlyPlain && !d.plain && !h.cascade {
			continue
		}
		switch broken, err := tx.breaks(ctx, before, h, d); {
		case err != nil:
			return err
		case d.noun == "view" && tx.viewIn(&tx.draft, d.name) == nil: // it has gone with another
		case broken && h.cascade && d.noun == "view":
			dropped := harm{what: h.what, onlyPlain: h.onlyPlain, onlyFailure: true, cascade: true}
			if err := tx.unsetView(ctx, before, tx.viewIn(&tx.draft, d.name), dropped); err != nil {
				return err
			}
		case broken && (d.plain || !h.onlyPlain):
			return refusal.Errorf(refusal.DependedOn, "%s: %s %s depends on it; remove that first", h.what, d.noun,
				refusal.Excerpt(d.name))
		}
	}
	return nil
}

// dependentsOf returns those that may read a table or a view, also through other views.
func (tx *Transaction) dependentsOf(name string) (found []dependent) {
	rest := tx.dependents()
	for names := []string{name}; len(names) > 0; names = names[1:] {
		rest = slices.DeleteFunc(rest, func(d dependent) bool {
			if !mayName(d.sql, names[0]) {
				return false
			}
			if found = append(found, d); d.noun == "view" {
				names = append(names, d.name)
			}
			return true
		})
	}
	return found
}

// breaks reports whether a query that ran before would fail, or mean something else.
func (tx *Transaction) breaks(ctx context.Context, before *draft, h harm, d dependent) (bool, error) {
	var columns [2][]engine.Column
	for i, in := range []*draft{before, &tx.draft} {
		var err error
		columns[i], err = tx.describeIn(ctx, in, d.sql)
		if refusal.CodeOf(err) == refusal.BadSQL {
			return i > 0, nil
		} else if err != nil {
			return false, err
		}
	}
	captured := mentions(d.sql, h.name) && mayCapture(d.sql, h.columns)
	return captured || !h.onlyFailure && !slices.Equal(columns[0], columns[1]), nil
}

// describeIn returns the columns that a query has with the tables and views of a draft.
func (tx *Transaction) describeIn(ctx context.Context, d *draft, sql string) ([]engine.Column, error) {
	request := query.Request{SQL: sql}
	request.Uncommitted = &query.Uncommitted{Defined: d.byName, Views: tx.queriesIn(d)}
	return tx.db.queries.Describe(ctx, request, true)
}

// replaceSparing puts the outcome of an ALTER in the draft.
func (tx *Transaction) replaceSparing(ctx context.Context, old, t *schema.Table, altered statement.Altered) error {
	if keepsMetrics(old) != keepsMetrics(t) && (keepsMetrics(old) || t.Name != old.Name) {
		return refusal.Errorf(refusal.DependedOn, "table %s cannot be altered so: view %s depends on the names and "+
			"the first columns of %s and %s", old.Name, schema.MetricsName, schema.Samples.Name, schema.Series.Name)
	}
	before := tx.draft.clone()
	// A view that could not do without a column uses it, whatever it would make of another type.
	for column := range altered.Using {
		c, without := old.Columns[column], old.Clone()
		without.Columns[column] = schema.DroppedColumn(column, c.Type)
		tx.draft.replace(old, without)
		what := fmt.Sprintf("column %q cannot be converted", c.Name)
		if err := tx.spare(ctx, &before, harm{what: what, name: old.Name, onlyPlain: true}); err != nil {
			return err
		}
		tx.draft = before.clone()
	}
	h := harm{
		what: "table " + old.Name + " cannot be altered so", name: old.Name, cascade: altered.Cascade,
		onlyPlain: len(altered.Using) == 0, onlyFailure: true,
	}
	if t.Name != old.Name {
		h.what, h.onlyPlain = "table "+old.Name+" cannot be renamed", false
	}
	for i, c := range old.Visible() {
		if now := t.Columns[i]; now.Name != c.Name {
			h.what, h.onlyPlain, h.onlyFailure = fmt.Sprintf("column %q cannot be renamed", c.Name), false, false
			if h.columns = append(h.columns, c.Name, now.Name); now.Dropped {
				h.what = fmt.Sprintf("column %q cannot be dropped", c.Name)
			}
		}
	}
	tx.draft.replace(old, t)
	return tx.spare(ctx, &before, h)
}

func keepsMetrics(t *schema.Table) bool {
	return holdsMetrics(t) && t.Name != schema.MetricMetadata.Name
}

// mayName spares most queries a closer look. It also finds a name in the text that is passed to recency().
func mayName(sql, name string) bool {
	return strings.ContainsAny(name, `"'`) || strings.Contains(schema.FoldCase(sql), schema.FoldCase(name))
}

// mentions reports whether some SQL has a name.
func mentions(sql, name string) bool {
	tokens, _ := sqltext.Tokens(sql) // the engine has read it
	return slices.ContainsFunc(tokens, func(t sqltext.Token) bool { return isName(t, name) })
}

func isName(t sqltext.Token, name string) bool {
	return t.IsName() && schema.FoldCase(t.Text) == schema.FoldCase(name)
}

// mayCapture reports whether a query could go on running with some columns changed, and silently take others for them:
// an outer query's of the same name, or other ones to join by.
func mayCapture(sql string, columns []string) bool {
	tokens, _ := sqltext.Tokens(sql + "\n;") // the engine has read it
	for i := 1; i < len(tokens)-1 && columns != nil; i++ {
		before, t, after := tokens[i-1], tokens[i], tokens[i+1]
		bare := !before.Is(".") && !before.Is("AS") && !after.Is("(") && !after.Is(".")
		if t.Is("NATURAL") || before.Is("DISTINCT") && t.Is("*") ||
			bare && slices.ContainsFunc(columns, func(name string) bool { return isName(t, name) }) {
			return true
		}
	}
	return false
}
