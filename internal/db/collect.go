package db

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// An upload may make the tables and the columns that its rows need, which are committed with them.
// Of uploads that race to do so the sequencer takes one. The others are filled again, and then find what they need.

// eagerTries is how often an upload is filled before it takes turns with the others that keep losing.
const eagerTries = 2

// Collect commits the upload that fill makes. It starts anew whenever another upload has got in its way,
// so fill must be repeatable.
func (db *DB) Collect(ctx context.Context, options UploadOptions, fill func(*Upload) error) (Receipt, error) {
	for try := 1; ; try++ {
		receipt, err := db.collectOnce(ctx, options, fill)
		if !errors.Is(err, storage.ErrRedefined) && !errors.Is(err, storage.ErrOvertaken) {
			return receipt, err
		}
		if try == eagerTries {
			if db.redoing.Acquire(ctx, 1) != nil {
				return Receipt{}, context.Cause(ctx)
			}
			defer db.redoing.Release(1)
		}
		if err := errors.Join(context.Cause(ctx), db.CatchUp(ctx)); err != nil {
			return Receipt{}, err
		}
	}
}

func (db *DB) collectOnce(ctx context.Context, options UploadOptions, fill func(*Upload) error) (Receipt, error) {
	u, err := db.NewUpload(options)
	if err != nil {
		return Receipt{}, err
	}
	defer u.Close()
	switch err := fill(u); {
	case err != nil:
		return Receipt{}, err
	case u.isEmpty() && options.Batch == 0 && u.named == "":
		return db.unchanged(), nil
	case len(u.tables) == 0: // it is no heartbeat, only for a table that is not made yet
		u.options.Through = new(recency.Never)
	}
	if slices.ContainsFunc(u.tables, u.mustBeStored) {
		return Receipt{}, u.defineAlone(ctx)
	}
	if u.logs.recognisable() {
		if err := u.logs.remember(); err != nil {
			return Receipt{}, err
		}
	}
	return u.Commit(ctx)
}

// isEmpty reports whether the upload neither stores anything nor says anything of a source.
func (u *Upload) isEmpty() bool {
	return u.content.Rows+u.content.Rejected == 0 && len(u.vouches.claims) == 0 &&
		!slices.ContainsFunc(u.onceWriters, func(w *onceWriter) bool { return len(w.fresh) > 0 })
}

// mustBeStored reports whether a table's definition has to come just before the rows, and not with them.
// Rows are judged by time against stored definitions only, and a body is remembered with its tables' lasting ids.
func (u *Upload) mustBeStored(t *schema.Table) bool {
	return t.ByTime() && u.appenders[t.ID].widened || t.ID.Provisional() && u.logs.recognisable()
}

// defineAlone commits the definitions without the rows. It returns storage.ErrRedefined if that went well.
func (u *Upload) defineAlone(ctx context.Context) error {
	body := u.db.store.NewBody()
	defer body.Close() //nolint:errcheck // an empty one has no spool
	alone := storage.Upload{Body: body, Definitions: u.draft.definitions, Audit: u.definitionEntries()}
	if _, err := u.db.store.Commit(ctx, alone); err != nil {
		return err
	}
	return storage.ErrRedefined
}

// ErrUnmade is in the error for a table or a column that an upload cannot make.
// Only the rows that need it are lost to it, and the upload can go on.
var ErrUnmade = errors.New("cannot be made")

func unmade(what, name string, cause error) error {
	return refusal.Errorf(refusal.BadRequest, "%s %s %w: %w", what, refusal.Excerpt(name), ErrUnmade, cause)
}

// costsOnlyItsRows reports whether Make has refused a table for good, so that its rows can be set aside.
func (u *Upload) costsOnlyItsRows(err error) bool {
	return errors.Is(err, ErrUnmade) || err != nil && u.options.Quarantine && refusal.CodeOf(err) == refusal.Denied
}

// Make is Table, but makes the table if there is none of its name. One that is there may have any other columns.
func (u *Upload) Make(t *schema.Table) (*Appender, error) {
	if u.has(t.Name) {
		return u.Table(t.Name)
	}
	if err := u.db.checkOwnName(t.Name); err != nil {
		return nil, err
	}
	if err := errors.Join(t.Validate(), u.db.checkNoView(t.Name), u.checkRoomForTable()); err != nil {
		return nil, unmade("table", t.Name, err)
	}
	t = u.draft.provisional(t)
	a, err := u.appender(t)
	if err == nil {
		u.draft.replace(nil, t)
	}
	return a, err
}

func (u *Upload) has(table string) bool {
	return u.draft.byName[schema.FoldCase(table)] != nil || u.db.exists(table)
}

var unfitInTableName = strings.NewReplacer(".", "_", "/", "_", `\`, "_")

// TableName returns that of the table for another database's measurement or index.
func TableName(name string) string { return strings.TrimLeft(unfitInTableName.Replace(name), "_") }

// checkRoomForTable keeps half of the limit on tables for those that are made by hand.
func (u *Upload) checkRoomForTable() error {
	if u.storedCount == 0 {
		u.storedCount = countUserTables(u.db.whole.Tables().All())
	}
	if limit := u.db.limits.Tables / 2; u.storedCount+int(u.draft.created) >= limit {
		return fmt.Errorf("uploads make tables only while there are fewer than %d; create it, or drop some", limit)
	}
	return nil
}

// maxNewColumns bounds an upload's work, since each column copies its table's definition.
const maxNewColumns = 20_000

// Column returns the number of the table's column of that name, whose type may be another. If there is none it adds c,
// and later rows need a value for it too.
func (a *Appender) Column(c schema.Column) (int, error) {
	u, old := a.upload, a.table
	if column := old.Find(c.Name); column != schema.None {
		return column, nil
	}
	switch source := u.options.By.Source; {
	case old.IsSystem(), holdsMetrics(old):
		return schema.None, unmade("column", c.Name, fmt.Errorf("%s is the system's", old.Name))
	case source != "" && !old.Admits(source):
		return schema.None, unmade("column", c.Name, fmt.Errorf("source %q may not write to %s", source, old.Name))
	case len(old.Columns) == schema.MaxColumns:
		return schema.None, unmade("column", c.Name,
			fmt.Errorf("table %s has %d, which is the limit", old.Name, schema.MaxColumns))
	}
	t := old.Clone()
	t.Columns = append(t.Columns, schema.Column{Name: c.Name, Type: c.Type})
	if err := t.Validate(); err != nil {
		return schema.None, unmade("column", c.Name, err)
	}
	if u.newColumns++; u.newColumns > maxNewColumns {
		return schema.None, refusal.Errorf(refusal.TooLarge, "a request adds at most %d columns; send smaller batches",
			maxNewColumns)
	}
	// The rows so far are stored as they are, as if they had come before the column.
	if err := u.flush(); err != nil {
		return schema.None, err
	}
	u.draft.replace(old, t)
	u.vouches.redefine(old, t)
	u.tables[slices.Index(u.tables, old)] = t
	a.table, a.decoder, a.widened = t, u.newDecoder(t), true
	return len(old.Columns), nil
}

// holdsMetrics reports whether it is a table of theirs, which a measurement or an index may happen to be named for.
func holdsMetrics(t *schema.Table) bool {
	theirs := []*schema.Table{schema.Samples, schema.Series, schema.MetricMetadata}
	return slices.ContainsFunc(theirs, func(own *schema.Table) bool { return t.Name == own.Name && t.Extends(own) })
}

// Offer is Column for a value that _extra can take instead. It returns schema.None if there can be no such column,
// and keeps a table's last for _extra.
func (a *Appender) Offer(c schema.Column) (int, error) {
	t := a.table
	if len(t.Columns) == schema.MaxColumns-1 && c.Name != schema.ExtraName && t.Find(schema.ExtraName) == schema.None {
		return t.Find(c.Name), nil
	}
	column, err := a.Column(c)
	if errors.Is(err, ErrUnmade) {
		return schema.None, nil
	}
	return column, err
}

// storedTables returns those that its rows are for and that were there before it, as they were then.
func (u *Upload) storedTables() []*schema.Table {
	if len(u.draft.definitions) == 0 {
		return u.tables
	}
	tables := slices.Clone(u.tables)
	for _, d := range u.draft.alterations() {
		tables[slices.Index(tables, d.New)] = d.Old
	}
	return slices.DeleteFunc(tables, func(t *schema.Table) bool { return t.ID.Provisional() })
}
