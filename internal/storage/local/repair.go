package local

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/backup"
	"github.com/hitherto-db/hitherto/internal/storage/datadir"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// Repair mends what it can in a data directory that no server has open. Check tells what is left.
// If it is broken off, it can be run again.
func Repair(ctx context.Context, path string, remedies storage.Remedies) error {
	path, err := filepath.Abs(path) // for the catalog
	if err != nil {
		return err
	}
	d, problem, err := datadir.Inspect(path)
	if err != nil {
		return err
	}
	r := repair{checker: checker{dir: d, refetch: files{}.Refetch}, Remedies: remedies}
	err = errors.Join(r.mend(ctx, problem != nil), d.Unlock())
	if err != nil || !r.AcceptLoss {
		return err
	}
	if r.cut != nil {
		gap, err := renumber(ctx, path, datadir.Data, storage.Options{Paused: true}, *r.cut)
		if err != nil {
			return err
		}
		r.Say("Gave up every upload after %d, as a restore would. New ones are numbered from %d.",
			gap.Backup, gap.Restore+1)
	} else if len(r.Lost) == 0 {
		return nil
	}
	s, err := Backend{}.Open(ctx, path, storage.Options{Paused: true})
	if err != nil {
		return err
	}
	return errors.Join(s.AcceptLoss(ctx, r.Lost, r.cut != nil, r.Say), s.Close())
}

type repair struct {
	checker
	storage.Remedies
	scratch string
	// cut is set if the log has been cut short.
	cut *backup.Contents
}

func (r *repair) mend(ctx context.Context, unmarked bool) (err error) {
	if err := disk.MakeDirs(r.dir.Join(datadir.ScratchDir), 0o750); err != nil {
		return err
	}
	if r.scratch, err = os.MkdirTemp(r.dir.Join(datadir.ScratchDir), "repair"); err != nil {
		return err
	}
	defer os.RemoveAll(r.scratch) //nolint:errcheck // a start empties that directory
	if anew := r.checkCatalog(ctx); anew.Manifest != nil {
		if err := replaceCatalog(ctx, r.dir, r.scratch, anew); err != nil {
			return err
		}
		r.listed, r.closedAt = anew.Manifest, anew.Seq
		r.Say("Made the catalog anew.")
	}
	if r.listed == nil {
		return nil
	}
	if unmarked {
		if err := disk.Replace(r.dir.Join(datadir.FormatFile), func(w io.Writer) error {
			_, err := io.WriteString(w, datadir.Data.Mark())
			return err
		}); err != nil {
			return err
		}
		r.Say("Wrote %s anew.", datadir.FormatFile)
	}
	if r.checkFiles(ctx); r.checkLog() {
		return r.takeSpares(ctx, 0, nil)
	}
	return r.mendLog(ctx)
}

// takeSpares replaces the table files that it can. It gives segment those of the backups' logs from an upload on.
func (r *repair) takeSpares(ctx context.Context, from schema.Seq, segment func(backup.Member) error) error {
	if r.Spares == nil || len(r.Lost) == 0 && from == 0 {
		return context.Cause(ctx)
	}
	tables := r.dir.Join(datadir.TablesDir)
	if err := disk.MakeDirs(tables, 0o750); err != nil {
		return err
	}
	return r.Spares(ctx, r.Lost, from, func(m backup.Member) error {
		if m.Kind == backup.LogSegment && from > 0 {
			return segment(m)
		}
		return r.Replace(m, &r.Checked, func(f tablefile.File, write func(io.Writer) error) error {
			return disk.Replace(filepath.Join(tables, f.Name), write)
		})
	})
}

func (r *repair) mendLog(ctx context.Context) error {
	s, err := r.salvage()
	if err != nil {
		return err
	}
	defer s.Close()
	var spares []*wal.Salvage
	defer func() {
		for _, spare := range spares {
			spare.Close()
		}
	}()
	_, next := s.prefix()
	err = r.takeSpares(ctx, next, func(m backup.Member) error {
		spare, err := r.unpackSegment(m)
		if err == nil {
			spares = append(spares, spare)
			s.fill(spare, m.Of.Manifest)
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case !s.whole() && !r.AcceptLoss:
		if len(spares) > 0 { // the check that follows knows no backup
			r.Say("With what the backup has: %s", s.describe())
		}
		return nil
	}
	uploads, next := s.prefix()
	mark := s.Last
	if !s.whole() {
		r.Say("%s", s.describe())
		mark, r.cut = max(mark, next), &backup.Contents{Seq: next - 1, Taken: time.Now()}
	}
	// With that mark, no server starts on a log that is half written, or cut and not yet renumbered.
	c, err := manifest.Open(ctx, r.dir.Join(datadir.CatalogFile))
	if err != nil {
		return err
	}
	if err := errors.Join(c.MarkClosed(ctx, mark), c.Close()); err != nil {
		return err
	}
	if err := wal.Rewrite(r.dir.Join(datadir.LogDir), uploads); err != nil {
		return err
	}
	r.Say("Wrote the log anew, with every upload up to %d.", next-1)
	return nil
}

func (r *repair) unpackSegment(m backup.Member) (*wal.Salvage, error) {
	dir, err := os.MkdirTemp(r.scratch, "log")
	if err == nil {
		err = writeFile(r.dir.FS, filepath.Join(dir, m.Name), m)
	}
	if err != nil {
		return nil, err
	}
	return wal.NewSalvage(r.dir.FS, dir)
}
