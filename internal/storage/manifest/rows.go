package manifest

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// Load reads the manifest. It also returns the last seq given to MarkClosed.
func (c *Catalog) Load(ctx context.Context) (m *Manifest, closedAt schema.Seq, err error) {
	m = &Manifest{Runs: map[schema.TableID][]Run{}}
	err = c.transactAs(ctx, c.reading, func(tx *transaction) {
		tx.each("SELECT commits, sorted, closed_at FROM progress", nil, &m.Commits, &m.Sorted, &closedAt)
		m.Tables, m.Gaps = loadTables(tx), loadGaps(tx)
		loadRuns(tx, m.Runs)
	})
	return m, closedAt, err
}

func loadTables(tx *transaction) schema.Tables {
	var (
		tables     []*schema.Table
		id         schema.TableID
		version    schema.Seq
		definition string
	)
	tx.each("SELECT id, version, definition FROM tables", func() error {
		t, err := statement.ParseTable(definition, id, version)
		if err == nil {
			tables = append(tables, t)
		}
		return err
	}, &id, &version, &definition)
	return schema.NewTables(tables...)
}

func loadRuns(tx *transaction, runs map[schema.TableID][]Run) {
	var r Run
	var since int64
	tx.each("SELECT table_id, after_seq, through_seq, stage, level, since_us, sort_order, "+
		"expiries, past FROM runs ORDER BY through_seq", func() error {
		r.Since = time.UnixMicro(since)
		runs[r.Table] = append(runs[r.Table], r)
		return nil
	}, &r.Table, &r.After, &r.Through, &r.Stage, &r.Level, &since, asJSON(&r.Order), asJSON(&r.Expiries),
		asJSON(&r.Past))

	var f tablefile.File
	tx.each(`SELECT table_id, through_seq, name, row_count, bytes, raw_bytes,
		checksum, column_count, min_key, max_key, times, traits
		FROM files ORDER BY position`, func() error {
		i := slices.IndexFunc(runs[r.Table], func(run Run) bool { return run.Through == r.Through })
		if i < 0 || f.Traits.Past != nil && runs[r.Table][i].Past == nil {
			return fmt.Errorf("file %s belongs to no run", f.Name)
		}
		if run := &runs[r.Table][i]; f.Traits.Past == nil {
			run.Files = append(run.Files, f)
		} else {
			run.Past.Files = append(run.Past.Files, f)
		}
		return nil
	}, &r.Table, &r.Through, &f.Name, &f.Rows, &f.Bytes, &f.RawBytes, &f.Checksum, &f.Columns, asJSON(&f.Min),
		asJSON(&f.Max), asJSON(&f.Times), asJSON(&f.Traits))
}

// Commit stores a change that base.Apply has accepted. It refuses if the catalog has
// moved on from base, as when a commit reached the disk although it reported an error.
func (c *Catalog) Commit(ctx context.Context, base *Manifest, change Change) error {
	return c.CommitWith(ctx, base, change, func(*sql.Tx) error { return nil })
}

// CommitWith is Commit, with more statements in its transaction.
func (c *Catalog) CommitWith(ctx context.Context, base *Manifest, change Change, also func(*sql.Tx) error) error {
	return c.transact(ctx, func(tx *transaction) {
		var commits int64
		tx.each("UPDATE progress SET commits = commits + 1 RETURNING commits", nil, &commits)
		if tx.err == nil && commits != base.Commits+1 {
			tx.err = errors.New(
				"it holds a commit that this process does not know of; if that goes on, restart the server")
		} else if tx.err == nil {
			tx.err = also(tx.tx)
		}
		for _, r := range change.Remove {
			tx.exec("DELETE FROM runs WHERE table_id = $1 AND through_seq = $2", r.Table, r.Through)
		}
		for _, r := range change.Add {
			tx.exec("INSERT INTO runs VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
				r.Table, r.After, r.Through, r.Stage, r.Level, r.Since.UnixMicro(), asJSON(&r.Order),
				asJSON(&r.Expiries), asJSON(r.Past.withoutFiles()))
			for i, f := range AllFiles([]Run{r}) {
				tx.exec("INSERT INTO files VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)",
					r.Table, r.Through, i, f.Name, f.Rows, f.Bytes, f.RawBytes, f.Checksum, f.Columns, asJSON(&f.Min),
					asJSON(&f.Max), asJSON(&f.Times), asJSON(&f.Traits))
			}
		}
		for _, g := range change.Gaps {
			tx.exec("INSERT INTO gaps VALUES ($1, $2)", g.Backup, g.Restore)
		}
		if change.Sorted == 0 {
			return
		}
		tx.exec("UPDATE progress SET sorted = $1", change.Sorted)
		tx.exec("DELETE FROM tables")
		for _, t := range change.Tables.All() {
			if !t.IsSystem() {
				tx.exec("INSERT INTO tables VALUES ($1, $2, $3)", t.ID, t.Version, t.StoredSQL())
			}
		}
		tx.exec("DELETE FROM runs WHERE table_id > 0 AND table_id NOT IN (SELECT id FROM tables)")
	})
}

// MarkClosed records the last upload at a clean shutdown. If the log later
// falls short of it, its tail was not torn by a crash but damaged.
func (c *Catalog) MarkClosed(ctx context.Context, head schema.Seq) error {
	return c.transact(ctx, func(tx *transaction) {
		tx.exec("UPDATE progress SET closed_at = $1 WHERE closed_at <> $1", head)
	})
}

// jsonColumn stores a value as JSON text.
type jsonColumn[T any] struct{ value *T }

func asJSON[T any](value *T) jsonColumn[T] { return jsonColumn[T]{value} }

func (c jsonColumn[T]) Value() (driver.Value, error) {
	text, err := json.Marshal(c.value)
	return string(text), err
}

func (c jsonColumn[T]) Scan(src any) error {
	// Decoding into the old value would write over slices that were handed on.
	var fresh T
	text, _ := src.(string)
	err := json.Unmarshal([]byte(text), &fresh)
	*c.value = fresh
	return err
}
