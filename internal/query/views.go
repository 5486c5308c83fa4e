package query

import (
	"context"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

const maxViewDepth = 16

type view struct{ name, sql string }

// SetViews gives the SQL of each view, by its folded name. It keeps the map.
func (r *Runner) SetViews(views map[string]string) { r.views.Store(&views) }

// Check returns the tables that a query reads, or why it could not run. It reads no rows.
func (r *Runner) Check(ctx context.Context, request Request) ([]*schema.Table, error) {
	if _, err := r.Describe(ctx, request, false); err != nil {
		return nil, err
	}
	session, err := r.session(ctx, request)
	if err != nil {
		return nil, err
	}
	s := r.newSnapshot(session, request.Private)
	defer s.close()
	if err := r.parseAll(&s, request.SQL); err != nil {
		return nil, err
	}
	return s.tables, r.checkViews(&s)
}

// parse parses a query, in which each view stands for its own query. So its rows come from
// the same snapshot as the rest, and its sources are in the report. A table hides a view.
func (r *Runner) parse(s *snapshot, sql string) (parsed, error) {
	p, err := r.parsed.get(s.session, sql)
	if err != nil {
		return p, s.explainSyntax(err, sql)
	}
	var views []view
	var definitions []string
	var add func(tables []string, depth int) error
	add = func(tables []string, depth int) error {
		for _, name := range tables {
			text, isView := s.views[schema.FoldCase(name)]
			if !isView || s.lookup(name) != nil || slices.Contains(views, view{schema.FoldCase(name), text}) {
				continue
			}
			if depth == maxViewDepth {
				return refusal.Errorf(refusal.BadSQL, "views read each other more than %d deep, at %s",
					maxViewDepth, refusal.Excerpt(name))
			}
			inner, err := r.parsed.get(s.session, text)
			if err == nil {
				err = add(inner.tree.Tables, depth+1)
			}
			if err != nil {
				return err
			}
			views = append(views, view{schema.FoldCase(name), text})
			definitions = append(definitions,
				schema.QuoteName(name)+" AS (\n"+withAliases(text, inner.tree.Unnamed())+"\n)")
		}
		return nil
	}
	err = add(p.tree.Tables, 0)
	if err != nil || views == nil {
		return p, err
	}
	var trees [2][]byte
	for i, text := range []string{sql, "WITH " + strings.Join(definitions, ", ") + " SELECT 1"} {
		if trees[i], err = s.session.Parse(text); err != nil {
			return p, err
		}
	}
	tree, err := sqltree.WithViews(trees[0], trees[1])
	if err == nil {
		sql, err = s.session.Unparse(tree)
	}
	if err != nil {
		return p, err
	}
	p, err = r.parsed.get(s.session, sql)
	p.views = views
	return p, err
}
