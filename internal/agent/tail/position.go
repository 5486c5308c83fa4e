package tail

import (
	"cmp"
	"errors"
	"io"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/base/fileinfo"
)

// Position is how far one file has been read, and what is needed to know that file again.
//
// No one sign will do. An inode is reused, and is not kept by a copy. Files can
// begin alike. So a file is the same only if both Head and Last are in it.
type Position struct {
	// Name is what the pattern matched when the file was first seen.
	Name name `json:"name"`
	// Home is the real path that its writer opens, and Path is where it is now.
	// Each is left out if it is as the one before.
	Home   name   `json:"home,omitempty"`
	Path   name   `json:"path,omitempty"`
	Device uint64 `json:"device"`
	Inode  uint64 `json:"inode"`
	// Size and Modified, in nanoseconds, are from when the file was last seen to be the same.
	Size     int64 `json:"size"`
	Modified int64 `json:"modified"`

	// Offset is where the next record starts, in the unpacked content, and Lines counts the line ends before it.
	Offset int64 `json:"offset"`
	Lines  int64 `json:"lines"`
	// Head is the file's first bytes, after any hole. It grows with the file, up to headBytes.
	Head span `json:"head,omitzero"`
	// Last is the last bytes that were read.
	Last span `json:"last,omitzero"`

	// Begun is set once Header is known, and Encoding if a byte order mark gives one.
	Begun    bool             `json:"begun,omitempty"`
	Encoding charset.Encoding `json:"encoding,omitempty"`
	Header   []byte           `json:"header,omitempty"`
	// Skipping is set inside a line that is over the limit.
	Skipping bool `json:"skipping,omitempty"`
	// Packed is set for a compressed file, and Done once that has been read to its end.
	Packed bool `json:"packed,omitempty"`
	Done   bool `json:"done,omitempty"`
	// Drained is set for a file that was rotated and read to its end, and so may go without a gap.
	Drained bool `json:"settled,omitempty"`
}

func (p *Position) home() name { return cmp.Or(p.Home, p.Name) }
func (p *Position) path() name { return cmp.Or(p.Path, p.home()) }

// setPaths is to follow a change of Name.
func (p *Position) setPaths(home, path name) {
	if p.Home, p.Path = "", ""; home != p.Name {
		p.Home = home
	}
	if path != home {
		p.Path = path
	}
}

func (p *Position) id() fileinfo.ID { return fileinfo.ID{Device: p.Device, Inode: p.Inode} }

// overtakes reports whether p is further on than another position in the same inode.
func (p *Position) overtakes(other *Position) bool {
	if p.Head == other.Head {
		return p.Offset > other.Offset
	}
	return p.Modified > other.Modified
}

// empty reports whether nothing has been seen in the file.
func (p *Position) empty() bool { return p.Head.Size == 0 && !p.Done }

// name is a path. In JSON it is escaped as in Go, since a path need not be UTF-8.
type name string

func (n name) MarshalText() ([]byte, error) {
	quoted := strconv.Quote(string(n))
	return []byte(quoted[1 : len(quoted)-1]), nil
}

func (n *name) UnmarshalText(text []byte) error {
	plain, err := strconv.Unquote(`"` + string(text) + `"`)
	*n = name(plain)
	return err
}

const (
	headBytes = 1024
	lastBytes = 256
)

// span is the XXH64 of some bytes of a file.
type span struct {
	At   int64  `json:"at,omitempty"`
	Size int    `json:"size"`
	Sum  uint64 `json:"sum"`
}

func spanOf(at int64, b []byte) span { return span{at, len(b), xxhash.Sum64(b)} }

// spanBefore returns the bytes that end at an offset.
func spanBefore(r io.ReaderAt, end int64) (span, error) {
	b := make([]byte, min(end, lastBytes))
	n, err := readAt(r, b, end-int64(len(b)))
	return spanOf(end-int64(len(b)), b[:n]), err
}

// likeness is how a file compares with what is known of another. The less of two is that of both.
type likeness int

const (
	differs likeness = iota
	// shorter is a file that ends before the bytes in question do.
	shorter
	same
)

func (s span) in(r io.ReaderAt) (likeness, error) {
	if s.Size <= 0 || s.Size > headBytes {
		return same, nil
	}
	b := make([]byte, s.Size)
	switch n, err := readAt(r, b, s.At); {
	case err != nil:
		return differs, err
	case n < len(b):
		return shorter, nil
	case xxhash.Sum64(b) != s.Sum:
		return differs, nil
	}
	return same, nil
}

// in compares a file with the one that p is in.
func (p *Position) in(r io.ReaderAt) (head, both likeness, err error) {
	if head, err = p.Head.in(r); head == differs {
		return differs, differs, err
	}
	last, err := p.Last.in(r)
	return head, min(head, last), err
}

// readAt is ReadAt, except that the end of the file is no error.
func readAt(r io.ReaderAt, b []byte, at int64) (int, error) {
	n, err := r.ReadAt(b, at)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}
