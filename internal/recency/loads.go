package recency

import (
	"iter"
	"slices"
	"strconv"
	"strings"
)

// LoadStream is a closed stream of hitherto load. docs/formats.md says what their states mean.
type LoadStream struct {
	// Owner and Key are from PositionKey.
	Owner, Key string
	Position
	// Began is the time of its first batch, or Never if that is not known.
	Began Instant
}

// Name returns the one that its sender knows it by.
func (s LoadStream) Name() string { return nameInKey(s.Key) }

func nameInKey(key string) string { return key[strings.IndexByte(key, '\n')+1:] }

func isLoad(key string) bool {
	name := nameInKey(key)
	return strings.HasPrefix(name, "load-") || strings.HasPrefix(name, "load:")
}

// LoadStreams yields them all.
func (r *Registry) LoadStreams() iter.Seq[LoadStream] {
	return func(yield func(LoadStream) bool) {
		r.closed.all(func(c *closedStream) bool {
			return !isLoad(c.name) || r.isOpen(c.source, c.name) ||
				yield(LoadStream{r.Name(c.source), c.name, c.position, c.began})
		})
	}
}

func (r *Registry) isOpen(id ID, name string) bool {
	return slices.ContainsFunc(r.openStreams(id), func(o stream) bool { return o.name.Value() == name })
}

// Files that start alike have a series of streams, whose names end in a digest and then -0, -1 and so on.
// A load looks no further than the first that is missing, and would store again a file that has a later one.
// So a series never has a hole.

// digestDigits is the length of that digest.
const digestDigits = 32

// neighbour returns the key that is some steps further in a series, or "" if there can be none.
func neighbour(key string, steps int) string {
	end := strings.LastIndexByte(key, '-')
	n, err := strconv.Atoi(key[end+1:])
	digest := strings.LastIndexAny(key[:max(end, 0)], "-:") + 1
	if err != nil || n+steps < 0 || !isLoad(key) || end-digest != digestDigits {
		return ""
	}
	return key[:end+1] + strconv.Itoa(n+steps)
}

func (r *Registry) leavesHole(owner, key string) bool {
	before := neighbour(key, -1)
	return before != "" && r.Position(owner, before).Batch == 0
}

// Forget removes a stream and reports whether it has.
// It leaves one that has gone on since it was seen, or that is not the last of its series.
func (e *Edit) Forget(s LoadStream) bool {
	id, after := e.next.names.find(s.Owner), neighbour(s.Key, 1)
	changed := e.next.isOpen(id, s.Key) || e.next.closed.find(id, s.Key).position.Seq != s.Seq
	if changed || after != "" && e.next.Position(s.Owner, after).Batch > 0 {
		return false
	}
	e.removeStream(id, s.Key)
	e.addRow(id, s.Key, &row{}, true)
	return true
}
