package agent

import (
	"context"
	"fmt"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/format/logs"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/schema"
)

type keySet map[ingest.Key]struct{}

func (s keySet) add(key ingest.Key) { s[key] = struct{}{} }

// deleteVanished adds a delete for each of a command's rows that it no longer prints.
func (c *converter) deleteVanished(ctx context.Context, printed keySet, out *ingest.Parts) (err error) {
	t := c.tables[0]
	switch {
	case t.Source == schema.None || c.input.central():
		return fmt.Errorf("table %s: %w", t.Name, errVanishing)
	case t.ID == 0:
		return nil // a check has only imagined it
	case c.keys == nil || t.Kind() == schema.Shared: // there, another source may have taken a row over
		if c.keys, err = c.storedKeys(ctx, t); err != nil {
			return fmt.Errorf("read this source's rows of %s: %w", t.Name, err)
		}
	}
	for key := range c.keys {
		if _, stays := printed[key]; !stays {
			c.rows.Delete(key, out)
		}
	}
	return nil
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
