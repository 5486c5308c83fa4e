package recency

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// The columns of schema.Streams. docs/formats.md says which kind of row has which.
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
	scopeColumn
	latestColumn
	reachedColumn
	reachedPromiseColumn
	lateColumn
	lateBeforeColumn
	sinceColumn
	supersededColumn
	heardColumn
	firstColumn
	lastColumn
	columnCount
)

// inTable parts a stream's name from a table's, in a row's key. No name can have it.
const inTable = "\t"

type row [columnCount]schema.Value

func bit(on bool) schema.Value {
	if on {
		return schema.IntValue(1)
	}
	return schema.IntValue(0)
}

// TakeRows returns the rows for the changes since the last call, or nil if there are none.
func (e *Edit) TakeRows() *schema.Batch {
	rows := e.rows
	e.rows = nil
	return rows
}

func (e *Edit) addRow(id ID, key string, r *row, deleted bool) {
	if e.rows == nil {
		e.rows = schema.NewSmallBatch(schema.Streams, 4) // a source, its stream, and a table for each
	}
	r[sourceColumn], r[streamColumn] = schema.TextValue(e.next.Name(id)), schema.TextValue(key)
	e.rows.Append(r[:], deleted)
}

// record adds the source's own row, and one for each of its streams, tables and courses that has changed.
func (e *Edit) record(id ID, old, s *source) {
	r := row{
		recencyColumn: s.promised.Value(), contactColumn: s.contact.Value(), latestColumn: s.unnumbered.Value(),
		standingColumn: schema.IntValue(int64(s.phase)), scopeColumn: schema.IntValue(int64(s.scope)),
		reachedColumn: s.reached.Recency.Value(), reachedPromiseColumn: s.reached.Promised.Value(),
		batchColumn: bit(s.wanted), problemColumn: s.notices.stored(),
	}
	e.addRow(id, "", &r, false)
	for _, o := range s.streams {
		if !slices.Contains(old.streams, o) {
			e.recordStream(id, o, Never)
		}
	}
	for _, o := range old.streams {
		if s.stream(o.name) == nil {
			e.closeStream(id, o.name, o.position, Never)
			e.recordStream(id, stream{name: o.name, promised: Never, position: o.position}, Never)
		}
	}
	for i := range s.tables {
		was := &table{tableFacts: noFacts}
		if i < len(old.tables) {
			was = &old.tables[i]
		}
		e.recordTable(id, was, &s.tables[i])
	}
}

// recordStream takes began as in a closedStream.
func (e *Edit) recordStream(id ID, o stream, began Instant) {
	r := row{
		recencyColumn: o.promised.Value(), intervalColumn: schema.IntValue(o.interval.Microseconds()),
		scopeColumn: bit(o.narrowed), sinceColumn: began.Value(),
	}
	if p := o.position; p != nil {
		r[batchColumn], r[batchSeqColumn] = schema.IntValue(p.Batch), schema.IntValue(int64(p.Seq))
		r[digestColumn], r[stateColumn] = schema.IntValue(int64(p.Digest)), schema.TextValue(p.State)
		r[rowsColumn], r[rejectedColumn], r[lateColumn] = schema.IntValue(p.Rows), schema.IntValue(p.Rejected),
			schema.IntValue(p.Late)
		r[supersededColumn] = schema.IntValue(p.Superseded)
	}
	if o.problem != nil {
		r[problemColumn] = schema.TextValue(*o.problem)
	}
	if o.position != nil && o.position.tables.known() {
		r[standingColumn] = bit(true)
		r[problemColumn] = schema.TextValue(o.position.tables.Value() + "\n" + string(r[problemColumn].Bytes))
	}
	e.addRow(id, o.name.Value(), &r, false)
}

// ownCourse returns that of noStream, which is stored in the table's row.
func (t *table) ownCourse() course {
	if f := t.course(noStream); f != nil {
		return *f
	}
	return noCourse
}

func (e *Edit) recordTable(id ID, old, t *table) {
	key := func(stream string) string { return stream + inTable + e.next.tableName(t.id) }
	own := t.ownCourse()
	if t.tableFacts != old.tableFacts || own != old.ownCourse() {
		r := row{
			scopeColumn: bit(t.member), recencyColumn: own.promised.Value(), latestColumn: own.latest.Value(),
			reachedColumn: t.reached.Recency.Value(), reachedPromiseColumn: t.reached.Promised.Value(),
			lateColumn:       schema.IntValue(int64(t.lateness.recent)),
			lateBeforeColumn: schema.IntValue(int64(t.lateness.earlier)),
			sinceColumn:      t.lateness.since.Value(), rejectedColumn: schema.IntValue(t.rejected.Count),
			batchSeqColumn: schema.IntValue(int64(t.edited)), batchColumn: schema.IntValue(int64(t.deleted)),
		}
		t.record(&r)
		p := t.rejected.Period
		if t.rejected.Count > 0 && p.Last != forever {
			if r[contactColumn] = p.Last.Value(); p.First != Never {
				r[intervalColumn] = schema.IntValue(int64(p.Last - p.First))
			}
		}
		e.addRow(id, key(""), &r, t.empty())
	}
	for _, f := range t.courses {
		if f.stream != noStream && !slices.Contains(old.courses, f) {
			e.addRow(id, key(f.stream.Value()), &row{
				recencyColumn: f.promised.Value(), latestColumn: f.latest.Value(), scopeColumn: bit(f.inherited),
			}, false)
		}
	}
	for _, f := range old.courses {
		if f.stream != noStream && t.course(f.stream) == nil {
			e.addRow(id, key(f.stream.Value()), &row{}, true)
		}
	}
}

// The bits of a table's standing.
const (
	closingBit = 1 << iota
	endedBit
)

func (p presence) record(r *row) {
	r[heardColumn], r[firstColumn], r[lastColumn] = p.heard.Value(), p.first.Value(), p.last.Value()
	r[standingColumn] = schema.IntValue(bit(p.closing).Word*closingBit | bit(p.ended).Word*endedBit)
	pair := func(high, low float32) schema.Value {
		return schema.IntValue(int64(math.Float32bits(high))<<32 | int64(math.Float32bits(low)))
	}
	r[digestColumn], r[rowsColumn] = pair(p.rhythm.period, p.rhythm.longest), pair(p.rhythm.kept, p.rhythm.owed)
}

func (r storedRow) presence() presence {
	standing := r.number(standingColumn)
	p := presence{
		heard: r.instant(heardColumn), first: r.instant(firstColumn), last: r.instant(lastColumn),
		closing: standing&closingBit != 0, ended: standing&endedBit != 0,
	}
	pair := func(column int) (high, low float32) {
		return math.Float32frombits(uint32(r.number(column) >> 32)), math.Float32frombits(uint32(r.number(column)))
	}
	p.rhythm.period, p.rhythm.longest = pair(digestColumn)
	p.rhythm.kept, p.rhythm.owed = pair(rowsColumn)
	return p
}

// storedRow is one row of a batch.
type storedRow struct {
	*schema.Batch
	i int
}

func (r storedRow) isNull(column int) bool { return r.Column(column).IsNull(r.i) }

func (r storedRow) text(column int) string {
	if r.isNull(column) {
		return ""
	}
	return string(r.Column(column).Bytes(r.i))
}

func (r storedRow) number(column int) int64 {
	if r.isNull(column) {
		return 0
	}
	return r.Column(column).Words[r.i]
}

func (r storedRow) instant(column int) Instant {
	if r.isNull(column) {
		return Never
	}
	return Instant(r.number(column))
}

func (r storedRow) reached() Mark {
	return Mark{r.instant(reachedColumn), r.instant(reachedPromiseColumn)}
}

func (r storedRow) rejected() Tally {
	count, last := r.number(rejectedColumn), r.instant(contactColumn)
	switch {
	case count == 0:
		return Tally{}
	case last == Never:
		return Tally{count, Always}
	case r.isNull(intervalColumn):
		return Tally{count, Period{Never, last}}
	}
	return Tally{count, Period{last - Instant(r.number(intervalColumn)), last}}
}

// OnlyForSenders reports whether a value of a stored row is one that no report reads. Those are most of an agent's
// heartbeat, and the history of the sources does without them.
func OnlyForSenders(rows *schema.Batch, i, column int) bool {
	switch column {
	case stateColumn:
		return true
	case digestColumn, batchSeqColumn: // which mean other things in the row of a table
		return !bytes.Contains(rows.Column(streamColumn).Bytes(i), []byte(inTable))
	}
	return false
}

// Restore applies stored rows.
func (e *Edit) Restore(rows *schema.Batch) {
	names := rows.Column(sourceColumn)
	for i := 0; i < rows.Len(); {
		name := string(names.Bytes(i))
		id, s := e.take(name)
		for ; i < rows.Len() && string(names.Bytes(i)) == name; i++ {
			r := storedRow{rows, i}
			switch key, table, isTable := strings.Cut(r.text(streamColumn), inTable); {
			case isTable:
				s.addTable(e.tableID(table)).restore(key, r)
			case key != "" && r.IsDelete(i):
				// It was closed, though the row that said so may have been merged away.
				s.streams = slices.DeleteFunc(s.streams, func(o stream) bool { return o.name.Value() == key })
				e.removeStream(id, key)
			case key != "":
				e.restoreStream(id, s, unique.Make(key), r)
			default:
				s.restore(r)
			}
		}
		s.findTableless()
		e.pack(id, &e.old, s)
	}
	// Columns shrink only when they are sealed, and a start may have a million sources to go.
	e.seal()
	e.begin()
}

func (s *source) restore(r storedRow) {
	s.life = life{phase: phase(r.number(standingColumn)), scope: scope(r.number(scopeColumn)), reached: r.reached()}
	s.wanted = r.number(batchColumn) != 0
	s.promised, s.contact, s.unnumbered = r.instant(recencyColumn), r.instant(contactColumn), r.instant(latestColumn)
	if r.isNull(scopeColumn) {
		s.scope, s.unnumbered = unsplit, s.contact
	}
	s.notices = restoreNotices(r.text(problemColumn))
}

func (e *Edit) restoreStream(id ID, s *source, name streamName, r storedRow) {
	problem, tables := r.text(problemColumn), tableSet{}
	if r.number(standingColumn) != 0 {
		line, rest, _ := strings.Cut(problem, "\n")
		problem, tables = rest, tableSet{unique.Make(line)}
	}
	o := stream{
		name: name, interval: time.Duration(r.number(intervalColumn)) * time.Microsecond,
		promised: r.instant(recencyColumn),
		narrowed: r.number(scopeColumn) != 0, problem: unlessEmpty(problem),
	}
	if batch := r.number(batchColumn); batch > 0 {
		content := Content{
			uint64(r.number(digestColumn)), r.number(rowsColumn), r.number(rejectedColumn), r.number(lateColumn),
			r.number(supersededColumn),
		}
		o.position = &Position{batch, schema.Seq(r.number(batchSeqColumn)), content, r.text(stateColumn), tables}
	}
	s.streams = slices.DeleteFunc(s.streams, func(other stream) bool { return other.name == name })
	if o.interval > 0 {
		s.streams = append(s.streams, o)
	} else {
		e.closeStream(id, name, o.position, r.instant(sinceColumn))
	}
}

func (t *table) restore(stream string, r storedRow) {
	f := course{courseID{}, r.instant(recencyColumn), r.instant(latestColumn)}
	switch {
	case stream != "":
		f.courseID = courseID{unique.Make(stream), r.number(scopeColumn) != 0}
	case r.IsDelete(r.i):
		t.tableFacts = noFacts
	default:
		late := lateness{
			Instant(r.number(lateColumn)), Instant(r.number(lateBeforeColumn)), Instant(r.number(sinceColumn)),
		}
		counted := counts{r.rejected(), schema.Seq(r.number(batchSeqColumn)), schema.Seq(r.number(batchColumn))}
		t.tableFacts = tableFacts{r.number(scopeColumn) != 0, r.reached(), late, r.presence(), counted}
	}
	t.courses = slices.DeleteFunc(t.courses, func(other course) bool { return other.stream == f.stream })
	if f != noCourse && !r.IsDelete(r.i) {
		t.courses = append(t.courses, f)
	}
}
