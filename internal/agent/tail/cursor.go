package tail

import (
	"bytes"
	"io/fs"
	"math"
	"path/filepath"
	"time"
)

// cursor is a Position in use.
type cursor struct {
	Position
	rule *rule
	// content is nil while the file is lost, and for a drained one that is not worth a descriptor.
	content *content
	// lost counts the surveys since the file was last found.
	lost int
	// stray is set if the file is open, but under no name that belongs to the pattern,
	// and unlinked if under none at all.
	stray, unlinked bool
	matched         bool
	// rewritten is set if the file may have become another, which the next survey will check.
	rewritten bool
	// unwatched is set for a file that was lost while no Tailer ran.
	unwatched bool
	// unfinished is set if the file ends in an unfinished record, and blank if it has only NULs left.
	unfinished, blank bool
	// waited is set if the file had been still for its hold when it was last read.
	waited bool
	err    error
	owner  string

	changedAt, rotatedAt time.Time
	// through is an instant before which all that was written to the file has been read.
	// It counts only while there are marks.
	through time.Time
	marks   []mark
}

// mark says that at some instant the file was no longer than this.
type mark struct {
	at   time.Time
	size int64
}

const maxMarks = 128

// live reports whether the file is open, and under the name that its writer opens.
func (c *cursor) live() bool { return c.Path == "" && !c.stray && c.content != nil }

// rotated reports whether the writer is done with the file, or soon will be.
// One that the pattern first matched under its present name may well be a log of its own.
func (c *cursor) rotated() bool {
	return c.stray || c.Packed || c.Path != "" && filepath.Base(string(c.Path)) != filepath.Base(string(c.Name))
}

// vanished reports whether the file has been deleted, or cannot be found.
func (c *cursor) vanished() bool { return c.lost > 0 || c.unlinked }

// end returns where the content ended when it was last surveyed.
func (c *cursor) end() int64 {
	switch {
	case c.Done || c.blank:
		return c.Offset
	case c.Packed:
		return math.MaxInt64
	}
	return c.Size
}

// exhaust notes that no text follows the cursor. A compressed file is then done with,
// unless it had none: it could not be known again if its compressor has yet to finish.
func (c *cursor) exhaust() { c.Done, c.blank = c.Packed && c.Head.Size > 0, true }

// pending reports whether bytes are known that have not been read.
func (c *cursor) pending() bool { return c.Offset < c.end() }

// behind reports whether c.through holds the Tailer's back.
func (c *cursor) behind() bool { return len(c.marks) > 0 }

// mark notes the size that a survey found. A writer that always stops in mid-line,
// or a backlog, then holds recency back only to the last mark that was passed.
func (c *cursor) mark(at time.Time) {
	m := mark{at, c.end()}
	if c.lost > 0 {
		m.size = math.MaxInt64
	}
	switch n := len(c.marks); {
	case n > 0 && c.marks[n-1].size == m.size:
		c.marks = c.marks[:n-1]
	case n == maxMarks:
		for i := range n / 2 {
			c.marks[i] = c.marks[2*i]
		}
		c.marks = c.marks[:n/2]
	}
	c.marks = append(c.marks, m)
	c.passMarks()
}

func (c *cursor) passMarks() {
	for len(c.marks) > 0 && (c.marks[0].size <= c.Offset || c.lost == 0 && !c.pending()) {
		c.through, c.marks = c.marks[0].at, c.marks[1:]
	}
}

func (c *cursor) close() {
	if c.content != nil {
		c.content.close()
		c.content = nil
	}
}

func (c *cursor) unchanged(info fs.FileInfo) bool {
	return info.Size() == c.Size && info.ModTime().UnixNano() == c.Modified
}

// verify reports whether the open file is still the one that was read, and if so takes its new size.
func (c *cursor) verify(info fs.FileInfo) (bool, error) {
	if c.content.packed != c.Packed || !c.Packed && info.Size() < c.Offset || c.Done && c.Head.Size == 0 {
		return false, nil
	}
	defer c.content.rest()
	// The head is read first, so that it cannot be of a file that replaced the one verified.
	head, err := c.grownHead()
	if err != nil {
		return false, err
	}
	if _, both, err := c.in(c.content); both != same {
		return false, err
	}
	c.Head, c.Size, c.Modified = head, info.Size(), info.ModTime().UnixNano()
	return true, nil
}

// grownHead returns as much of the head as there now is. Taking it before the first record
// is read shows up a truncation that comes between a survey and the reading.
func (c *cursor) grownHead() (span, error) {
	at := c.Head.At
	switch c.Head.Size {
	case headBytes:
		return c.Head, nil
	case 0:
		var err error
		if at, _, err = c.content.skipHole(0); err != nil {
			return c.Head, err
		}
	}
	b := make([]byte, headBytes)
	n, err := readAt(c.content, b, at)
	// Space that was allocated ahead is filled later.
	if b = bytes.TrimRight(b[:n], "\x00"); len(b) <= c.Head.Size {
		return c.Head, err
	}
	return spanOf(at, b), err
}
