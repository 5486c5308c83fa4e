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
	"strings"
	"syscall"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

// ErrDamaged is about the bytes of a file, which could all be read.
var ErrDamaged = errors.New("it is damaged: its size or checksum is not what was written")

// ErrMissing is for a file that is not there at all.
var ErrMissing = errors.New("it is missing")

// Damage is the error of a file that cannot be read.
type Damage struct {
	File  File
	Cause error
	// Note may say what the file held, and what to do.
	Note string
}

func (d *Damage) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("table file %s: %v; %s", d.File.Name, d.Cause, d.Note), "; ")
}

func (d *Damage) Unwrap() error { return d.Cause }

// Lost reports whether its rows are gone, and not just out of reach of this user or this release.
func (d *Damage) Lost() bool {
	return errors.Is(d, ErrDamaged) || errors.Is(d, ErrMissing) || errors.Is(d, syscall.EIO)
}

// Lend returns a local path at which the file can be read. It verifies that once, and again after any write.
func (d *Dir) Lend(f File) (string, error) {
	d.mu.Lock()
	modified, sound := d.sound[f.Name]
	d.mu.Unlock()
	if !sound || modified != d.modified(f) {
		if err := d.Verify(f, nil); err != nil {
			return "", err
		}
	}
	return d.Path(f), nil
}

// modified goes by the path, as the engine does. It returns 0 if that leads to no file.
func (d *Dir) modified(f File) int64 {
	info, err := os.Stat(d.Path(f))
	if err != nil {
		return 0
	}
	return info.ModTime().UnixNano()
}

// Verify reads all of a file, whatever is known of it, and remembers what it finds.
// It calls pace, if that is not nil, with each piece. To give up, pace returns context.Canceled.
func (d *Dir) Verify(f File, pace func(piece []byte) error) error {
	if !d.durable {
		return nil
	}
	err := d.verify(f, pace)
	if d.Refetch != nil && errors.Is(err, ErrDamaged) {
		if failure := d.Refetch(d.Path(f)); failure == nil {
			err = d.verify(f, pace)
		} else if !errors.Is(failure, errors.ErrUnsupported) {
			err = failure
		}
	}
	switch {
	case err == nil:
		d.record(f, nil)
		return nil
	case refusal.CodeOf(err) == refusal.Unavailable, errors.Is(err, context.Canceled), errors.Is(err, syscall.EMFILE):
		return fmt.Errorf("table file %s: %w", f.Name, err) // these say nothing about the file
	}
	return d.blame(f, err)
}

func (d *Dir) blame(f File, cause error) error {
	damage := &Damage{File: f, Cause: cause}
	if d.Note != nil {
		damage.Note = d.Note(f)
	}
	d.record(f, damage)
	return damage
}

func (d *Dir) record(f File, damage *Damage) {
	modified := d.modified(f)
	d.mu.Lock()
	changed := (d.damaged[f.Name] == nil) != (damage == nil)
	if damage == nil {
		d.sound[f.Name] = modified
		delete(d.damaged, f.Name)
	} else {
		d.damaged[f.Name] = damage
		delete(d.sound, f.Name)
	}
	d.mu.Unlock()
	if changed && d.Noticed != nil {
		// Searches would go on with the file that they have open.
		d.Noticed(f, damage, d.finder.forget(f.Name))
	}
}

// Unreadable reports whether the latest attempt to verify a file failed.
func (d *Dir) Unreadable(f File) bool { return d.DamageOf(f) != nil }

// DamageOf returns why it did, or nil.
func (d *Dir) DamageOf(f File) *Damage {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.damaged[f.Name]
}

// Damage returns that of all files, in the order of their names.
func (d *Dir) Damage() (damage []*Damage) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(d.damaged)) {
		damage = append(damage, d.damaged[name])
	}
	return damage
}

func (d *Dir) verify(f File, visit func(piece []byte) error) (err error) {
	file, err := d.fs.Open(d.Path(f), os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return ErrMissing
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if info, err := file.Stat(); err != nil {
		return err
	} else if info.Size() != f.Bytes {
		return ErrDamaged
	}
	var sum uint32
	buffer := make([]byte, min(256<<10, f.Bytes))
	for at := int64(0); at < f.Bytes; at += int64(len(buffer)) {
		piece := buffer[:min(int64(len(buffer)), f.Bytes-at)]
		_, err := file.ReadAt(piece, at)
		if err == nil && visit != nil {
			err = visit(piece)
		}
		if err != nil {
			return err
		}
		sum = crc32.Update(sum, castagnoli, piece)
	}
	if sum != f.Checksum {
		return ErrDamaged
	}
	_, err = openParquet(file, f)
	return err
}

// Copy writes a file's bytes. It verifies those very bytes, since a file can be damaged after it was first lent.
func (d *Dir) Copy(w io.Writer, f File) error {
	if _, err := d.Lend(f); err != nil {
		return err
	}
	err := d.verify(f, func(piece []byte) error {
		_, err := w.Write(piece)
		return err
	})
	if errors.Is(err, ErrDamaged) || errors.Is(err, ErrMissing) {
		return d.blame(f, err)
	}
	return err
}

// CopyFrom is Copy for a file whose bytes come from elsewhere, such as a backup.
func (f File) CopyFrom(w io.Writer, content io.Reader) error {
	sum := crc32.New(castagnoli)
	n, err := io.Copy(io.MultiWriter(w, sum), io.LimitReader(content, f.Bytes))
	if err == nil && (n != f.Bytes || sum.Sum32() != f.Checksum) {
		return &Damage{File: f, Cause: ErrDamaged}
	}
	return err
}

// VerifyFrom is CopyFrom for what a call opens.
func (f File) VerifyFrom(w io.Writer, open func() (io.ReadCloser, error)) error {
	content, err := open()
	if errors.Is(err, fs.ErrNotExist) {
		return &Damage{File: f, Cause: ErrMissing}
	} else if err != nil {
		return err
	}
	defer content.Close() //nolint:errcheck // nothing was written
	return f.CopyFrom(w, content)
}
