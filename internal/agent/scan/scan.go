// Package scan keeps a table equal to the regular files below a directory, by sending only what has changed.
//
// A file's row has its source and path (the key), size, modified, changed (ctime), owner, sha256 and text.
//
//   - A path is absolute, with forward slashes. Each byte of it that is not UTF-8, or is part of a U+FFFD, is
//     written as U+FFFD and two hex digits.
//   - sha256 is NULL while a file is unreadable, or is written to too often to be read whole.
//   - text is NULL unless it is asked for and the file is text of at most MaxTextBytes.
//   - Directories, symbolic links, FIFOs, sockets and devices have no rows. Only the root may be a link.
//   - A file is read again when its size, times, owner or inode change. On Windows, changed is the same as
//     modified, so an edit in place that keeps both size and time goes unseen.
//   - Rows are kept for what cannot be listed, and for a file system that is no longer mounted.
//
// A pass walks the tree in the order of its paths and merges it with an index file in the same order,
// so memory does not grow with the number of files.
package scan

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/base/fileinfo"
)

// ErrRoot is in the error of a pass that could not list its root. No rows are deleted on that account.
var ErrRoot = errors.New("cannot scan")

// Options say what to scan.
type Options struct {
	// Root is the directory. It need not exist yet.
	Root string
	// Text asks for the content of text files. Encoding is that of those with no byte order mark.
	Text     bool
	Encoding charset.Encoding
	// Exclude leaves out files and whole directories. A glob with a slash in it is
	// matched against the path below Root, and any other against each name.
	Exclude []string
	// Skip is a directory that is never listed, by whichever path it is reached.
	Skip string
	// Index is a file for the scanner to overwrite, as it does Index + ".next". Neither is of use to a later Scanner.
	Index string
	// Mounts is from the Scanner that sent the table's rows.
	Mounts Mounts
}

// Outlet takes what a pass finds.
type Outlet interface {
	// Row takes a row or a delete as a JSON object, with no source and no line end. It must not keep line.
	Row(line []byte) error
	// Unreadable is told of a file or directory in every pass that fails to read it.
	Unreadable(path string, err error)
}

// Scanner scans one directory. It holds nothing open between calls, and is not safe for concurrent use.
type Scanner struct {
	root string
	// prefix starts every path, and ends with a slash.
	prefix   string
	text     bool
	encoding charset.Encoding
	exclude  exclusions
	skip     string

	index index
	// These are the Mounts.
	rootID fileinfo.ID
	points map[string]bool
	// lost is the failure since which the index may not say what was sent.
	lost error

	// Tests replace these.
	openRoot func(path string) (directory, error)
	maxNames int
}

// New returns a scanner that takes the table to be empty, until Restore says otherwise.
func New(o Options) (*Scanner, error) {
	if o.Root == "" || o.Index == "" {
		return nil, errors.New("a scan needs a directory, and a place for its index")
	}
	root, err := filepath.Abs(o.Root)
	if err != nil {
		return nil, fmt.Errorf("%w %s: %w", ErrRoot, o.Root, err)
	}
	exclude, err := parseExclusions(o.Exclude)
	if err != nil {
		return nil, fmt.Errorf("exclude: %w", err)
	}
	points := map[string]bool{}
	for _, prefix := range o.Mounts.Points {
		points[prefix] = true
	}
	return &Scanner{
		rootID:   fileinfo.ID{Device: o.Mounts.Device, Inode: o.Mounts.Inode},
		points:   points,
		root:     root,
		prefix:   strings.TrimSuffix(escape(filepath.ToSlash(root)), "/") + "/",
		text:     o.Text,
		encoding: o.Encoding,
		exclude:  exclude,
		skip:     o.Skip,
		index:    index{path: o.Index},
		openRoot: openRoot,
		maxNames: maxNames,
	}, nil
}

// Pass sends the rows and deletes that make the table equal to the tree.
// After any error but ErrRoot, further passes fail until Restore has found out what the table holds.
func (s *Scanner) Pass(ctx context.Context, out Outlet) error {
	if s.lost != nil {
		return fmt.Errorf("an earlier scan of %s broke off: %w", s.root, s.lost)
	}
	err := s.pass(ctx, out)
	if !errors.Is(err, ErrRoot) {
		s.lost = err
	}
	return err
}

func (s *Scanner) pass(ctx context.Context, out Outlet) error {
	root, err := s.openRoot(s.root)
	if err != nil {
		return s.rootError(err)
	}
	defer release(root)

	p := &pass{Scanner: s, out: out, entered: map[string]bool{}, chunk: make([]byte, chunkBytes)}
	p.skipped, _ = os.Stat(s.skip) // what is not there cannot be listed
	top, err := root.Lstat(".")
	if err == nil && os.SameFile(top, p.skipped) {
		return s.rootError(errors.New("it is the agent's own state directory"))
	}
	if p.merge, err = s.index.merge(); err != nil {
		return err
	}
	defer p.merge.close()

	unlisted, err := p.walk(ctx, root, s.prefix)
	if err != nil {
		return err
	}
	if err := p.merge.commit(); err != nil {
		return err
	}
	if !p.kept {
		s.points = p.entered
	}
	if unlisted != nil {
		return s.rootError(unlisted)
	}
	return nil
}

func (s *Scanner) rootError(err error) error {
	return fmt.Errorf("%w %s: %w", ErrRoot, s.root, cause(err))
}
