package agent

import (
	"context"
	"fmt"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/format/logs"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/schema"
)

type keySet map[ingest.Key]struct{}

func (s keySet) add(key ingest.Key) { s[key] = struct{}{} }

// deleteVanished adds to the rows of a command's last or only part a delete for each row that it no longer prints.
// It returns the keys that the server then has, or nil if they are not known.
func (c *converter) deleteVanished(ctx context.Context, b *spool.Batch, printed keySet, out *ingest.Parts) (_ keySet, err error) {
	t := c.tables[0]
	if t.Source == schema.None || c.input.central() {
		return nil, fmt.Errorf("table %s: %w", t.Name, errVanishing)
	}
	// A record that became no row may be that of any key.
	if doubt, err := c.anyRejected(ctx, b, out); doubt || err != nil {
		return nil, err
	}
	if t.ID == 0 {
		return printed, nil // a check has only imagined it
	}
	described, err := c.client.Table(ctx, t.Name)
	if err != nil {
		return nil, err
	}
	// In a shared table, another source may have taken a row over.
	if c.keys == nil || described.EditedSeq != c.edited || t.Kind() == schema.Shared {
		if c.keys, err = c.storedKeys(ctx, t); err != nil {
			return nil, fmt.Errorf("read this source's rows of %s: %w", t.Name, err)
		}
		c.edited = described.EditedSeq
	}
	for key := range c.keys {
		if _, stays := printed[key]; !stays {
			c.rows.Delete(key, out)
		}
	}
	return printed, nil
}

// anyRejected reports whether a record of a command's output is a reject: in out, or in a part that went before.
func (c *converter) anyRejected(ctx context.Context, b *spool.Batch, out *ingest.Parts) (bool, error) {
	var earlier ingest.Parts
	for p := range recordsOf(b) {
		if p.First == 0 {
			continue
		}
		p.First, p.End = 0, p.First
		if err := c.rows.Convert(ctx, p, &earlier); err != nil {
			return false, err
		}
	}
	return out.Rejected+earlier.Rejected > 0, nil
}

// storedKeys asks the server. Its rows go through a converter, which spells their
// keys as it does the command's, and turns away those that another input has set otherwise.
func (c *converter) storedKeys(ctx context.Context, t *schema.Table) (keySet, error) {
	dialect, _ := logs.New(logs.JSON, "", "") // there is such a format
	reader, err := ingest.NewConverter(ingest.Options{Dialect: dialect, Table: t.Name, Source: c.source, Set: c.options.Settings(c.input.target())}, c.tables[:1], nil)
	if err != nil {
		return nil, err
	}
	keys := keySet{}
	reader.OnKey = keys.add
	rows, err := c.client.OwnRows(ctx, client.OwnRows{Table: t.Name, Source: c.source})
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var line []byte
	var unused ingest.Parts
	for ; rows.Next(); unused.Reset() {
		line = line[:0]
		for i, value := range rows.Values() {
			line = append(append(schema.AppendJSONString(append(line, ','), rows.Columns[i].Name), ':'), value...)
		}
		line = append(line, "}\n"...)
		line[0] = '{'
		if err := reader.Convert(ctx, ingest.Piece{Line: 1, Text: line}, &unused); err != nil {
			return nil, err
		}
	}
	if _, err := rows.Summary(); err != nil {
		return nil, err
	}
	return keys, nil
}
