package recency

import "slices"

// presence is how a source comes and goes in one table.
type presence struct {
	// heard is its last upload there on no open stream.
	heard Instant
	// first and last span the times of its rows, and of what it has vouched for on no open stream.
	first, last Instant
	rhythm      rhythm
	// closing is set if it is said to have nothing after last.
	closing bool
	// ended is set once reports no longer wait for it. Whatever it then sends is late, and brings it back.
	ended bool
}

var noPresence = presence{heard: Never, first: Never, last: Never}

// grace is how long after it was heard the source is missed.
func (p presence) grace() Instant {
	if p.closing || p.ended {
		return forever
	}
	return p.rhythm.grace()
}

func (p presence) due() Instant {
	if grace := p.grace(); grace != forever {
		return p.heard + grace
	}
	return forever
}

// earlier returns the earlier of two instants that are not Never.
func earlier(a, b Instant) Instant {
	if a == Never || b == Never {
		return max(a, b)
	}
	return min(a, b)
}

// arrival is when an upload comes, and since when the server has been there to take it.
type arrival struct{ now, awake Instant }

// hear notes an upload that has rows from earliest on, and moves the recency to through. Either may be Never.
func (p *presence) hear(earliest, through Instant, at arrival) {
	switch gap := seconds(at.now - p.heard); {
	case p.heard == Never || at.now <= p.heard:
	case through == Never || p.last == Never:
		p.rhythm.longest = max(p.rhythm.longest, gap)
	case p.heard < at.awake:
		p.rhythm = p.rhythm.after(gap, seconds(through-p.last), 0)
	default:
		p.rhythm = p.rhythm.after(gap, seconds(through-p.last), seconds(earlier(earliest, through)-p.last))
	}
	p.heard = at.now
}

// extend notes a time at which the source was there.
func (p *presence) extend(to Instant) {
	if to > p.last {
		p.last, p.closing = to, false
	}
}

var noRows = TableVouch{Earliest: Never, Latest: Never}

// attend notes what a vouch shows of the source's presence in its tables. Its open stream is o, or nil.
func (e *Edit) attend(s *source, o *stream, v Vouch, at arrival) {
	for _, tv := range v.Tables {
		through := v.Through
		if tv.Basis != "" {
			through = tv.Through
		}
		s.table(e.tableID(tv.Table)).attend(o, tv, through, at)
	}
	if s.hasOwnTable() || o != nil {
		if t := s.tableless(); t != nil {
			t.presence = noPresence
		}
	} else if v.Through != Never {
		s.addTable(e.tableID("")).attend(nil, noRows, v.Through, at)
		s.findTableless()
	}
	if v.Through == Never && o == nil {
		return
	}
	for i := range s.tables {
		t := &s.tables[i]
		if t.member && (o == nil || !o.narrowed || t.course(o.name) != nil) {
			t.attend(o, noRows, v.Through, at)
		}
	}
}

func (p *presence) attend(o *stream, tv TableVouch, through Instant, at arrival) {
	p.ended, p.first = false, earlier(p.first, earlier(tv.Earliest, through))
	if o == nil {
		if through != Never { // an upload may vouch for less than it has
			through = max(through, tv.Latest)
		}
		p.hear(tv.Earliest, through, at)
		p.extend(max(tv.Latest, min(through, at.now)))
	}
}

func (s *source) hasOwnTable() bool {
	return slices.ContainsFunc(s.tables, func(t table) bool { return t.member })
}

// tableless returns the table with no name, if that has the presence of a source which has sent only heartbeats.
func (s *source) tableless() *table {
	if s.beating > 0 && s.tables[s.beating-1].isTableless() {
		return &s.tables[s.beating-1]
	}
	return nil
}

func (t *table) isTableless() bool { return !t.member && t.heard != Never }

// findTableless must follow whatever may make or move that. The progress in each table asks for it,
// so a search each time would take the square of their number.
func (s *source) findTableless() {
	for s.beating = len(s.tables); s.beating > 0 && !s.tables[s.beating-1].isTableless(); {
		s.beating--
	}
}

// Hearsay is what an upload says about a source in a table, which is no word from the source itself.
type Hearsay struct {
	Pair
	// Latest is the time of the latest row about it, and End that at which it ceased to be. Either may be Never.
	Latest, End Instant
}

func (e *Edit) overhear(h Hearsay, now Instant) {
	if h.Latest == Never && !e.next.Exists(h.Source) {
		return
	}
	e.change(h.Source, now, func(s *source) {
		if s.phase == unknown {
			s.phase = expected
		}
		t := s.addTable(e.tableID(h.Table))
		if h.Latest != Never {
			t.member, t.ended, t.first = true, false, earlier(t.first, min(h.Latest, now))
			t.extend(min(h.Latest, now+hour) - 1) // so that its own rows of that time are still an advance
		}
		end := min(h.End, now+hour)
		if t.member && !s.wanted && end != Never && end >= t.last {
			t.last, t.closing, t.heard = end, true, now
		}
	})
}

// hasEnded reports whether the source has ended in all its own tables. It has then left all others too.
func (s *source) hasEnded() (ended bool) {
	for i := range s.tables {
		if t := &s.tables[i]; t.member {
			if ended = t.ended; !ended {
				return false
			}
		}
	}
	return ended && len(s.streams) == 0
}

// hasLeft reports whether reports on a table, which may be nil, count the source as ended. It takes hasEnded.
func (s *source) hasLeft(t *table, ended bool) bool {
	if t != nil && t.member {
		return t.ended
	}
	return ended && s.everywhere()
}

// isFed reports whether an open stream writes a table.
func (s *source) isFed(t *table) bool {
	return find(s.streams, func(o *stream) bool { return !o.narrowed || t.course(o.name) != nil }) != nil
}

// grace is how long the source may be out of contact before it is silent.
func (s *source) grace() Instant {
	grace := forever
	for _, o := range s.streams {
		grace = min(grace, o.grace())
	}
	for i := range s.tables {
		// The rhythm of a table that it has stopped writing says nothing of its other contacts.
		t := &s.tables[i]
		if !s.isFed(t) && s.contact <= t.due() {
			grace = min(grace, t.grace())
		}
	}
	return grace
}

// first returns the earliest time that is known of the source, or Never.
func (s *source) first() Instant {
	first := Never
	for i := range s.tables {
		first = earlier(first, s.tables[i].first)
	}
	return first
}
