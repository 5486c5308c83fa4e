// Package catalog owns what the processes of a cluster tell each other, all of which goes through PostgreSQL.
//
// Any of them may die or freeze at any time. So none holds a lock while it thinks: each
// change is one statement that names what it rests on, and is refused if that has moved.
// Leases only decide when to stop waiting for somebody, and no answer depends on one.
package catalog

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/storage/iceberg"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

// format has the tables that join those of package manifest. docs/formats.md describes them.
var format = manifest.Format{Name: "cluster", Oldest: 1, Steps: []string{`
CREATE TABLE head (
	cluster TEXT NOT NULL,
	has_store BOOLEAN NOT NULL,
	seq BIGINT NOT NULL,
	sort_target BIGINT NOT NULL,
	turn BIGINT,
	turn_until TIMESTAMPTZ NOT NULL
);
INSERT INTO head VALUES (gen_random_uuid(), false, 0, 0, NULL, '-infinity');
CREATE TABLE frames (
	last_seq BIGINT PRIMARY KEY,
	cut BOOLEAN NOT NULL,
	objects TEXT[] NOT NULL,
	content BYTEA NOT NULL
);
ALTER TABLE frames ALTER content SET STORAGE EXTERNAL;
CREATE TABLE changes (
	commits BIGINT PRIMARY KEY,
	change TEXT NOT NULL,
	freed TEXT[] NOT NULL
);
CREATE TABLE members (
	id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	name TEXT NOT NULL,
	slots BIGINT NOT NULL,
	capacity FLOAT8 NOT NULL,
	live_until TIMESTAMPTZ NOT NULL,
	held_until TIMESTAMPTZ NOT NULL,
	commits BIGINT NOT NULL DEFAULT 0,
	sorted BIGINT NOT NULL DEFAULT 0,
	settled BIGINT NOT NULL DEFAULT 0,
	gates BIGINT[] NOT NULL DEFAULT '{}',
	news TEXT
);
CREATE VIEW live_members AS SELECT * FROM members WHERE live_until > statement_timestamp();
CREATE TABLE pipeline (
	leader BIGINT,
	wanted_by BIGINT,
	paused BOOLEAN NOT NULL
);
INSERT INTO pipeline VALUES (NULL, NULL, false);
CREATE TABLE jobs (
	id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	leader BIGINT NOT NULL REFERENCES members ON DELETE CASCADE,
	urgent BOOLEAN NOT NULL,
	preferred BIGINT NOT NULL,
	queued TIMESTAMPTZ NOT NULL DEFAULT statement_timestamp(),
	task TEXT NOT NULL,
	worker BIGINT,
	attempt BIGINT NOT NULL DEFAULT 0,
	objects TEXT[] NOT NULL DEFAULT '{}',
	result TEXT
);
CREATE TABLE holds (
	holder TEXT PRIMARY KEY,
	objects TEXT[] NOT NULL,
	until TIMESTAMPTZ NOT NULL
);
CREATE TABLE publications (
	namespace TEXT PRIMARY KEY,
	holder TEXT NOT NULL REFERENCES holds ON DELETE CASCADE,
	seq BIGINT NOT NULL
);` + iceberg.CatalogSQL,
	// A commit only locks the head. If it wrote there, each would have to pass all the versions that the others
	// have left, while anybody holds a snapshot in PostgreSQL. The function's own snapshot is from after the lock.
	`DO $$ BEGIN
	IF EXISTS (SELECT FROM live_members) THEN
		RAISE 'processes of an earlier release are still running; stop them all, and start this one again';
	END IF;
END $$;
ALTER TABLE head DROP seq;
CREATE VIEW tip AS SELECT coalesce(last_seq, sorted) AS seq, stamp, commits, sort_target, turn, turn_until
	FROM head, progress LEFT JOIN LATERAL (
		SELECT last_seq, ` + stampSQL + ` AS stamp FROM frames WHERE last_seq >= sorted ORDER BY last_seq DESC LIMIT 1
	) AS latest ON true;
CREATE FUNCTION locked_tip() RETURNS SETOF tip ROWS 1 VOLATILE LANGUAGE plpgsql AS $$ BEGIN
	PERFORM FROM head FOR UPDATE;
	RETURN QUERY TABLE tip;
END $$`,
}}

// A statement may take quick, or slow if its size has no small bound.
const (
	quick = 5 * time.Second
	slow  = time.Minute
)

// Catalog is a catalog in PostgreSQL.
type Catalog struct {
	*manifest.Catalog
	pool *pgxpool.Pool
	// cancelled counts the commits that gave up waiting for a standby.
	cancelled atomic.Int64
}

// Open connects, and makes or migrates the tables.
func Open(ctx context.Context, url string) (*Catalog, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, fmt.Errorf("the catalog must be a URL such as postgres://user@host/database: %w", err)
	}
	config.MaxConns, config.ConnConfig.ConnectTimeout = 6, quick
	// A step's commit is the one transaction of several statements. This frees its locks if its sender freezes.
	config.ConnConfig.RuntimeParams["idle_in_transaction_session_timeout"] = fmt.Sprint(quick.Milliseconds())
	config.ConnConfig.RuntimeParams["default_transaction_isolation"] = "read committed"
	// A table of one row is taken for one of thousands until it is analysed,
	// and a join of them would then be compiled at each run.
	config.ConnConfig.RuntimeParams["jit"] = "off"
	config.ConnConfig.RuntimeParams["application_name"] = "hitherto"
	// Of several hosts, only the primary will do.
	config.ConnConfig.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	c := &Catalog{}
	c.insistOnDurability(config)
	if c.pool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), config); err != nil {
		return nil, err
	}
	if err = c.run(ctx, quick, c.pool.Ping); err == nil {
		c.Catalog, err = manifest.OpenPostgres(ctx, stdlib.OpenDBFromPool(c.pool), format)
	}
	if err != nil {
		c.pool.Close()
		return nil, err
	}
	return c, nil
}

// Close ends the connections.
func (c *Catalog) Close() error {
	defer c.pool.Close()
	return c.Catalog.Close()
}

// Identity returns the cluster's own name, and whether a store has been marked with it.
func (c *Catalog) Identity(ctx context.Context) (name string, hasStore bool, err error) {
	err = c.row(ctx, "SELECT cluster, has_store FROM head", nil, &name, &hasStore)
	return name, hasStore, err
}

// NoteStore records that one has.
func (c *Catalog) NoteStore(ctx context.Context) error {
	_, err := c.exec(ctx, "UPDATE head SET has_store = true")
	return err
}

// unavailable makes a failure a refusal that is worth a retry. The other connections have most likely broken too.
func (c *Catalog) unavailable(ctx context.Context, err error) error {
	if err == nil || errors.Is(err, pgx.ErrNoRows) {
		return err
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if _, refused := errors.AsType[*pgconn.PgError](err); !refused {
		c.pool.Reset()
	}
	return refusal.Errorf(refusal.Unavailable, "the catalog is unavailable: %w", err)
}

// run does some statements within a time. If it returns nil, what they committed is on the standbys too.
func (c *Catalog) run(ctx context.Context, limit time.Duration, statements func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	before := c.cancelled.Load()
	err := statements(limited)
	// it may have been another statement's, but every caller is ready for an outage
	if err == nil && c.cancelled.Load() != before {
		err = errNoStandby
	}
	return c.unavailable(ctx, err)
}

// exec reports whether a quick statement changed any row.
func (c *Catalog) exec(ctx context.Context, sql string, args ...any) (changed bool, err error) {
	err = c.run(ctx, quick, func(ctx context.Context) error {
		tag, err := c.pool.Exec(ctx, sql, args...)
		changed = tag.RowsAffected() > 0
		return err
	})
	return changed, err
}

// row scans the one row of a quick statement, or returns pgx.ErrNoRows.
func (c *Catalog) row(ctx context.Context, sql string, args []any, dest ...any) error {
	return c.run(ctx, quick, func(ctx context.Context) error {
		return c.pool.QueryRow(ctx, sql, args...).Scan(dest...)
	})
}

// collect returns all the rows of a slow statement.
func collect[T any](
	ctx context.Context, c *Catalog, scan pgx.RowToFunc[T], sql string, args ...any,
) (found []T, err error) {
	err = c.run(ctx, slow, func(ctx context.Context) (err error) {
		rows, _ := c.pool.Query(ctx, sql, args...) // the rows have any error
		found, err = pgx.CollectRows(rows, scan)
		return err
	})
	return found, err
}
