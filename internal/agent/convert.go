package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// refresh is how long a table's definition is trusted, unless a row is rejected.
const refresh = time.Minute

// converter makes one input's batches into rows of its tables, as those now are.
type converter struct {
	*agent
	input   *input
	options ingest.Options
	// dry is set for a check, which changes nothing on the server, and offline if it cannot even ask.
	dry, offline bool

	// ahead yields what is known to follow a batch.
	ahead func(*spool.Batch) pieces

	tables  []*schema.Table
	fetched time.Time
	rows    *ingest.Converter
	// mirror has a command's rows on the server, or is nil if they are not known. edited is the table's EditedSeq with them.
	mirror mirror
	edited int64
	// before is to be set for each batch, and after is then what follows it.
	before, after lastTimes
}

func (a *agent) newConverter(in *input, ahead func(*spool.Batch) pieces) *converter {
	c := &converter{agent: a, input: in, options: in.rows, ahead: ahead}
	c.options.Source = a.source
	return c
}

// convert fills out. Call stored once the server has that.
func (c *converter) convert(ctx context.Context, b *spool.Batch, out *ingest.Parts) (stored func(), err error) {
	trusted := c.rows != nil && time.Since(c.fetched) < refresh
	if !trusted {
		if err := c.fetchTables(ctx, b); err != nil {
			return nil, err
		}
	}
	if stored, err = c.fill(ctx, b, out); err != nil {
		c.fetched = time.Time{} // a table that it had to read may have been dropped
		return nil, err
	} else if !trusted || out.Rejected == 0 {
		return stored, nil
	}
	// The table may have been altered to take these very rows.
	before := c.rows
	if err := c.fetchTables(ctx, b); err != nil || c.rows == before {
		return stored, err
	}
	return c.fill(ctx, b, out)
}

func (c *converter) fill(ctx context.Context, b *spool.Batch, out *ingest.Parts) (stored func(), err error) {
	out.Reset()
	rows, printed := c.rows, mirror{}
	if rows == nil {
		if rows, err = c.withoutTable(); err != nil {
			return nil, err
		}
	}
	mirrors := c.vanishes() && !c.offline
	if mirrors {
		if err := c.recallMirror(ctx); err != nil {
			return nil, err
		}
		rows.Keep = func(key ingest.Key, row []byte) bool { return printed.update(key, row, c.mirror) || c.dry }
	}
	c.after = c.before
	source, tables := c.options.UploadSource(), c.options.TableNames()
	for p, cause := range b.Pieces {
		if cause != "" {
			addGap(out, p, source, tables, cause)
			continue
		}
		before := out.Rejected
		p.Before = c.after[tables[0]][p.File]
		if err := rows.Convert(ctx, p, out); err != nil {
			return nil, err
		}
		if c.input.kind == tailKind {
			c.after = c.after.with(tables[0], p.File, rows.LastTime(), &c.options.Times)
		}
		// The other tables are worked out from the first one's rows.
		if p.Text = nil; out.Rejected > before {
			addGap(out, p, source, tables[1:], "gap: from here on, some records were rejected by "+tables[0]+", and so are missing here too")
		}
	}
	if !mirrors {
		return func() {}, nil
	}
	rows.Keep = nil
	return c.deleteVanished(ctx, b, printed, out)
}

// vanishes reports whether the input is a command whose rows are deleted once it no longer prints them.
func (c *converter) vanishes() bool {
	return c.rows != nil && c.input.kind == execKind && c.tables[0].Keyed()
}

// withoutTable returns a converter for a batch from which no table could be inferred, and which thus has only rejects.
func (c *converter) withoutTable() (*ingest.Converter, error) {
	o := c.options
	o.Key, o.TimeColumn = nil, ""
	tables, err := o.Define(ingest.Inferred{})
	if err != nil {
		return nil, err
	}
	return ingest.NewConverter(o, tables, nil)
}

// fetchTables asks for the tables, and makes those that are missing, from b if need be.
func (c *converter) fetchTables(ctx context.Context, b *spool.Batch) (err error) {
	names := c.options.TableNames()
	tables := make([]*schema.Table, len(names))
	for i := 0; i < len(names) && !c.offline; i++ {
		if tables[i], err = ingest.FetchTable(ctx, c.client, names[i]); err != nil {
			return err
		}
	}
	if slices.Contains(tables, nil) && c.dry && c.rows != nil {
		return nil // it goes on with those that it would have made
	}
	made := slices.Contains(tables, nil)
	if tables, err = c.makeMissing(ctx, tables, b); err != nil {
		return err
	}
	c.fetched = time.Now()
	if c.rows != nil && slices.EqualFunc(tables, c.tables, func(a, b *schema.Table) bool { return a.ID == b.ID && a.SQL() == b.SQL() }) {
		return nil
	}
	if c.tables, c.rows, c.mirror = tables, nil, nil; tables == nil {
		return nil
	}
	if tables[0].Keyed() && slices.Contains(c.inputs, c.input) && slices.ContainsFunc(c.inputs, c.input.wouldDeleteRowsOf) {
		return misfitError{c.input, errSharedKeys}
	}
	var server *client.Client
	if !c.dry {
		server = c.client
	}
	if c.rows, err = ingest.NewConverter(c.options, tables, server); err != nil {
		return misfitError{c.input, err}
	}
	if made {
		// A column may owe its type to a later value, without which the first cannot be read.
		c.rows.Study(c.sample(ctx, b))
	}
	return nil
}

// misfitError is a setting of an input that its table or its records cannot take.
type misfitError struct {
	input *input
	cause error
}

func (e misfitError) Error() string {
	return fmt.Sprintf("%s %s: %v", e.input.kind, e.input.target(), e.cause)
}

// makeMissing returns nil if a table has to be inferred, and b has no record for that.
func (c *converter) makeMissing(ctx context.Context, tables []*schema.Table, b *spool.Batch) (_ []*schema.Table, err error) {
	if !slices.Contains(tables, nil) {
		return tables, nil
	}
	fresh := []*schema.Table{c.input.scanTable()}
	if c.input.kind != scanKind {
		// Or each batch of a file that does not parse would look through all the rest.
		if c.options.NeedsRecord(recordsOf(b)) {
			return nil, nil
		}
		if fresh, err = c.options.NewTables(c.sample(ctx, b)); err != nil {
			return nil, misfitError{c.input, err}
		}
	}
	// Such a table is a state, as a scan's is. With a time, each run would bring its old rows late, and hold recency at the oldest.
	if c.input.kind == execKind && fresh[0].Keyed() && c.options.TimeColumn == "" {
		fresh[0].Time = schema.None
	}
	for i, t := range fresh {
		switch {
		case tables[i] != nil:
			fresh[i] = tables[i]
		case c.dry:
			c.Log.Info("this table would be made", "definition", forLog(t))
		default:
			if fresh[i], err = c.ensureTable(ctx, t); err != nil {
				return nil, err
			}
		}
	}
	return fresh, nil
}

// ensureTable returns the server's table of a name, and first makes it as given if there is none.
func (a *agent) ensureTable(ctx context.Context, t *schema.Table) (*schema.Table, error) {
	existing, err := ingest.FetchTable(ctx, a.client, t.Name)
	if existing != nil || err != nil {
		return existing, err
	}
	// Another agent may be making it at this moment, and then that one's definition holds.
	_, failure := a.client.Exec(ctx, t.SQL())
	if existing, err = ingest.FetchTable(ctx, a.client, t.Name); existing == nil {
		return nil, fmt.Errorf("create table %s: %w", t.Name, errors.Join(failure, err))
	}
	if failure == nil {
		a.Log.Info("made a table", "definition", forLog(t))
	}
	return existing, nil
}

// forLog returns a table's definition without the double quotes, which a log would escape.
func forLog(t *schema.Table) string { return strings.ReplaceAll(t.SQL(), `"`, "") }

// converterFor returns the converter for a batch, by the present settings of its input if that is still there.
func (s *sender) converterFor(b *spool.Batch) (*converter, error) {
	settings, _ := json.Marshal(b.Input) // strings always can be
	if c := s.converters[string(settings)]; c != nil {
		return c, nil
	}
	in, err := s.newInput(b.Input)
	if err != nil {
		return nil, fmt.Errorf("the input of a spooled batch: %w", err)
	}
	if i := slices.IndexFunc(s.inputs, func(other *input) bool { return other.key() == in.key() }); i >= 0 {
		in = s.inputs[i]
	}
	c := s.newConverter(in, func(b *spool.Batch) pieces { return s.ahead(b, in) })
	s.converters[string(settings)] = c
	return c, nil
}
