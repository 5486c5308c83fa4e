package storage

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// Load returns the state at a manifest, for Reset. It reads the runs of the sources, keeping their version at each cut.
func (r *Replica) Load(m *manifest.Manifest) (*State, error) {
	st, sources := &State{Manifest: m, cache: &unsortedCache{}}, r.State().Head.Sources.Emptied()
	runs, leftOut := m.Runs[schema.Streams.ID], m.Cuts()
	if st.sourceless = r.Options.WorkOnly; st.sourceless {
		runs = nil
	}
	for _, seq := range append(slices.Sorted(maps.Keys(leftOut)), m.Sorted) {
		edit := sources.Edit()
		for ; len(runs) > 0 && runs[0].Through <= seq; runs = runs[1:] {
			for _, f := range runs[0].Files {
				err := restore(edit, compact.ReadFiles(r.Worker.Files, schema.Streams, f))
				if why := r.missSources(m, err); why != nil {
					edit.Miss(why)
				} else if err != nil {
					return nil, err
				}
			}
		}
		sources = edit.Done()
		st.cuts = append(st.cuts, Cut{Seq: seq, LeftOut: leftOut[seq], Sources: sources})
	}
	st.Head, st.cuts = st.cuts[len(st.cuts)-1], st.cuts[:len(st.cuts)-1]
	st.Head.Tables = m.Tables
	return st, nil
}

func restore(edit *recency.Edit, rows compact.Stream) error {
	for b, err := range rows {
		if err != nil {
			return err
		}
		edit.Restore(b)
	}
	return nil
}

// With returns a state that is being loaded after the next uploads. With cut, it leaves one before them.
func (s *State) With(uploads []*wal.Upload, cut bool) (*State, error) {
	sources, tables, err := s.after(uploads)
	return s.withUploads(uploads, sources, tables, cut), err
}

// Replay is With for uploads whose cuts were not kept. It leaves those that a sequencer would.
func (s *State) Replay(uploads []*wal.Upload) (_ *State, err error) {
	for len(uploads) > 0 && err == nil {
		n, size := 1, uploads[0].Size()
		for n < len(uploads) && size < cutBytes && uploads[n].Acknowledged.Sub(uploads[0].Acknowledged) < cutAge {
			n, size = n+1, size+uploads[n].Size()
		}
		s, err = s.With(uploads[:n], s.wantsCut(uploads[0].Acknowledged))
		uploads = uploads[n:]
	}
	return s, err
}

// after returns the sources and tables that the next uploads have led to.
func (s *State) after(uploads []*wal.Upload) (_ *recency.Registry, tables schema.Tables, err error) {
	edit, tables := s.Head.Sources.Edit(), s.Head.Tables
	if !s.sourceless {
		if err := restore(edit, readUploads(schema.Streams, uploads)); err != nil {
			return nil, tables, err
		}
	}
	for _, u := range uploads {
		if tables, err = define(tables, u); err != nil {
			return nil, tables, fmt.Errorf("upload %d: %w", u.Seq, err)
		}
	}
	return edit.Done(), tables, nil
}

// define applies an upload's definition, if it has one. The sequencer calls it too,
// so it never accepts a definition that a restart could not read.
func define(tables schema.Tables, u *wal.Upload) (schema.Tables, error) {
	d := u.Definition
	switch {
	case d == nil:
		return tables, nil
	case d.SQL == "":
		return tables.With(d.Table, nil), nil
	}
	t, err := statement.ParseTable(d.SQL, d.Table, u.Seq)
	if err != nil {
		return tables, err
	}
	return tables.With(d.Table, t), nil
}
