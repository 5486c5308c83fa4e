package query

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hitherto-db/hitherto/internal/base/cache"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
	"github.com/hitherto-db/hitherto/internal/storage/partials"
)

// A materialized view is a plain one with a rollup: partial aggregates for each of its table's files.
// A query that fits a rollup merges those of its snapshot's files with the aggregates of whatever rows are left.
// So it needs no refresh, and its answer and its report are those that the table would have given.

const maxRollups = 2048

// rollups is what a runner knows of them.
type rollups struct {
	// views has the folded names of the materialized ones, in order.
	views    atomic.Pointer[[]string]
	compiled cache.LRU[string, *rollup]

	mu        sync.Mutex
	functions engine.Functions
}

func newRollups() *rollups {
	all := &rollups{compiled: cache.New[string, *rollup](maxRollups)}
	all.views.Store(new([]string))
	return all
}

// rollup is that of one view, for one definition of its tables.
type rollup struct {
	*sqltree.Rollup
	// stored has a column for each part, and then one for the number of the row group.
	stored partials.Rollup
	// types has the engine's for each part, which the stored ones can hold.
	types []string
	// zoneless is set if its parts mean the same in every zone.
	zoneless bool
	// tables has those that the view's names stood for.
	tables []*schema.Table
}

// SetMaterialized gives the folded names of the views that have rollups. Call it before SetViews.
func (r *Runner) SetMaterialized(names []string) { r.rollups.views.Store(&names) }

func (all *rollups) engineFunctions(session *engine.Session) (_ sqltree.Functions, version string, err error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.functions.Version == "" {
		if all.functions, err = session.Functions(); err != nil {
			all.functions.Version = ""
		}
	}
	f := all.functions
	return sqltree.Functions{Aggregates: f.Aggregates, Volatile: f.Volatile}, f.Version, err
}

// expiredTable returns that of a materialized view, or nil if its totals do not outlive their rows.
func (s *snapshot) expiredTable(view string) *schema.Table {
	t := s.storedTable(schema.ExpiredTable(view))
	_, has := slices.BinarySearch(s.materialized, view)
	if !has || t == nil || t.Outlives == "" {
		return nil
	}
	return t
}

// rollupOf returns a view's, as a snapshot has its tables.
func (r *Runner) rollupOf(ctx context.Context, s *snapshot, sql string, outlives bool) (*rollup, error) {
	p, err := r.parsed.get(s.session, sql)
	if err != nil {
		return nil, err
	}
	key, tables := fmt.Sprint(outlives, sql), []*schema.Table(nil)
	for _, name := range p.tree.Tables {
		t := s.lookup(name)
		if t != nil && t.Parts != nil {
			t = t.Parts.Samples
		}
		tables = append(tables, t)
	}
	known, ok := r.rollups.compiled.Get(key)
	if ok && slices.Equal(known.tables, tables) {
		return known, nil
	}
	made, err := r.compileRollup(ctx, s, p, outlives)
	if err == nil {
		made.tables = tables
		r.rollups.compiled.Add(key, made)
	}
	return made, err
}

func (r *Runner) compileRollup(ctx context.Context, s *snapshot, p parsed, outlives bool) (*rollup, error) {
	session, err := r.engine.Session(engine.OutOfTurn(ctx)) // views are in UTC
	if err != nil {
		return nil, err
	}
	defer session.Close()
	functions, version, err := r.rollups.engineFunctions(session)
	if err != nil {
		return nil, err
	}
	made := &rollup{}
	made.Rollup, err = p.tree.Rollup(sqltree.RollupOptions{
		Environment: sqltree.Environment{Table: s.lookup}, Functions: functions, Planner: session, ByTime: outlives,
	})
	if err != nil {
		return nil, err
	}
	none := reading{scan: noRows(made.Table), session: session}.sql()
	if err := made.describe(session, none); err != nil {
		return nil, err
	}
	made.identify(version)
	made.zoneless, err = made.isZoneless(session, none)
	return made, err
}

// aggregating returns the query that makes some parts from rows.
func (r *rollup) aggregating(items []string, rows string) string {
	// The engine takes 0.0 and -0.0 for one group, but a query can tell them apart.
	var signs []string
	for i, t := range r.types {
		if i < r.Keys && (t == "DOUBLE" || t == "FLOAT") {
			signs = append(signs, "signbit("+r.Parts[i].SQL+")")
		}
	}
	const name = sqltree.RollupPrefix + "signs"
	if signs != nil {
		items = append(slices.Clip(items), "["+strings.Join(signs, ", ")+"] AS "+name)
	}
	sql := selecting(items, "("+rows+")", []string{r.Where}) + " GROUP BY ALL HAVING count(*) > 0"
	if signs != nil {
		return "SELECT * EXCLUDE (" + name + ") FROM (" + sql + ")"
	}
	return sql
}

func (r *rollup) partsSQL() (items []string) {
	for _, part := range r.Parts {
		items = append(items, part.SQL)
	}
	return items
}

// widerTypes has one of ours for each of the engine's that goes into it and comes back whole.
var widerTypes = map[string]string{
	"TINYINT": "BIGINT", "SMALLINT": "BIGINT", "INTEGER": "BIGINT", "UTINYINT": "BIGINT", "USMALLINT": "BIGINT",
	"UINTEGER": "BIGINT", "UBIGINT": "DECIMAL(38,0)", "HUGEINT": "DECIMAL(38,0)", "FLOAT": "DOUBLE",
	"VARCHAR": "TEXT", "BLOB": "BYTEA", "TIMESTAMP WITH TIME ZONE": "TIMESTAMPTZ", "TIMESTAMP": "TIMESTAMPTZ",
}

// describe finds the types of the parts.
func (r *rollup) describe(session *engine.Session, none string) error {
	columns, err := session.DescribeExactly(r.aggregating(r.partsSQL(), none))
	if engine.Unbound(err) {
		return refusal.Errorf(refusal.Unsupported, "the view cannot be materialized: only numbers can be added up, "+
			"averaged, or given approximate quantiles")
	} else if err != nil {
		return err
	}
	layout := schema.NewTable("")
	for i, c := range columns {
		name, isList := strings.CutSuffix(c.Type, "[]")
		wider := widerTypes[name]
		if wider != "" && (!isList || name != "TIMESTAMP") {
			name = wider + c.Type[len(name):]
		} else {
			name = c.Type
		}
		t, ok := schema.ParseType(name)
		if !ok {
			return refusal.Errorf(refusal.Unsupported,
				"the view cannot be materialized: %s is %s, which no table can hold; cast it", r.Parts[i].SQL, c.Type)
		}
		r.types = append(r.types, c.Type)
		layout.Columns = append(layout.Columns, schema.Column{Name: r.Parts[i].Name, Type: t})
	}
	layout.Columns = append(layout.Columns, schema.Column{Name: sqltree.RollupPrefix + "group", Type: schema.BigInt})
	r.stored.Layout = layout
	return nil
}

// storing returns the SQL of the parts as they are stored, in UTC.
func (r *rollup) storing() (items []string) {
	for i, part := range r.Parts {
		items = append(items, fmt.Sprintf("(%s)::%s", part.SQL, r.stored.Layout.Columns[i].Type))
	}
	return items
}

// restored returns the SQL of a part, from a column that stores it.
func (r *rollup) restored(place int, column string) string {
	if r.types[place] == "TIMESTAMP" {
		return "make_timestamp(epoch_us(" + schema.QuoteName(column) + "))"
	}
	return schema.QuoteName(column) + "::" + r.types[place]
}

// identify gives the rollup an ID that follows from all on which a file's partials depend.
func (r *rollup) identify(engineVersion string) {
	text := r.aggregating(r.storing(), engineVersion)
	folded := schema.FoldCase(text)
	for i, c := range r.Table.Visible() {
		if strings.Contains(folded, schema.FoldCase(strings.ReplaceAll(c.Name, `"`, `""`))) {
			text += fmt.Sprint("\x00", c.Name, i, c.UnstoredSQL())
		}
	}
	sum := sha256.Sum256([]byte(text))
	r.stored.ID = hex.EncodeToString(sum[:12])
}

func (r *rollup) isZoneless(session *engine.Session, none string) (bool, error) {
	items := r.partsSQL()
	if r.Width > 0 {
		items[0] = schema.QuoteName(r.Parts[0].Name)
	}
	part, err := sqltree.ZonedPartOf(session, r.aggregating(items, none))
	return part == "", err
}

// expiredColumns returns the definition of a table for the totals of the rows that have expired, but for its name.
func (r *rollup) expiredColumns() *schema.Table {
	t := schema.NewTable("", slices.Clone(r.stored.Layout.Columns[:len(r.Parts)])...)
	t.Outlives, t.Time = r.Table.Name, 0
	for i, part := range r.Parts {
		name := strings.NewReplacer("hitherto_", "", "count_star()", "count(*)").Replace(part.SQL)
		if part.Column == r.Table.Source && part.Column != schema.None {
			t.Source = i
		}
		if part.Column == schema.None && schema.CheckName("column", name) == nil && t.Find(name) == schema.None {
			t.Columns[i].Name = name
		}
	}
	return t
}

// checkExpired refuses a table that cannot be that.
func (r *rollup) checkExpired(t *schema.Table) error {
	want := r.expiredColumns()
	sameType := func(a, b schema.Column) bool { return a.Type == b.Type && !a.Dropped }
	if !slices.EqualFunc(t.Columns, want.Columns, sameType) || t.Keyed() || t.Time != want.Time ||
		schema.FoldCase(t.Outlives) != schema.FoldCase(want.Outlives) {
		return refusal.Errorf(refusal.Conflict, "table %s does not have the totals of its view; drop both", t.Name)
	}
	return nil
}

// CheckRollup says why a view with some query cannot be materialized, if it cannot. If its totals are to outlive
// their rows, it returns the table for those, with no name.
func (r *Runner) CheckRollup(ctx context.Context, request Request, outlives bool) (*schema.Table, error) {
	session, err := r.session(ctx, Request{})
	if err != nil {
		return nil, err
	}
	s := r.newSnapshot(session, request.Private)
	defer s.close()
	made, err := r.rollupOf(ctx, &s, request.SQL, outlives)
	switch {
	case err != nil || !outlives:
		return nil, err
	case made.Table.Time == schema.None:
		return nil, refusal.Errorf(refusal.BadSQL,
			"retain needs table %s to have the time option, which says how old its rows are", made.Table.Name)
	}
	return made.expiredColumns(), nil
}
