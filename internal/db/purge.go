package db

import (
	"context"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Purged says what a purge has done.
type Purged struct {
	// Seq is the upload before which all that was deleted is gone.
	Seq schema.Seq
	// Rejects counts those of the table that have lost their contents, and Strays the ones that name no table.
	Rejects, Strays int64
	// Outliving names the tables that have totals of its expired rows.
	Outliving []string
}

// purgedError stands for a reject's own, which may quote a value.
const purgedError = "the record was purged"

var rejectRecord = schema.Rejects.Find("record")

// Purge returns once no file has a row that was deleted from a table, or replaced in it, or a column that it has
// dropped. With dropped, there must be no table of that name any more.
func (db *DB) Purge(ctx context.Context, table string, dropped bool) (p Purged, _ error) {
	if err := db.CatchUp(ctx); err != nil {
		return p, err
	}
	switch t := db.Tables().ByName(table); {
	case t == nil && !dropped:
		return p, db.errNotPurgeable(table)
	case t != nil && dropped:
		return p, refusal.Errorf(refusal.BadRequest, "table %s has not been dropped", t.Name)
	case t != nil && t.IsSystem():
		return p, refusal.Errorf(refusal.BadRequest, "%s cannot be purged", t.Name)
	case t != nil:
		table = t.Name
	}
	if err := schema.CheckName("table", table); err != nil {
		return p, refusal.Errorf(refusal.BadRequest, "%w", err)
	}
	// Nobody can tell which rejects a DELETE would have chosen. They stay, so that reports still count them as missing.
	receipt, err := db.rewriteRejects(ctx, nil, func(ctx context.Context, u *Upload) (*query.Answer, error) {
		p = Purged{}
		u.options.By.Name = access.From(ctx).Name
		u.audit("PURGE", table)
		return db.readRejects(ctx, allRejects, func(row []schema.Value, _ bool) error {
			switch name := string(row[schema.RejectTable].Bytes); {
			case row[rejectRecord].IsNull() && row[schema.RejectFields].IsNull():
			case name == "":
				p.Strays++
			case schema.FoldCase(name) == schema.FoldCase(table):
				row = purged(row)
				p.Rejects++
			}
			return u.addReject(row)
		})
	})
	if p.Seq = receipt.Seq; err != nil {
		return p, err
	}
	for _, t := range db.Tables().Outliving(schema.NewTable(table)) {
		p.Outliving = append(p.Outliving, t.Name)
	}
	return p, db.store.Purge(ctx, table, func(ctx context.Context) error { return db.queries.Publish(ctx, 0) })
}

// errNotPurgeable suggests --dropped only where that could not leave the rows in a table which is still there.
func (db *DB) errNotPurgeable(name string) error {
	advice := "if it was dropped, add --dropped"
	for _, t := range db.Tables().All() {
		if schema.FoldCase(t.FirstName) == schema.FoldCase(name) && name != "" {
			advice = "purge " + t.Name + ", as it is now called"
		}
	}
	if db.isView(name) || db.metricsView(name) != nil {
		advice = "purge the tables that it reads"
	}
	return refusal.Errorf(refusal.NotFound, "%w; %s", db.errNoTable(name), advice)
}

func purged(reject []schema.Value) []schema.Value {
	reject = slices.Clone(reject)
	for _, column := range []int{schema.RejectColumn, rejectRecord, schema.RejectFields} {
		reject[column] = schema.Value{}
	}
	reject[schema.RejectError] = schema.TextValue(purgedError)
	return reject
}
