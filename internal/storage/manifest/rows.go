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

// Load reads the manifest, and verifies it. It also returns the last seq given to MarkClosed.
func (c *Catalog) Load(ctx context.Context) (m *Manifest, closedAt schema.Seq, err error) {
	m = &Manifest{Runs: map[schema.TableID][]Run{}}
	err = c.transactAs(ctx, c.reading, func(tx *transaction) {
		p := tx.progress("SELECT * FROM progress")
		m.Commits, m.Sorted, closedAt = p.commits, p.sorted, p.closedAt
		m.Tables, m.Gaps = loadTables(tx), loadGaps(tx)
		loadRuns(tx, m.Runs)
		tx.readDefinitions()
		if tx.err == nil && tx.sum+p.hash() != p.checksum {
			tx.err = errChecksum
		}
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
	tx.read("tables", "id", func() error {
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
	tx.read("runs", "through_seq", func() error {
		r.Since = time.UnixMicro(since)
		runs[r.Table] = append(runs[r.Table], r)
		return nil
	}, &r.Table, &r.After, &r.Through, &r.Stage, &r.Level, &since, asJSON(&r.Order), asJSON(&r.Expiries),
		asJSON(&r.Past))

	var f tablefile.File
	tx.read("files", "position", func() error {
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
	}, &r.Table, &r.Through, new(int), &f.Name, &f.Rows, &f.Bytes, &f.RawBytes, &f.Checksum, &f.Columns,
		asJSON(&f.Min), asJSON(&f.Max), asJSON(&f.Times), asJSON(&f.Traits))
}

// Commit stores a change that base.Apply has accepted. It refuses if the catalog has
// moved on from base, as when a commit reached the disk although it reported an error.
func (c *Catalog) Commit(ctx context.Context, base *Manifest, change Change) error {
	return c.CommitWith(ctx, base, change, func(*sql.Tx) error { return nil })
}

// CommitWith is Commit, with more statements in its transaction.
func (c *Catalog) CommitWith(ctx context.Context, base *Manifest, change Change, also func(*sql.Tx) error) error {
	return c.transact(ctx, func(tx *transaction) {
		next := tx.progress("UPDATE progress SET commits = commits + 1 RETURNING *")
		old := next
		old.commits--
		if tx.err == nil && old.commits != base.Commits {
			tx.err = errors.New(
				"it holds a commit that this process does not know of; if that goes on, restart the server")
		} else if tx.err == nil {
			tx.err = also(tx.tx)
		}
		for _, r := range change.Remove {
			tx.removeRun(r)
		}
		for _, r := range change.Add {
			tx.insertRun(r)
		}
		for _, g := range change.Gaps {
			tx.insert("gaps", g.Backup, g.Restore)
		}
		if change.Sorted > 0 {
			next.sorted = change.Sorted
			tx.replaceTables(change.Tables)
		}
		tx.seal(old, next)
	})
}

// removeRun counts the rows, since any that a damaged index had hidden would stay, with a good checksum.
func (t *transaction) removeRun(r Run) {
	const own = "table_id = $1 AND through_seq = $2"
	removed := t.remove("files", own, r.Table, r.Through) + t.remove("runs", own, r.Table, r.Through)
	if t.err == nil && removed != len(r.Files)+len(r.History().Files)+1 {
		t.err = errChecksum
	}
}

func (t *transaction) insertRun(r Run) {
	t.insert("runs", r.Table, r.After, r.Through, r.Stage, r.Level, r.Since.UnixMicro(), asJSON(&r.Order),
		asJSON(&r.Expiries), asJSON(r.Past.withoutFiles()))
	for i, f := range AllFiles([]Run{r}) {
		t.insert("files", r.Table, r.Through, i, f.Name, f.Rows, f.Bytes, f.RawBytes, f.Checksum, f.Columns,
			asJSON(&f.Min), asJSON(&f.Max), asJSON(&f.Times), asJSON(&f.Traits))
	}
}

// replaceTables also removes the runs of those that are gone.
func (t *transaction) replaceTables(tables schema.Tables) {
	t.remove("tables", "true")
	for _, table := range tables.All() {
		if !table.IsSystem() {
			t.insert("tables", table.ID, table.Version, table.StoredSQL())
		}
	}
	const dropped = "table_id > 0 AND table_id NOT IN (SELECT id FROM tables)"
	t.remove("files", "table_id IN (SELECT table_id FROM runs WHERE "+dropped+")")
	t.remove("runs", dropped)
}

// MarkClosed records the last upload at a clean shutdown. If the log later
// falls short of it, its tail was not torn by a crash but damaged.
func (c *Catalog) MarkClosed(ctx context.Context, head schema.Seq) error {
	return c.transact(ctx, func(tx *transaction) {
		old := tx.progress("SELECT * FROM progress")
		if old.closedAt != head {
			tx.seal(old, progress{commits: old.commits, sorted: old.sorted, closedAt: head})
		}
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
