package db

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/hitherto-db/hitherto/internal/format"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// readSystemTable visits each row of the views or the goals, whose first column is a name, as of an upload or later.
func (db *DB) readSystemTable(ctx context.Context, t *schema.Table, after schema.Seq, visit func(row *query.Answer) error) error {
	stored := db.store.View()
	none := len(stored.Stages(t, stored.Head())) == 0
	if stored.Release(); none {
		return nil
	}
	rows, err := db.queries.Run(ctx, query.Request{SQL: "FROM " + t.Name, Report: noReport, After: after, MaxStaleness: query.AnyStaleness, Derived: true})
	if err != nil {
		return fmt.Errorf("read %s: %w", t.Name, err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := visit(rows); err != nil {
			return fmt.Errorf("%s, %q: %w", t.Name, rows.Bytes(0), err)
		}
	}
	return rows.Err()
}

func (db *DB) writeSystemRow(ctx context.Context, t *schema.Table, row map[string]string) (Receipt, error) {
	text, _ := json.Marshal(row) // strings always can be
	u, err := db.NewUpload(UploadOptions{})
	if err != nil {
		return Receipt{}, err
	}
	defer u.Close()
	if err := u.addRows(t.Name, t, format.NDJSON, bytes.NewReader(text)); err != nil {
		return Receipt{}, err
	}
	// What is stored must be what is in memory, even if the client leaves.
	return u.commit(context.WithoutCancel(ctx), nil, nil)
}
