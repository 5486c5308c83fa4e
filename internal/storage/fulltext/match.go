package fulltext

import (
	"bytes"
	"slices"
)

// Matcher tests texts that have no index. It is for one goroutine.
type Matcher struct {
	query *Query
	words words
	// progress has bit i set for a phrase whose first i+1 words have just been seen.
	progress []uint64
	found    []bool
}

// Matcher returns a new one.
func (q *Query) Matcher() *Matcher {
	return &Matcher{query: q, progress: make([]uint64, len(q.phrases)), found: make([]bool, len(q.phrases))}
}

// Matches reports whether a text does.
func (m *Matcher) Matches(text []byte) bool {
	clear(m.progress)
	clear(m.found)
	m.words.rest = text
	for word := m.words.next(); word != nil && slices.Contains(m.found, false); word = m.words.next() {
		for i := range m.query.phrases {
			p, possible := &m.query.phrases[i], m.progress[i]<<1|1
			m.progress[i] = 0
			for k, wanted := range p.words {
				if possible>>k&1 != 0 && (len(word) == len(wanted) || p.isPrefix(k)) && bytes.HasPrefix(word, wanted) {
					m.progress[i] |= 1 << k
				}
			}
			m.found[i] = m.found[i] || m.progress[i]>>(len(p.words)-1) != 0
		}
	}
	return m.satisfies(m.query.root)
}

func (m *Matcher) satisfies(e expression) bool {
	switch e.operator {
	case and:
		return !slices.ContainsFunc(e.operands, func(operand expression) bool { return !m.satisfies(operand) })
	case or:
		return slices.ContainsFunc(e.operands, m.satisfies)
	case not:
		return !m.satisfies(e.operands[0])
	}
	return m.found[e.phrase]
}
