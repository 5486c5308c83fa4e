package tail

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/fileinfo"
)

// explainUnknown decides, for each file that no cursor has by its inode, what it is: the rest
// of a file that was lost, a copy of one that is still there, history, or something new to read.
// It reports whether any got a cursor.
func (s *survey) explainUnknown() (adopted bool) {
	families := map[name]*family{}
	for _, f := range s.l.files {
		if f.cursor != nil || s.l.moving[f.home] {
			continue
		}
		if families[f.home] == nil {
			families[f.home] = &family{survey: s, home: f.home}
		}
		families[f.home].unknown = append(families[f.home].unknown, f)
	}
	vanished := map[name][]*cursor{}
	for _, c := range s.cursors {
		if m := families[c.home()]; m != nil {
			m.known, m.followed = append(m.known, c), m.followed || !c.rule.From.Since.IsZero()
		}
		if c.vanished() {
			root := s.l.root(c.home())
			vanished[root] = append(vanished[root], c)
		}
	}
	for _, f := range s.l.files {
		if m := families[f.home]; m != nil {
			delete(families, f.home)
			for _, c := range vanished[s.l.root(f.home)] {
				if c.vanished() && c.home() != m.home {
					m.related = append(m.related, c)
				}
			}
			m.explain()
			adopted = adopted || slices.ContainsFunc(m.unknown, func(f *file) bool { return f.cursor != nil })
		}
	}
	for _, r := range s.rules {
		if r.since.IsZero() && len(s.l.moving) == 0 {
			r.since, s.changed = s.hour(), true
		}
	}
	return adopted
}

// family is a file that is written to, and those that rotation made from it.
type family struct {
	*survey
	home    name
	known   []*cursor
	unknown []*file
	// related are those that have vanished from families that may be one with this. With no app.log
	// beside it, app.log.1 is taken for a log of its own, and yet it may come to be app.log.2.gz.
	related []*cursor
	// followed is set if an earlier Tailer knew the family, though perhaps under another rule.
	followed bool
}

func (m *family) explain() {
	slices.SortFunc(m.unknown, func(a, b *file) int {
		ageA, _ := age(a.path, a.home)
		ageB, _ := age(b.path, b.home)
		return cmp.Or(compareBools(a.naming == unrotated, b.naming == unrotated), cmp.Compare(ageB, ageA),
			a.info.ModTime().Compare(b.info.ModTime()), cmp.Compare(a.path, b.path))
	})
	// A file that had only a header is found in any later one, so those of which more is known choose first.
	surest := slices.SortedStableFunc(slices.Values(slices.Concat(m.known, m.related)), func(a, b *cursor) int {
		return cmp.Compare(max(b.Offset, int64(b.Head.Size)), max(a.Offset, int64(a.Head.Size)))
	})
	m.findReplacements(surest, wholeCopy)
	m.findReplacements(m.known, tinyCopy)
	outrun := m.outrun()
	// An original has to have its cursor before its copy can be told from a new file.
	for _, turn := range []func(*file) bool{
		func(f *file) bool { return f.naming == unrotated },
		func(f *file) bool { return f.naming != unrotated && !f.packedName() },
		func(f *file) bool { return f.naming != unrotated && f.packedName() },
	} {
		for _, f := range m.unknown {
			if f.cursor == nil && turn(f) && !m.l.moving[m.home] {
				if err := m.adopt(f); err != nil {
					m.fail(m.home, err)
				}
			}
		}
	}
	for _, f := range m.unknown {
		if f.content != nil {
			f.content.close()
		}
		if f.adopted {
			m.cursors = append(m.cursors, f.cursor)
		}
		if outrun && f.adopted && f.naming != unrotated {
			cause := fmt.Sprintf("gap: while the agent was stopped, rotation deleted all the files that it knew; "+
				"any that came between them and %s are lost", f.path)
			m.gaps, outrun = append(m.gaps, gap{f.cursor.piece(m.began), cause}), false
		}
	}
}

// outrun reports whether all known files went unobserved, and none will tell of a gap. That is
// so if the one being written to was empty, and thus had no position. Others may have gone after them.
func (m *family) outrun() bool {
	return len(m.known) > 0 &&
		!slices.ContainsFunc(m.known, func(c *cursor) bool { return !c.unwatched || !c.Drained && !c.Done })
}

func (f *file) open() (err error) {
	if f.content == nil {
		f.content, err = open(f)
	}
	return err
}

// findReplacements leaves out a cursor that has no head, which every file would match.
func (m *family) findReplacements(cursors []*cursor, least overlap) {
	for _, c := range cursors {
		if !m.l.moving[m.home] && c.Head.Size > 0 && (c.lost > 0 || c.unlinked && c.Path == "") {
			m.findReplacement(c, least)
		}
	}
}

// adopt gives a file a cursor, unless there is nothing in it to read.
func (m *family) adopt(f *file) error {
	rotated := f.naming != unrotated
	unasked, first := rotated && !f.matched, f.rule.since.IsZero() && !m.followed
	switch {
	case f.info.Size() == 0 && (rotated || f.packedName()),
		unasked && f.naming == numberInside && (first || !m.numbersInside()),
		unasked && m.historic(f.rule, f.info.ModTime()) && (!first || f.packedName()):
		return nil
	case len(m.cursors) >= MaxFiles*len(m.rules):
		return fmt.Errorf("%s is not read, since %d files are followed already; narrow the pattern",
			f.path, len(m.cursors))
	case unasked && first:
		m.passOver(f)
		return nil
	}
	if err := f.open(); err != nil {
		return err
	}
	if rotated || f.content.packed {
		original, err := m.original(f)
		if err != nil {
			return err
		}
		// A copy that stays must be known for what it is, once the original has been rotated away.
		if original != nil && !f.content.packed && original.Offset >= f.info.Size() &&
			m.began.Sub(f.info.ModTime()) > linger {
			m.passOver(f)
		}
		if original != nil {
			return nil
		}
		// It may be a copy that was finished, and whose original was truncated, since it was opened.
		if err := f.content.identify(f); err != nil {
			return err
		}
	}
	c := m.newCursor(f)
	_, err := c.verify(f.info)
	if err != nil && !errors.Is(err, errPacking) {
		c.close()
		return err
	}
	c.Size, c.Modified = f.info.Size(), f.info.ModTime().UnixNano()
	m.add(c, f)
	return nil
}

// numbersInside reports whether a file of the family has been seen to move to a name such as app.1.log.
func (m *family) numbersInside() bool {
	return slices.ContainsFunc(m.known, func(c *cursor) bool {
		_, inside := age(c.path(), c.home())
		return inside && c.lost == 0
	})
}

func (m *family) newCursor(f *file) *cursor {
	c := &cursor{
		Position: Position{Name: f.name, Packed: f.content.packed}, rule: f.rule, content: f.content,
		through: m.complete,
	}
	for _, earlier := range m.known {
		if earlier.Header != nil {
			c.Header = earlier.Header
		}
	}
	f.content = nil
	return c
}

func (m *family) add(c *cursor, f *file) {
	m.place(c, f)
	m.touch(c, f.info)
	m.known, m.changed, f.adopted = append(m.known, c), m.changed || !c.empty(), true
}

// passOver notes a file as read, without reading it.
func (m *family) passOver(f *file) {
	// All that is needed of a compressed or unreadable file is to know it again, by its inode.
	c := &cursor{Position: Position{Name: f.name, Packed: f.packedName(), Done: true}, rule: f.rule}
	if !f.packedName() && f.open() == nil && !f.content.packed {
		plain := m.newCursor(f)
		plain.Offset, plain.Size = f.info.Size(), f.info.Size()
		if plain.shorten() == nil {
			c = plain
		} else {
			plain.close()
		}
	}
	c.Size, c.Modified = f.info.Size(), f.info.ModTime().UnixNano()
	m.add(c, f)
}

// original returns the cursor of a file that f is a copy of, or nil. That is so between the
// two steps of a copytruncate, and while a file is compressed.
func (m *family) original(f *file) (*cursor, error) {
	defer f.content.rest()
	for _, c := range slices.Concat(m.known, m.related) {
		source := c.live() && !f.predates(c.content)
		if f.content.packed {
			source = c.lost == 0 && (string(c.path()) == unpackedName(string(f.path)) || c.unlinked && !c.empty())
		}
		if !source {
			continue
		}
		switch is, err := isCopy(f, c); {
		case is, errors.Is(err, errPacking): // it is not whole yet
			return c, nil
		case err != nil:
			return nil, err
		case c.content == nil:
			continue
		}
		// If the original was truncated just now, f may be its replacement.
		if err := c.recheck(); err != nil {
			c.rewritten = true
			return nil, err
		}
	}
	return nil, nil
}

// predates reports whether f, which is open, was made and last written before another file was made.
// It is then no copy of that.
func (f *file) predates(other *content) bool {
	born, otherBorn := fileinfo.Born(f.content.file), fileinfo.Born(other.file)
	return !born.IsZero() && born.Before(otherBorn) && !f.info.ModTime().After(otherBorn)
}

func isCopy(f *file, c *cursor) (bool, error) {
	if c.content == nil {
		head, err := c.Head.in(f.content)
		return head != differs, err
	}
	copied := cursor{content: f.content}
	var err error
	copied.Head, err = copied.grownHead()
	if err == nil && !f.content.packed {
		copied.Last, err = spanBefore(f.content, f.info.Size())
	}
	if err != nil {
		return false, err
	}
	_, both, err := copied.in(c.content)
	return both == same, err
}
