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
	// Damaged has the files that were gone, or not as they had been stored. Those that it needs are stored anew.
	Damaged []string
}

// Take adds a backup. With verify it reads the files of the latest one, and trusts only those that are sound.
func (r Repository) Take(ctx context.Context, from Source, verify bool) (Taken, error) {
	// A cluster has its table files under the same names, and each would remove the other's.
	if mark, err := r.Get(ctx, "CLUSTER"); err == nil {
		return Taken{}, errors.Join(errors.New("that is a cluster's store; backups need their own"), mark.Close())
	} else if !errors.Is(err, fs.ErrNotExist) {
		return Taken{}, err
	}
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
	defer rest.Discard()
	t.rest.out = rest
	contents, err := backup.Read(in, t.keep)
	if err != nil {
		return Taken{}, err
	}
	if err := t.begin(contents); err != nil {
		return Taken{}, err
	}
	// Another process may have expired it meanwhile, and files that no list names would stay for ever.
	if err := cmp.Or(t.putList(), t.checkFiles()); err != nil {
		return Taken{}, err
	}
	if err := t.rest.Finish(); err != nil {
		return Taken{}, err
	}
	return t.Taken, r.store(ctx, rest, t.object(archiveSuffix))
}

type taking struct {
	Repository
	Taken
	ctx    context.Context
	latest Entry
	rest   rewriter
	listed []listed
	// needed has those of its files that have not come.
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
	if len(whole) > 0 {
		t.latest = whole[len(whole)-1]
	}
	seen := map[string]bool{}
	for _, e := range slices.Backward(begun) {
		files, _ := t.list(t.ctx, e) // or else they all come again
		for _, f := range files {
			if seen[f.Name] || !stored[f.Name] && e != t.latest {
				continue
			}
			seen[f.Name] = true
			if sound, err := t.isSound(f, verify); err != nil {
				return nil, err
			} else if sound && stored[f.Name] {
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
	// Not even a restore takes a database back. A server that has lost its directory comes back empty.
	if contents.Seq < t.latest.Seq {
		return fmt.Errorf("the latest backup there has the uploads up to %d, and this is another database, with only "+
			"%d; restore that backup, or choose another place", t.latest.Seq, contents.Seq)
	}
	t.Entry, t.needed = Entry{contents.Taken, contents.Seq}, map[string]tablefile.File{}
	for _, f := range contents.Manifest.Files() {
		t.listed, t.needed[f.Name], t.Bytes = append(t.listed, listed{f.Name, f.Bytes, f.Checksum}), f, t.Bytes+f.Bytes
	}
	return cmp.Or(t.rest.begin(contents), t.putList())
}

func (t *taking) putList() error {
	return t.put(t.object(listSuffix), func(w io.Writer) error { return json.NewEncoder(w).Encode(t.listed) })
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
	defer d.Discard()
	if err := write(d); err != nil {
		return err
	}
	return t.store(t.ctx, d, name)
}

// checkFiles makes sure that all are there, and that those which were damaged have come.
func (t *taking) checkFiles() error {
	stored, err := t.stored()
	for _, f := range t.listed {
		_, awaited := t.needed[f.Name]
		if err == nil && (!stored[f.Name] || awaited && slices.Contains(t.Damaged, f.Name)) {
			return fmt.Errorf("table file %s has come damaged, or was removed meanwhile", f.Name)
		}
	}
	return err
}
