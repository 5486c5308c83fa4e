package sender

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
)

// A producer that this agent does not have may belong to another run of the same name, such as a second line of a
// crontab. So it holds its table back until it is known to be gone, or that run has a stream of its own.

// fills reports whether any of the agent's inputs does.
func (w *watermarks) fills(table string) bool {
	return slices.ContainsFunc(w.stream.Env.Inputs, func(in *config.Input) bool { return in.Fills(table) })
}

// noteProducers brings a checkpoint's tables up to date with the configuration, and finds the inputs of other runs.
func (w *watermarks) noteProducers(c *spool.Checkpoint) {
	env := w.stream.Env
	put := func(table, key string) {
		own := spool.Producer{Input: key, File: env.File, Place: w.stream.Self.Place}
		if i := slices.IndexFunc(c.Tables[table], func(p spool.Producer) bool { return p.Input == key }); i >= 0 {
			own.Watermark = c.Tables[table][i].Watermark
			c.Tables[table][i] = own
		} else {
			c.Tables[table] = append(c.Tables[table], own)
		}
	}
	if len(c.Tables) == 0 {
		w.earlierInputs(c, put)
	}
	for _, table := range w.stream.tables() {
		if _, known := c.Tables[table]; !known {
			c.Tables[table] = nil
		}
		for _, in := range env.Inputs {
			if in.Fills(table) {
				put(table, in.Key())
			}
		}
	}
	for _, table := range slices.Sorted(maps.Keys(c.Tables)) {
		c.Tables[table] = slices.DeleteFunc(c.Tables[table], func(p spool.Producer) bool {
			// A file lists all of its inputs, but flags give just one.
			own := p.IsAmong(env.Inputs)
			gone := p.File != "" && p.File == env.File || slices.Contains(env.Removed, table)
			if !own && !gone {
				w.others[table] = append(w.others[table], p)
			}
			return !own && gone
		})
		if w.fills(table) || w.others[table] == nil {
			w.tables = append(w.tables, table)
		}
	}
}

// earlierInputs shows what the positions and the spool say of the inputs. The first release did not list them.
func (w *watermarks) earlierInputs(c *spool.Checkpoint, show func(table, key string)) {
	for _, t := range c.Tails {
		show(t.Table, config.Digest(config.Describe(config.Tail, t.Glob, t.Table)))
	}
	for b := range w.stream.Spool.After(0) {
		if in, err := w.stream.Env.NewInput(b.Input); err == nil {
			for _, table := range in.Tables() {
				show(table, in.Key())
			}
		}
	}
}

// leaveForOthers spools how far this run has got in the tables that it shares, so that the others can vouch as far.
// It reports whether it did, which is at most once.
func (w *watermarks) leaveForOthers(stored spool.Number) (bool, error) {
	shared := slices.DeleteFunc(w.own(w.stream.Spool.Reached(stored)), func(m watermark) bool {
		return w.others[m.table] == nil || m.Through.IsZero()
	})
	if w.leftForOthers || len(shared) == 0 {
		return false, nil
	}
	w.leftForOthers = true
	return true, w.stream.Spool.Append(&spool.Batch{}, func(c *spool.Checkpoint) {
		for _, m := range shared {
			m.Through = onWallClock(m.Through)
			for i, p := range c.Tables[m.table] {
				if p.IsAmong(w.stream.Env.Inputs) {
					c.Tables[m.table][i].Watermark = m.Watermark
				}
			}
		}
	})
}

// watchOthers stops waiting for the inputs whose agents have forked. Their own streams now hold the tables back.
func (w *watermarks) watchOthers(ctx context.Context) {
	s := w.stream
	if time.Since(w.othersWatched) < s.Env.Interval {
		return
	}
	w.othersWatched = time.Now()
	for _, table := range slices.Sorted(maps.Keys(w.others)) {
		w.others[table] = slices.DeleteFunc(w.others[table], func(p spool.Producer) bool {
			_, theirs, _ := s.ask(ctx, s.Source, s.forkOf(p.Place)) // what cannot be asked now is asked again
			_, filled := theirs.Tables[table]
			return filled && s.forkOf(p.Place) != s.inUse()
		})
		if len(w.others[table]) > 0 {
			continue
		}
		if delete(w.others, table); !w.fills(table) {
			w.tables = append(w.tables, table)
		}
	}
}

// unmendedTables returns those that may lack rows for good when the stream goes back to the server's checkpoint.
// A scan sends its table anew, and so does a command if that has a key.
func (w *watermarks) unmendedTables(ctx context.Context) (tables []string, _ error) {
	all := slices.AppendSeq(slices.Clone(w.tables), maps.Keys(w.others))
	for _, table := range slices.Compact(slices.Sorted(slices.Values(all))) {
		d, err := w.define(ctx, table, nil)
		if err != nil {
			return nil, err
		}
		loses := func(in *config.Input) bool {
			keyed := len(in.Rows.Key) > 0 || d.Table != nil && d.Keyed()
			return in.Fills(table) && in.Kind != config.Scan && (in.Kind != config.Exec || !keyed)
		}
		// An input that has been removed mends nothing, and nothing is known of another run's.
		if !w.fills(table) || w.others[table] != nil || slices.ContainsFunc(w.stream.Inputs, loses) {
			tables = append(tables, table)
		}
	}
	return tables, nil
}
