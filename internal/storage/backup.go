package storage

import (
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/hitherto-db/hitherto/internal/storage/backup"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// Backup writes an archive of the store's present Snapshot. If it fails, the archive ends with the reason.
//
// The unsorted uploads go as they are, and are left for a restore to sort. So
// it waits for no step, and needs no room on a disk that may be full. It lists the table files that the receiver
// has, but leaves them out.
func (s *Store) Backup(ctx context.Context, out io.Writer, has ...string) error {
	s.backingUp.RLock()
	defer s.backingUp.RUnlock()
	if s.replica.Life.Err() != nil {
		return ErrClosed
	}
	ctx, done := s.replica.closing(ctx)
	defer done()

	taken, v := s.Now(), s.Snapshot()
	defer v.Release()
	w, err := backup.NewWriter(out, backup.Contents{Seq: v.Head().Seq, Taken: taken, Manifest: v.state.Manifest})
	if err != nil {
		return err
	}
	if err := v.backUp(ctx, w, slices.Sorted(slices.Values(has))); err != nil {
		_ = w.Fail(err) // without its checksum the archive is refused anyway
		return err
	}
	return w.Finish()
}

func (v *Snapshot) backUp(ctx context.Context, w *backup.Writer, has []string) error {
	// add pins only what one member of the archive needs.
	add := func(kind backup.Kind, name string, size int64, needs []string, write func(io.Writer) error) error {
		unpin, err := v.replica.files.Pin(ctx, needs)
		defer unpin()
		if err := cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
		return w.Add(kind, name, size, write)
	}
	dir := v.replica.Worker.Files
	for _, f := range v.state.Manifest.Files() {
		if _, found := slices.BinarySearch(has, f.Name); found {
			continue
		}
		write := func(w io.Writer) error { return dir.Copy(w, f) }
		if err := add(backup.TableFile, f.Name, f.Bytes, []string{dir.Path(f)}, write); err != nil {
			return err
		}
	}
	for uploads := v.state.Unsorted; len(uploads) > 0; {
		e := wal.NewExcerpt(uploads)
		if err := add(backup.LogSegment, e.Name(), e.Size(), wal.Objects(e.Uploads), e.Copy); err != nil {
			return err
		}
		uploads = uploads[len(e.Uploads):]
	}
	return nil
}
