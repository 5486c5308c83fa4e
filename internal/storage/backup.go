package storage

import (
	"context"
	"io"

	"github.com/hitherto-db/hitherto/internal/storage/backup"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// Backup writes an archive of the store's present Snapshot. If it fails, the archive ends with the reason.
//
// The unsorted uploads go as they are, and are left for a restore to sort. So
// it waits for no step, and needs no room on a disk that may be full.
func (s *Store) Backup(ctx context.Context, out io.Writer) error {
	s.backingUp.RLock()
	defer s.backingUp.RUnlock()
	if s.life.Err() != nil {
		return errClosed
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.life, func() { cancel(errClosed) })()

	taken, v := s.Now(), s.Snapshot()
	defer v.Release()
	w, err := backup.NewWriter(out, backup.Contents{Seq: v.Head().Seq, Taken: taken, Manifest: v.state.manifest})
	if err != nil {
		return err
	}
	if err := v.backUp(ctx, w); err != nil {
		_ = w.Fail(err) // without its checksum the archive is refused anyway
		return err
	}
	return w.Finish()
}

func (v *Snapshot) backUp(ctx context.Context, w *backup.Writer) error {
	s := v.store
	// add keeps in a cluster's cache only what one member of the archive needs.
	add := func(kind backup.Kind, name string, size int64, needs func(*member) []string, write func(io.Writer) error) error {
		if m := s.member; m != nil {
			unpin, err := m.cache.Pin(ctx, needs(m))
			defer unpin()
			if err != nil {
				return err
			}
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return w.Add(kind, name, size, write)
	}
	for _, f := range v.state.manifest.Files() {
		needs := func(m *member) []string { return m.paths([]tablefile.File{f}) }
		if err := add(backup.TableFile, f.Name, f.Bytes, needs, func(w io.Writer) error { return s.worker.Files.Copy(w, f) }); err != nil {
			return err
		}
	}
	for uploads := v.state.unsorted; len(uploads) > 0; {
		e := wal.NewExcerpt(uploads)
		if err := add(backup.LogSegment, e.Name(), e.Size(), func(*member) []string { return e.Objects() }, e.Copy); err != nil {
			return err
		}
		uploads = uploads[len(e.Uploads):]
	}
	return nil
}
