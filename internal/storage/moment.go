package storage

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

// keptPastSources lets the queries of a dashboard or two share the work of loading the sources.
const keptPastSources = 2

// AsOf names a state of the past: by a Time, unless that is zero, or else by the Seq of its last upload.
type AsOf struct {
	Seq  schema.Seq
	Time time.Time
}

// Moment is a state of the past that a snapshot has found. CutAt says whether it can be read.
type Moment struct {
	// Both are set. For a seq, the Time is when its upload was acknowledged. Before all that is known, the Seq is 0.
	AsOf
	// Tables are the definitions of that time. Further back than any are known, they are those of the head.
	Tables schema.Tables

	timeline timeline
	// lasted is the latest time at which it is asked for: the Time that was given, or when the next upload came.
	lasted time.Time
}

// Find returns the moment that a user has named.
func (v *Snapshot) Find(asOf AsOf) (m Moment, err error) {
	l, now := v.timeline(), v.Now()
	m = Moment{AsOf: asOf, Tables: v.Head().Tables, timeline: l, lasted: asOf.Time}
	switch {
	case asOf.Time.After(now.Add(clockJitter)):
		return m, refusal.Errorf(refusal.BadRequest, "as_of: %s is still to come; the server's time is %s",
			stampOf(asOf.Time), stampOf(now))
	case !asOf.Time.IsZero():
		m.Seq, err = l.seqAt(asOf.Time)
	default:
		if err = v.Require(m.Seq); err == nil {
			m.Time, err = l.timeOf(m.Seq)
		}
		m.lasted = now
		if err == nil && m.Seq < v.Head().Seq {
			m.lasted, err = l.timeOf(m.Seq + 1)
		}
	}
	if err != nil || m.Seq < l.Start.Seq {
		m.Seq = 0
		return m, err
	}
	m.Tables, err = l.tablesAt(m.Seq)
	m.Tables = m.Tables.Within(v.limit)
	return m, err
}

// horizon is the first upload as of which something can be read, and why.
type horizon struct {
	seq schema.Seq
	// at is zero unless it is later than that upload.
	at  time.Time
	why string
}

func (h *horizon) raise(seq schema.Seq, why string, args ...any) {
	if seq > h.seq {
		*h = horizon{seq: seq, why: fmt.Sprintf(why, args...)}
	}
}

// CutAt returns the cut of a moment, for a read of some stored tables whose history Reaches it.
func (v *Snapshot) CutAt(ctx context.Context, m Moment, tables []*schema.Table) (Cut, error) {
	if err := v.Reaches(m, tables); err != nil {
		return Cut{}, err
	}
	sources, err := v.sourcesAt(ctx, m.Seq)
	return Cut{Seq: m.Seq, Sources: sources, Tables: m.Tables, Past: true}, err
}

// Reaches says how far back some stored tables can be read, unless that is as far as a moment.
func (v *Snapshot) Reaches(m Moment, tables []*schema.Table) error {
	h, l := horizon{}, m.timeline
	if l.Start.Seq > v.Head().Seq {
		return refusal.Errorf(refusal.Gone, "as_of: there is no history yet; it starts with the next upload")
	}
	for _, t := range tables {
		if err := v.raiseFor(&h, m, t); err != nil {
			return err
		}
	}
	h.raise(max(l.Start.Seq, l.From), "the history of the sources starts there")
	if m.Seq < h.seq || m.lasted.Before(h.at) {
		return l.errBeyond(h)
	}
	return nil
}

// raiseFor takes a table of the moment, or else the one that has a name now which none had then.
func (v *Snapshot) raiseFor(h *horizon, m Moment, then *schema.Table) error {
	head, l := v.Head().Tables, m.timeline
	t := head.ByID(then.ID)
	if t == nil {
		t = head.ByName(then.Name)
	}
	if t == nil || t.ID != then.ID && schema.Seq(t.ID) <= m.Seq { // an older one has taken its name
		return refusal.Errorf(refusal.Gone, "as_of: table %s has been dropped since, with its history", then.Name)
	}
	was := m.Tables.ByID(t.ID)
	if was != nil && was != then && then == t {
		return refusal.Errorf(refusal.NoTable, "as_of: table %s was called %s then", t.Name, was.Name)
	}
	h.raise(schema.Seq(t.ID), "table %s %s then", t.Name, howMade(t))
	h.raise(v.history(t).From, "the history of table %s starts there", t.Name)
	dropped, err := l.lastAlter(t.ID, m.Seq, func(was *schema.Table) bool {
		for i := range was.Visible() {
			if t.Columns[i].Dropped {
				return true
			}
		}
		return false
	})
	h.raise(dropped, "table %s dropped a column then", t.Name)
	length := v.historyLength(t)
	start := v.Now().Add(-length)
	if err == nil && m.lasted.Before(start.Add(-manifest.Grace(length))) {
		var seq schema.Seq
		seq, _, err = l.around(start)
		if seq >= h.seq && start.After(h.at) {
			*h = horizon{seq, start, fmt.Sprintf("the history of table %s is %s", t.Name, duration.Exact(length))}
		}
	}
	return err
}

// howMade says what has given a table its id.
func howMade(t *schema.Table) string {
	if t.Origin != 0 {
		return "had a column's type changed"
	}
	return "was created or emptied"
}

func (l timeline) errBeyond(h horizon) (err error) {
	for _, gap := range l.v.state.Manifest.Gaps {
		if gap.Has(h.seq) {
			h.seq, h.at = gap.Restore, time.Time{}
		}
	}
	if h.at.IsZero() {
		if h.at, err = l.timeOf(h.seq); err != nil {
			return err
		}
	}
	return refusal.Errorf(refusal.Gone, "as_of can go back only to %s (seq %d), since %s", stampOf(h.at), h.seq, h.why)
}

// sourcesAt returns the sources as of an upload that their history reaches.
func (v *Snapshot) sourcesAt(ctx context.Context, seq schema.Seq) (*recency.Registry, error) {
	st, known := v.state, v.replica.pastSources
	if seq >= st.Manifest.Sorted {
		cuts := st.UnsortedCuts()
		before := slices.DeleteFunc(slices.Clone(cuts), func(c Cut) bool { return c.Seq > seq })
		from := before[len(before)-1]
		if from.Seq == seq {
			return from.Sources, nil
		}
		edit := from.Sources.Edit()
		err := restore(edit, v.replica.readUploads(schema.Streams, st.uploadsFor(schema.Streams, from.Seq, seq)))
		return edit.Done(), err
	}
	if sources, ok := known.Get(seq); ok {
		return sources, nil
	}
	scan, err := v.scanWhole(ctx, Want{Table: schema.Streams, Cut: Cut{Seq: seq, Past: true}})
	if err != nil {
		return nil, err
	}
	edit := st.Head.Sources.Emptied().Edit()
	if err := restore(edit, scan.stream()); err != nil {
		return nil, err
	}
	sources := edit.Done()
	known.Add(seq, sources)
	return sources, nil
}
