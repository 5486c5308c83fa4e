package db

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// checkStored refuses a definition that the stored rows of old do not fit.
func (db *DB) checkStored(ctx context.Context, old, t *schema.Table) error {
	if err := db.endExpiries(ctx, old, t); err != nil {
		return err
	}
	// The relevance analysis relies on constraints for all rows, not only for new ones.
	for _, constraint := range addedConstraints(old, t) {
		request := query.Request{Derived: true, Report: noReport}
		broken := constraint.Not().SQL(func(r schema.Ref) string {
			return schema.QuoteName(t.Columns[r.Column].Name)
		}, schema.Parameters(&request.Params))
		request.SQL = fmt.Sprintf("SELECT 1 FROM %s WHERE %s LIMIT 1",
			rowsAs(t, old, schema.QuoteName(old.Name), nil), broken)
		answer, err := db.queries.Run(ctx, request)
		if err != nil {
			return err
		}
		found, err := answer.Next(), answer.Err()
		answer.Close()
		if found {
			kind := refusal.UnsatisfiedCheck
			if constraint.Op == schema.NotNull {
				kind = refusal.UnsatisfiedNotNull
			}
			return refusal.Errorf(kind, "table %s holds rows that do not satisfy %s", t.Name, t.CheckSQL(constraint))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func addedConstraints(old, t *schema.Table) (added []schema.Predicate) {
	for _, check := range t.Checks {
		same := func(earlier schema.Predicate) bool { return t.CheckSQL(earlier) == t.CheckSQL(check) }
		if !slices.ContainsFunc(old.Checks, same) {
			added = append(added, check)
		}
	}
	if t.Sources != old.Sources && t.Sources != "" {
		added = append(added, schema.Against(schema.Ref{Column: t.Source}, schema.Like, schema.TextValue(t.Sources)))
	}
	for i, c := range t.Visible() {
		if c.NotNull && (i >= len(old.Columns) || old.Nullable(i)) {
			added = append(added, schema.Predicate{Op: schema.NotNull, Column: schema.Ref{Column: i}})
		}
	}
	return added
}

// rowsAs returns an item of FROM with the columns of t, given one with those of an earlier definition.
// using has expressions that take the place of some.
func rowsAs(t, old *schema.Table, from string, using map[int]string) string {
	var items []string
	for i, c := range t.Visible() {
		value := c.UnstoredSQL()
		if expression, given := using[i]; given {
			value = "(" + expression + "\n)"
		} else if i < len(old.Columns) {
			value = schema.QuoteName(old.Name) + "." + schema.QuoteName(old.Columns[i].Name)
		}
		items = append(items, value+" AS "+schema.QuoteName(c.Name))
	}
	return fmt.Sprintf("(SELECT %s FROM %s AS %s)", strings.Join(items, ", "), from, schema.QuoteName(old.Name))
}

// endExpiries has those carried out that go by a column which t drops. Their rows would otherwise come back.
func (db *DB) endExpiries(ctx context.Context, old, t *schema.Table) error {
	drops := func(column int) bool { return t.Columns[column].Dropped && !old.Columns[column].Dropped }
	if next := old.ExpiryAt(db.Now()); old.LeastRetention() > 0 { // which could come at any moment
		if i := slices.IndexFunc(next.Columns(), drops); i >= 0 {
			return refusal.Errorf(refusal.DependedOn, "column %q cannot be dropped until retain has been taken away, "+
				"by a statement of its own", old.Columns[next.Columns()[i]].Name)
		}
	}
	v := db.store.Snapshot()
	pending := slices.ContainsFunc(v.Expiries(old, v.Head()), func(e schema.Expiry) bool {
		return e.Before != schema.Everything && slices.ContainsFunc(e.Columns(), drops)
	})
	if v.Release(); !pending {
		return nil
	}
	return db.Pipeline().Fold(ctx, []*schema.Table{old})
}

// renames reports whether a definition takes a name from the table or from one of its columns.
func renames(d storage.Definition) bool {
	return d.Old != nil && d.New != nil && (d.Old.Name != d.New.Name ||
		!slices.EqualFunc(d.Old.Columns, d.New.Columns[:len(d.Old.Columns)], func(a, b schema.Column) bool {
			return a.Name == b.Name
		}))
}

// touchesRejects reports whether the rejects may have names that the draft changes.
func (d *draft) touchesRejects() bool { return slices.ContainsFunc(d.definitions, renames) }

// carryRejects has the rejects of the tables follow their names and those of their columns, so that they
// still count in reports, and can be retried.
func (tx *Transaction) carryRejects(ctx context.Context) error {
	u, byName, affected := tx.upload, map[string]storage.Definition{}, false
	u.rejectCounts, u.replaces = nil, nil
	for _, d := range tx.draft.definitions {
		if renames(d) {
			byName[schema.FoldCase(d.Old.Name)] = d
		}
	}
	for name := range tx.db.Rejected() {
		affected = affected || byName[name].Old != nil
	}
	if !affected {
		return nil
	}
	read, err := tx.db.readRejects(ctx, allRejects, func(row []schema.Value, _ bool) error {
		if d, found := byName[schema.FoldCase(string(row[schema.RejectTable].Bytes))]; found {
			renameIn(row, d)
		}
		return u.addReject(row)
	})
	if err != nil {
		return err
	}
	u.replaces = new(read.Sources().Rejected())
	return u.flush()
}

// renameIn gives a reject the names of a new definition, and takes out the fields of the columns that it drops.
func renameIn(reject []schema.Value, d storage.Definition) {
	reject[schema.RejectTable] = schema.TextValue(d.New.Name)
	follow := func(name string) (_ string, kept bool) {
		column := format.FindColumn(d.Old, name)
		if column == schema.None {
			return name, true
		}
		return d.New.Columns[column].Name, !d.New.Columns[column].Dropped
	}
	name, kept := follow(string(reject[schema.RejectColumn].Bytes))
	if kept && name != "" {
		reject[schema.RejectColumn] = schema.TextValue(name)
	}
	fields, members := json.NewDecoder(strings.NewReader(string(reject[schema.RejectFields].Bytes))), []byte{}
	if start, _ := fields.Token(); start != json.Delim('{') {
		return
	}
	for fields.More() {
		var value json.RawMessage
		token, _ := fields.Token()
		if fields.Decode(&value) != nil {
			return
		}
		if name, kept := follow(fmt.Sprint(token)); kept {
			members = append(format.AppendName(members, name), value...)
		}
	}
	reject[schema.RejectFields].Bytes = fmt.Appendf(nil, "{%s}", members[min(1, len(members)):])
}
