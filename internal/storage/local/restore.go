package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/backup"
	"github.com/hitherto-db/hitherto/internal/storage/datadir"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

// Restored sums up a restore.
type Restored struct {
	manifest.Gap
	// Taken is when the backup began.
	Taken time.Time
	// Suspended counts its tokens.
	Suspended int
}

// Restore makes a data directory from a backup, at a path that is empty or absent.
// If it fails, it leaves that as it was.
//
// It works in place, since the path may be a mount point. Until its last step the FORMAT
// file is that of an unfinished restore, so what a crash leaves does not open.
func Restore(ctx context.Context, from io.Reader, path string, options storage.Options) (_ Restored, err error) {
	existed, err := checkEmpty(path)
	if err != nil {
		return Restored{}, err
	}
	dir, err := datadir.Open(path, datadir.Restoring, options.FS)
	if err != nil {
		return Restored{}, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, dir.Erase(existed))
		}
		err = errors.Join(err, dir.Close())
	}()
	options.Paused = true
	r := restoration{dir, options}
	contents, err := r.unpack(ctx, from)
	// From here on it is the FORMAT file that keeps others out.
	if err = errors.Join(err, dir.Unlock()); err != nil {
		return Restored{}, err
	}
	gap, err := renumber(ctx, dir.Path, datadir.Restoring, options, contents)
	if err != nil {
		return Restored{}, err
	}
	suspended, err := r.suspendTokens(ctx)
	if err != nil {
		return Restored{}, err
	}
	return Restored{gap, contents.Taken, suspended}, r.finish()
}

func checkEmpty(path string) (exists bool, _ error) {
	entries, err := os.ReadDir(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	// A new file system has that one.
	if i := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return e.Name() != "lost+found" }); i >= 0 {
		err = fmt.Errorf("%s holds %q, and a restore replaces nothing; choose an empty directory",
			path, entries[i].Name())
	}
	return true, err
}

type restoration struct {
	dir     *datadir.Dir
	options storage.Options
}

// unpack leaves the directory as the server had it.
func (r restoration) unpack(ctx context.Context, from io.Reader) (backup.Contents, error) {
	dirs := map[backup.Kind]string{backup.TableFile: datadir.TablesDir, backup.LogSegment: datadir.LogDir}
	kept := map[string]bool{}
	contents, err := backup.Read(from, func(m backup.Member) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		kept[m.Name] = true
		return writeFile(r.dir.FS, filepath.Join(r.dir.Join(dirs[m.Kind]), m.Name), m)
	})
	if err != nil {
		return contents, err
	}
	for _, f := range contents.Manifest.Files() {
		if !kept[f.Name] {
			return contents, fmt.Errorf("the backup lacks table file %q, which it lists", f.Name)
		}
	}
	if err := r.dir.FS.SyncDir(r.dir.Join(datadir.TablesDir)); err != nil {
		return contents, err
	}
	return contents, makeCatalog(ctx, r.dir.Join(datadir.CatalogFile), contents)
}

func writeFile(files disk.FS, path string, content io.Reader) error {
	file, err := files.Open(path, disk.Create)
	if err != nil {
		return err
	}
	if _, err = io.Copy(io.NewOffsetWriter(file, 0), content); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// renumber sorts all uploads, since the log can have no gap,
// and then moves the head past any seq that can have been given out.
//
// It goes by the clock in microseconds,
// as nothing else is known of the lost server or of another restore of this backup.
// No server numbers uploads that fast, and JSON's numbers stay exact until the year 2255.
func renumber(
	ctx context.Context, path string, kind datadir.Kind, options storage.Options, contents backup.Contents,
) (_ manifest.Gap, err error) {
	l := &log{renumbering: true}
	s, err := l.open(ctx, path, kind, options)
	if err != nil {
		return manifest.Gap{}, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	if head := s.Head().Seq; head < contents.Seq {
		return manifest.Gap{}, fmt.Errorf("the log ends at upload %d, but %d was acknowledged", head, contents.Seq)
	}
	if err := s.Pipeline().Flush(ctx, manifest.Sorted); err != nil {
		return manifest.Gap{}, err
	}
	m, clock := l.replica.State().Manifest, max(s.Now().UnixMicro(), contents.Taken.UnixMicro())
	gap := manifest.Gap{Backup: contents.Seq, Restore: max(schema.Seq(clock), m.Sorted+1)}
	return gap, l.catalog.Commit(ctx, m, manifest.Change{
		Sorted: gap.Restore, Tables: m.Tables, Gaps: []manifest.Gap{gap},
	})
}

// suspendTokens keeps out those that were revoked after the backup, which nothing in it tells from the others.
func (r restoration) suspendTokens(ctx context.Context) (_ int, err error) {
	s, _, err := open(ctx, r.dir.Path, datadir.Restoring, r.options)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	return s.SuspendTokens(ctx)
}

// finish makes it a data directory.
func (r restoration) finish() error {
	format := filepath.Join(r.dir.Join(datadir.ScratchDir), datadir.FormatFile)
	if err := writeFile(r.dir.FS, format, strings.NewReader(datadir.Data.Mark())); err != nil {
		return err
	}
	if err := r.dir.FS.Rename(format, r.dir.Join(datadir.FormatFile)); err != nil {
		return err
	}
	return r.dir.FS.SyncDir(r.dir.Path)
}
