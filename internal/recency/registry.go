package recency

import (
	"iter"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Registry is what is known of all sources and streams after one upload.
type Registry struct {
	sources   versioned[string, Source]
	positions versioned[streamKey, Position]
	known     int
}

type streamKey struct{ source, stream string }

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
func NewRegistry() *Registry {
	return &Registry{sources: newVersioned[string](noSource), positions: newVersioned[streamKey](Position{})}
}

// Known counts the sources that have reported or are expected, and are not retired.
func (r *Registry) Known() int { return r.known }

// Position returns a stream's last numbered upload, with Batch 0 if it has none.
func (r *Registry) Position(source, stream string) Position {
	return r.positions.get(streamKey{source, stream})
}

// All yields every source, the retired ones too, in no useful order.
func (r *Registry) All() iter.Seq2[string, Source] {
	return func(yield func(string, Source) bool) {
		for name, s := range r.sources.all() {
			if s.standing != unknown && !yield(name, *s) {
				return
			}
		}
	}
}

// Count returns how many known sources have a name that passes the test.
func (r *Registry) Count(test func(name string) bool) int {
	n := 0
	for name, s := range r.sources.all() {
		if s.listable() && test(name) {
			n++
		}
	}
	return n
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
	return &Edit{next: Registry{r.sources.edit(), r.positions.edit(), r.known}, rows: schema.NewBatch(schema.Streams)}
}

// Done returns the new version, and ends the edit.
func (e *Edit) Done() *Registry {
	e.next.sources.owned, e.next.positions.owned = nil, nil
	done := e.next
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
		name, stream := text(sourceColumn), text(streamColumn)
		s := e.next.sources.get(name)
		if stream == "" {
			s.Recency, s.LastContact, s.standing = instant(recencyColumn), instant(contactColumn), standing(word(standingColumn))
		} else {
			s.setStream(openStream{stream, instant(recencyColumn), time.Duration(word(intervalColumn)) * time.Microsecond})
		}
		e.setSource(name, s)
		if batch := word(batchColumn); batch > 0 {
			content := Content{uint64(word(digestColumn)), word(rowsColumn), word(rejectedColumn)}
			e.next.positions.set(streamKey{name, stream}, Position{batch, schema.Seq(word(batchSeqColumn)), content, text(stateColumn)})
		}
	}
}

func (e *Edit) setSource(name string, s Source) {
	if e.next.sources.get(name).listable() {
		e.next.known--
	}
	if s.listable() {
		e.next.known++
	}
	e.next.sources.set(name, s)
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
	open, position := e.next.sources.get(source).stream(stream), e.next.Position(source, stream)
	row := [columnCount]schema.Value{
		sourceColumn:   schema.TextValue(source),
		streamColumn:   schema.TextValue(stream),
		recencyColumn:  open.recency.Value(),
		intervalColumn: schema.IntValue(open.interval.Microseconds()),
		batchColumn:    schema.IntValue(position.Batch),
		batchSeqColumn: schema.IntValue(int64(position.Seq)),
		digestColumn:   schema.IntValue(int64(position.Digest)),
		rowsColumn:     schema.IntValue(position.Rows),
		rejectedColumn: schema.IntValue(position.Rejected),
		stateColumn:    schema.TextValue(position.State),
	}
	e.rows.Append(row[:], false)
}

// stream returns the named stream, with interval 0 if it is not open.
func (s Source) stream(name string) openStream {
	for _, o := range s.open {
		if o.name == name {
			return o
		}
	}
	return openStream{name: name, recency: Never}
}

func (s *Source) setStream(stream openStream) {
	s.open = slices.DeleteFunc(slices.Clone(s.open), func(o openStream) bool { return o.name == stream.name })
	if stream.interval > 0 {
		s.open = append(s.open, stream)
	}
}
