package input

import (
	"cmp"
	"maps"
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

// MovePositions moves between checkpoints those from which some inputs are now to read, as when one has gained or lost
// a source column, or has another priority. It reports whether there were any.
func MovePositions(env *config.Env, from, to *spool.Checkpoint, readers []*config.Input) (some bool) {
	for i, in := range readers {
		isEarlier := func(other *config.Input) bool { return other.Reader() == in.Reader() }
		switch {
		case in.Kind == config.Journal:
			some = moveEntry(in.Key(), from.Cursors, &to.Cursors) || some
		case in.Kind == config.Scan:
			some = moveEntry(in.Key(), from.Scans, &to.Scans) || some
		case in.Kind == config.Tail && !slices.ContainsFunc(readers[:i], isEarlier):
			some = moveFiles(env, in.Table(), from, to, readers) || some
		}
	}
	return some
}

// moveEntry leaves one alone that is there already.
func moveEntry[V any](key string, from map[string]V, to *map[string]V) bool {
	value, found := from[key]
	_, has := (*to)[key]
	if found && !has {
		moved := map[string]V{key: value}
		maps.Copy(moved, *to)
		*to = moved
	}
	delete(from, key)
	return found
}

func moveFiles(env *config.Env, table string, from, to *spool.Checkpoint, readers []*config.Input) (some bool) {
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
