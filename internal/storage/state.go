package storage

import (
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// Cuts are left among the unsorted uploads too, for sorts and stale queries to stop at.
// Each keeps a version of the sources alive, so only size adds one past maxCuts.
const (
	cutBytes = 32 << 20
	cutAge   = time.Second
	maxCuts  = 128
)

// Cut is a place in the order of uploads at which a snapshot can stop.
type Cut struct {
	Seq schema.Seq
	// LeftOut is when upload Seq+1 was acknowledged. It is zero at the head.
	LeftOut time.Time
	// Sources is the recency as of this cut.
	Sources *recency.Registry
	// Tables holds the definitions as of this cut. Cuts before the last sort have none.
	Tables schema.Tables
	// Past is set for one from Snapshot.AsOf. That can be at any seq, so only Scan knows which rows it has.
	Past bool

	// logged counts the bytes of all uploads up to Seq, from any origin.
	logged int64
}

// Fleet returns the sources of a head.
func (c Cut) Fleet(now time.Time) recency.Fleet {
	return recency.Fleet{Registry: c.Sources, Tables: c.Tables, Now: recency.At(now)}
}

// State is an immutable picture of the database.
type State struct {
	Manifest *manifest.Manifest
	// Unsorted holds the uploads after Manifest.Sorted.
	Unsorted []*wal.Upload
	Head     Cut

	cache *unsortedCache
	// sourceless is set in a worker, which makes no reports and commits no uploads. Its cuts have no sources.
	sourceless bool
	// cuts are ascending and before the head. If any upload is unsorted, one is at Manifest.Sorted.
	cuts []Cut
}

// withUploads returns the state after more uploads, which lead to the given sources and tables.
// With cut, it leaves one before them.
func (s State) withUploads(uploads []*wal.Upload, sources *recency.Registry, tables schema.Tables, cut bool) *State {
	s.Head.LeftOut = uploads[0].Acknowledged
	if cut || len(s.Unsorted) == 0 {
		s.cuts = append(slices.Clip(s.cuts), s.Head)
	}
	// Older states share this array, but never look past their own length.
	s.Unsorted = append(s.Unsorted, uploads...)
	s.Head = Cut{Seq: uploads[len(uploads)-1].Seq, Sources: sources, Tables: tables, logged: s.Head.logged}
	for _, u := range uploads {
		s.Head.logged += u.Size()
	}
	return &s
}

// wantsCut reports whether to leave a cut at the head, given when the next upload came.
func (s *State) wantsCut(next time.Time) bool {
	if len(s.Unsorted) == 0 {
		return true
	}
	last := s.cuts[len(s.cuts)-1]
	return s.Head.logged-last.logged >= cutBytes || len(s.cuts) < maxCuts && next.Sub(last.LeftOut) >= cutAge
}

// withManifest returns the state after a pipeline step.
func (s State) withManifest(m *manifest.Manifest, change manifest.Change) *State {
	if sorted := m.Sorted - s.Manifest.Sorted; sorted > 0 {
		s.Unsorted, s.cache = slices.Clone(s.Unsorted[sorted:]), &unsortedCache{}
	}
	s.Manifest = m
	// A step on one table can take away only the cuts within its own runs, and need not go through all tables.
	useful := func(cut schema.Seq) bool {
		within := func(run manifest.Run) bool { return run.After <= cut && cut <= run.Through }
		return !slices.ContainsFunc(change.Remove, within) || m.HasCut(cut)
	}
	if change.Sorted > 0 {
		all := m.Cuts()
		useful = func(cut schema.Seq) bool {
			_, ok := all[cut]
			return ok
		}
	}
	s.cuts = slices.DeleteFunc(slices.Clone(s.cuts), func(c Cut) bool { return c.Seq < m.Sorted && !useful(c.Seq) })
	return &s
}

// UnsortedCuts returns the cuts from Manifest.Sorted on, and the head.
func (s *State) UnsortedCuts() []Cut { return append(slices.Clip(s.cuts[s.firstUnsorted():]), s.Head) }

func (s *State) firstUnsorted() int {
	first := len(s.cuts)
	for first > 0 && s.cuts[first-1].Seq >= s.Manifest.Sorted {
		first--
	}
	return first
}

// uploads returns the unsorted uploads after one seq and up to another.
func (s *State) uploads(after, through schema.Seq) []*wal.Upload {
	return s.Unsorted[max(0, after-s.Manifest.Sorted):max(0, through-s.Manifest.Sorted)]
}

func (s *State) backlog() schedule.Backlog {
	first := s.Head
	if i := s.firstUnsorted(); i < len(s.cuts) {
		first = s.cuts[i]
	}
	return schedule.Backlog{Uploads: len(s.Unsorted), Bytes: s.Head.logged - first.logged, Since: first.LeftOut}
}
