package recency

import (
	"slices"
	"time"
	"unique"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Basis says why a recency is believed.
type Basis string

// The bases.
const (
	// Promised is the sender's own word.
	Promised Basis = "promised"
	// Assumed is worked out from how far the sender has got, and how late its rows have come.
	Assumed Basis = "assumed"
	// Statement is that of a revision which SQL has made, however far the source had got.
	Statement Basis = "statement"
)

// Mark is a recency, and how much of it is promised.
type Mark struct{ Recency, Promised Instant }

var noMark = Mark{Never, Never}

func promise(through Instant) Mark { return Mark{through, through} }

func (m Mark) least(other Mark) Mark {
	return Mark{min(m.Recency, other.Recency), min(m.Promised, other.Promised)}
}

func (m Mark) most(other Mark) Mark {
	return Mark{max(m.Recency, other.Recency), max(m.Promised, other.Promised)}
}

// Basis returns that of the recency, or "" if there is none.
func (m Mark) Basis() Basis {
	switch m.Recency {
	case Never:
		return ""
	case m.Promised:
		return Promised
	}
	return Assumed
}

// source is all that is known of one source. The rules work on this plain form, and a registry keeps it packed.
type source struct {
	life
	// contact is its last upload, and unnumbered the last that moved its recency and could not have noticed a restore.
	contact, unnumbered Instant
	// promised is how far it has vouched for all tables, on no open stream.
	promised Instant
	// streams are the open ones.
	streams []stream
	tables  []table
	// beating is one more than the place in tables of the tableless one, or 0. See findTableless.
	beating int
	// found is where the last search of tables has ended.
	found int
}

// life is the part of a source that seldom changes.
type life struct {
	phase phase
	scope scope
	// wanted is set if somebody has expected it. It then ends only by being retired.
	wanted bool
	// reached is the highest mark that it has had for all tables, if that is above the present one.
	reached Mark
	notices *notices
}

// phase is where a source is in its life. The numbers are stored on disk.
type phase uint8

const (
	unknown phase = iota
	expected
	active
	retired
)

// scope says which tables have a source among theirs, whatever its open streams write. The numbers are stored on disk.
type scope uint8

const (
	ownTables scope = iota
	allTables
	// unsplit is allTables for a source that was stored with one recency, of no known basis. See Edit.Split.
	unsplit
)

// stream is one that has promised to report for a source at an interval.
type stream struct {
	name     streamName
	interval time.Duration
	// It writes all tables, and has vouched for them up to promised,
	// until it is narrowed to those that it names or writes.
	promised Instant
	narrowed bool
	// Many have neither of these, and pointers cost them least.
	position *Position
	problem  *string
}

type streamName = unique.Handle[string]

// noStream stands for all the uploads that come on no open stream.
var noStream streamName

// grace is how long a stream may keep quiet.
func (o stream) grace() Instant { return 3 * Instant(o.interval.Microseconds()) }

// table is what is known of a source in one table.
type table struct {
	id tableID
	tableFacts
	courses []course
}

type tableFacts struct {
	// member is set if the source has written the table, vouches for it, or is expected for it.
	member bool
	// reached is the highest mark that it has had there, if that is above the present one.
	reached  Mark
	lateness lateness
	presence
	counts
}

type counts struct {
	rejected Tally
	// edited is kept under the empty source. See Registry.Edited.
	edited schema.Seq
	// deleted is as in Registry.Deleted.
	deleted schema.Seq
}

var noFacts = tableFacts{reached: noMark, presence: noPresence}

// course is how far one open stream, or noStream, has got in a table.
type course struct {
	courseID
	// latest is the time of its latest row, or how far it has read. Less the lateness, that is assumed.
	promised, latest Instant
}

type courseID struct {
	stream streamName
	// inherited is set if the stream may never have written the table. See Edit.Split.
	inherited bool
}

func (f course) mark(l lateness) Mark {
	return Mark{max(f.promised, f.latest.Less(l.most())), f.promised}
}

// lateness is the most by which a row came behind the latest, since a time and in the day before that.
type lateness struct{ recent, earlier, since Instant }

func (l lateness) most() Instant { return max(l.recent, l.earlier) }

// at forgets what is a day or two old.
func (l lateness) at(now Instant) lateness {
	switch age := now - l.since; {
	case age < day:
		return l
	case age < 2*day && l.recent > 0:
		return lateness{earlier: l.recent, since: l.since + day}
	}
	return lateness{}
}

func (l lateness) learn(behind, now Instant) lateness {
	if l == (lateness{}) {
		l.since = now
	}
	l.recent = max(l.recent, behind)
	return l
}

// everywhere reports whether the source is one of every table.
func (s *source) everywhere() bool {
	return s.scope != ownTables || slices.ContainsFunc(s.streams, func(o stream) bool { return !o.narrowed })
}

// progress is a mark, and the instant after which a source that has got no further is overdue.
type progress struct {
	Mark
	due Instant
}

var noProgress = progress{noMark, forever}

func (p progress) least(other progress) progress {
	return progress{p.Mark.least(other.Mark), min(p.due, other.due)}
}

// in returns how far the source has got in a table:
// as far as the slowest open stream that writes it, or else as its other uploads.
// Each stream is due by its own interval, so that an hourly one neither raises a false alarm nor hides a stalled one.
func (s *source) in(t *table) progress {
	if !t.member && !s.everywhere() {
		return noProgress
	}
	open, fed, others := progress{promise(forever), forever}, false, promise(s.promised)
	for _, o := range s.streams {
		if !o.narrowed {
			open, fed = open.least(progress{promise(o.promised), o.promised + o.grace()}), true
		}
	}
	for _, f := range t.courses {
		if f.stream == noStream {
			others = others.most(f.mark(t.lateness))
		} else if o := s.stream(f.stream); o != nil {
			open, fed = open.least(progress{f.mark(t.lateness), max(f.promised, f.latest) + o.grace()}), true
		}
	}
	if !fed {
		open = progress{others, t.due()}
		if beating := s.tableless(); beating != nil {
			open.due = beating.due()
		}
	}
	if s.scope == unsplit {
		open.Promised = Never
	}
	return open
}

// elsewhere is in for the tables of which nothing in particular is known.
func (s *source) elsewhere() progress { return s.in(&table{}) }

// least returns the least progress in the tables that it is a member of, or what it has said of all if there are none.
// Those in which it has ended count only if it has in all.
func (s *source) least() progress {
	least, member, ended := progress{promise(forever), forever}, false, s.hasEnded()
	for i := range s.tables {
		t := &s.tables[i]
		if t.member && (ended || !t.ended) {
			least, member = least.least(s.in(t)), true
		}
	}
	if !member {
		return s.in(&table{tableFacts: tableFacts{member: true}})
	}
	return least
}

// highest returns the highest mark that the source has ever had in a table, which may be nil.
func (s *source) highest(t *table) Mark {
	switch {
	case t == nil:
		return s.elsewhere().most(s.reached)
	case !t.member:
		return s.highest(nil).most(t.reached)
	}
	return s.in(t).most(t.reached)
}

func (s *source) stream(name streamName) *stream {
	return find(s.streams, func(o *stream) bool { return o.name == name })
}

func (s *source) table(id tableID) *table {
	// An upload for many tables mostly names them in the order of the last.
	from := min(s.found, len(s.tables))
	for _, part := range [][2]int{{from, len(s.tables)}, {0, from}} {
		for s.found = part[0]; s.found < part[1]; s.found++ {
			if s.tables[s.found].id == id {
				return &s.tables[s.found]
			}
		}
	}
	return nil
}

func (t *table) course(stream streamName) *course {
	return find(t.courses, func(f *course) bool { return f.stream == stream })
}

func find[T any](all []T, test func(*T) bool) *T {
	for i := range all {
		if test(&all[i]) {
			return &all[i]
		}
	}
	return nil
}

// addTable is table, for one that is to be changed. It may move the others, but keeps their order.
func (s *source) addTable(id tableID) *table {
	if t := s.table(id); t != nil {
		return t
	}
	return s.appendTable(id)
}

func (s *source) appendTable(id tableID) *table {
	s.tables = slices.Grow(s.tables, 1)[:len(s.tables)+1]
	t := &s.tables[len(s.tables)-1]
	*t = table{id, noFacts, t.courses[:0]} // which uses the memory of an earlier source's
	return t
}

// addCourse is course, for one that is to be changed. A new one starts with a promise.
func (t *table) addCourse(stream streamName, promised Instant) *course {
	if f := t.course(stream); f != nil {
		return f
	}
	t.courses = append(t.courses, course{courseID{stream: stream}, promised, Never})
	return &t.courses[len(t.courses)-1]
}

func (t *table) empty() bool { return t.tableFacts == noFacts && len(t.courses) == 0 }
