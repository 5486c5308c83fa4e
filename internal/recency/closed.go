package recency

import (
	"cmp"
	"math/rand/v2"
	"strings"
)

// closedStreams holds the positions of the streams that have no interval, of all sources. A load leaves one
// for each file, so they are kept apart from the few open ones, which each upload goes through.
//
// It is an immutable treap, and nil is the empty one. A new version copies one path, and shares the rest.
type closedStreams struct {
	*closedStream
	left, right *closedStreams
	// rank is random, and no less than that of any node below, which keeps the tree shallow.
	rank uint64
}

type closedStream struct {
	source   ID
	name     string
	position Position
	// began is the time of its first batch. It is Never if that is not known, as for one that has been open.
	began Instant
}

func (c *closedStream) compare(source ID, name string) int {
	return cmp.Or(cmp.Compare(c.source, source), strings.Compare(c.name, name))
}

// find returns a stream with no batch if there is none.
func (t *closedStreams) find(source ID, name string) closedStream {
	for t != nil {
		switch order := t.compare(source, name); {
		case order > 0:
			t = t.left
		case order < 0:
			t = t.right
		default:
			return *t.closedStream
		}
	}
	return closedStream{began: Never}
}

// each visits the streams of a source.
func (t *closedStreams) each(source ID, visit func(*closedStream)) {
	if t == nil {
		return
	}
	if t.source >= source {
		t.left.each(source, visit)
	}
	if t.source == source {
		visit(t.closedStream)
	}
	if t.source <= source {
		t.right.each(source, visit)
	}
}

// with returns a version that has c. Its root is always a new node, which the caller may still change.
func (t *closedStreams) with(c *closedStream) *closedStreams {
	if t == nil {
		return &closedStreams{closedStream: c, rank: rand.Uint64()}
	}
	t = new(*t)
	switch order := t.compare(c.source, c.name); {
	case order > 0:
		below := t.left.with(c)
		if t.left = below; below.rank > t.rank {
			t.left, below.right = below.right, t
			return below
		}
	case order < 0:
		below := t.right.with(c)
		if t.right = below; below.rank > t.rank {
			t.right, below.left = below.left, t
			return below
		}
	default:
		t.closedStream = c
	}
	return t
}

// without returns a version that lacks a stream.
func (t *closedStreams) without(source ID, name string) *closedStreams {
	if t == nil {
		return nil
	}
	order := t.compare(source, name)
	if order == 0 {
		return t.left.join(t.right)
	}
	if t = new(*t); order > 0 {
		t.left = t.left.without(source, name)
	} else {
		t.right = t.right.without(source, name)
	}
	return t
}

// join returns one that also has the streams of later, which all come after its own.
func (t *closedStreams) join(later *closedStreams) *closedStreams {
	switch {
	case t == nil || later == nil:
		return cmp.Or(t, later)
	case t.rank > later.rank:
		return &closedStreams{t.closedStream, t.left, t.right.join(later), t.rank}
	}
	return &closedStreams{later.closedStream, t.join(later.left), later.right, later.rank}
}

func (t *closedStreams) all(yield func(*closedStream) bool) bool {
	return t == nil || t.left.all(yield) && yield(t.closedStream) && t.right.all(yield)
}

// closedBytes is about what a closed stream takes in memory, besides its name and its state.
const closedBytes = 192

func (c closedStream) size() int64 {
	if c.position.Batch == 0 {
		return 0
	}
	return int64(closedBytes + len(c.name) + len(c.position.State))
}

func (e *Edit) closeStream(id ID, name streamName, position *Position, began Instant) {
	if position != nil && position.Batch > 0 {
		c := &closedStream{id, name.Value(), *position, began}
		e.next.stateBytes += c.size() - e.next.closed.find(id, c.name).size()
		e.next.closed = e.next.closed.with(c)
	}
}

func (e *Edit) removeStream(id ID, name string) {
	e.next.stateBytes -= e.next.closed.find(id, name).size()
	e.next.closed = e.next.closed.without(id, name)
}
