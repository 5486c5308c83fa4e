package recency

import (
	"iter"
	"time"
	"unique"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Registry is what is known of all sources and streams after one upload.
// The streams of uploads that name no source are kept under the empty name, which is never known.
type Registry struct {
	names *names
	// list has the name of every ID that sources may use.
	list    nameList
	sources pages
	closed  *closedStreams
}

// Position is a stream's last numbered upload.
type Position struct {
	Batch int64
	Seq   schema.Seq
	Content
	// State is the sender's own bookkeeping.
	State string
}

// Content sums up an upload's rows, so that a retry can be recognised and given the same receipt.
type Content struct {
	Digest         uint64
	Rows, Rejected int64
}

// NewRegistry returns a registry that knows nobody.
func NewRegistry() *Registry { return &Registry{names: newNames()} }

// Emptied returns one that knows nobody either, but gives each name the same ID as this.
func (r *Registry) Emptied() *Registry { return &Registry{names: r.names, list: r.list} }

// Known counts the sources that have reported or are expected, and are not retired.
func (r *Registry) Known() int { return r.sources.known }

// IDs returns a number that is above all IDs in use.
func (r *Registry) IDs() ID { return ID(len(r.list.ends)) }

// Name returns the name that has an ID.
func (r *Registry) Name(id ID) string { return r.list.name(id) }

// At returns the source that has an ID. It may be one that does not exist.
func (r *Registry) At(id ID) Source { return r.sources.get(id) }

// Source returns the source with a name. It may be one that does not exist.
func (r *Registry) Source(name string) Source {
	if id := r.names.find(name); id != noID {
		return r.At(id)
	}
	return noSource
}

// Position returns a stream's last numbered upload, with Batch 0 if it has none.
func (r *Registry) Position(source, stream string) Position {
	return r.stream(source, stream).position
}

// stream returns a source's stream. One that is open hides what it was when it was closed.
func (r *Registry) stream(source, name string) stream {
	var position Position
	if id := r.names.find(source); id != noID {
		for _, o := range r.At(id).streams {
			if o.name.Value() == name {
				return o
			}
		}
		position = r.closed.position(id, name)
	}
	return stream{name: unique.Make(name), recency: Never, position: position}
}

// All yields every source, the retired ones too, in no useful order.
func (r *Registry) All() iter.Seq2[string, Source] {
	return func(yield func(string, Source) bool) {
		for id := range r.IDs() {
			if s := r.At(id); s.Exists() && !yield(r.Name(id), s) {
				return
			}
		}
	}
}

// Edit makes the next version of a registry.
//
// Every change is also given as rows of schema.Streams, which hold results and
// not requests. Restore needs only those rows, so stored data does not depend
// on the rules by which it was worked out.
type Edit struct {
	next Registry
	rows *schema.Batch
}

// Edit starts a new version. The registry itself stays as it is.
func (r *Registry) Edit() *Edit {
	return &Edit{next: Registry{r.names, r.list, r.sources.editable(), r.closed}, rows: schema.NewBatch(schema.Streams)}
}

// Done returns the new version. Further changes do not reach it.
func (e *Edit) Done() *Registry {
	e.next.sources.seal()
	done := e.next
	e.next.sources = done.sources.editable()
	return &done
}

// TakeRows returns the rows for the changes since the last call.
func (e *Edit) TakeRows() *schema.Batch {
	rows := e.rows
	e.rows = schema.NewBatch(schema.Streams)
	return rows
}

// The columns of schema.Streams. The row with the empty stream name is the source's own.
const (
	sourceColumn = iota
	streamColumn
	recencyColumn
	contactColumn
	standingColumn
	intervalColumn
	batchColumn
	batchSeqColumn
	digestColumn
	rowsColumn
	rejectedColumn
	stateColumn
	problemColumn
	columnCount
)

// Restore applies stored rows.
func (e *Edit) Restore(rows *schema.Batch) {
	for i := range rows.Len() {
		text := func(column int) string { return string(rows.Column(column).Bytes(i)) }
		word := func(column int) int64 { return rows.Column(column).Words[i] }
		instant := func(column int) Instant {
			if rows.Column(column).IsNull(i) {
				return Never
			}
			return Instant(word(column))
		}
		name := text(sourceColumn)
		s := e.next.Source(name)
		if text(streamColumn) == "" {
			s.Recency, s.LastContact, s.standing = instant(recencyColumn), instant(contactColumn), standing(word(standingColumn))
		} else {
			content := Content{uint64(word(digestColumn)), word(rowsColumn), word(rejectedColumn)}
			e.setStream(name, &s, stream{
				unique.Make(text(streamColumn)), time.Duration(word(intervalColumn)) * time.Microsecond, instant(recencyColumn),
				Position{word(batchColumn), schema.Seq(word(batchSeqColumn)), content, text(stateColumn)}, unlessEmpty(text(problemColumn)),
			})
		}
		e.setSource(name, s)
	}
}

func unlessEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return new(text)
}

func (e *Edit) setSource(name string, s Source) {
	var id ID
	id, e.next.list = e.next.names.intern(name)
	e.next.sources.set(id, s)
}

// setStream changes a stream of the source s, which has then to be set.
func (e *Edit) setStream(source string, s *Source, changed stream) {
	open := make([]stream, 0, len(s.streams))
	for _, o := range s.streams {
		if o.name != changed.name {
			open = append(open, o)
		}
	}
	switch {
	case changed.open():
		open = append(open, changed)
	case changed.position.Batch > 0:
		var id ID
		id, e.next.list = e.next.names.intern(source)
		e.next.closed = e.next.closed.with(&closedStream{id, changed.name.Value(), changed.position})
	}
	s.streams = open
}

// putSource changes a source and records its row.
func (e *Edit) putSource(name string, s Source) {
	e.setSource(name, s)
	row := [columnCount]schema.Value{
		sourceColumn:   schema.TextValue(name),
		streamColumn:   schema.TextValue(""),
		recencyColumn:  s.Recency.Value(),
		contactColumn:  s.LastContact.Value(),
		standingColumn: schema.IntValue(int64(s.standing)),
	}
	e.rows.Append(row[:], false)
}

// recordStream records the row for a stream as it now is.
func (e *Edit) recordStream(source, stream string) {
	o := e.next.stream(source, stream)
	position := o.position
	row := [columnCount]schema.Value{
		sourceColumn:   schema.TextValue(source),
		streamColumn:   schema.TextValue(stream),
		recencyColumn:  o.recency.Value(),
		intervalColumn: schema.IntValue(o.interval.Microseconds()),
		batchColumn:    schema.IntValue(position.Batch),
		batchSeqColumn: schema.IntValue(int64(position.Seq)),
		digestColumn:   schema.IntValue(int64(position.Digest)),
		rowsColumn:     schema.IntValue(position.Rows),
		rejectedColumn: schema.IntValue(position.Rejected),
		stateColumn:    schema.TextValue(position.State),
	}
	if o.problem != nil {
		row[problemColumn] = schema.TextValue(*o.problem)
	}
	e.rows.Append(row[:], false)
}
