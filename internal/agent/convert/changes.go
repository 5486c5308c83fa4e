package convert

import (
	"context"
	"fmt"
	"maps"

	"github.com/cespare/xxhash/v2"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/ingest/logs"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// digests stand for a command's rows in a keyed table. Only those that change are sent, since each may count as late.
type digests map[ingest.Key]uint64

// update takes in a row that was printed, and reports whether the table would be otherwise without it.
func (m digests) update(key ingest.Key, row []byte, stored digests) (changed bool) {
	was, known := m[key]
	if !known {
		was, known = stored[key]
	}
	m[key] = xxhash.Sum64(row)
	return !known || m[key] != was
}

// recallStored asks for the command's rows, unless they are known.
func (c *Converter) recallStored(ctx context.Context) error {
	t := c.Tables[0]
	if t.Source == schema.None || c.Input.Central() {
		return fmt.Errorf("table %s: %w", t.Name, config.ErrKeyedCommand)
	}
	if t.ID == 0 {
		c.stored = digests{} // a check has only imagined the table
		return nil
	}
	described, err := c.env.Client.Table(ctx, t.Name)
	// In a shared table, another source may have taken a row over.
	if err != nil || c.stored != nil && described.EditedSeq == c.edited && t.Kind() != schema.Shared {
		return err
	}
	if c.stored, err = c.storedRows(ctx, t); err != nil {
		return fmt.Errorf("read this source's rows of %s: %w", t.Name, err)
	}
	c.edited = described.EditedSeq
	return nil
}

// deleteVanished adds to the rows of a command's last or only part a delete for each row that it no longer prints.
func (c *Converter) deleteVanished(
	ctx context.Context, b *spool.Batch, printed digests, out *ingest.Parts, r *Result,
) error {
	r.Stored = func() { maps.Copy(c.stored, printed) }
	if b.ID.Upto != (spool.Mark{}) {
		return nil
	}
	r.Filled = c.Tables[0].ID
	// A record that became no row may be that of any key.
	doubt, err := c.anyRejected(ctx, b, out)
	if doubt || err != nil {
		return err
	}
	for key := range c.stored {
		if _, stays := printed[key]; !stays {
			c.rows.Delete(key, out)
		}
	}
	r.Stored = func() { c.stored = printed }
	return nil
}

// anyRejected reports whether a record of a command's output is a reject: in out, or in a part that went before.
func (c *Converter) anyRejected(ctx context.Context, b *spool.Batch, out *ingest.Parts) (bool, error) {
	var earlier ingest.Parts
	for p := range b.Records {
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

// storedRows asks the server. Its rows go through a converter, which spells them
// as it does the command's, and turns away those that another input has set otherwise.
func (c *Converter) storedRows(ctx context.Context, t *schema.Table) (digests, error) {
	dialect, _ := logs.New(logs.JSON, "", "") // there is such a format
	o := ingest.Options{Dialect: dialect, Table: t.Name, Source: c.env.Source}
	o.Set = c.options.Settings(c.Input.Target())
	reader, err := ingest.NewConverter(o, c.Tables[:1], nil)
	if err != nil {
		return nil, err
	}
	stored := digests{}
	reader.Keep = func(key ingest.Key, row []byte) bool { return stored.update(key, row, nil) }
	rows, err := c.env.Client.OwnRows(ctx, client.OwnRows{Table: t.Name, Source: c.env.Source})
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
	return stored, nil
}
