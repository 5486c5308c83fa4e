package scan

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"slices"
	"strings"
	"syscall"
)

// maxNames is how many of a directory's names are sorted at once. A larger directory is read several times.
const maxNames = 1 << 18

// directory is an open directory. Names are looked up in it and never by path, so a link
// that replaces it in the middle of a pass cannot lead out of the tree, and no path is too long.
type directory interface {
	Name() string
	Lstat(name string) (fs.FileInfo, error)
	openDirectory(name string) (directory, error)
	openFile(name string) (file, error)
	isMountPoint() bool
	io.Closer
}

// file is the part of os.File that a scan uses.
type file interface {
	fs.File
	Readdirnames(n int) ([]string, error)
}

type osDirectory struct{ *os.Root }

// onlyDirectory, after a name, makes opening it fail if it is anything else. Opening a FIFO would wait for a writer.
const onlyDirectory = string(os.PathSeparator) + "."

func openRoot(path string) (directory, error) {
	root, err := os.OpenRoot(strings.TrimSuffix(path, string(os.PathSeparator)) + onlyDirectory)
	return osDirectory{root}, err
}

func (d osDirectory) openDirectory(name string) (directory, error) {
	root, err := d.OpenRoot(name + onlyDirectory)
	return osDirectory{root}, err
}

// openFile does no harm if a FIFO or a terminal has just taken the file's place.
func (d osDirectory) openFile(name string) (file, error) {
	return d.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
}

// name is a name in a directory, as the operating system has it and as it stands in a row.
type name struct{ raw, escaped string }

// names yields a directory's names in the order of their escaped forms, holding at most twice limit of them.
func names(ctx context.Context, d directory, limit int) iter.Seq2[name, error] {
	return func(yield func(name, error) bool) {
		for after := ""; ; {
			batch, more, err := namesAfter(ctx, d, after, limit)
			if err != nil {
				yield(name{}, err)
				return
			}
			for _, n := range batch {
				if !yield(n, nil) {
					return
				}
				after = n.escaped
			}
			if !more {
				return
			}
		}
	}
}

// namesAfter returns the first names after a given one, up to limit, and whether it left any out.
func namesAfter(ctx context.Context, d directory, after string, limit int) (batch []name, more bool, _ error) {
	f, err := d.openFile(".")
	if err != nil {
		return nil, false, err
	}
	defer release(f)

	var leftOut string // the least name that did not fit
	trim := func() {
		slices.SortFunc(batch, func(a, b name) int { return strings.Compare(a.escaped, b.escaped) })
		// A name that is removed and made again during the reading may come twice.
		if batch = slices.Compact(batch); len(batch) > limit {
			batch, leftOut = batch[:limit], batch[limit].escaped
		}
	}
	for ctx.Err() == nil {
		read, err := f.Readdirnames(1024)
		for _, raw := range read {
			n := (name{raw, escape(raw)})
			if n.escaped > after && (leftOut == "" || n.escaped < leftOut) {
				if batch = append(batch, n); len(batch) == 2*limit {
					trim()
				}
			}
		}
		if errors.Is(err, io.EOF) {
			trim()
			return batch, leftOut != "", nil
		}
		if err != nil {
			return nil, false, err
		}
	}
	return nil, false, ctx.Err()
}

// release closes what was only read, which cannot lose anything.
func release(c io.Closer) { _ = c.Close() }

// cause drops the name from an error, since it is only the last of the path.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
