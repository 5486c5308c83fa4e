package db

import (
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// Smaller differences between two clocks are not worth a word.
// A slow clock cannot be told from a slow network, so it gets more room.
const (
	fastClock = 2 * time.Second
	slowClock = 30 * time.Second
)

// vouches works out, from an upload's rows, up to when each of its sources has delivered for each table.
type vouches struct {
	db       *DB
	received time.Time
	// ahead is how fast the sender's clock is, and horizon the last time by that which is not in the far future.
	ahead, horizon recency.Instant
	// sources are as they were when the upload began.
	sources  *recency.Registry
	bySource map[string]*claim
	claims   []*claim
	// byRows is set if the upload says nothing of a source but through its rows, and sharded if other rows from
	// the same stretch of time may come later.
	byRows, sharded bool
	// last spares a lookup, since rows of one source come together.
	last *claim
}

type claim struct {
	source string
	// sent is set unless the upload only copies rows that the source had sent before.
	sent bool
	// overheard is set if the upload has hearsay of it.
	overheard bool
	// stated is from a row of _through that names no table.
	stated *saying
	tables []tableClaim
	// further has the places of all but the first few of those, by name.
	further map[string]int
}

// saying is what a row of _through says.
type saying struct {
	through recency.Instant
	basis   recency.Basis
}

type tableClaim struct {
	name string
	// table is nil if the upload only names it.
	table  *schema.Table
	stated *saying
	// sent is set if the source has sent rows.
	// Their times span sentTimes, but for those in the far future, the last of which is future.
	sent      bool
	sentTimes span
	future    recency.Instant
	// about is the time of the latest row that is only about the source, and end that at which it ended.
	about, end recency.Instant
	tally
}

// span has the least and the greatest of some times, and counts them.
type span struct {
	earliest, latest recency.Instant
	count            int64
}

var noSpan = span{earliest: recency.Never, latest: recency.Never}

func (s *span) add(at recency.Instant) {
	s.count++
	if s.count == 1 || at < s.earliest {
		s.earliest = at
	}
	s.latest = max(s.latest, at)
}

func (db *DB) newVouches(sent time.Time) *vouches {
	v := &vouches{
		db: db, received: db.store.Now(), horizon: recency.Never, sources: db.store.Head().Sources,
		bySource: map[string]*claim{},
	}
	if !sent.IsZero() {
		v.ahead = max(0, recency.At(sent)-recency.At(v.received))
	}
	return v
}

func (v *vouches) claim(source []byte) (*claim, error) {
	if v.last != nil && v.last.source == string(source) {
		return v.last, nil
	}
	if v.last = v.bySource[string(source)]; v.last == nil {
		if limit := v.db.limits.UploadSources; len(v.claims) == limit {
			return nil, refusal.Errorf(refusal.TooLarge,
				"an upload names at most %d sources; is the source column the right one?", limit)
		}
		v.last = &claim{source: string(source)}
		v.bySource[v.last.source], v.claims = v.last, append(v.claims, v.last)
	}
	return v.last, nil
}

// in returns the claim for a table, whose name is spelled as in its definition if it has one.
func (c *claim) in(table string) *tableClaim {
	const few = 16
	for i := range min(few, len(c.tables)) {
		if c.tables[i].name == table {
			return &c.tables[i]
		}
	}
	if i, known := c.further[table]; known {
		return &c.tables[i]
	}
	if len(c.tables) == few {
		c.further = map[string]int{}
	}
	if c.further != nil {
		c.further[table] = len(c.tables)
	}
	c.tables = append(c.tables, tableClaim{
		name: table, sentTimes: noSpan, future: recency.Never, about: recency.Never, end: recency.Never,
	})
	return &c.tables[len(c.tables)-1]
}

// of is in for a table that has rows. It compares no names after the first of them.
func (c *claim) of(t *schema.Table) *tableClaim {
	last := len(c.tables) - 1
	if last >= 0 && c.tables[last].table == t {
		return &c.tables[last]
	}
	tc := c.in(t.Name)
	tc.table = t
	return tc
}

// redefine follows a table to which the upload adds a column.
func (v *vouches) redefine(old, t *schema.Table) {
	for _, c := range v.claims {
		for i := range c.tables {
			if c.tables[i].table == old {
				c.tables[i].table = t
			}
		}
	}
}

// addRow notes a row, which its source has sent unless it is copied.
func (v *vouches) addRow(t *schema.Table, row []schema.Value, copied bool) error {
	if t.Source == schema.None {
		return nil
	}
	c, err := v.claim(row[t.Source].Bytes)
	if err != nil {
		return err
	}
	tc := c.of(t)
	if !copied {
		tc.sent, c.sent = true, true
	}
	if t.Time == schema.None || row[t.Time].IsNull() {
		return nil
	}
	at := recency.Instant(row[t.Time].Word)
	if tc.times.count == 0 {
		tc.tally = newTally(v.sources.Highest(c.source, t.Name))
	}
	tc.add(at)
	if at > v.horizon { // which moves on while a long upload comes in
		v.horizon = recency.At(v.db.store.Now().Add(storage.FarFuture)) + v.ahead
	}
	switch {
	case copied:
	case at > v.horizon:
		tc.future = at
	default:
		tc.sentTimes.add(at)
	}
	return nil
}

func instantOf(v schema.Value) recency.Instant {
	if v.IsNull() {
		return recency.Never
	}
	return recency.Instant(v.Word)
}

// problem returns what the sender says is wrong, with what its clock shows.
func (v *vouches) problem(o UploadOptions) string {
	var clock string
	switch ahead := o.Sent.Sub(v.received); {
	case o.Sent.IsZero():
	case ahead > fastClock:
		clock = "its clock is " + duration.Approx(ahead.Round(time.Second)) + " fast"
	case ahead < -slowClock:
		clock = "its clock is " + duration.Approx(ahead.Round(time.Second).Abs()) + " slow"
	}
	if o.Problem == "" || clock == "" {
		return o.Problem + clock
	}
	return o.Problem + "; " + clock
}

// resolve gives what the upload says of each source.
// It has parts for the tables written, and with heartbeat those are all empty.
func (v *vouches) resolve(o UploadOptions, written []*schema.Table, heartbeat bool) ([]recency.Vouch, error) {
	if o.Source != "" && !o.statement && !v.byRows {
		c, err := v.claim([]byte(o.Source))
		if err != nil {
			return nil, err
		}
		// A part is for its table even if it is empty, or its rows were all rejected.
		c.sent = c.sent || !c.overheard
		for _, t := range written {
			if t.Source != schema.None && t.Admits(o.Source) {
				c.in(t.Name).table = t
			}
		}
	}
	if len(written) == 0 && len(v.claims) == 0 && o.Batch == 0 {
		return nil, refusal.Errorf(refusal.BadRequest, "an upload with no rows needs a source")
	}
	resolved := make([]recency.Vouch, 0, len(v.claims))
	for _, c := range v.claims {
		switch {
		case c.sent:
			if err := v.db.checkStream(c.source, o.Stream, o); err != nil { // rows may name another source
				return nil, err
			}
			vouch := v.vouch(c, o, heartbeat, len(written) > 0)
			if o.Interval > 0 && len(vouch.Tables) == 0 && v.db.Limited() &&
				v.sources.StreamTables(c.source, o.Stream) == nil { // it would be one of all tables
				return nil, refusal.Errorf(refusal.BadRequest,
					"the token is for only some tables, so a new stream must name those that it writes")
			}
			resolved = append(resolved, vouch)
		case !v.sources.Exists(c.source) && !c.overheard: // every row's source must be known
			resolved = append(resolved, recency.Vouch{Source: c.source, Through: recency.Never})
		}
	}
	return resolved, nil
}

func (v *vouches) vouch(c *claim, o UploadOptions, heartbeat, hasParts bool) recency.Vouch {
	now := recency.At(v.received) + v.ahead // by our clock, so it is not to be moved
	// said is what the upload says of the source as a whole, and only has the tables to which that is narrowed.
	said, only := c.stated, o.Tables
	switch {
	case said != nil:
	case o.Through != nil:
		said = &saying{*o.Through, recency.Promised}
	case heartbeat && !slices.ContainsFunc(c.tables, func(tc tableClaim) bool { return tc.stated != nil }):
		said = &saying{now, recency.Promised}
		if hasParts && only == nil {
			only = []string{}
			for _, tc := range c.tables {
				only = append(only, tc.name)
			}
		}
	}
	if only == nil && said != nil && said.through != recency.Never && v.db.Limited() {
		only = v.allTables(c, o)
	}
	for _, name := range only {
		if tc := c.in(name); tc.stated == nil {
			tc.stated = said
		}
	}
	vouch := recency.Vouch{
		Source: c.source, Through: recency.Never, Tables: make([]recency.TableVouch, 0, len(c.tables)),
	}
	if said != nil && only == nil {
		vouch.Through = said.through.Less(v.ahead)
	}
	// The rows speak for a table only if the sender has not.
	spoken := said != nil && (only == nil || said.through == recency.Never)
	for _, tc := range c.tables {
		if !tc.sent && (o.statement || tc.isOverheard()) {
			continue
		}
		earliest := tc.sentTimes.earliest
		if c.overheard { // rows about a source can be as late as its own
			earliest = min(earliest, tc.times.earliest)
		}
		tv := recency.TableVouch{
			Table: tc.name, Through: recency.Never, Earliest: earliest.Less(v.ahead),
			Latest: tc.sentTimes.latest.Less(v.ahead), Named: tc.stated != nil,
		}
		switch {
		case tc.stated != nil:
			tv.Basis, tv.Through = tc.stated.basis, tc.stated.through
		case spoken || !tc.sent:
		case tc.table.Time == schema.None:
			tv.Basis, tv.Through = recency.Assumed, now
		case v.sharded:
			tv.Basis, tv.Through = recency.Assumed, v.db.shards.through(c.source, earliest, now)
		default:
			tv.Basis, tv.Through = recency.Assumed, tc.sentTimes.latest
		}
		if tc.future != recency.Never && tc.stated == nil && !spoken {
			tv.Notice = "a row for " + tc.name + " is dated " + tc.future.Time().Format(time.RFC3339) +
				", in the future, and does not count for its recency"
		}
		tv.Through = tv.Through.Less(v.ahead)
		vouch.Tables = append(vouch.Tables, tv)
	}
	return vouch
}
