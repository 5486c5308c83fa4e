package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/hitherto-db/hitherto/internal/testutil/clustertest"
)

// postgresSettings suit a bulk load, and keep commits durable.
var postgresSettings = []string{
	"--shared_buffers=2GB", "--wal_buffers=64MB", "--max_wal_size=16GB", "--checkpoint_timeout=1h",
}

type postgres struct {
	*pgx.Conn
	stop func() error
}

// startPostgres takes settings that replace the usual ones.
func startPostgres(ctx context.Context, settings ...string) (*postgres, error) {
	url, stop, err := clustertest.StartPostgres(ctx, nil, slices.Concat(postgresSettings, settings)...)
	if err != nil {
		return nil, fmt.Errorf("%w; -peers=false leaves it out", err)
	}
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return nil, errors.Join(err, stop())
	}
	return &postgres{conn, stop}, nil
}

// rivals are a server, a session on its port for PostgreSQL's protocol, and a PostgreSQL, which is nil without peers.
type rivals struct {
	*server
	ours *pgx.Conn
	peer *postgres
}

// besidePostgres starts both for a workload, and stops them afterwards.
func besidePostgres(work func(context.Context, setup, rivals) error, settings ...string) workload {
	return func(ctx context.Context, s setup) (err error) {
		var r rivals
		if r.server, r.ours, err = startWithProtocol(ctx, s); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, r.stop()) }()
		if s.peers {
			if r.peer, err = startPostgres(ctx, settings...); err != nil {
				return err
			}
			defer func() { err = errors.Join(err, r.peer.stop()) }()
		}
		return work(ctx, s, r)
	}
}

func (p *postgres) copyCSV(ctx context.Context, table string, csv io.Reader) error {
	_, err := p.PgConn().CopyFrom(ctx, csv, "COPY "+table+" FROM STDIN (FORMAT csv)")
	return err
}

// tidy runs a statement and then a checkpoint, so that work which was put off does not slow whoever runs next.
func (p *postgres) tidy(ctx context.Context, sql string) error {
	_, err := p.Exec(ctx, sql)
	if err == nil {
		_, err = p.Exec(ctx, "CHECKPOINT")
	}
	return err
}

// freeze readies its tables to be read.
func (p *postgres) freeze(ctx context.Context) error {
	return p.tidy(ctx, "VACUUM (FREEZE, ANALYZE)")
}
