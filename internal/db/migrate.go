package db

import (
	"context"
	"fmt"

	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Format 1 has one recency for each source, and no counts of rejects.
// Both are made up for by reading the tables, in uploads like any other. So a crash,
// a backup and a cluster's other servers need nothing of their own, and what fails is done at the next start.

// splitRecency makes each source's one recency that of the tables in which it has rows.
// Until then it stands for all tables.
func (db *DB) splitRecency(ctx context.Context) error {
	head := db.store.Head()
	names := head.Sources.Unsplit()
	if len(names) == 0 {
		return nil
	}
	// Sources that are not split are also the sign that this is yet to be done.
	if err := db.copyStreams(ctx); err != nil {
		return err
	}
	tables := make(map[string][]string, len(names))
	for _, t := range head.Tables.Sourced() {
		sql := fmt.Sprintf("SELECT DISTINCT %s FROM %s", t.QuotedNames([]int{t.Source}), schema.QuoteName(t.Name))
		rows, err := db.queries.Run(ctx, derived(sql, query.Request{}))
		if err != nil {
			return err
		}
		for rows.Next() {
			source := string(rows.Bytes(0))
			tables[source] = append(tables[source], t.Name)
		}
		err = rows.Err()
		if rows.Close(); err != nil {
			return err
		}
	}
	_, err := db.store.EditSources(ctx, func(e *recency.Edit, _ schema.Tables) error {
		for _, name := range names {
			e.Split(name, tables[name])
		}
		return nil
	})
	return err
}

// copyStreams lets the senders that name no source go on from where they were.
func (db *DB) copyStreams(ctx context.Context) error {
	var patterns []string
	for _, t := range db.Tokens() {
		if t.Sources != "" {
			patterns = append(patterns, t.Sources)
		}
	}
	_, err := db.store.EditSources(ctx, func(e *recency.Edit, _ schema.Tables) error {
		e.CopyStreams(patterns)
		return nil
	})
	return err
}

// countRejects has reports count the rejects, unless they do.
func (db *DB) countRejects(ctx context.Context) error {
	view := db.store.Snapshot()
	none := len(view.Stages(schema.Rejects, view.Head())) == 0
	if view.Release(); none {
		return nil
	}
	rows, err := db.queries.Run(ctx, derived("SELECT count(*) FROM "+schema.Rejects.Name, query.Request{}))
	if err != nil {
		return err
	}
	counted := rows.Next() && rows.Int(0) == rows.Sources().Rejected()
	err = rows.Err()
	rows.Close()
	if counted || err != nil {
		return err
	}
	_, err = db.clearRejects(ctx, rejectChoice{alias: "rejects", where: "false"}, 0)
	return err
}
