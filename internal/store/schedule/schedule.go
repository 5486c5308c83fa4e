// Package schedule decides which pipeline steps run next.
//
// A Policy is a pure function from a picture of the pipeline to steps. It only
// affects speed: whatever valid steps it asks for, every answer stays the same.
package schedule

import (
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/store/catalog"
)

// Policy returns the steps that could start now, most urgent first. They must not
// share a run with each other, or with a step in progress.
type Policy func(State) []Step

// Kind is a kind of step.
type Kind string

// The kinds.
const (
	Sort  Kind = "sort"
	Merge Kind = "merge"
	Fold  Kind = "fold"
)

// Step is one piece of work. A sort takes the oldest unsorted uploads, of all tables.
type Step struct {
	Kind Kind
	// Runs are the input of a merge or fold: adjacent runs of one table.
	// A fold's start at the table's first, and a merge's leave out the authority.
	Runs []catalog.Run
}

// State is what a policy knows.
type State struct {
	Now time.Time
	// Sorted is the last upload that has left the log.
	Sorted   schema.Seq
	Unsorted Backlog
	Sorting  bool
	// Stretches holds every run that a step may take.
	Stretches []Stretch
}

// Backlog describes the unsorted uploads.
type Backlog struct {
	Uploads int
	Bytes   int64
	Since   time.Time
}

// Stretch is adjacent, idle runs of one table, oldest first, that may be combined.
type Stretch struct {
	Runs []catalog.Run
	// First is set if no older run of the table exists, so that the stretch can be folded.
	First bool
}

// Updates returns the stretch's runs other than the authority.
func (s Stretch) Updates() []catalog.Run {
	if s.Runs[0].Stage == catalog.Authority {
		return s.Runs[1:]
	}
	return s.Runs
}

// Stretches divides the runs of the given tables at those that are busy. The runs of
// the sources are also divided at each cut where a query might stop, since a
// snapshot needs their recency as of exactly that cut.
func Stretches(m *catalog.Manifest, tables []*schema.Table, busy func(catalog.Run) bool) []Stretch {
	cuts := m.Cuts()
	var stretches []Stretch
	for _, t := range tables {
		open := false
		for i, run := range m.Runs[t.ID] {
			if busy(run) {
				open = false
				continue
			}
			if open && t.ID == schema.Streams.ID {
				previous := m.Runs[t.ID][i-1]
				for cut := range cuts {
					open = open && (cut < previous.Through || cut > run.After)
				}
			}
			if !open {
				stretches, open = append(stretches, Stretch{First: i == 0}), true
			}
			last := &stretches[len(stretches)-1]
			last.Runs = append(last.Runs, run)
		}
	}
	return stretches
}
