package manifest

import (
	"fmt"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// Stage says how far along the pipeline some rows are.
type Stage string

// The stages, in order. Unsorted rows are in the upload log and have no run.
const (
	Unsorted  Stage = "unsorted"
	Sorted    Stage = "sorted"
	Merged    Stage = "merged"
	Authority Stage = "authority"
)

// InHistory is shown as the stage of the files of a run's Past.
const InHistory Stage = "history"

// Run holds a table's rows from the uploads after one cut and up to another.
// It has one version of each key, and its files are either a chain of ranges of keys, or windows in order of time.
// A run is identified by its table and Through.
type Run struct {
	Table          schema.TableID
	After, Through schema.Seq
	Stage          Stage
	// Level counts the merges that made the run.
	Level int
	// Since is when upload After+1 was acknowledged: what a query that stops before this run is behind by.
	Since time.Time
	// Order is the table's sort order when the run was written.
	Order schema.Order
	Files []tablefile.File
	// Expiries apply to the rows of this run and of older ones. A fold carries them out, so the authority has none.
	Expiries schema.Expiries
	// Past is nil in a run from before there was any history.
	Past *Past `json:",omitempty"`
}

// Straddles reports whether the run mixes uploads from both sides of the cut.
func (r Run) Straddles(cut schema.Seq) bool { return r.After < cut && cut < r.Through }

// Size returns the run's rows and its bytes on disk.
func (r Run) Size() (rows, bytes int64) {
	for _, f := range r.Files {
		rows, bytes = rows+f.Rows, bytes+f.Bytes
	}
	return rows, bytes
}

// RawBytes returns the size of the run's rows before compression.
func (r Run) RawBytes() (bytes int64) {
	for _, f := range r.Files {
		bytes += f.RawBytes
	}
	return bytes
}

// Manifest is an immutable list of what the pipeline has made.
type Manifest struct {
	// Commits counts the changes that led here.
	Commits int64
	// Sorted is the last upload that has left the log.
	Sorted schema.Seq
	// Tables are the definitions as of Sorted.
	Tables schema.Tables
	// Runs lists each table's runs, oldest first. Only the first can be the authority.
	Runs map[schema.TableID][]Run
	// Gaps has one for each restore that led here, oldest first.
	Gaps []Gap
}

// Change is what one pipeline step commits.
type Change struct {
	// Sorted and Tables are set by a sort. The runs of tables that are gone go with them.
	Sorted schema.Seq
	Tables schema.Tables
	// Remove names the step's inputs, so that the same work cannot commit twice.
	Remove, Add []Run
	// Gaps are added only to a manifest that no server has yet.
	Gaps []Gap
}

// FromNothing returns the change that gives an empty manifest all that this one has.
func (m *Manifest) FromNothing() Change {
	change := Change{Sorted: m.Sorted, Tables: m.Tables, Gaps: m.Gaps}
	for _, runs := range m.Runs {
		change.Add = append(change.Add, runs...)
	}
	return change
}

// Written returns the files of the change's output that are not carried over from its input.
func (c Change) Written() []tablefile.File { return Without(AllFiles(c.Add), AllFiles(c.Remove)) }

// Without returns those of some files that are not among others. It reuses their memory.
func Without(files, others []tablefile.File) []tablefile.File {
	names := make(map[string]bool, len(others))
	for _, f := range others {
		names[f.Name] = true
	}
	return slices.DeleteFunc(files, func(f tablefile.File) bool { return names[f.Name] })
}

// Apply returns the manifest after a change, and the files that it no longer lists.
func (m *Manifest) Apply(c Change) (*Manifest, []tablefile.File, error) {
	next := &Manifest{m.Commits + 1, m.Sorted, m.Tables, maps.Clone(m.Runs), slices.Concat(m.Gaps, c.Gaps)}
	if c.Sorted > 0 {
		if c.Sorted <= m.Sorted || slices.ContainsFunc(c.Add, func(r Run) bool { return r.After < m.Sorted }) {
			return nil, nil, fmt.Errorf("the uploads up to %d are sorted already", m.Sorted)
		}
		next.Sorted, next.Tables = c.Sorted, c.Tables
	}
	var freed []tablefile.File
	for _, run := range c.Remove {
		runs := next.Runs[run.Table]
		i := slices.IndexFunc(runs, func(r Run) bool { return r.After == run.After && r.Through == run.Through })
		if i < 0 {
			return nil, nil, fmt.Errorf("table %d has no run of uploads %d to %d", run.Table, run.After+1, run.Through)
		}
		freed = append(freed, AllFiles(runs[i:i+1])...)
		next.Runs[run.Table] = slices.Delete(slices.Clone(runs), i, i+1)
	}
	for _, run := range c.Add {
		runs := next.Runs[run.Table]
		i, _ := slices.BinarySearchFunc(runs, run.Through, func(r Run, through schema.Seq) int {
			return int(r.Through - through)
		})
		next.Runs[run.Table] = slices.Insert(slices.Clone(runs), i, run)
	}
	freed = Without(freed, AllFiles(c.Add))
	free := func(id schema.TableID) {
		if next.Tables.ByID(id) == nil {
			freed = append(freed, AllFiles(next.Runs[id])...)
			delete(next.Runs, id)
		}
	}
	for _, run := range c.Add {
		free(run.Table)
	}
	if c.Sorted > 0 { // no other step changes which tables there are
		for id := range next.Runs {
			free(id)
		}
	}
	return next, freed, nil
}

// Cuts returns the places before Sorted at which a query might stop, with the time
// at which the next upload was acknowledged.
//
// Stopping saves work only just before a run, so those are the only cuts worth keeping.
// One that a run of the sources straddles is lost: its recency is no longer known.
func (m *Manifest) Cuts() map[schema.Seq]time.Time {
	cuts := map[schema.Seq]time.Time{}
	for _, runs := range m.Runs {
		for _, run := range runs {
			_, known := cuts[run.After]
			if !known && m.isAfterCut(run) {
				cuts[run.After] = run.Since
			}
		}
	}
	return cuts
}

// HasCut reports whether Cuts has one.
func (m *Manifest) HasCut(cut schema.Seq) bool {
	for _, runs := range m.Runs {
		if slices.ContainsFunc(runs, func(run Run) bool { return run.After == cut && m.isAfterCut(run) }) {
			return true
		}
	}
	return false
}

func (m *Manifest) isAfterCut(run Run) bool {
	return run.Table != schema.Streams.ID && run.Stage != Authority && !m.Straddles(schema.Streams.ID, run.After)
}

// Has reports whether the manifest has a run with just these files. A step can give the same uploads other ones.
func (m *Manifest) Has(run Run) bool {
	return slices.ContainsFunc(m.Runs[run.Table], func(r Run) bool {
		sameName := func(a, b tablefile.File) bool { return a.Name == b.Name }
		return r.Through == run.Through && slices.EqualFunc(r.Files, run.Files, sameName) &&
			slices.EqualFunc(r.History().Files, run.History().Files, sameName)
	})
}

// Files returns all that the manifest lists.
func (m *Manifest) Files() (files []tablefile.File) {
	for _, runs := range m.Runs {
		files = append(files, AllFiles(runs)...)
	}
	return files
}

// AllFiles returns those of some runs, and of their history.
func AllFiles(runs []Run) (files []tablefile.File) {
	for _, run := range runs {
		files = append(append(files, run.Files...), run.History().Files...)
	}
	return files
}

// Files returns those that have the rows of some runs.
func Files(runs []Run) (files []tablefile.File) {
	for _, run := range runs {
		files = append(files, run.Files...)
	}
	return files
}

// Straddles reports whether one of the table's runs straddles the cut.
func (m *Manifest) Straddles(table schema.TableID, cut schema.Seq) bool {
	runs := m.Runs[table]
	i := sort.Search(len(runs), func(i int) bool { return runs[i].Through > cut })
	return i < len(runs) && runs[i].Straddles(cut)
}
