package scan

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// restoreTimeout replaces the server's own, which may be too short for many millions of rows on a slow link.
const restoreTimeout = 6 * time.Hour

// Table returns the definition of a table for scans. The default name is "files".
func Table(name string) *schema.Table {
	t := schema.NewTable(cmp.Or(name, "files"),
		schema.Column{Name: "source", Type: schema.Text},
		schema.Column{Name: "path", Type: schema.Text},
		schema.Column{Name: "size", Type: schema.BigInt},
		schema.Column{Name: "modified", Type: schema.Timestamp},
		schema.Column{Name: "changed", Type: schema.Timestamp},
		schema.Column{Name: "owner", Type: schema.Text},
		schema.Column{Name: "sha256", Type: schema.Text},
		schema.Column{Name: "text", Type: schema.Text},
	)
	t.Source = t.Find("source")
	t.Key = []int{t.Source, t.Find("path")}
	return t
}

// Restore makes the index say what the table holds for source below the root. Rows that were sent
// must have been stored by then. If it fails, the scanner is as it was.
func (s *Scanner) Restore(ctx context.Context, c *client.Client, table, source string) error {
	if err := s.restore(ctx, c, table, source); err != nil {
		return fmt.Errorf("reading the files of %s from table %q: %w", s.root, table, err)
	}
	s.lost = nil
	return nil
}

func (s *Scanner) restore(ctx context.Context, c *client.Client, table, source string) error {
	t, err := ingest.FetchTable(ctx, c, table)
	if t == nil {
		return cmp.Or(err, errors.New("there is no such table"))
	}
	if err := s.checkTable(t); err != nil {
		return err
	}
	own := client.OwnRows{Table: t.Name, Source: source, Prefix: s.prefix, Timeout: restoreTimeout}
	if t.Find("text") != schema.None {
		own.Presence = "text"
	}
	rows, err := c.OwnRows(ctx, own)
	if err != nil {
		return err
	}
	defer rows.Close()

	w, err := s.index.rewrite()
	if err != nil {
		return err
	}
	defer w.close()
	for rows.Next() {
		e, err := entryOf(rows)
		if err != nil {
			return err
		}
		if err := w.write(e); err != nil {
			return err
		}
	}
	if _, err := rows.Summary(); err != nil {
		return err
	}
	return w.commit()
}

// checkTable allows further columns, and any name for the source column.
func (s *Scanner) checkTable(t *schema.Table) error {
	model := Table(t.Name)
	for i, want := range model.Columns {
		switch found := t.Find(want.Name); {
		case i == model.Source, found == schema.None && want.Name == "text" && !s.text:
		case found == schema.None:
			return fmt.Errorf("it has no column %q; add it with ALTER TABLE %s ADD COLUMN %s %s",
				want.Name, schema.QuoteName(t.Name), schema.QuoteName(want.Name), want.Type)
		case t.Columns[found].Type != want.Type:
			return fmt.Errorf("column %q is %s, and a scan needs %s", want.Name, t.Columns[found].Type, want.Type)
		}
	}
	path := t.Find("path")
	if t.Kind() != schema.Owned || len(t.Key) != 2 || t.Source == path || !t.Identifies(path) {
		return fmt.Errorf("a scan needs the source column and path as the key, as in %s", model.SQL())
	}
	return nil
}

// entryOf reads a row whose text is given only by its presence. A NULL leaves its field as it is at first.
func entryOf(rows *client.Rows) (entry, error) {
	r := row{stamp: stamp{size: -1, modified: noTime, changed: noTime}}
	var sum string
	var modified, changed *time.Time
	for i, cell := range rows.Values() {
		var field any
		switch schema.FoldCase(rows.Columns[i].Name) {
		case "path":
			field = &r.path
		case "size":
			field = &r.size
		case "modified":
			field = &modified
		case "changed":
			field = &changed
		case "owner":
			field = &r.owner
		case "sha256":
			field = &sum
		case "text":
			field = &r.hasText
		default:
			continue
		}
		if err := json.Unmarshal(cell, field); err != nil {
			return entry{}, fmt.Errorf("column %q: %w", rows.Columns[i].Name, err)
		}
	}
	if modified != nil {
		r.modified = micros(modified.UnixMicro())
	}
	if changed != nil {
		r.changed = micros(changed.UnixMicro())
	}
	// Anything but a hash is as good as none: the next pass replaces it.
	b, err := hex.DecodeString(sum)
	if err == nil && len(b) == len(r.sum) {
		r.sum = digest(b)
	}
	return entry{row: r}, nil
}
