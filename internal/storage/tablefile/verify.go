package tablefile

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"syscall"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

var (
	errMissing = errors.New("it is missing")
	errDamaged = errors.New("it is damaged: its size or checksum is not what was written")
)

// Lend returns a local path at which the file can be read, having verified it once.
func (d *Dir) Lend(f File) (string, error) {
	d.mu.Lock()
	sound := d.sound[f.Name]
	d.mu.Unlock()
	if !sound {
		if err := d.Verify(f, nil); err != nil {
			return "", err
		}
	}
	return d.Path(f), nil
}

// Verify reads all of a file, whatever is known of it, and remembers what it finds.
// It calls pace, if that is not nil, with the size of each piece. To give up, pace returns context.Canceled.
func (d *Dir) Verify(f File, pace func(read int) error) error {
	if !d.durable {
		return nil
	}
	path := d.Path(f)
	err := d.verify(path, f, pace)
	if d.Refetch != nil && errors.Is(err, errDamaged) {
		if failure := d.Refetch(path); failure == nil {
			err = d.verify(path, f, pace)
		} else if !errors.Is(failure, errors.ErrUnsupported) {
			err = failure
		}
	}
	if err != nil {
		err = fmt.Errorf("table file %s: %w", f.Name, err)
	}
	// These say nothing about the file.
	if refusal.CodeOf(err) != refusal.Unavailable && !errors.Is(err, context.Canceled) && !errors.Is(err, syscall.EMFILE) {
		d.record(f, err)
	}
	return err
}

func (d *Dir) record(f File, damage error) {
	d.mu.Lock()
	changed := (d.damaged[f.Name] == nil) != (damage == nil)
	if d.sound[f.Name] = damage == nil; damage == nil {
		delete(d.damaged, f.Name)
	} else {
		d.damaged[f.Name] = damage
	}
	d.mu.Unlock()
	if changed && d.Noticed != nil {
		// Searches would go on with the file that they have open.
		d.Noticed(f, damage, d.finder.forget(f.Name))
	}
}

// Unreadable reports whether the latest attempt to verify a file failed.
func (d *Dir) Unreadable(f File) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.damaged[f.Name] != nil
}

// Damage returns why each such attempt failed, in the order of the files' names.
func (d *Dir) Damage() (damage []error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(d.damaged)) {
		damage = append(damage, d.damaged[name])
	}
	return damage
}

func (d *Dir) verify(path string, f File, pace func(int) error) (err error) {
	file, err := d.fs.Open(path, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return errMissing
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	var size int64
	var sum uint32
	for piece := make([]byte, min(256<<10, f.Bytes+1)); size <= f.Bytes; {
		n, err := file.ReadAt(piece, size)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if size, sum = size+int64(n), crc32.Update(sum, castagnoli, piece[:n]); pace != nil {
			if err := pace(n); err != nil {
				return err
			}
		}
		if n < len(piece) {
			break
		}
	}
	if size != f.Bytes || sum != f.Checksum {
		return errDamaged
	}
	_, err = openParquet(file, f)
	return err
}
