// Package convert makes spooled batches into rows, for the tables as the server has them at that moment.
//
// It makes the tables that are missing. Each record becomes a row or a reject, unless the server has it,
// or one within its tolerance.
package convert

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Refresh is how long a table's definition is trusted, unless a row is rejected.
const Refresh = time.Minute

// MendedWarning is for an input whose rows count as Mended.
const MendedWarning = "bytes that are not valid text are stored as U+FFFD; set the input's encoding"

// Converter makes one input's batches into rows of its tables, as those now are. It is not safe for concurrent use.
type Converter struct {
	Input *config.Input
	// Tables are those that the last batch was converted for, or nil if there are none yet.
	Tables []*schema.Table
	// Fetched is when the server last told of them. Clear it to have them asked for again.
	Fetched time.Time
	// Offline is to be set for a check that cannot ask the server.
	Offline bool

	env     *config.Env
	spool   *spool.Spool
	options ingest.Options
	rows    *ingest.Converter
	// stored has the input's rows on the server, or is nil if they are not known. edited is the table's EditedSeq then.
	stored digests
	edited int64
}

// New returns a converter for the batches of a spool. With none it is for a check, and changes nothing on the server.
func New(env *config.Env, in *config.Input, from *spool.Spool) *Converter {
	c := &Converter{Input: in, env: env, spool: from, options: in.Rows}
	c.options.Source = env.Source
	return c
}

func (c *Converter) isCheck() bool { return c.spool == nil }

// Result is what follows from a batch's rows.
type Result struct {
	// LastTimes are for the next batch.
	LastTimes spool.LastTimes
	// Stored is to be called once the server has the rows, if it is set.
	Stored func()
	// Filled is the keyed table that they make equal to a command's output, or 0.
	Filled schema.TableID
}

// Convert fills out with the rows of a batch, which comes after some last times.
func (c *Converter) Convert(
	ctx context.Context, b *spool.Batch, last spool.LastTimes, out *ingest.Parts,
) (Result, error) {
	trusted := c.rows != nil && time.Since(c.Fetched) < Refresh
	if !trusted {
		if err := c.fetchTables(ctx, b); err != nil {
			return Result{}, err
		}
	}
	result, err := c.fill(ctx, b, last, out)
	if err != nil {
		c.Fetched = time.Time{} // a table that it had to read may have been dropped
	}
	if err != nil || !trusted || out.Rejected == 0 {
		return result, err
	}
	// The table may have been altered to take these very rows.
	before := c.rows
	err = c.fetchTables(ctx, b)
	if err != nil || c.rows == before {
		return result, err
	}
	return c.fill(ctx, b, last, out)
}

func (c *Converter) fill(
	ctx context.Context, b *spool.Batch, last spool.LastTimes, out *ingest.Parts,
) (_ Result, err error) {
	out.Reset()
	rows, printed := c.rows, digests{}
	if rows == nil {
		if rows, err = c.withoutTable(); err != nil {
			return Result{}, err
		}
	}
	onlyChanges := c.rows != nil && !c.Offline &&
		(c.Input.Kind == config.Exec && c.Tables[0].Keyed() || c.Input.Tolerances != nil)
	if onlyChanges {
		if err := c.recallStored(ctx); err != nil {
			return Result{}, err
		}
		covers := c.covering(b)
		rows.Keep = func(key ingest.Key, row []byte) bool {
			return printed.update(key, row, c.stored, covers) || c.isCheck()
		}
	}
	source, tables := c.options.UploadSource(), c.options.TableNames()
	for p, cause := range b.Pieces {
		if cause != "" {
			AddGap(out, p, source, tables, cause)
			continue
		}
		before := out.Rejected
		p.Before = last[tables[0]][p.File]
		if err := rows.Convert(ctx, p, out); err != nil {
			return Result{}, err
		}
		if c.Input.Kind == config.Tail {
			at := rows.LastTime()
			last = last.With(tables[0], p.File, at, !at.IsZero() && c.options.Times.NearChange(at))
		}
		// The other tables are worked out from the first one's rows.
		if p.Text = nil; out.Rejected > before {
			cause = "gap: from here on, some records were rejected by " + tables[0] + ", and so are missing here too"
			AddGap(out, p, source, tables[1:], cause)
		}
	}
	result := Result{LastTimes: last}
	if onlyChanges {
		rows.Keep = nil
		err = c.deleteVanished(ctx, b, printed, out, &result)
	}
	return result, err
}

// AddGap adds a reject for each table that lacks what was at a place. The source is "" if that may be any machine's.
func AddGap(out *ingest.Parts, at ingest.Piece, source string, tables []string, cause string) {
	r := ingest.Reject{Time: at.Read, Source: source, File: at.File, Line: at.Line, Offset: at.Offset, Text: at.Text}
	if r.Cause = errors.New(cause); at.Line == 0 {
		r.Offset = format.NoOffset
	}
	for _, r.Table = range tables {
		out.Reject(r)
	}
}

// withoutTable returns a converter for a batch from which no table could be inferred, and which thus has only rejects.
func (c *Converter) withoutTable() (*ingest.Converter, error) {
	o := c.options
	o.Key, o.TimeColumn = nil, ""
	tables, err := o.Define(ingest.Inferred{})
	if err != nil {
		return nil, err
	}
	return ingest.NewConverter(o, tables, nil)
}

// fetchTables asks for the tables, and makes those that are missing, from b if need be.
func (c *Converter) fetchTables(ctx context.Context, b *spool.Batch) (err error) {
	names := c.options.TableNames()
	tables := make([]*schema.Table, len(names))
	for i := 0; i < len(names) && !c.Offline; i++ {
		if tables[i], err = ingest.FetchTable(ctx, c.env.Client, names[i]); err != nil {
			return err
		}
	}
	made := slices.Contains(tables, nil)
	if made && c.isCheck() && c.rows != nil {
		return nil // it goes on with those that it would have made
	}
	if made {
		if tables, err = c.makeMissing(ctx, tables, b); err != nil {
			return err
		}
	}
	if tables != nil && c.Input.Tolerances != nil {
		if tables[0], err = c.withToleranceColumn(ctx, tables[0]); err != nil {
			return err
		}
	}
	c.Fetched = time.Now()
	same := func(a, b *schema.Table) bool { return a.ID == b.ID && a.StoredSQL() == b.StoredSQL() }
	if c.rows != nil && slices.EqualFunc(tables, c.Tables, same) {
		return nil
	}
	if c.Tables, c.rows, c.stored = tables, nil, nil; tables == nil {
		return nil
	}
	inputs := c.env.Inputs
	if tables[0].Keyed() && slices.Contains(inputs, c.Input) && slices.ContainsFunc(inputs, c.Input.WouldDeleteRowsOf) {
		return c.misfit(config.ErrSharedKeys)
	}
	var server *client.Client
	if !c.isCheck() {
		server = c.env.Client
	}
	if c.rows, err = ingest.NewConverter(c.options, tables, server); err != nil {
		return c.misfit(err)
	}
	if c.Input.Tolerances != nil {
		c.rows.Amend = c.filter().mark
	}
	if made {
		// A column may owe its type to a later value, without which the first cannot be read.
		c.rows.Study(c.sample(ctx, b))
	}
	return nil
}

// MisfitError is a setting of an input that its table or its records cannot take.
type MisfitError struct{ error }

func (c *Converter) misfit(cause error) error {
	return MisfitError{fmt.Errorf("%s %s: %w", c.Input.Kind, c.Input.Target(), cause)}
}

// makeMissing returns nil if a table has to be inferred, and b has no record for that.
func (c *Converter) makeMissing(ctx context.Context, tables []*schema.Table, b *spool.Batch) ([]*schema.Table, error) {
	var err error
	fresh := []*schema.Table{c.Input.ScanTable()}
	if c.Input.Kind != config.Scan {
		// Or each batch of a file that does not parse would look through all the rest.
		if c.options.NeedsRecord(b.Records) {
			return nil, nil
		}
		if fresh, err = c.options.NewTables(c.sample(ctx, b)); err != nil {
			return nil, c.misfit(err)
		}
	}
	// Such a table is a state, as a scan's is.
	// With a time, each run would bring its old rows late, and hold recency at the oldest.
	if c.Input.Kind == config.Exec && fresh[0].Keyed() && c.options.TimeColumn == "" {
		fresh[0].Time = schema.None
	}
	if tables[0] == nil && c.Input.Tolerances != nil {
		if fresh[0], err = c.withToleranceColumn(ctx, fresh[0]); err != nil {
			return nil, err
		}
	}
	for i, t := range fresh {
		switch {
		case tables[i] != nil:
			fresh[i] = tables[i]
		case c.isCheck():
			c.env.Log.Info("this table would be made", "definition", config.ForLog(t))
		default:
			if fresh[i], err = c.env.MakeTable(ctx, t); err != nil {
				return nil, err
			}
		}
	}
	return fresh, nil
}
