package tail

import (
	"errors"
	"math"
	"time"
)

// findReplacement looks for the content of a file that is gone: copied, compressed, or written anew in its place.
func (m *family) findReplacement(c *cursor, least overlap) {
	var replacement *file
	var best overlap
	for _, f := range m.unknown {
		inPlace := f.path == c.home() && c.Path == ""
		if f.cursor != nil || f.info.Size() == 0 ||
			!inPlace && !f.packedName() && (f.naming == unrotated || f.home != c.home()) {
			continue
		}
		k, err := m.overlap(c, f)
		switch {
		case errors.Is(err, errPacking), err != nil && !f.matched && m.historic(f.rule, f.info.ModTime()):
		case err != nil:
			m.fail(m.home, err)
			f.cursor = c // until it is shown to be another, it is not to be read anew
		// While a file is compressed, the original is the replacement, or it would be taken for a new file.
		case k > best, k == best && replacement != nil && unpackedName(string(replacement.path)) == string(f.path):
			replacement, best = f, k
		}
	}
	// A deleted file that is still open has only been replaced by one in its place. Otherwise its writer may go on.
	if best < least || m.l.moving[m.home] || c.lost == 0 && replacement.naming != unrotated {
		return
	}
	if err := m.moveTo(c, replacement, best); err != nil {
		m.fail(m.home, err)
		replacement.cursor = c
	}
}

// overlap is how sure it is that a file holds what a lost one did.
type overlap int

const (
	noCopy overlap = iota
	// The copy was made before the last bytes were written.
	// With tinyCopy it is too short even for the head to be compared.
	tinyCopy
	earlyCopy
	wholeCopy
)

func (m *family) overlap(c *cursor, f *file) (overlap, error) {
	if err := f.open(); err != nil {
		return noCopy, err
	}
	defer f.content.rest()
	head, both, err := c.in(f.content)
	if both == same && c.content != nil && f.naming == unrotated {
		// What is unread in the open file has to be there as well.
		var end span
		if end, err = spanBefore(c.content, c.Size); err == nil {
			both, err = end.in(f.content)
		}
	}
	// A later file of the family can begin alike, but was not written before this one was.
	later := f.info.ModTime().Sub(time.Unix(0, c.Modified))
	switch {
	case both == same && err == nil:
		return wholeCopy, nil
	case both == differs, f.naming == unrotated:
	case head == same && c.Head.Size == headBytes && later < time.Second, head == same && later <= 0:
		return earlyCopy, nil
	case later <= 0 && !m.historic(f.rule, f.info.ModTime()):
		return tinyCopy, nil
	}
	return noCopy, err
}

func (m *family) moveTo(c *cursor, f *file, k overlap) error {
	defer f.content.rest()
	next := cursor{Position: c.Position, content: f.content}
	next.Packed, next.Done = f.content.packed, false
	next.Size, next.Modified = f.info.Size(), f.info.ModTime().UnixNano()
	if k != wholeCopy {
		if err := next.shorten(); err != nil {
			return err
		}
	}
	c.close()
	c.Position, c.content, f.content = next.Position, next.content, nil
	c.rewritten, m.changed = false, true
	m.touch(c, f.info)
	m.place(c, f)
	return nil
}

// shorten fits a position to a copy that ends before it does.
func (c *cursor) shorten() (err error) {
	end := c.Size
	if c.Packed {
		if _, err := readAt(c.content, make([]byte, 1), math.MaxInt64-1); err != nil {
			return err
		}
		end = c.content.read
	}
	c.Offset, c.Head = min(c.Offset, end), span{}
	if c.Head, err = c.grownHead(); err == nil {
		c.Last, err = spanBefore(c.content, c.Offset)
	}
	return err
}
