package input

import (
	"cmp"
	"slices"

	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/agent/tail"
)

// resume sets where the rules of a table's tails start. They take the files that they share with tails that are gone.
func resume(c *spool.Checkpoint, tails []*config.Input, rules []tail.Rule) {
	var read []*config.Input
	for i, in := range tails {
		if !rules[i].Foreign {
			rules[i].From, read = c.Positions(in), append(read, in)
		}
	}
	var kept []spool.Tail
	for _, t := range c.Tails {
		if t.Table == tails[0].Table() && !slices.ContainsFunc(read, t.IsOf) {
			if t.State = tail.Take(rules, t.State); len(t.Files) == 0 {
				continue
			}
		}
		kept = append(kept, t)
	}
	c.Tails = kept
	for i, in := range tails {
		if !rules[i].Foreign {
			c.SetPositions(in, rules[i].From)
		}
	}
}

// MovePositions moves between checkpoints those of a table's files that some inputs are now to read,
// as when a tail has gained or lost a source column. It reports whether there were any.
func MovePositions(env *config.Env, table string, from, to *spool.Checkpoint, readers []*config.Input) (some bool) {
	// The first tail that leads to a file reads it, whichever its stream.
	tails, rules := tailsOf(env, table, env.Inputs)
	for _, t := range from.Tails {
		if t.Table == table {
			tail.Take(rules, t.State)
		}
	}
	for rank, in := range tails {
		moved := rules[rank].From
		if len(moved.Files) == 0 || !slices.Contains(readers, in) {
			continue
		}
		forget(from, table, moved)
		for _, t := range to.Tails {
			if t.Table == table {
				moved = moved.Beyond(t.State)
			}
		}
		forget(to, table, moved)
		had := to.Positions(in)
		moved.Since, moved.Files = cmp.Or(moved.Since, had.Since), slices.Concat(had.Files, moved.Files)
		to.SetPositions(in, moved)
		some = true
	}
	return some
}

// forget drops the positions in a table's files that another state has reached.
func forget(c *spool.Checkpoint, table string, reached tail.State) {
	for i, t := range c.Tails {
		if t.Table == table {
			c.Tails[i].State = t.Beyond(reached)
		}
	}
}
