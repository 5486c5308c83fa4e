package query

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
)

const maxLimits = 1024

// Within returns the runner as it is for a client with a limit. All its snapshots are narrowed to that,
// so the rest of this package sees a database that holds nothing else. It needs no Close.
func (r *Runner) Within(limit schema.Limit) *Runner {
	if limit == r.limit {
		return r
	}
	narrowed := *r
	narrowed.limit = limit
	return &narrowed
}

// audience keeps the runner off the engine's connections on which the tables of other clients may still be bound.
func (r *Runner) audience() string {
	if !r.limit.Any() {
		return ""
	}
	return fmt.Sprintf("%q", r.limit)
}

// HasView reports whether a view is within the runner's limit.
func (r *Runner) HasView(name string) bool {
	_, has := r.shownViews()[schema.FoldCase(name)]
	return has
}

// viewsWithin is those of all the views that are within a limit.
type viewsWithin struct {
	all   *map[string]string
	shown map[string]string
}

// shownViews returns the SQL of the views whose names are within the limit, as are all those that they read.
// A view's text would tell of any other.
func (r *Runner) shownViews() map[string]string {
	all := r.views.Load()
	if r.limit.Tables == "" {
		return *all
	}
	known, _ := r.viewsWithin.Get(r.limit.Tables)
	if known.all == all {
		return known.shown
	}
	shown, reads, sure := map[string]string{}, map[string][]string{}, true
	for name, sql := range *all {
		if r.limit.HasTable(name) {
			var err error
			if reads[name], err = r.NamesIn(sql); err == nil {
				shown[name] = sql
			}
			sure = sure && err == nil
			t := r.store.Head().Tables.ByName(schema.ExpiredTable(name))
			if t != nil && t.Outlives != "" {
				reads[name] = append(reads[name], t.Name)
			}
		}
	}
	hidden := func(name string) bool {
		if _, isView := (*all)[schema.FoldCase(name)]; isView {
			return shown[schema.FoldCase(name)] == ""
		}
		return !r.hasTable(name)
	}
	for count := -1; count != len(shown); { // a view that goes takes along those that read it
		count = len(shown)
		maps.DeleteFunc(shown, func(name, _ string) bool { return slices.ContainsFunc(reads[name], hidden) })
	}
	if sure {
		r.viewsWithin.Add(r.limit.Tables, viewsWithin{all, shown})
	}
	return shown
}

func (r *Runner) hasTable(name string) bool {
	name = schema.FoldCase(name)
	return r.limit.HasTable(name) || slices.Contains(qualifiedNames(), name) ||
		name == schema.MetricsName && r.limit.HasTable(schema.Samples.Name) && r.limit.HasTable(schema.Series.Name)
}

// NamesIn lists the tables and views that a query reads, or passes to recency().
func (r *Runner) NamesIn(sql string) (names []string, _ error) {
	session, err := r.engine.Session(engine.OutOfTurn(context.Background())) // the caller may have one
	if err != nil {
		return nil, err
	}
	defer session.Close()
	for queries := []string{sql}; len(queries) > 0; queries = queries[1:] {
		p, err := r.parsed.get(session, queries[0])
		if err != nil {
			return nil, err
		}
		names, queries = append(names, p.tree.Tables...), append(queries, p.tree.Reported...)
		for _, call := range p.tree.Changes {
			names = append(names, call.Table)
		}
	}
	return names, nil
}
