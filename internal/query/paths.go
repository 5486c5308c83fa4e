package query

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// suppliers has, for each type that a query may want of a path, the kinds of stored values
// that give just what the document would.
var suppliers = map[sqltree.Wanted][]tablefile.Kind{
	sqltree.WantsText:    {tablefile.Texts, tablefile.Booleans, tablefile.Int32s, tablefile.Int64s},
	sqltree.WantsBoolean: {tablefile.Booleans},
	sqltree.WantsInteger: {tablefile.Int32s},
	sqltree.WantsBigInt:  {tablefile.Int32s, tablefile.Int64s},
	sqltree.WantsDouble:  {tablefile.Int32s, tablefile.Int64s, tablefile.Numbers},
}

// storedColumn returns the name of a file's column for a path, or "" if it has none that will do.
func storedColumn(traits tablefile.Traits, p sqltree.HiddenPath) string {
	path := tablefile.PathTo(p.Column, p.Keys)
	if kind := traits.Paths[path]; slices.Contains(suppliers[p.Wanted], kind) {
		return path.Column(kind)
	}
	return ""
}

// pathItems returns the hidden columns, for rows of which the first few columns are present.
func (r reading) pathItems(traits tablefile.Traits, present int) (items []string) {
	for _, p := range r.paths {
		value, document := storedColumn(traits, p), schema.QuoteName(r.table.Columns[p.Column].Name)
		if p.Column >= present {
			document = r.table.Columns[p.Column].UnstoredSQL()
		}
		switch {
		case value != "":
			document = "NULL"
		case p.Document != "":
			value = "NULL"
		default:
			value = fmt.Sprintf("(%s ->> %s)", document, schema.QuoteText(`$."`+strings.Join(p.Keys, `"."`)+`"`))
		}
		items = append(items, fmt.Sprintf("%s::%s AS %s", value, p.Wanted.Type(), p.Value))
		if p.Document != "" {
			items = append(items, document+"::TEXT AS "+p.Document) // a cast to JSON would parse it
		}
	}
	return items
}

// planPaths has the query read JSON paths from the columns that files have for them, if there are any.
func (s *snapshot) planPaths() (err error) {
	hasPaths := func(f storage.ScanFile) bool { return len(f.Traits.Paths) > 0 }
	if !s.query.tree.UsesPaths || len(s.rolled) > 0 || s.metrics == nil &&
		!slices.ContainsFunc(s.scans, func(sc scan) bool { return slices.ContainsFunc(sc.Files, hasPaths) }) {
		return nil
	}
	s.paths, err = sqltree.WithPaths(s.session, s.sql, s.lookup, func(t *schema.Table, p sqltree.HiddenPath) bool {
		supplies := func(f storage.ScanFile) bool { return storedColumn(f.Traits, p) != "" }
		return t == s.metrics || slices.ContainsFunc(s.scans, func(sc scan) bool {
			return sc.table == t && slices.ContainsFunc(sc.Files, supplies)
		})
	})
	return err
}

// addViews adds the SQL of those that the query reads a table through. Each takes time to bind.
func (s *snapshot) addViews(views map[string]string, r reading) {
	mentions := s.query.tree.Mentions(r.table.Name)
	for _, view := range s.paths.Views {
		if view.Table == r.table {
			views[view.Name] = reading{r.scan, r.session, r.withSeq, view.Paths}.sql()
			mentions--
		}
	}
	if mentions > 0 || s.paths.Views == nil && !s.behindMetrics(r.table) {
		views[r.table.Name] = r.sql()
	}
}

// run starts the query: with its paths if the engine takes that, and otherwise as it was.
func (a *Answer) run(ctx context.Context) error {
	s := &a.snapshot
	if s.paths.Views != nil {
		err := a.runRewritten(ctx, s.paths.SQL, a.request.Params)
		if a.Stats.Paths = err == nil; !engine.Unbound(err) {
			return err
		}
	}
	if err := s.dropPaths(); err != nil {
		return err
	} else if len(s.rolled) > 0 {
		return a.runRewritten(ctx, s.sql, a.request.Params)
	}
	query := s.session.Query
	if s.plan != nil && slices.ContainsFunc(s.plan.Occurrences, func(o sqltree.Occurrence) bool { return !o.Free }) {
		query = s.session.QueryViews
	}
	rows, err := query(s.sql, a.request.Params)
	if err == nil {
		a.Rows, a.Columns = rows, rows.Columns
	} else if engine.Unbound(err) && s.sql != s.query.sql { // which is better told in the user's own words
		return cmp.Or(s.session.Check(s.query.sql, len(a.request.Params)), err)
	}
	return err
}

// dropPaths readies the session for the query as it was.
func (s *snapshot) dropPaths() error {
	if s.paths.Views == nil {
		return nil
	}
	s.paths = sqltree.PathQuery{}
	return s.bind(s.session, s.query.tree.UsesSeq)
}
