package recency

import (
	"iter"
	"slices"
	"sync"
	"unique"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Registry is what is known of all sources and streams after one upload.
// What belongs to no source, such as the streams of uploads that name none, is kept under the empty name,
// which is never known.
type Registry struct {
	names, tableNames *names
	// These have the name of every ID that it may use.
	list, tableList nameList

	sources pages[sourcePage]
	tables  []*tablePages
	closed  *closedStreams

	// stateBytes is as in StateBytes.
	stateBytes int64

	known    int
	rejected int64
	// roll is the edit that last changed who is known, or whose a table is.
	roll int64
	// limit is set if a Lens has made it.
	limit schema.Limit
	// missing is nil unless it lacks stored rows.
	missing error
}

// Position is a stream's last numbered upload.
type Position struct {
	Batch int64
	Seq   schema.Seq
	Content
	// State is the sender's own bookkeeping.
	State string
	// tables has all that the stream's numbered uploads have been for. Its State may tell of any of them.
	tables tableSet
}

// Content sums up an upload's rows, so that a retry can be recognised and given the same receipt.
type Content struct {
	Digest                           uint64
	Rows, Rejected, Late, Superseded int64
}

// NewRegistry returns a registry that knows nobody.
func NewRegistry() *Registry { return &Registry{names: newNames(), tableNames: newNames()} }

// Emptied returns one that knows nobody either, but gives each name the same ID as this.
func (r *Registry) Emptied() *Registry {
	return &Registry{names: r.names, tableNames: r.tableNames, list: r.list, tableList: r.tableList}
}

// Known counts the sources that have reported or are expected, and are not retired.
func (r *Registry) Known() int { return r.known }

// IDs returns a number that is above all IDs in use.
func (r *Registry) IDs() ID { return ID(len(r.list.ends)) }

// Name returns the name that has an ID.
func (r *Registry) Name(id ID) string { return r.list.name(id) }

func (r *Registry) tableID(name string) tableID {
	return tableID(r.tableNames.find(schema.FoldCase(name)))
}

func (r *Registry) tableName(id tableID) string { return r.tableList.name(ID(id)) }

// TableNames counts the names of tables that it has been given, and reports whether one is among them.
func (r *Registry) TableNames(name string) (count int, has bool) {
	return len(r.tableList.ends), ID(r.tableID(name)) != noID
}

func (r *Registry) phase(id ID) phase {
	p, i := r.sourceAt(id)
	return p.life.get(i).phase
}

// Exists reports whether a source has ever reported or been expected.
func (r *Registry) Exists(name string) bool { return r.phase(r.names.find(name)) != unknown }

func (r *Registry) openStreams(id ID) []stream {
	p, i := r.sourceAt(id)
	return deref(p.streams.get(i))
}

// Position returns a stream's last numbered upload, with Batch 0 if it has none.
func (r *Registry) Position(source, name string) Position {
	id := r.names.find(source)
	// One that is open hides what it was when it was closed.
	o := find(r.openStreams(id), func(o *stream) bool { return o.name.Value() == name })
	if o != nil && o.position != nil {
		return *o.position
	}
	return r.closed.find(id, name).position
}

// StateBytes measures what senders have left for themselves: all states, and the closed streams that hold some.
func (r *Registry) StateBytes() int64 { return r.stateBytes }

func stateBytes(open []stream) (bytes int64) {
	for _, o := range open {
		if o.position != nil {
			bytes += int64(len(o.position.State))
		}
	}
	return bytes
}

// Opens reports whether an upload with an interval would open a new stream of a source, and counts those that are open.
func (r *Registry) Opens(source, name string) (isNew bool, open int) {
	streams, wanted := r.openStreams(r.names.find(source)), openName(name)
	return !slices.ContainsFunc(streams, func(o stream) bool { return o.name == wanted }), len(streams)
}

// openName returns the name under which a stream is opened.
func openName(stream string) streamName {
	if stream == "" {
		stream = "(unnamed)"
	}
	return unique.Make(stream)
}

var unpacked = sync.Pool{New: func() any { return new(source) }}

// Highest returns the highest mark that a source has ever had in a table. A row from before it is late.
// That is not always the present one, which a new stream or more lateness can set back.
// All rows of a source that has ended are late.
func (r *Registry) Highest(name, table string) Mark {
	s := unpacked.Get().(*source)
	defer unpacked.Put(s)
	// Its other tables matter only for whether it has ended in all, and there may be many.
	id := r.names.find(name)
	p, i := r.sourceAt(id)
	p.unpack(s, i)
	t := r.unpackTable(s, id, r.tableID(table))
	highest := s.highest(t)
	if s.hasLeft(t, has(p.ended, i)) {
		highest.Recency = forever
	}
	return highest
}

// Edited returns the last upload that had a table among its Delivery.Edits, or 0.
func (r *Registry) Edited(table string) schema.Seq { return r.counts(Pair{Table: table}).edited }

// Deleted returns the last upload that had a pair among its Delivery.Deletes while the table had rejects, or 0.
func (r *Registry) Deleted(by Pair) schema.Seq { return r.counts(by).deleted }

func (r *Registry) counts(of Pair) counts {
	id := r.names.find(of.Source)
	if id == noID {
		return counts{}
	}
	number, i := place(id)
	p, _ := r.tablePage(r.tableID(of.Table), number)
	return p.countsOf(i)
}

// Rejected counts the rows of hitherto.rejects.
func (r *Registry) Rejected() int64 { return r.rejected }

// RejectedByTable yields those counts for each table that has any. Rejects that name no table are under "".
func (r *Registry) RejectedByTable() iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		for id, t := range r.tables {
			if t != nil && t.rejected > 0 && !yield(r.tableName(tableID(id)), t.rejected) {
				return
			}
		}
	}
}
