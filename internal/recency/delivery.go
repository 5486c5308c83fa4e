package recency

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Delivery is what an upload says about its sender and its sources.
type Delivery struct {
	// Source and Stream say whose batches these are. Either may be "".
	Source, Stream string
	// Pattern is that of the sender's token, if it has one. See PositionKey.
	Pattern string
	// Batch is the upload's number in its stream, or 0 if it has none.
	Batch int64
	Content
	// State replaces the stream's stored state, unless it is nil.
	State *string
	// Tables has the names of those that the upload writes or names. Only one with a Batch needs them.
	Tables []string
	// Interval opens the stream for each source in Vouches, unless it is 0.
	Interval time.Duration
	Vouches  []Vouch
	Hearsay  []Hearsay
	// Awake is when the server started. What it has missed before is not held against a rhythm.
	Awake Instant
	// Problem says what is wrong at Source, if its stream is open. It stands until that stream's next upload.
	Problem string

	Rejects Rejects
	// Replaces is nil unless those take the place of all earlier rejects, of which its sender has seen so many.
	Replaces *int64
	// Retried has the sources and tables of the rejects that it stores as rows. They are no news of those sources.
	Retried []Pair
	// Edits has the tables that it changes behind the back of their streams.
	Edits []string
	// Deletes has the tables from which it deletes, each with the source that owns those keys, or "" if none does.
	Deletes map[Pair]bool
}

// PositionKey returns the source and the name under which a stream's position is kept,
// for a sender whose token may have a pattern.
//
// A source has its own streams. One that names no source is its owner's, so that it outlasts a change of token,
// provided that the token speaks for that. Any other is the pattern's.
// A line feed, which no name can have, parts the pattern from the name.
func PositionKey(pattern, source, stream string) (string, string) {
	if source != "" {
		return source, stream
	}
	owner := ownerOf(stream)
	if pattern == "" || owner != "" && schema.Matches([]byte(owner), []byte(pattern)) {
		return owner, stream
	}
	return "", pattern + "\n" + stream
}

// ownerOf returns the source in a name such as agent:SOURCE:table or load:SOURCE:file, or "".
func ownerOf(stream string) string {
	program, rest, _ := strings.Cut(stream, ":")
	end := strings.LastIndexByte(rest, ':')
	if end >= 0 && (program == "agent" || program == "load") {
		return rest[:end]
	}
	return ""
}

// Vouch says how far a source has got.
type Vouch struct {
	Source string
	// Through is a promise for all that the upload's open stream writes, or with no such stream for all tables.
	// It is Never if there is none.
	Through Instant
	// Tables are those that the upload writes or names.
	Tables []TableVouch
}

// TableVouch says how far a source has got in one table.
type TableVouch struct {
	Table string
	// Basis is "" if the Vouch's own Through is all that holds for the table.
	Basis Basis
	// Through is a promise, or if it is Assumed the latest that the source has sent or read. It may be Never.
	Through Instant
	// Earliest and Latest span the times of its rows, or are Never. Lateness is learned from the first.
	Earliest, Latest Instant
	// Named is set if the sender has said that it writes the table.
	Named bool
	// Notice is what the server has seen to be wrong in its rows, or "".
	Notice string
}

func (v Vouch) moves() bool {
	return v.Through != Never ||
		slices.ContainsFunc(v.Tables, func(t TableVouch) bool { return t.Basis != "" && t.Through != Never })
}

// WrongBatchError refuses a batch that is neither the next nor a repeat of the last.
type WrongBatchError struct {
	Stream     string
	Sent, Last int64
}

func (e *WrongBatchError) Error() string {
	if e.Sent == e.Last {
		return fmt.Sprintf("stream %q: batch %d was already stored, with other rows; the next is %d",
			e.Stream, e.Last, e.Last+1)
	}
	return fmt.Sprintf("stream %q: got batch %d, but the last was %d; the next is %d",
		e.Stream, e.Sent, e.Last, e.Last+1)
}

// Code returns refusal.WrongBatch.
func (e *WrongBatchError) Code() refusal.Code { return refusal.WrongBatch }

// Duplicate returns the upload that d repeats, with Seq 0 if d is new. It refuses a batch number that is out of turn.
func (e *Edit) Duplicate(d Delivery) (Position, error) {
	if d.Batch == 0 {
		return Position{}, nil
	}
	owner, key := PositionKey(d.Pattern, d.Source, d.Stream)
	switch last := e.next.Position(owner, key); {
	case d.Batch == 1 && last.Batch == 0 && e.next.leavesHole(owner, key):
		return Position{}, refusal.Errorf(refusal.WrongBatch,
			"stream %q: the one before it has been forgotten; look for a free one again", d.Stream)
	case d.Batch == last.Batch+1:
		return Position{}, nil
	case d.Batch == last.Batch && d.Digest == last.Digest:
		return last, nil
	default:
		return Position{}, &WrongBatchError{d.Stream, d.Batch, last.Batch}
	}
}

// Deliver applies a new upload, numbered seq, at the server's time now.
// The database was last restored from a backup at restored, or Never.
//
// It returns the sources that it may move past rows which that restore has lost, and counts a reject for each.
// Only a batch number would tell their senders to go back, and not that of a stream which is new:
// the lost rows came on another.
func (e *Edit) Deliver(d Delivery, seq schema.Seq, now, restored Instant) (gaps []string) {
	if d.Replaces != nil {
		e.clearRejects()
	}
	owner, key := PositionKey(d.Pattern, d.Source, d.Stream)
	var position *Position
	if d.Batch > 0 {
		last := e.next.Position(owner, key)
		position = &Position{d.Batch, seq, d.Content, last.State, last.tables.with(d.Tables)}
		if d.State != nil {
			position.State = *d.State
		}
	}
	began := max(now, restored+1)
	if d.Batch > 1 {
		began = e.next.closed.find(e.next.names.find(owner), key).began
	}
	// The sender of an open stream keeps to its name, since the old one would hold its source back.
	isNew := restored != Never && began > restored && d.Interval == 0
	name := unique.Make(d.Stream)
	if d.Interval > 0 {
		name = openName(d.Stream)
	}
	for _, v := range d.Vouches {
		e.change(v.Source, now, func(s *source) {
			if (d.Batch == 0 || isNew) && v.moves() && s.passes(restored, now) {
				gaps = append(gaps, v.Source)
				s.addTable(e.tableID("")).reject(Tally{1, Period{Never, now}})
			}
			s.meet(v, now, restored)
			if d.Interval > 0 {
				e.open(s, v.Source, name).interval = d.Interval.Truncate(time.Microsecond)
			}
			o := s.stream(name)
			e.vouch(s, o, v, now)
			e.attend(s, o, v, arrival{now, d.Awake})
			if o != nil && v.Source == d.Source {
				o.problem = unlessEmpty(d.Problem)
				if position != nil {
					o.position, position = position, nil
				}
			}
			s.carryInherited()
		})
	}
	if position != nil {
		e.setPosition(owner, unique.Make(key), position, began)
	}
	for _, h := range d.Hearsay {
		e.overhear(h, now)
	}
	for _, p := range d.Retried {
		e.change(p.Source, forever, func(s *source) { s.addTable(e.tableID(p.Table)).member = true })
	}
	e.addRejects(d.Rejects)
	for by := range d.Deletes {
		if id := e.next.tableID(by.Table); e.next.pagesOf(id).rejected > 0 { // only a retry asks
			e.change(by.Source, forever, func(s *source) { s.addTable(id).deleted = seq })
		}
	}
	for _, table := range d.Edits {
		e.change("", forever, func(s *source) { s.addTable(e.tableID(table)).edited = seq })
	}
	return gaps
}

// newcomers is for how long after a restore a new source may be one whose first uploads were lost.
const newcomers = day

// passes notes an upload that moves recency and has no batch number from before a restore,
// and reports whether it is the first since a restore.
func (s *source) passes(restored, now Instant) bool {
	first := s.unnumbered <= restored && (s.contact != Never || now < restored+newcomers)
	s.unnumbered = max(now, restored+1)
	return first && restored != Never
}

// meet notes an upload that brings a source up.
func (s *source) meet(v Vouch, now, restored Instant) {
	for _, tv := range v.Tables {
		if tv.Notice != "" {
			s.addNotice(tv.Table, tv.Notice, now)
		}
	}
	if s.contact == Never && restored != Never && now >= restored+newcomers {
		s.unnumbered = now
	}
	s.phase, s.contact = active, now
	// What was vouched for may be in the future, if the clock has been set back since.
	s.promised = believed(s.promised, now)
	for i := range s.streams {
		s.streams[i].promised = believed(s.streams[i].promised, now)
	}
	for i := range s.tables {
		t := &s.tables[i]
		t.lateness = t.lateness.at(now)
		for k := range t.courses {
			f := &t.courses[k]
			f.promised, f.latest = believed(f.promised, now), believed(f.latest, now)
		}
	}
}

func (e *Edit) open(s *source, source string, name streamName) *stream {
	if s.stream(name) == nil {
		o := stream{name: name, promised: Never}
		if position := e.next.Position(source, name.Value()); position.Batch > 0 {
			o.position = &position
		}
		s.streams = append(s.streams, o)
	}
	return s.stream(name)
}

// vouch applies what an upload says of a source. Its open stream is o, or nil.
func (e *Edit) vouch(s *source, o *stream, v Vouch, now Instant) {
	via, before := noStream, Never
	if o != nil {
		via, before = o.name, o.promised
		o.narrowed = o.narrowed || len(v.Tables) > 0
	}
	var own []tableID
	for _, tv := range v.Tables {
		t := s.addTable(e.tableID(tv.Table))
		t.member = true
		if o == nil && tv.Basis == "" {
			continue
		}
		f := t.addCourse(via, before)
		f.inherited = false
		switch tv.Basis {
		case "":
			continue
		case Promised:
			f.promised = max(f.promised, min(tv.Through, now))
		case Assumed:
			if tv.Earliest != Never && tv.Earliest < f.latest {
				t.lateness = t.lateness.learn(f.latest-tv.Earliest, now)
			}
			f.latest = max(f.latest, min(tv.Through, now))
		}
		if v.Through != Never {
			own = append(own, t.id)
		}
	}
	if o != nil && slices.ContainsFunc(v.Tables, func(tv TableVouch) bool { return tv.Named }) {
		s.disinherit(via)
	}

	switch through := min(v.Through, now); {
	case through == Never:
	case o == nil:
		s.promised, s.scope = max(s.promised, through), max(s.scope, allTables)
	case !o.narrowed:
		o.promised = max(o.promised, through)
	default:
		for i := range s.tables {
			f := s.tables[i].course(via)
			if f != nil && !slices.Contains(own, s.tables[i].id) {
				f.promised = max(f.promised, through)
			}
		}
	}
}

// setPosition is for a stream that the upload has not vouched on.
func (e *Edit) setPosition(name string, via streamName, position *Position, began Instant) {
	if find(e.next.openStreams(e.next.names.find(name)), func(o *stream) bool { return o.name == via }) != nil {
		e.change(name, forever, func(s *source) { s.stream(via).position = position })
		return
	}
	var id ID
	id, e.next.list = e.next.names.intern(name)
	e.closeStream(id, via, position, began)
	e.recordStream(id, stream{name: via, promised: Never, position: position}, began)
}

func unlessEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return new(text)
}
