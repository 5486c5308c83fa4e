package query

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// rolled is a mention of a table for which a query reads a rollup.
type rolled struct {
	*sqltree.Fit
	rollup *rollup
	// view is whose rollup it is, and name that by which the edited query reads it.
	view, name string
	// expired is nil unless the mention is in that view, and that has such a table.
	expired *schema.Table
	sources
}

// candidate is a rollup that a query may read.
type candidate struct {
	*rollup
	view string
	// expired is set if the query reads the view itself, which then has no other way.
	expired *schema.Table
}

// resolveExpired adds the tables of the expired totals that the views in a query have.
func (s *snapshot) resolveExpired() error {
	for _, v := range s.query.views {
		t := s.expiredTable(v.name)
		if t == nil {
			continue
		}
		// A pinned snapshot has the views of today, and may have the totals of an earlier one of that name.
		if s.Pin.Held() && s.past == nil && s.stored.Had(t) && s.latest.ByID(t.ID) == nil {
			return refusal.Errorf(refusal.Conflict, "view %s was made again during the transaction, or its table %s "+
				"was emptied; start the transaction again", v.name, t.Name)
		}
		s.outliving = append(s.outliving, candidate{view: v.name, expired: t})
		if !slices.Contains(s.tables, t) {
			s.tables = append(s.tables, t)
		}
	}
	return nil
}

// candidates returns the rollups that the query needs, and then those that could spare it rows, the smallest first.
func (r *Runner) candidates(ctx context.Context, s *snapshot, unasked bool) (all []candidate, _ error) {
	for _, c := range s.outliving {
		var err error
		if c.rollup, err = r.rollupOf(ctx, s, s.views[c.view], true); err == nil {
			err = c.checkExpired(c.expired)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, c)
	}
	for _, view := range s.materialized {
		sql, shown := s.views[view]
		if !unasked || !shown || !slices.ContainsFunc(s.tables, func(t *schema.Table) bool {
			return mayRead(sql, t) || t.Name == schema.Samples.Name
		}) {
			continue
		}
		// One that fails says so to those who read its view.
		made, err := r.rollupOf(ctx, s, sql, s.expiredTable(view) != nil)
		if err == nil && (s.zone == nil || made.zoneless) && !r.limit.Sifts(made.Table) &&
			s.plan.Last(made.Table) == nil {
			all = append(all, candidate{rollup: made, view: view})
		}
	}
	slices.SortStableFunc(all[len(s.outliving):], func(a, b candidate) int {
		return cmp.Or(a.Keys-b.Keys, cmp.Compare(b.Width, a.Width))
	})
	return all, nil
}

// fitRollups finds the mentions that are to read one of those.
func (r *Runner) fitRollups(ctx context.Context, s *snapshot, request Request, all []candidate) ([]*rolled, error) {
	functions, _, err := r.rollups.engineFunctions(s.session)
	if err != nil {
		return nil, err
	}
	serving := func(t *schema.Table, view string) []candidate {
		needed := func(c candidate) bool { return c.expired != nil && c.view == view && c.Table == t }
		if i := slices.IndexFunc(all, needed); i >= 0 {
			return all[i : i+1]
		}
		return slices.DeleteFunc(slices.Clone(all), func(c candidate) bool { return c.expired != nil || c.Table != t })
	}
	var fits []*sqltree.Fit
	s.reporter.InEnvironment(ctx, s.question(request), func(environment sqltree.Environment) {
		fits = s.query.tree.Fits(sqltree.FitOptions{
			Environment: environment, Functions: functions,
			Rollups: func(t *schema.Table, view string) (rollups []*sqltree.Rollup) {
				for _, c := range serving(t, view) {
					rollups = append(rollups, c.Rollup)
				}
				return rollups
			},
		})
	})
	var found []*rolled
	for i, f := range fits {
		from := serving(f.Table, f.View)
		c := from[slices.IndexFunc(from, func(c candidate) bool { return c.Rollup == f.Rollup })]
		found = append(found, &rolled{
			Fit: f, rollup: c.rollup, view: c.view, expired: c.expired,
			name: sqltree.RollupPrefix + "table" + strconv.Itoa(i),
		})
	}
	for _, c := range s.outliving {
		if !slices.ContainsFunc(found, func(m *rolled) bool { return m.expired == c.expired }) {
			return nil, errUnreadable(c.view)
		}
	}
	return found, nil
}

func errUnreadable(view string) error {
	return refusal.Errorf(refusal.Unsupported,
		"view %s cannot be read with the totals of its expired rows here; select from it in a WITH query", view)
}

// needsRows reports whether the query still reads a table itself.
func (s *snapshot) needsRows(t *schema.Table) bool {
	mentions, spared := s.query.tree.Mentions(t.Name), s.readsChanges(t)
	if s.behindMetrics(t) {
		mentions += s.query.tree.Mentions(schema.MetricsName)
	}
	for _, m := range s.rolled {
		if m.Table == t {
			mentions--
		}
		spared = spared || m.Table == t || m.expired == t
	}
	return !spared || mentions > 0 || len(s.reported) > 0
}

func (s *snapshot) rollupEdits() (edits []sqltree.Edit, _ error) {
	for _, m := range s.rolled {
		more, err := m.Edits(s.session, m.name)
		if err != nil {
			return nil, err
		}
		edits = append(edits, more...)
	}
	return edits, nil
}

// planRollups has the query read those that it fits.
func (r *Runner) planRollups(ctx context.Context, a *Answer) error {
	s := &a.snapshot
	all, err := r.candidates(ctx, s, s.plan != nil && !a.request.unrolled)
	if len(all) > 0 {
		s.rolled, err = r.fitRollups(ctx, s, a.request, all)
	}
	if len(s.rolled) == 0 {
		return err
	}
	a.Stats.Rollups = s.rollupViews()
	s.unread = sync.OnceValues(func() (scans []scan, _ error) {
		for _, t := range s.tables {
			if !s.needsRows(t) {
				planned, err := s.scan(ctx, s.want(ctx, t), &Stats{})
				if err != nil {
					return nil, err
				}
				scans = append(scans, scan{Scan: planned, table: t})
			}
		}
		return scans, nil
	})
	return nil
}

// refusesRollups reports whether the engine may take a query once it reads only those that it has to.
func (a *Answer) refusesRollups(err error) bool {
	return engine.Unbound(err) && len(a.snapshot.rolled) > 0 && !a.request.unrolled
}

// probing is a report's session. A table that the query has no rows of is bound only if a probe may read it,
// which has all its files verified, and in a cluster fetched.
type probing struct {
	*engine.Session
	s     *snapshot
	bound bool
}

func (p *probing) Scan(sql string, params []schema.Value, visit func(page []schema.Vector) bool) error {
	reads := func(t *schema.Table) bool {
		return !p.s.needsRows(t) && (mayRead(sql, t) || p.s.behindMetrics(t))
	}
	if !p.bound && slices.ContainsFunc(p.s.tables, reads) {
		scans, err := p.s.unread()
		whole := *p.s
		whole.scans = slices.Concat(p.s.scans, scans)
		if err := cmp.Or(err, whole.bind(p.Session, p.s.query.tree.UsesSeq)); err != nil {
			return err
		}
		p.bound = true
	}
	return p.Session.Scan(sql, params, visit)
}

// mayRead reports whether some SQL has a table's name.
func mayRead(sql string, t *schema.Table) bool {
	return strings.Contains(schema.FoldCase(sql), strings.ReplaceAll(schema.FoldCase(t.Name), `"`, `""`))
}

// scansOf returns those by which the query reads a table's rows.
func (s *snapshot) scansOf(t *schema.Table) []scan {
	all := slices.Clone(s.scans)
	for _, m := range s.rolled {
		all = append(all, m.rest, m.edges, m.totals)
	}
	return slices.DeleteFunc(all, func(sc scan) bool { return sc.table != t })
}

// rollupNotes says for EXPLAIN what the rollups spare the query.
func (s *snapshot) rollupNotes() (notes []string) {
	for _, m := range s.rolled {
		note := fmt.Sprintf("Table %s is read through the materialized view %s.", m.Named.Name, m.view)
		if m.groups > 0 {
			note += fmt.Sprintf(" Its totals stand for %d rows, in %d groups.", m.summed, m.groups)
		}
		if m.missing > 0 {
			note += fmt.Sprintf(" %d rows are in files that have no totals yet.", m.missing)
		}
		if m.expired != nil {
			note += " The totals of its expired rows come from " + m.expired.Name + "."
		}
		notes = append(notes, note)
	}
	return notes
}

// rollupViews returns the names of the views whose rollups the query reads.
func (s *snapshot) rollupViews() []string {
	names := map[string]bool{}
	for _, m := range s.rolled {
		names[m.view] = true
	}
	return slices.Sorted(maps.Keys(names))
}
