package agent

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"
)

// feeder says whose input last filled one of a stream's tables.
//
// A table for which this agent has no input may be filled by another run under the same name, such as a second line
// of a crontab. So it is vouched for only if its input is known to be gone, or if that run has a stream of its own.
type feeder struct {
	// File is the digest of the configuration file's path, or "" for flags. Place is the writer's.
	File  string `json:"file,omitempty"`
	Place string `json:"place,omitempty"`
	// Removed is set once the input is known to be gone.
	Removed bool `json:"removed,omitempty"`
}

// noteFeeders brings the ledger's tables up to date with the configuration, and sorts them into this agent's and others'.
func (s *sender) noteFeeders() {
	own, tables := feeder{File: s.file, Place: s.self.Place}, map[string]feeder{}
	if maps.Copy(tables, s.ledger.Tables); len(tables) == 0 {
		for _, table := range slices.Concat(s.earlierTables(), s.tables()) {
			tables[table] = own
		}
	}
	for table, f := range tables {
		// A file lists all of its inputs, but flags give just one.
		if f.File != "" && f.File == own.File || slices.Contains(s.removed, table) {
			tables[table] = feeder{Removed: true}
		}
	}
	for _, table := range s.tables() {
		if s.fills(table) {
			tables[table] = own
		}
	}
	s.ledger.Tables, s.feeders = tables, tables
	for _, table := range slices.Sorted(maps.Keys(tables)) {
		if tables[table].Removed || s.fills(table) {
			s.tableNames = append(s.tableNames, table)
		} else {
			s.others = append(s.others, table)
		}
	}
}

// fills reports whether any of the agent's inputs does.
func (a *agent) fills(table string) bool {
	return slices.ContainsFunc(a.inputs, func(in *input) bool { return in.fills(table) })
}

// earlierTables returns what the positions and the spool show of the tables, for a ledger that does not list them.
func (s *sender) earlierTables() (names []string) {
	for _, t := range s.ledger.Tails {
		names = append(names, t.Table)
	}
	for n, newest := s.queue.Span(); n > 0 && n <= newest; n++ {
		if b, err := s.queue.Read(n, &s.buf); err == nil && b.Input != nil {
			if in, err := s.newInput(b.Input); err == nil {
				names = append(names, in.tables()...)
			}
		}
	}
	return names
}

// watchOthers starts to vouch for the tables whose agents have stepped aside. Their own streams now hold those back.
func (s *sender) watchOthers(ctx context.Context) {
	if time.Since(s.othersWatched) < s.interval {
		return
	}
	s.othersWatched = time.Now()
	s.others = slices.DeleteFunc(s.others, func(table string) bool {
		aside := s.asideOf(s.feeders[table].Place)
		_, theirs, _ := s.position(ctx, aside) // what cannot be asked now is asked again
		if _, fed := theirs.Tables[table]; !fed || aside == s.rivalry.stream {
			return false
		}
		s.tableNames = append(s.tableNames, table)
		return true
	})
}

// awaited says what holds tables back although nothing has failed.
func (s *sender) awaited() (remarks []string) {
	for _, in := range s.inputs {
		remarks = append(remarks, s.current(in).awaited...)
	}
	if s.parent != nil {
		return remarks // the parent waits for the same tables, and says so
	}
	for _, table := range s.others {
		remarks = append(remarks, fmt.Sprintf("table %s waits for another run of the agent; if its input is gone for good, give --removed %[1]s", table))
	}
	return remarks
}
