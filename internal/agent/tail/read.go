package tail

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/ingest/logs"
)

const (
	// windowBytes is how much is read at a time, unless one record is larger.
	windowBytes = 256 << 10
	// excerptBytes is how much of a line over the limit is kept in its reject.
	excerptBytes = 1 << 10
	// minLineBytes is the least that a line takes of a budget,
	// since its row or reject is no smaller for its being short.
	minLineBytes = 32
)

// hole is the shortest run of NULs that is taken for one, even inside a line. A crash leaves such runs.
var hole = make([]byte, 16)

var errRewritten = errors.New("the file was rewritten")

// readFile passes on a file's whole records, and returns about how many bytes it got through.
func (t *Tailer) readFile(c *cursor, budget int, out Outlet) (used int) {
	for c.err = nil; c.pending() && used < budget && !c.rewritten && t.worthReading(c); {
		before, lines := c.Offset, c.Lines
		switch err := t.step(c, out); {
		case errors.Is(err, errRewritten):
			c.rewritten = true
		case errors.Is(err, errPacking) && t.looked.Sub(c.changedAt) >= rotatedHold:
			out.Reject(Piece{c.piece(t.Now()), c.bookmark()},
				fmt.Sprintf("gap: from here on %s was not read, since %v", c.path(), err))
			c.Done, t.changed = true, true
		case errors.Is(err, errPacking):
			return used // it may not be whole yet
		case err != nil:
			c.err = err
			return used
		}
		used += int(max(min(c.Offset-before, windowBytes*4), (c.Lines-lines)*minLineBytes))
	}
	if c.passMarks(); !c.pending() {
		c.content.rest()
	}
	return used
}

// worthReading reports whether a read could get further than the last, which may have had to leave the file's end.
func (t *Tailer) worthReading(c *cursor) bool {
	return !c.unfinished || t.final(c) || t.still(c) && !c.waited
}

// still reports whether a file has been still for so long that no further line will belong to its last record.
func (t *Tailer) still(c *cursor) bool {
	hold := c.rule.Hold
	if c.rotated() {
		hold = min(hold, rotatedHold)
	}
	return c.Packed || t.looked.Sub(c.changedAt) >= hold
}

// final reports whether a file's end is the end of a record, even in the middle of a line.
// Time alone does not show that: a writer that buffers can leave half a line for hours.
func (t *Tailer) final(c *cursor) bool { return t.still(c) && (c.rotated() || c.rule.HalfLines) }

// window is what follows a cursor.
type window struct {
	// raw starts up to lastBytes before the cursor. unread is its part from the cursor on, and text is that decoded.
	raw, unread, text []byte
	start             int64
	encoding          charset.Encoding
	// atEnd is set if nothing is known to follow, still if no further line of the last record will,
	// and final if nothing will.
	atEnd, still, final bool
}

// rawOf returns the bytes that make the start of the window's text.
func (w *window) rawOf(text []byte) []byte { return w.unread[:w.encoding.RawSize(w.unread, len(text))] }

func (t *Tailer) window(c *cursor, size int) (window, error) {
	w := window{start: max(0, c.Offset-lastBytes), encoding: c.encoding()}
	lead := int(c.Offset - w.start)
	want := lead + int(min(int64(size), c.end()-c.Offset))
	t.buf = slices.Grow(t.buf[:0], want)[:want]
	n, err := readAt(c.content, t.buf, w.start)
	// What can be unpacked of a damaged file is worth having.
	if err != nil && (!errors.Is(err, errPacking) || bytes.IndexByte(t.buf[min(lead, n):n], '\n') < 0) {
		return w, err
	}
	w.atEnd = err == nil && (n < want || w.start+int64(n) == c.end())
	if err := c.recheck(); err != nil {
		return w, err
	} else if n < want && !c.Packed {
		return w, errRewritten
	}
	w.raw, w.unread = t.buf[:n], t.buf[min(lead, n):n]
	w.still, w.final = w.atEnd && t.still(c), w.atEnd && t.final(c)
	w.text = w.encoding.Decode(w.unread, w.final)
	return w, nil
}

// recheck follows a read. It proves that the bytes were from the cursor's file, and not from what a truncation left.
func (c *cursor) recheck() error {
	if c.Packed {
		return nil
	}
	if _, both, err := c.in(c.content); both != same {
		return cmp.Or(err, errRewritten)
	}
	return nil
}

// step moves a cursor on, or finds that it has to wait.
func (t *Tailer) step(c *cursor, out Outlet) error {
	for size := windowBytes; ; size = MaxRecordBytes + 1 {
		w, err := t.window(c, size)
		if err != nil {
			return err
		}
		switch c.waited = t.still(c); {
		case len(w.unread) == 0:
			c.exhaust()
			t.changed = true
			return nil
		case len(w.text) == 0: // half a character
			c.unfinished = true
			return nil
		case w.text[0] == 0:
			return t.skipHole(c)
		case c.Head.Size == 0:
			// The survey found the file just truncated, or half compressed. Without a head it would not be known again.
			c.Head = spanOf(c.Offset, bytes.TrimRight(w.unread[:min(len(w.unread), headBytes)], "\x00"))
			return nil
		case c.Begun || c.Offset > 0:
		case charset.MayBeMark(w.unread) && !w.final:
			c.unfinished = true
			return nil
		default:
			if e, mark := c.Encoding.Marked(w.unread); mark > 0 {
				c.Encoding = e
				t.pass(c, w, mark)
				return nil
			}
		}
		if err := t.stopAtHole(c, &w); err != nil {
			return err
		}
		if t.passOn(c, w, size > windowBytes, out) {
			return nil
		}
	}
}

func (t *Tailer) skipHole(c *cursor) error {
	next, found, err := c.content.skipHole(c.Offset)
	if err = cmp.Or(err, c.recheck()); err != nil {
		return err
	}
	if c.encoding().IsUTF16() {
		next = max(next&^1, c.Offset+2)
	}
	if !found || next >= c.end() {
		// The cursor stays, since space that was allocated ahead is filled later.
		c.exhaust()
		t.changed = t.changed || c.Done
	} else {
		c.Offset, c.Skipping, t.changed = next, false, true
	}
	return nil
}

// stopAtHole ends a window at a hole. If text follows that, what comes before it will never be finished.
func (t *Tailer) stopAtHole(c *cursor, w *window) error {
	if bytes.IndexByte(w.text, 0) < 0 {
		return nil
	}
	i := bytes.Index(w.text, hole)
	if i < 0 {
		return nil
	}
	w.text, w.atEnd = w.text[:i], true
	_, found, err := c.content.skipHole(c.Offset + int64(len(w.rawOf(w.text))))
	w.still, w.final = found || t.still(c), found || t.final(c)
	return err
}

// passOn passes on the whole records of a window. It reports false if it needs a wider one.
func (t *Tailer) passOn(c *cursor, w window, widest bool, out Outlet) bool {
	text := w.text
	if c.Skipping {
		line, _, ended := bytes.Cut(text, []byte("\n"))
		if c.Skipping = !ended; ended {
			line = text[:len(line)+1]
		}
		t.advance(c, w, line)
		return true
	}
	dialect := c.rule.Dialect
	ended := w.final || w.still && dialect.MayEnd(text)
	if !c.Begun {
		// In a hurry, whole lines below the first are taken for rows, although a header might yet follow a title.
		rows := t.Hurried && bytes.HasSuffix(text, []byte("\n")) && bytes.Contains(bytes.TrimSpace(text), []byte("\n"))
		header, size, ok := dialect.Header(text, c.Header, ended || !w.atEnd || rows)
		if c.unfinished = !ok; ok {
			// Blank lines are all that a CSV file without a header has so far.
			c.Begun, c.Header = header != nil || size == 0, bytes.Clone(header)
			t.advance(c, w, text[:size])
		}
		return true
	}
	whole := len(text)
	if !ended {
		whole = dialect.Whole(text, c.Header, w.atEnd)
	}
	waited := w.still || t.Hurried && w.atEnd
	if waited && lacksNothing(dialect, text[whole:]) {
		whole = len(text)
	}
	if c.Offset == 0 && w.atEnd && !w.still && dialect.IsBanner(text[:whole]) {
		whole = 0
	}
	overLimit := widest && bytes.IndexByte(text, '\n') < 0 && len(w.rawOf(text)) > MaxRecordBytes
	switch {
	case whole > 0 && !overLimit:
	case w.atEnd && !overLimit:
		c.unfinished = true
		return true
	case !widest:
		return false
	default:
		// A record of many lines is parted, which loses nothing. So is a file whose lines end in CR alone.
		if whole = bytes.LastIndexByte(text, '\n') + 1; whole == 0 {
			whole = bytes.LastIndexByte(text[:len(text)-2], '\r') + 1
		}
	}
	p := Piece{c.piece(t.Now()), c.bookmark()}
	if whole == 0 {
		whole, c.Skipping = excerptBytes, true
		p.Text = text[:whole]
		out.Reject(p, fmt.Sprintf("the line is longer than %d MiB", MaxRecordBytes>>20))
	} else {
		p.Text, p.Encoding = w.rawOf(text[:whole]), w.encoding
		out.Add(p)
	}
	t.advance(c, w, text[:whole])
	return true
}

// lacksNothing reports whether a last line without its line end shows by itself that it is whole.
func lacksNothing(d *logs.Dialect, line []byte) bool {
	line = bytes.TrimSpace(line)
	return d.Name() == logs.JSON && bytes.HasPrefix(line, []byte("{")) && json.Valid(line)
}

// advance moves a cursor over the start of a window's text.
func (t *Tailer) advance(c *cursor, w window, text []byte) {
	c.Lines += int64(bytes.Count(text, []byte("\n")))
	t.pass(c, w, len(w.rawOf(text)))
}

// pass moves a cursor over so many of a window's unread bytes.
func (t *Tailer) pass(c *cursor, w window, size int) {
	c.Offset += int64(size)
	from := max(w.start, c.Offset-lastBytes)
	c.Last = spanOf(from, w.raw[from-w.start:c.Offset-w.start])
	c.unfinished, c.Drained, t.changed = false, false, true
}

// piece returns an empty piece at the cursor.
func (c *cursor) piece(now time.Time) ingest.Piece {
	return ingest.Piece{
		File: string(c.Name), Offset: c.Offset, Line: c.Lines + 1, Header: c.Header,
		Owner: c.owner, Read: now,
	}
}

func (c *cursor) encoding() charset.Encoding { return cmp.Or(c.Encoding, c.rule.Encoding) }
