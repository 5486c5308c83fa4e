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

	// logged counts the bytes of all uploads up to Seq, from any origin.
	logged int64
}

// Fleet returns the sources of a head.
func (c Cut) Fleet(now time.Time) recency.Fleet {
	return recency.Fleet{Registry: c.Sources, Tables: c.Tables, Now: recency.At(now)}
}

// state is an immutable picture of the store.
type state struct {
	manifest *manifest.Manifest
	// unsorted holds the uploads after manifest.Sorted.
	unsorted []*wal.Upload
	cache    *unsortedCache
	// cuts are ascending and before the head. If any upload is unsorted, one is at manifest.Sorted.
	cuts []Cut
	head Cut
}

// withUploads returns the state after more uploads, which lead to the given sources and tables. With cut, it leaves one before them.
func (s state) withUploads(uploads []*wal.Upload, sources *recency.Registry, tables schema.Tables, cut bool) *state {
	s.head.LeftOut = uploads[0].Acknowledged
	if cut || len(s.unsorted) == 0 {
		s.cuts = append(slices.Clip(s.cuts), s.head)
	}
	// Older states share this array, but never look past their own length.
	s.unsorted = append(s.unsorted, uploads...)
	s.head = Cut{Seq: uploads[len(uploads)-1].Seq, Sources: sources, Tables: tables, logged: s.head.logged}
	for _, u := range uploads {
		s.head.logged += u.Size()
	}
	return &s
}

// wantsCut reports whether to leave a cut at the head, given when the next upload came.
func (s *state) wantsCut(next time.Time) bool {
	if len(s.unsorted) == 0 {
		return true
	}
	last := s.cuts[len(s.cuts)-1]
	return s.head.logged-last.logged >= cutBytes || len(s.cuts) < maxCuts && next.Sub(last.LeftOut) >= cutAge
}

// withManifest returns the state after a pipeline step.
func (s state) withManifest(m *manifest.Manifest) *state {
	if sorted := m.Sorted - s.manifest.Sorted; sorted > 0 {
		s.unsorted, s.cache = slices.Clone(s.unsorted[sorted:]), &unsortedCache{}
	}
	s.manifest = m
	useful := m.Cuts()
	s.cuts = slices.DeleteFunc(slices.Clone(s.cuts), func(c Cut) bool {
		_, ok := useful[c.Seq]
		return c.Seq < m.Sorted && !ok
	})
	return &s
}

// unsortedCuts returns the cuts from manifest.Sorted on, and the head.
func (s *state) unsortedCuts() []Cut {
	first := len(s.cuts)
	for first > 0 && s.cuts[first-1].Seq >= s.manifest.Sorted {
		first--
	}
	return append(slices.Clip(s.cuts[first:]), s.head)
}

// uploads returns the unsorted uploads after one seq and up to another.
func (s *state) uploads(after, through schema.Seq) []*wal.Upload {
	return s.unsorted[max(0, after-s.manifest.Sorted):max(0, through-s.manifest.Sorted)]
}

func (s *state) backlog() schedule.Backlog {
	first := s.unsortedCuts()[0]
	return schedule.Backlog{Uploads: len(s.unsorted), Bytes: s.head.logged - first.logged, Since: first.LeftOut}
}
