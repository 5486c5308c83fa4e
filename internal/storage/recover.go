package storage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// recover rebuilds the state from the catalog and the log. It deletes leftovers
// only once everything else has proved sound.
func (s *Store) recover(ctx context.Context) (err error) {
	if err := s.syncCatalog(); err != nil {
		return err
	}
	if s.catalog, err = manifest.Open(ctx, s.dir.join(catalogFile)); err != nil {
		return fmt.Errorf("%s: %w", s.dir.join(catalogFile), err)
	}
	s.catalog.InPlace = s.dir.root.Check
	if err := s.dir.root.Watch(catalogFile); err != nil {
		return err
	}
	manifest, closedAt, err := s.catalog.Load(ctx)
	if err != nil {
		return fmt.Errorf("%s: %w", s.dir.join(catalogFile), err)
	}
	if err := s.loadLearned(ctx); err != nil {
		return err
	}
	var found wal.Recovery
	if s.log, found, err = wal.Open(s.options.FS, s.dir.join(logDir), manifest.Sorted, closedAt); err != nil {
		return err
	}
	if found.TornBytes > 0 {
		s.options.Log.Warn("cut an unfinished write off the upload log", "bytes", found.TornBytes)
	}
	if err := s.dir.checkCatalogKept(s.options.FS, manifest.Sorted+schema.Seq(len(found.Uploads))); err != nil {
		return err
	}
	st, err := s.restoreSorted(manifest, recency.NewRegistry())
	if err != nil {
		return err
	}
	if s.mu.state, err = replay(st, found.Uploads); err != nil {
		return err
	}
	return errors.Join(s.worker.Files.RemoveOthers(manifest.Files()), s.log.Trim(manifest.Sorted, keepLogBytes))
}

// syncCatalog makes sure of a commit that a killed process had written but not synced.
// SQLite takes it as it is, and recovery deletes the files that it replaced.
func (s *Store) syncCatalog() error {
	file, err := s.options.FS.Open(s.dir.join(catalogFile+manifest.LogSuffix), os.O_RDWR)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// restoreSorted reads the runs of the sources in order, keeping their version at each cut.
func (s *Store) restoreSorted(m *manifest.Manifest, sources *recency.Registry) (*state, error) {
	st := &state{manifest: m, cache: &unsortedCache{}}
	runs, leftOut := m.Runs[schema.Streams.ID], m.Cuts()
	for _, seq := range append(slices.Sorted(maps.Keys(leftOut)), m.Sorted) {
		edit := sources.Edit()
		for ; len(runs) > 0 && runs[0].Through <= seq; runs = runs[1:] {
			if err := restore(edit, compact.ReadFiles(s.worker.Files, schema.Streams, runs[0].Files...)); err != nil {
				return nil, err
			}
		}
		sources = edit.Done()
		st.cuts = append(st.cuts, Cut{Seq: seq, LeftOut: leftOut[seq], Sources: sources})
	}
	st.head, st.cuts = st.cuts[len(st.cuts)-1], st.cuts[:len(st.cuts)-1]
	st.head.Tables = m.Tables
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

// replay applies the unsorted uploads, a stretch between two cuts at a time.
func replay(st *state, uploads []*wal.Upload) (*state, error) {
	for len(uploads) > 0 {
		n, size := 1, uploads[0].Size()
		for n < len(uploads) && size < cutBytes && uploads[n].Acknowledged.Sub(uploads[0].Acknowledged) < cutAge {
			n, size = n+1, size+uploads[n].Size()
		}
		sources, tables, err := st.head.after(uploads[:n])
		if err != nil {
			return nil, err
		}
		st, uploads = st.withUploads(uploads[:n], sources, tables, st.wantsCut(uploads[0].Acknowledged)), uploads[n:]
	}
	return st, nil
}

// after returns the sources and tables that the next uploads have led to.
func (c Cut) after(uploads []*wal.Upload) (_ *recency.Registry, tables schema.Tables, err error) {
	edit, tables := c.Sources.Edit(), c.Tables
	if err := restore(edit, readUploads(schema.Streams, uploads)); err != nil {
		return nil, tables, err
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
