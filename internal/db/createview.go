package db

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// viewIn returns the user's view of a name as a draft has it, or nil.
func (tx *Transaction) viewIn(d *draft, name string) *view {
	v, drafted := d.views[schema.FoldCase(name)]
	if !drafted && tx.db.hasView(name) {
		v, _ = tx.db.views.find(name)
	}
	return v
}

// viewsIn lists those by their names.
func (tx *Transaction) viewsIn(d *draft) (all []*view) {
	names := slices.AppendSeq(tx.db.views.names(), maps.Keys(d.views))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if v := tx.viewIn(d, name); v != nil {
			all = append(all, v)
		}
	}
	return all
}

// queriesIn returns theirs, or nil if the draft changes none.
func (tx *Transaction) queriesIn(d *draft) map[string]string {
	if len(d.views) == 0 {
		return nil
	}
	return queriesOf(tx.viewsIn(d))
}

func (tx *Transaction) isView(name string) bool {
	return tx.viewIn(&tx.draft, name) != nil || tx.db.metricsView(name) != nil
}

// Selectable lists the views that a query can read: the user's, and that of metrics.
func (tx *Transaction) Selectable() (list []ViewDefinition) {
	for _, v := range tx.viewsIn(&tx.draft) {
		list = append(list, tx.definitionOf(v))
	}
	if tx.db.metricsView(schema.MetricsName) != nil {
		list = append(list, ViewDefinition{Name: schema.MetricsName, SQL: schema.MetricsSQL})
	}
	return list
}

func (tx *Transaction) createView(ctx context.Context, s statement.CreateView, request query.Request) (Receipt, error) {
	if err := checkViewName(s.View); err != nil {
		return Receipt{}, refusal.Errorf(refusal.BadSQL, "%s", err.Error())
	}
	sql, err := queryOfView(s)
	if err != nil {
		return Receipt{}, err
	}
	return tx.redraft(ctx, func() error {
		tx.draft.restOnViews(tx.db)
		old, taken := tx.viewIn(&tx.draft, s.View), tx.checkFree(s.View)
		switch {
		case taken != nil && s.IfNotExists:
			return nil
		case taken != nil && (old == nil || !s.OrReplace):
			return taken
		case old != nil && old.materialized:
			return errMaterialized(old)
		case old != nil && !old.plain:
			return refusal.Errorf(refusal.Unsupported, "view %q is watched; change it with hitherto view", old.Name)
		case old == nil && len(tx.viewsIn(&tx.draft)) >= maxViews:
			return refusal.Errorf(refusal.TooLarge, "there are %d views, which is the limit", maxViews)
		}
		before := tx.draft.clone()
		v := &view{View: client.View{Name: s.View, SQL: sql}, plain: true, materialized: s.Materialized}
		tx.draft.setView(s.View, v)
		err := tx.tryView(ctx, s, request.TimeZone)
		if err == nil && s.Materialized {
			err = tx.materialize(ctx, s, sql)
		}
		if err != nil || old == nil {
			return err
		}
		return tx.spare(ctx, &before, harm{
			what: "view " + s.View + " cannot be replaced", name: s.View, onlyFailure: true,
		})
	})
}

func queryOfView(s statement.CreateView) (string, error) {
	parsed, err := statement.Parse(s.Query)
	if err != nil {
		return "", err
	}
	q, isQuery := parsed.(statement.Query)
	tokens, _ := sqltext.Tokens(s.Query) // they were read above
	switch {
	case !isQuery:
		return "", refusal.Errorf(refusal.Syntax, "only a query can be a view")
	case slices.ContainsFunc(tokens, func(t sqltext.Token) bool { return t.Kind == sqltext.Parameter || t.Is("?") }):
		return "", refusal.Errorf(refusal.BadSQL, "a view takes no parameters")
	case s.Columns == nil:
		return strings.TrimSpace(q.SQL), nil
	}
	names := make([]string, len(s.Columns))
	for i, name := range s.Columns {
		names[i] = schema.QuoteName(name)
	}
	return fmt.Sprintf("SELECT * FROM (\n%s\n) AS %s(%s)",
		q.SQL, schema.QuoteName(s.View), strings.Join(names, ", ")), nil
}

// tryView refuses one of the draft's that cannot be read, or that would not mean in UTC what it does in a zone.
func (tx *Transaction) tryView(ctx context.Context, s statement.CreateView, timeZone string) error {
	request := query.Request{SQL: "FROM " + schema.QuoteName(s.View)}
	request.TimeZone = timeZone
	request.Uncommitted = &query.Uncommitted{Defined: tx.draft.byName, Views: tx.queriesIn(&tx.draft)}
	tables, err := tx.db.queries.Check(ctx, request)
	if err != nil {
		return err
	}
	for _, t := range tables {
		if tx.db.Tables().ByID(t.ID) == t {
			tx.draft.viewed = append(tx.draft.viewed, t)
		}
	}
	columns, err := tx.describeIn(ctx, &tx.draft, s.Query)
	names := map[string]bool{}
	for i, c := range columns {
		if i < len(s.Columns) {
			c.Name = s.Columns[i]
		}
		if names[schema.FoldCase(c.Name)] {
			return refusal.Errorf(refusal.DuplicateColumn, "the view would have two columns %q; rename one", c.Name)
		}
		names[schema.FoldCase(c.Name)] = true
	}
	return err
}

func (tx *Transaction) dropView(ctx context.Context, s statement.DropView) (Receipt, error) {
	return tx.redraft(ctx, func() error {
		tx.draft.restOnViews(tx.db)
		v := tx.viewIn(&tx.draft, s.View)
		switch {
		case v != nil && v.materialized && !s.Materialized:
			return errMaterialized(v)
		case v != nil && !v.materialized && s.Materialized:
			return refusal.Errorf(refusal.WrongKind, "view %q is not materialized; use DROP VIEW", v.Name)
		case v != nil:
		case tx.Table(s.View) != nil:
			return refusal.Errorf(refusal.WrongKind, "%s is a table, not a view", refusal.Excerpt(s.View))
		case tx.isView(s.View):
			return refusal.Errorf(refusal.Unsupported, "view %s goes only with its tables", schema.MetricsName)
		case s.IfExists:
			return nil
		default:
			return refusal.Errorf(refusal.NoTable, "there is no view %s", refusal.Excerpt(s.View))
		}
		return tx.draftDrop(ctx, v, s.Cascade)
	})
}

// draftDrop takes a view out of the draft, unless another reads it.
func (tx *Transaction) draftDrop(ctx context.Context, v *view, cascade bool) error {
	h := harm{what: "view " + v.Name + " cannot be dropped", onlyPlain: true, cascade: cascade}
	return tx.unsetView(ctx, new(tx.draft.clone()), v, h)
}

func viewNoun(materialized bool) string {
	if materialized {
		return "MATERIALIZED VIEW"
	}
	return "VIEW"
}

func errMaterialized(v *view) error {
	return refusal.Errorf(refusal.WrongKind, "view %q is materialized; use DROP MATERIALIZED VIEW", v.Name)
}

// addViewRows adds the draft's views to the upload.
func (tx *Transaction) addViewRows() {
	u, names, rows := tx.upload, slices.Sorted(maps.Keys(tx.draft.views)), []storage.NamedRow(nil)
	if names == nil {
		return
	}
	for _, name := range names {
		if v := tx.draft.views[name]; v != nil {
			row := append(textRow(v.Name, v.SQL), schema.Value{}, schema.Value{}, schema.BoolValue(v.materialized))
			rows = append(rows, row)
		}
	}
	u.body.AddInMemory(schema.Views.ID, storage.NamedBatch(schema.Views, rows, tx.db.views.spellings(names)))
	if !slices.Contains(u.tables, schema.Views) {
		u.tables = append(u.tables, schema.Views)
		u.audited = append(u.audited, tx.db.views.auditEntries(tx.by, names, rows)...)
	}
}
