package convert

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/ingest/logs"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// digests stand for an input's rows in a keyed table. Only those that change are sent, since each may count as late.
type digests map[ingest.Key]digest

type digest struct {
	sum uint64
	// row is kept only if the input has a tolerance.
	row []byte
}

// update takes in a row that was read, and reports whether it has to be sent. covers is nil if there is no tolerance.
func (m digests) update(key ingest.Key, row []byte, stored digests, covers func(sent, read []byte) bool) bool {
	was, known := m[key]
	if !known {
		was, known = stored[key]
	}
	now := digest{sum: xxhash.Sum64(row)}
	if known && (now.sum == was.sum || covers != nil && covers(was.row, row)) {
		m[key] = was
		return false
	}
	if covers != nil {
		now.row = row
	}
	m[key] = now
	return true
}

// covering returns the covers for a batch. No reading is left out of one that goes in parts,
// since the last part reads the others again, and could not tell which had been.
func (c *Converter) covering(b *spool.Batch) func(sent, read []byte) bool {
	switch {
	case c.Input.Tolerances == nil:
		return nil
	case b.ID.Upto != (spool.Mark{}) || slices.ContainsFunc(b.Entries, func(e spool.Entry) bool { return e.First > 0 }):
		return coversNothing
	}
	return c.filter().covers
}

func coversNothing(_, _ []byte) bool { return false }

func (c *Converter) filter() filter { return filter{c.Tables[0], c.Input.Tolerances} }

// recallStored asks for the input's rows, unless they are known.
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
	if b.ID.Upto != (spool.Mark{}) || c.Input.Kind != config.Exec {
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
	var covers func(sent, read []byte) bool
	if c.Input.Tolerances != nil {
		covers, reader.Amend = coversNothing, c.filter().distrust
	}
	reader.Keep = func(key ingest.Key, row []byte) bool { return stored.update(key, row, nil, covers) }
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
