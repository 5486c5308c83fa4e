package db

import (
	"io"
	"time"

	"github.com/hitherto-db/hitherto/internal/duration"
	"github.com/hitherto-db/hitherto/internal/format"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// throughPart is the shape of the part _through, by which one upload vouches for many sources.
var throughPart = &schema.Table{Name: "_through", Source: 0, Time: schema.None, Columns: []schema.Column{
	{Name: "source", Type: schema.Text},
	{Name: "through", Type: schema.Timestamp},
}}

// vouches works out, from an upload's rows, up to when each of its sources has delivered.
type vouches struct {
	received   time.Time
	maxSources int
	bySource   map[string]*claim
	claims     []*claim
	// last spares a lookup, since rows of one source come together.
	last *claim
	// timeLost is set if a row with a time was rejected. It may be from long ago, and from any of the sources.
	timeLost bool
}

type claim struct {
	source string
	// timed is set by any row for a table with a time column, and latest is the latest such time.
	timed  bool
	latest recency.Instant
	// stated is from the part _through.
	stated *recency.Instant
}

func newVouches(received time.Time, maxSources int) *vouches {
	return &vouches{received: received, maxSources: maxSources, bySource: map[string]*claim{}}
}

func (v *vouches) claim(source []byte) (*claim, error) {
	if v.last != nil && v.last.source == string(source) {
		return v.last, nil
	}
	if v.last = v.bySource[string(source)]; v.last == nil {
		if len(v.claims) == v.maxSources {
			return nil, refusal.Errorf(refusal.TooLarge, "an upload names at most %d sources; is the source column the right one?", v.maxSources)
		}
		v.last = &claim{source: string(source), latest: recency.Never}
		v.bySource[v.last.source], v.claims = v.last, append(v.claims, v.last)
	}
	return v.last, nil
}

func (v *vouches) addRow(t *schema.Table, row []schema.Value) error {
	if t.Source == schema.None {
		return nil
	}
	c, err := v.claim(row[t.Source].Bytes)
	if err == nil && t.Time != schema.None {
		c.timed, c.latest = true, max(c.latest, instantOf(row[t.Time]))
	}
	return err
}

func instantOf(v schema.Value) recency.Instant {
	if v.IsNull() {
		return recency.Never
	}
	return recency.Instant(v.Word)
}

// AddThrough reads records of source and through, each of which vouches for one source.
func (u *Upload) AddThrough(f format.Format, r io.Reader) error {
	records, err := u.open(throughPart.Name, f, r)
	if records == nil {
		return err
	}
	for decoder := format.NewDecoder(throughPart, u.options.Source); ; {
		record, err := nextRecord(throughPart, records)
		if record == nil {
			return err
		}
		row, problem := decoder.Decode(record)
		if problem != nil {
			return inputError(throughPart.Name, problem)
		}
		if err := u.options.By.SpeakFor(row.Values[0].Bytes); err != nil {
			return err
		}
		c, err := u.vouches.claim(row.Values[0].Bytes)
		if err != nil {
			return err
		}
		c.stated = new(instantOf(row.Values[1]))
	}
}

// Smaller differences between two clocks are not worth a word. A slow clock cannot be told from a slow network, so it gets more room.
const (
	fastClock = 2 * time.Second
	slowClock = 30 * time.Second
)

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

// resolve gives each source's claim. Where the rules leave a choice, it takes the earlier instant.
func (v *vouches) resolve(o UploadOptions, isHeartbeat, allRejected bool) ([]recency.Vouch, error) {
	if o.Source != "" {
		c, err := v.claim([]byte(o.Source))
		if err != nil {
			return nil, err
		}
		// Rows that were all rejected are no heartbeat: they may be from long ago.
		c.timed = c.timed || allRejected
	}
	if isHeartbeat && len(v.claims) == 0 && o.Batch == 0 {
		return nil, refusal.Errorf(refusal.BadRequest, "an upload with no rows needs a source")
	}
	var ahead recency.Instant
	if !o.Sent.IsZero() {
		ahead = max(0, recency.At(o.Sent)-recency.At(v.received))
	}
	resolved := make([]recency.Vouch, len(v.claims))
	for i, c := range v.claims {
		through := c.latest
		switch {
		case c.stated != nil:
			through = *c.stated
		case o.Through != nil:
			through = *o.Through
		case !c.timed && !v.timeLost:
			through = recency.At(v.received) + ahead // by our clock, so it is not to be moved
		}
		if through != recency.Never {
			through -= ahead
		}
		resolved[i] = recency.Vouch{Source: c.source, Through: through}
	}
	return resolved, nil
}
