package scan

import "io"

// merge edits an index from start to end. It writes nothing until the first difference,
// so a pass that finds none costs no writes.
type merge struct {
	index *index
	old   *indexReader
	// head is the first entry that is not yet kept or dropped. It has no path once all are.
	head entry

	// next is nil while every entry has been kept. These take keptBytes, and the last has the path keptPath.
	next      *indexWriter
	keptBytes int64
	keptPath  string
}

func (x *index) merge() (*merge, error) {
	old, err := x.open()
	if err != nil {
		return nil, err
	}
	m := &merge{index: x, old: old}
	if err := m.advance(); err != nil {
		old.close()
		return nil, err
	}
	return m, nil
}

// isBefore reports whether there is a head, and it comes before path.
func (m *merge) isBefore(path string) bool { return m.head.path != "" && m.head.path < path }

// find returns the head if it has the given path, and otherwise the zero entry.
func (m *merge) find(path string) entry {
	if m.head.path != path {
		return entry{}
	}
	return m.head
}

// keep leaves the head as it is.
func (m *merge) keep() error {
	if m.next == nil {
		m.keptBytes, m.keptPath = m.index.size-m.old.left, m.head.path
	} else if err := m.next.write(m.head); err != nil {
		return err
	}
	return m.advance()
}

// drop leaves the head out.
func (m *merge) drop() error {
	if err := m.diverge(); err != nil {
		return err
	}
	return m.advance()
}

// put adds an entry before the head, or in its place if it has the same path.
func (m *merge) put(e entry) error {
	if e == m.head {
		return m.keep()
	}
	if err := m.diverge(); err != nil {
		return err
	}
	err := m.next.write(e)
	if err != nil || e.path != m.head.path {
		return err
	}
	return m.advance()
}

func (m *merge) advance() (err error) {
	m.head, err = m.old.read()
	return err
}

// diverge begins the next index with the entries that were kept, unless it is begun.
func (m *merge) diverge() (err error) {
	if m.next != nil {
		return nil
	}
	if m.next, err = m.index.rewrite(); err != nil {
		return err
	}
	m.next.size, m.next.last = m.keptBytes, m.keptPath
	_, err = io.CopyN(m.next.out, io.NewSectionReader(m.old.file, 0, m.keptBytes), m.keptBytes)
	return err
}

// commit makes the edits last. Every entry must have been kept or dropped.
func (m *merge) commit() error {
	if m.next == nil {
		return nil
	}
	m.old.close() // Windows does not replace an open file
	return m.next.commit()
}

func (m *merge) close() {
	m.old.close()
	if m.next != nil {
		m.next.close()
	}
}
