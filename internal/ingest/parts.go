package ingest

import (
	"bytes"
	"iter"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Counts counts records. Read is always Stored plus Rejected.
type Counts struct {
	Read, Stored, Rejected int64
	// Mended counts the lines of pieces that have U+FFFD for bytes that were not valid.
	Mended int64
}

// Add counts more records.
func (c *Counts) Add(more Counts) {
	c.Read, c.Stored, c.Rejected = c.Read+more.Read, c.Stored+more.Stored, c.Rejected+more.Rejected
	c.Mended += more.Mended
}

// Parts is the rows and rejects of one upload, as NDJSON.
// Its zero value is empty, and several converters may add to it in turn.
type Parts struct {
	Counts
	// Latest is filled only from rows that name their own source, as Latest.Add takes them.
	Latest Latest

	tables []tablePart
	// events are those that ApplyEvents has yet to apply to jobs, which holds every job that this upload changes.
	events []jobEvent
	jobs   map[jobKey]*job
}

type tablePart struct {
	name string
	body []byte
}

// body returns a table's NDJSON. The pointer is valid until the next call.
func (p *Parts) body(table string) *[]byte {
	for i := range p.tables {
		if p.tables[i].name == table {
			return &p.tables[i].body
		}
	}
	p.tables = append(p.tables, tablePart{name: table})
	return &p.tables[len(p.tables)-1].body
}

func (p *Parts) latest() Latest {
	if p.Latest == nil {
		p.Latest = Latest{}
	}
	return p.Latest
}

// Reset empties p for the next upload, and keeps its memory.
func (p *Parts) Reset() {
	for i := range p.tables {
		p.tables[i].body = p.tables[i].body[:0]
	}
	*p = Parts{tables: p.tables, events: p.events[:0]}
}

// Append adds other's, which must not have been settled.
func (p *Parts) Append(other *Parts) {
	for table, more := range other.All() {
		body := p.body(table)
		*body = append(*body, more...)
	}
	p.Add(other.Counts)
	p.events = append(p.events, other.events...)
}

// Size returns the number of bytes in the parts.
func (p *Parts) Size() (size int) {
	for _, t := range p.tables {
		size += len(t.body)
	}
	return size
}

// All yields each table's NDJSON, if it has any. That is valid until p changes.
func (p *Parts) All() iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for _, t := range p.tables {
			if len(t.body) > 0 && !yield(t.name, t.body) {
				return
			}
		}
	}
}

// List returns the parts that are not empty, with new readers at each call. They are valid until p changes.
func (p *Parts) List() []client.Part {
	var list []client.Part
	for table, body := range p.All() {
		list = append(list, client.Part{Table: table, Format: client.NDJSON, Body: bytes.NewReader(body)})
	}
	return list
}

// Reject is input that the sender itself could not make a record of, such as a gap in a file.
type Reject struct {
	Time                time.Time
	Source, Table, File string
	// Line is 0 and Offset is format.NoOffset if they are not known.
	Line, Offset int64
	Text         []byte
	Cause        error
}

// Reject adds a row for hitherto.rejects, and counts it as a record.
func (p *Parts) Reject(r Reject) {
	p.Read++
	p.Rejected++
	record, problem := &format.Record{Offset: r.Offset, Raw: r.Text}, &format.RowError{Line: r.Line, Cause: r.Cause}
	p.addReject(format.RejectRow(r.Time, r.Source, r.Table, r.File, record, problem))
}

var rejectEncoder = format.NewRowEncoder(schema.Rejects, true)

func (p *Parts) addReject(row []schema.Value) {
	body := p.body(schema.Rejects.Name)
	*body = rejectEncoder.Append(*body, &format.Row{Values: row})
}

// Latest holds the latest time of each source, which is NULL if its rows have none.
type Latest map[string]*schema.Value

// Join takes in other's.
func (l Latest) Join(other Latest) {
	for source, latest := range other {
		if l[source] == nil || schema.Compare(*latest, *l[source]) > 0 {
			l[source] = latest
		}
	}
}

// farFuture is how far ahead of the reader's clock a row must be for its time to be a mistake.
const farFuture = 5 * time.Minute

// Add takes in a row of t, unless its time is not its own or is far ahead of its reading.
// Those say nothing of how far its source has got.
func (l Latest) Add(t *schema.Table, r *format.Row, read time.Time) {
	row := r.Values
	if t.Source == schema.None ||
		t.Time != schema.None && (r.Undated || row[t.Time].Word > read.UnixMicro()+farFuture.Microseconds()) {
		return
	}
	latest := l[string(row[t.Source].Bytes)]
	if latest == nil {
		latest = &schema.Value{}
		l[string(row[t.Source].Bytes)] = latest
	}
	if t.Time != schema.None && schema.Compare(row[t.Time], *latest) > 0 {
		*latest = row[t.Time]
	}
}
