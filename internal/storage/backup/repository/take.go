package repository

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/storage/backup"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// Source gives an archive of a database, less the table files that have some names.
type Source func(ctx context.Context, without []string) (io.ReadCloser, error)

// Taken sums up a new backup.
type Taken struct {
	Entry
	// Moved is how many of its Bytes were not there yet.
	Bytes, Moved int64
	// Damaged has the files that were there, but not as they had been stored. Those that it needs are stored anew.
	Damaged []string
}

// Take adds a backup. With verify it reads the files of the latest one, and trusts only those that are sound.
func (r Repository) Take(ctx context.Context, from Source, verify bool) (Taken, error) {
	t := taking{Repository: r, ctx: ctx}
	has, err := t.files(verify)
	if err != nil {
		return Taken{}, err
	}
	in, err := from(ctx, has)
	if err != nil {
		return Taken{}, err
	}
	defer in.Close() //nolint:errcheck // nothing was written
	rest, err := r.draft()
	if err != nil {
		return Taken{}, err
	}
	defer rest.discard()
	t.rest.out = rest
	contents, err := backup.Read(in, t.keep)
	if err != nil {
		return Taken{}, err
	}
	if err := cmp.Or(t.begin(contents), t.checkFiles()); err != nil {
		return Taken{}, err
	}
	if err := t.rest.Finish(); err != nil {
		return Taken{}, err
	}
	return t.Taken, rest.store(ctx, t.object(archiveSuffix))
}

type taking struct {
	Repository
	Taken
	ctx    context.Context
	rest   rewriter
	needed map[string]tablefile.File
}

// files returns the names of those that need not come again. Only the latest backups can have any that are still live.
func (t *taking) files(verify bool) (has []string, _ error) {
	stored, err := t.stored()
	if err != nil {
		return nil, err
	}
	begun, err := t.entries(t.ctx, listSuffix)
	if err != nil {
		return nil, err
	}
	whole, err := t.Backups(t.ctx)
	if err != nil {
		return nil, err
	}
	for _, e := range slices.Backward(begun) {
		files, _ := t.list(t.ctx, e) // or else they all come again
		for _, f := range files {
			if !stored[f.Name] {
				continue
			}
			delete(stored, f.Name)
			if sound, err := t.isSound(f, verify); err != nil {
				return nil, err
			} else if sound {
				has = append(has, f.Name)
			} else {
				t.Damaged = append(t.Damaged, f.Name)
			}
		}
		if slices.Contains(whole, e) {
			break
		}
	}
	return has, nil
}

func (t *taking) isSound(f listed, verify bool) (bool, error) {
	if !verify {
		return true, nil
	}
	err := t.CopyFile(t.ctx, io.Discard, tablefile.File{Name: f.Name, Bytes: f.Bytes, Checksum: f.Checksum})
	if errors.Is(err, tablefile.ErrDamaged) || errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (t *taking) stored() (map[string]bool, error) {
	names := map[string]bool{}
	for name, err := range t.List(t.ctx, tablesPrefix) {
		if err != nil {
			return nil, err
		}
		names[strings.TrimPrefix(name, tablesPrefix)] = true
	}
	return names, nil
}

// begin stores the list, unless it has.
func (t *taking) begin(contents backup.Contents) error {
	if t.needed != nil {
		return nil
	}
	t.Entry, t.needed = Entry{contents.Taken, contents.Seq}, map[string]tablefile.File{}
	var list []listed
	for _, f := range contents.Manifest.Files() {
		list, t.needed[f.Name], t.Bytes = append(list, listed{f.Name, f.Bytes, f.Checksum}), f, t.Bytes+f.Bytes
	}
	return cmp.Or(t.rest.begin(contents),
		t.put(t.object(listSuffix), func(w io.Writer) error { return json.NewEncoder(w).Encode(list) }))
}

func (t *taking) keep(m backup.Member) error {
	if err := t.begin(*m.Of); err != nil {
		return err
	}
	if t.Moved += m.Size; m.Kind != backup.TableFile {
		t.Bytes += m.Size
		return t.rest.add(m)
	}
	f, needed := t.needed[m.Name]
	if !needed {
		return nil
	}
	// Later backups will trust it, even if this one is broken off.
	err := t.put(tablesPrefix+f.Name, func(w io.Writer) error { return f.CopyFrom(w, m) })
	if errors.Is(err, tablefile.ErrDamaged) {
		return nil // the archive goes on to say why, or else checkFiles does
	}
	delete(t.needed, m.Name)
	return err
}

func (t *taking) put(name string, write func(io.Writer) error) error {
	d, err := t.draft()
	if err != nil {
		return err
	}
	defer d.discard()
	if err := write(d); err != nil {
		return err
	}
	return d.store(t.ctx, name)
}

// checkFiles makes sure of those that have not come.
func (t *taking) checkFiles() error {
	stored, err := t.stored()
	for name := range t.needed {
		if err == nil && (!stored[name] || slices.Contains(t.Damaged, name)) {
			return fmt.Errorf("table file %s has come damaged, or was removed meanwhile", name)
		}
	}
	return err
}
