package agent

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/agent/spool"
)

// feeder is an input that has filled one of a stream's tables.
//
// One that this agent does not have may belong to another run under the same name, such as a second line of a crontab.
// So it holds its table back until it is known to be gone, or that run has a stream of its own.
type feeder struct {
	// Input is the digest of its key, and File that of the configuration file's path, or "" for flags. Place is the writer's.
	Input string `json:"input"`
	File  string `json:"file,omitempty"`
	Place string `json:"place,omitempty"`
	// The reach is that of its last run which knew of another.
	reach
}

// feeders has those of each table, by its folded name.
type feeders map[string][]feeder

// put adds a feeder, or replaces the one for the same input but for its reach.
func (all feeders) put(table string, f feeder) {
	if i := slices.IndexFunc(all[table], func(old feeder) bool { return old.Input == f.Input }); i >= 0 {
		f.reach = all[table][i].reach
		all[table][i] = f
	} else {
		all[table] = append(all[table], f)
	}
}

func (all feeders) clone() feeders {
	next := feeders{}
	for table, list := range all {
		next[table] = slices.Clone(list)
	}
	return next
}

// onMachine returns the feeders as another machine's, which no input or file of this one can be taken for.
func (all feeders) onMachine(machine string) feeders {
	next := all.clone()
	for _, list := range next {
		for i := range list {
			list[i].Input, list[i].File = digest(machine, list[i].Input), ""
		}
	}
	return next
}

// has reports whether the feeder is one of the agent's inputs.
func (a *agent) has(f feeder) bool {
	return slices.ContainsFunc(a.inputs, func(in *input) bool { return digest(in.key()) == f.Input })
}

// fills reports whether any of the agent's inputs does.
func (a *agent) fills(table string) bool {
	return slices.ContainsFunc(a.inputs, func(in *input) bool { return in.fills(table) })
}

// noteFeeders brings the ledger's tables up to date with the configuration, and finds the inputs of other runs.
func (s *sender) noteFeeders() {
	tables := s.ledger.Tables.clone()
	own := func(key string) feeder { return feeder{Input: digest(key), File: s.file, Place: s.self.Place} }
	if len(tables) == 0 {
		s.earlierInputs(func(table, key string) { tables.put(table, own(key)) })
	}
	for _, table := range s.tables() {
		if _, known := tables[table]; !known {
			tables[table] = nil
		}
		for _, in := range s.agent.inputs {
			if in.fills(table) {
				tables.put(table, own(in.key()))
			}
		}
	}
	for _, table := range slices.Sorted(maps.Keys(tables)) {
		// A file lists all of its inputs, but flags give just one.
		tables[table] = slices.DeleteFunc(tables[table], func(f feeder) bool {
			return !s.has(f) && (f.File != "" && f.File == s.file || slices.Contains(s.removed, table))
		})
		if others := slices.DeleteFunc(slices.Clone(tables[table]), s.has); len(others) > 0 {
			s.others[table] = others
		}
		if s.fills(table) || s.others[table] == nil {
			s.tableNames = append(s.tableNames, table)
		}
	}
	s.ledger.Tables = tables
}

// earlierInputs shows what the positions and the spool say of the inputs, for a ledger that does not list them.
func (s *sender) earlierInputs(show func(table, key string)) {
	for _, t := range s.ledger.Tails {
		show(t.Table, t.key())
	}
	for n, newest := s.queue.Span(); n > 0 && n <= newest; n++ {
		if b, err := s.queue.Read(n, &s.buf); err == nil && b.Input != nil {
			if in, err := s.newInput(b.Input); err == nil {
				for _, table := range in.tables() {
					show(table, in.key())
				}
			}
		}
	}
}

// leaveReach spools how far this run has got in the tables that it shares, so that the other runs can vouch as far.
// It reports whether it did, which is at most once.
func (s *sender) leaveReach() (bool, error) {
	shared := slices.DeleteFunc(s.ownClaims(s.frontier(s.last)), func(c claim) bool {
		return s.others[c.table] == nil || c.Through.IsZero()
	})
	if s.leftReach || len(shared) == 0 {
		return false, nil
	}
	s.leftReach = true
	return true, s.append(&spool.Batch{}, nil, func(l *ledger) {
		l.Tables = l.Tables.clone()
		for _, c := range shared {
			c.Through = onWallClock(c.Through)
			for i, f := range l.Tables[c.table] {
				if s.has(f) {
					l.Tables[c.table][i].reach = c.reach
				}
			}
		}
	}, nil)
}

// watchOthers stops waiting for the inputs whose agents have stepped aside. Their own streams now hold the tables back.
func (s *sender) watchOthers(ctx context.Context) {
	if time.Since(s.othersWatched) < s.interval {
		return
	}
	s.othersWatched = time.Now()
	for _, table := range slices.Sorted(maps.Keys(s.others)) {
		s.others[table] = slices.DeleteFunc(s.others[table], func(f feeder) bool {
			aside := s.asideOf(f.Place)
			_, theirs, _ := s.position(ctx, s.source, aside) // what cannot be asked now is asked again
			_, fed := theirs.Tables[table]
			return fed && aside != s.rivalry.Stream
		})
		if len(s.others[table]) > 0 {
			continue
		}
		if delete(s.others, table); !s.fills(table) {
			s.tableNames = append(s.tableNames, table)
		}
	}
}

// awaited says what holds tables back although nothing has failed.
func (s *sender) awaited() (remarks []string) {
	for _, in := range s.inputs {
		remarks = append(remarks, s.current(in).awaited...)
	}
	if s.parent != nil {
		return remarks // the parent waits for the same tables, and says so
	}
	for _, table := range slices.Sorted(maps.Keys(s.others)) {
		remarks = append(remarks, fmt.Sprintf("table %s waits for another run of the agent; if its input is gone for good, give --removed %[1]s", table))
	}
	return remarks
}
