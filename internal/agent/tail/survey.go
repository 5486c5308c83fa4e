package tail

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/fileinfo"
)

// survey is one attempt to match the files on disk with the cursors.
//
// Rotation can run beside it, and no listing is atomic. So a survey that sees anything
// move still reads what it is sure of, but vouches for nothing and gives no file up.
type survey struct {
	*Tailer
	l     *listing
	began time.Time
}

// beforeCall precedes each look at a directory or a file. A test rotates the files in it.
var beforeCall = func() {}

// Survey looks for new, grown, rotated and vanished files. It opens them, so that none is lost if Read comes late.
func (t *Tailer) Survey() {
	s := &survey{Tailer: t, began: t.Now()}
	s.l, t.looked = list(t.rules, t.cursors), s.began
	t.cursors = slices.DeleteFunc(t.cursors, s.cede)
	// A cursor that has its file open has the better claim to an inode.
	var closed []*cursor
	for _, c := range t.cursors {
		if c.content == nil {
			closed = append(closed, c)
		} else {
			s.locate(c)
		}
	}
	for _, c := range closed {
		s.locate(c)
	}
	// What a file is can be told only beside all its family. And what has just been opened may have been rotated since.
	if s.lookAgain(); s.explainUnknown() {
		s.lookAgain()
	}
	s.findUnmounted()

	steady := len(s.l.moving) == 0 && len(s.l.problems) == 0
	t.cursors = slices.DeleteFunc(t.cursors, func(c *cursor) bool { return s.retire(c, steady) })
	slices.SortStableFunc(t.cursors, func(a, b *cursor) int { return compareBools(a.live(), b.live()) })
	t.problems, t.matched, t.missing, t.resuming = s.l.problems, s.l.matched, s.l.missing, false
	if !steady {
		return
	}
	if t.surveyed = s.began; len(t.missing) == 0 {
		t.complete = s.began
	}
	for _, r := range t.rules {
		r.since = s.hour()
	}
	for _, c := range t.cursors {
		if c.lost == 0 || !c.Drained {
			c.mark(s.began)
		}
	}
}

func (s *survey) hour() time.Time { return s.began.Truncate(time.Hour).UTC() }

// cede reports whether a cursor's file has gone to a foreign rule, and if so closes it.
func (s *survey) cede(c *cursor) bool {
	if !s.l.foreign[c.home()] {
		return false
	}
	c.close()
	s.changed = true
	return true
}

// findUnmounted makes a problem of the first file that is lost with its file system,
// which keeps all from being given up.
func (s *survey) findUnmounted() {
	for _, c := range s.cursors {
		if c.lost == 0 || c.empty() {
			continue
		}
		if err := c.unmounted(); err != nil {
			s.l.fail(err)
			return
		}
	}
}

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

func (s *survey) fail(home name, err error) {
	if errors.Is(err, errMoved) || errors.Is(err, errRewritten) {
		s.l.moving[home] = true
	} else {
		s.l.fail(err)
	}
}

// lookAgain finds the families in which something has moved since the listing.
func (s *survey) lookAgain() {
	if s.l.touchedSince(s.began) {
		s.l.compare(list(s.rules, s.cursors))
	}
}

// locate finds a cursor's file by its inode, or leaves the cursor lost.
func (s *survey) locate(c *cursor) {
	f := s.l.byID[c.id()]
	if f == nil && c.content == nil && c.lost == 0 && !c.Drained {
		f = s.l.search(c)
	}
	var found bool
	var err error
	switch {
	case f != nil && f.cursor == nil:
		found, err = s.checkFile(c, f)
	case c.content != nil:
		found, err = s.checkStray(c)
	}
	switch {
	case errors.Is(err, errPacking), err == nil && !found:
		c.close()
		c.lost, c.unwatched = c.lost+1, c.unwatched || s.resuming
		c.stray, c.unlinked, c.unfinished, c.err = false, false, false, nil
	case err != nil:
		s.fail(c.home(), err)
		if f != nil && f.cursor == nil {
			f.cursor = c // until it is shown to be another, it is not to be read anew
		}
	case f != nil && f.cursor == nil:
		s.place(c, f)
	}
}

func (s *survey) checkFile(c *cursor, f *file) (same bool, err error) {
	if c.content != nil {
		return s.check(c, f.info)
	}
	if (c.Done || c.Drained) && c.unchanged(f.info) {
		return true, nil
	}
	if c.content, err = open(f); err != nil {
		return false, err
	}
	c.rewritten = true // for all that is known
	return s.check(c, f.info)
}

func (s *survey) checkStray(c *cursor) (same bool, err error) {
	beforeCall()
	info, err := c.content.file.Stat()
	if err != nil {
		return false, err
	}
	if !c.rotated() {
		c.changedAt, c.rotatedAt = s.began, s.began
	}
	c.stray, c.unlinked = true, fileinfo.Unlinked(c.content.file, info)
	return s.check(c, info)
}

func (s *survey) check(c *cursor, info fs.FileInfo) (same bool, err error) {
	grown := !c.unchanged(info)
	if !grown && !c.rewritten {
		return true, nil
	}
	if same, err = c.verify(info); same {
		if grown || c.changedAt.IsZero() {
			s.touch(c, info)
		}
		c.rewritten, c.Done = false, c.Done && !grown
	}
	return same, err
}

// touch notes a change to a file. Its own time counts only for what happened unobserved,
// since it may be from another clock.
func (s *survey) touch(c *cursor, info fs.FileInfo) {
	c.changedAt, c.unfinished, c.blank, c.err = s.began, false, false, nil
	if s.resuming && info.ModTime().Before(s.began) {
		c.changedAt = info.ModTime()
	}
	if c.owner == "" {
		c.owner = fileinfo.Owner(string(c.path()), info)
	}
}

// place records where a cursor's file is.
func (s *survey) place(c *cursor, f *file) {
	wasRotated := c.rotated()
	// The rest of a file that is rotated is read as its start was.
	handedOver := f.naming == unrotated && c.rule != f.rule
	if handedOver || c.id() != f.id || c.home() != f.home || c.path() != f.path {
		if handedOver || c.home() != f.home {
			c.Name = f.name
		}
		if handedOver {
			c.rule = f.rule
		}
		c.Device, c.Inode, s.changed = f.id.Device, f.id.Inode, true
		c.setPaths(f.home, f.path)
	}
	f.cursor, c.matched, c.lost, c.stray, c.unlinked, c.unwatched = c, f.matched, 0, false, false, false
	if c.rotated() && !wasRotated {
		if c.rotatedAt = s.began; !s.resuming {
			c.changedAt = s.began
		}
	}
}

// retire lets go of what a cursor no longer needs, and reports whether that is the cursor itself.
func (s *survey) retire(c *cursor, steady bool) (drop bool) {
	if c.lost > 0 {
		// A second look makes sure that the first did not miss a file as it was renamed.
		if drop = c.empty() || steady && c.lost > 1; drop {
			s.giveUp(c)
		}
		return drop
	}
	still := s.began.Sub(c.changedAt)
	drained := c.rotated() && !c.pending() && still >= rotatedHold
	s.changed, c.Drained = s.changed || drained != c.Drained, drained
	switch {
	case c.Done, drained && still >= linger && (!c.stray || c.unlinked), drained && still >= strayLinger:
		c.close()
	}
	drop = c.Done && c.Packed && !c.matched && s.historic(c.rule, time.Unix(0, c.Modified))
	s.changed = s.changed || drop
	return drop
}

// historic reports whether a rotated file with this time was known long ago, if it was ever to be read.
func (s *survey) historic(r *rule, modified time.Time) bool {
	return modified.Before(cmp.Or(r.since, s.began).Add(-history))
}

func (s *survey) giveUp(c *cursor) {
	if c.empty() {
		return
	}
	s.changed = true
	var cause string
	switch {
	case c.Packed && !c.Done:
		cause = "gap: the compressed file was deleted or replaced before it was read to its end"
	case c.pending():
		cause = fmt.Sprintf("gap: the file was deleted or truncated with at least %d bytes unread, "+
			"and no copy was found", c.Size-c.Offset)
	case c.unwatched && !c.Drained && !c.Done:
		cause = "gap: the file was deleted or truncated while the agent was stopped, and no copy was found; " +
			"anything written after this offset is lost"
	default:
		return
	}
	s.gaps = append(s.gaps, gap{c.piece(s.began), cause})
}
