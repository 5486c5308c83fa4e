// Package manifest owns the list of what the pipeline has made: the table
// definitions, each table's runs of files, and so the cuts between them.
//
// A commit is atomic and durable. Manifest and Change are plain values, and
// only Catalog, the database that keeps a manifest, knows of SQLite or PostgreSQL.
package manifest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// Format is a set of tables, and its versions.
type Format struct {
	Name string
	// Steps[0] makes the tables at the version Oldest, and each later step leads to the next version.
	Oldest int
	Steps  []string
	// finish, if it is set, follows the last step.
	finish func(*transaction)
}

var format = Format{Name: "catalog", Oldest: 4, finish: (*transaction).addChecksum, Steps: []string{`
CREATE TABLE progress (
	commits BIGINT NOT NULL,
	sorted BIGINT NOT NULL,
	closed_at BIGINT NOT NULL
);
INSERT INTO progress VALUES (0, 0, 0);
CREATE TABLE tables (
	id BIGINT PRIMARY KEY,
	version BIGINT NOT NULL,
	definition TEXT NOT NULL
);
CREATE TABLE runs (
	table_id BIGINT NOT NULL,
	after_seq BIGINT NOT NULL,
	through_seq BIGINT NOT NULL,
	stage TEXT NOT NULL,
	level BIGINT NOT NULL,
	since_us BIGINT NOT NULL,
	sort_order TEXT NOT NULL,
	expiries TEXT NOT NULL,
	PRIMARY KEY (table_id, through_seq)
);
CREATE TABLE files (
	table_id BIGINT NOT NULL,
	through_seq BIGINT NOT NULL,
	position BIGINT NOT NULL,
	name TEXT NOT NULL,
	row_count BIGINT NOT NULL,
	bytes BIGINT NOT NULL,
	raw_bytes BIGINT NOT NULL,
	checksum BIGINT NOT NULL,
	column_count BIGINT NOT NULL,
	min_key TEXT NOT NULL,
	max_key TEXT NOT NULL,
	times TEXT NOT NULL,
	traits TEXT NOT NULL,
	PRIMARY KEY (table_id, through_seq, position),
	FOREIGN KEY (table_id, through_seq) REFERENCES runs ON DELETE CASCADE
);
CREATE TABLE learned (
	subject TEXT PRIMARY KEY,
	content TEXT NOT NULL
);
CREATE TABLE gaps (
	backup_seq BIGINT NOT NULL,
	restore_seq BIGINT PRIMARY KEY
);`,
	`ALTER TABLE runs ADD COLUMN past TEXT NOT NULL DEFAULT 'null';
ALTER TABLE progress ADD COLUMN checksum BIGINT NOT NULL DEFAULT 0`,
}}

// LogSuffix makes the name of the file beside an SQLite catalog that has its latest commits, until it is closed.
const LogSuffix = "-wal"

// Catalog is the database that keeps a manifest.
type Catalog struct {
	// InPlace, if it is set, fails while the path does not lead to the file that was opened.
	// No transaction begins then, since it might have to open the file again.
	InPlace func() error

	db *sql.DB
	// reading makes the statements of a transaction see one state. It is nil for SQLite, where they do.
	reading *sql.TxOptions
}

// Open opens or creates the catalog at an absolute path, and brings it to the current version.
func Open(ctx context.Context, path string) (*Catalog, error) {
	// With an exclusive lock SQLite needs no file of shared memory, and so can start on a full disk.
	// Each commit goes on into the file at once: SQLite takes a flipped bit in its log for the end, and says nothing.
	dsn := url.URL{Scheme: "file", Path: path, RawQuery: url.Values{
		"_pragma": {
			"locking_mode(EXCLUSIVE)", "synchronous(FULL)", "fullfsync(ON)", "foreign_keys(ON)", "busy_timeout(5000)",
			"wal_autocheckpoint(1)",
		},
	}.Encode()}
	db, err := sql.Open("sqlite", dsn.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	// The mode is kept in the file. The driver would set it before the lock's.
	if _, err := db.ExecContext(ctx, "PRAGMA journal_mode = WAL"); err != nil {
		return nil, errors.Join(fmt.Errorf("catalog: %w", err), db.Close())
	}
	c := &Catalog{db: db}
	return c.prepare(ctx, func(tx *transaction) {
		tx.migrate(format, "PRAGMA user_version", "PRAGMA user_version = %d")
	})
}

// Vacuum leaves nothing in SQLite's files of the rows that were deleted, such as the keys of old table files.
func (c *Catalog) Vacuum(ctx context.Context) error {
	if _, err := c.db.ExecContext(ctx, "VACUUM; PRAGMA wal_checkpoint(TRUNCATE)"); err != nil {
		return fmt.Errorf("catalog: %w", err)
	}
	return nil
}

// OpenPostgres is Open for a database that a cluster shares, which has more tables. It takes over db.
func OpenPostgres(ctx context.Context, db *sql.DB, ofCluster Format) (*Catalog, error) {
	c := &Catalog{db: db, reading: &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true}}
	return c.prepare(ctx, func(tx *transaction) {
		// Processes may start together. The number is only a name.
		tx.exec(`SELECT pg_advisory_xact_lock(7420);
			CREATE TABLE IF NOT EXISTS hitherto_format AS SELECT 0 AS catalog, 0 AS cluster`)
		tx.migrate(format, "SELECT catalog FROM hitherto_format", "UPDATE hitherto_format SET catalog = %d")
		tx.migrate(ofCluster, "SELECT cluster FROM hitherto_format", "UPDATE hitherto_format SET cluster = %d")
	})
}

func (c *Catalog) prepare(ctx context.Context, migrate func(*transaction)) (*Catalog, error) {
	if err := c.transact(ctx, migrate); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// migrate takes version 0 for a database that has no tables yet.
func (t *transaction) migrate(f Format, getVersion, setVersion string) {
	var version int
	t.each(getVersion, nil, &version)
	steps, latest := f.Steps, f.Oldest+len(f.Steps)-1
	switch {
	case t.err != nil, version == latest:
		return
	case version > latest:
		t.err = fmt.Errorf("%s format version %d is unknown: this release reads up to version %d",
			f.Name, version, latest)
	case version >= f.Oldest:
		steps = steps[version-f.Oldest+1:]
	case version != 0:
		t.err = fmt.Errorf("%s format version %d was never released: the oldest that can be read is version %d",
			f.Name, version, f.Oldest)
	}
	for _, step := range steps {
		t.exec(step)
	}
	if f.finish != nil {
		f.finish(t)
	}
	t.exec(fmt.Sprintf(setVersion, latest))
}

// IsFull reports whether a commit failed for lack of room, and so has surely not happened.
func IsFull(err error) bool {
	cause, ok := errors.AsType[*sqlite.Error](err)
	return ok && cause.Code() == sqlite3.SQLITE_FULL
}

// Close closes the catalog.
func (c *Catalog) Close() error { return c.db.Close() }

// transaction keeps its first error, and then does nothing more.
type transaction struct {
	ctx    context.Context
	tx     *sql.Tx
	err    error
	sqlite bool
	// sum has the hashes of the rows that it has read or inserted, less those that it has deleted.
	sum int64
}

func (c *Catalog) transact(ctx context.Context, work func(*transaction)) error {
	return c.transactAs(ctx, nil, work)
}

func (c *Catalog) transactAs(ctx context.Context, options *sql.TxOptions, work func(*transaction)) error {
	if c.InPlace != nil {
		if err := c.InPlace(); err != nil {
			return err
		}
	}
	tx, err := c.db.BeginTx(ctx, options)
	if err != nil {
		return fmt.Errorf("catalog: %w", err)
	}
	t := &transaction{ctx: ctx, tx: tx, sqlite: c.reading == nil}
	if work(t); t.err != nil {
		err = errors.Join(t.err, tx.Rollback())
	} else {
		err = tx.Commit()
	}
	if err != nil {
		return fmt.Errorf("catalog: %w", err)
	}
	return nil
}

func (t *transaction) exec(query string, args ...any) {
	if t.err == nil {
		_, t.err = t.tx.ExecContext(t.ctx, query, args...)
	}
}

// each scans every row of a query into dest, and then calls visit if it is not nil.
func (t *transaction) each(query string, visit func() error, dest ...any) {
	t.query(query, nil, func(row *sql.Rows) error {
		err := row.Scan(dest...)
		if err != nil || visit == nil {
			return err
		}
		return visit()
	})
}

func (t *transaction) query(query string, args []any, visit func(row *sql.Rows) error) {
	if t.err != nil {
		return
	}
	rows, err := t.tx.QueryContext(t.ctx, query, args...)
	if err != nil {
		t.err = err
		return
	}
	for t.err == nil && rows.Next() {
		t.err = visit(rows)
	}
	t.err = errors.Join(t.err, rows.Err(), rows.Close())
}
