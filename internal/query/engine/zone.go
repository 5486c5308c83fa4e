package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
)

const (
	// No zone changed its clocks before firstYear.
	// From ruledYear on, a year's changes follow from its calendar, and 28 years have every calendar.
	firstYear, ruledYear, endYear = 1840, 2101, 2101 + 28
	// No two changes of a zone are as close as this many seconds.
	shortestSpan = 3 * 24 * 60 * 60
	maxZones     = 1000
)

// Zone is a time zone as the engine knows it. A nil one is UTC.
//
// Its offsets are read from the engine, since Go takes its own from the machine, whose rules may be of another year.
type Zone struct {
	name  string
	spans []span
}

// span starts at a time on the zone's clocks, and lasts until the next. Both numbers are in seconds.
type span struct{ from, east int64 }

func (z *Zone) String() string {
	if z == nil {
		return "UTC"
	}
	return z.name
}

// Clocks returns the engine's cast from TIMESTAMP to TIMESTAMPTZ.
func (z *Zone) Clocks() schema.Clocks {
	if z == nil {
		return nil
	}
	return z.instant
}

func (z *Zone) instant(shown int64) int64 {
	t := time.UnixMicro(shown).UTC()
	at := t.Unix()
	if t.Year() >= endYear {
		like := ruledYear
		for calendar(like) != calendar(t.Year()) {
			like++
		}
		at += newYear(like).Unix() - newYear(t.Year()).Unix()
	}
	next := sort.Search(len(z.spans), func(i int) bool { return z.spans[i].from > at })
	return shown - z.spans[max(next-1, 0)].east*1e6
}

func newYear(year int) time.Time { return time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC) }

func calendar(year int) [2]time.Weekday {
	return [2]time.Weekday{newYear(year).Weekday(), newYear(year + 1).Weekday()}
}

// Zone returns the one that pgfunc.LoadZone reads, or UTC for "". The first time, it waits for a session.
func (e *Engine) Zone(ctx context.Context, name string) (*Zone, error) {
	return e.zone(name, func(z *Zone) (*Session, error) { return e.SessionIn(ctx, z) })
}

// Clocks returns those of any zone, and does not wait for another session.
func (s *Session) Clocks(name string) (schema.Clocks, error) {
	z, err := s.engine.zone(name, func(z *Zone) (*Session, error) {
		return s.process.newSession(s.ctx, z, "", func() {})
	})
	return z.Clocks(), err
}

func (e *Engine) zone(name string, enter func(*Zone) (*Session, error)) (*Zone, error) {
	if name == "" || name == "UTC" {
		return nil, nil
	}
	if z, known := e.zones.Get(name); known {
		return z, nil
	}
	z, err := readZone(name, enter)
	if err == nil {
		e.zones.Add(name, z)
	}
	return z, err
}

func readZone(name string, enter func(*Zone) (*Session, error)) (*Zone, error) {
	location, err := pgfunc.LoadZone(name)
	if err != nil {
		return nil, refusal.Errorf(refusal.BadRequest, "%w", err)
	}
	if _, change := newYear(1).In(location).ZoneBounds(); change.IsZero() {
		_, east := newYear(1).In(location).Zone()
		if east == 0 {
			return nil, nil
		}
		// The engine misreads other spellings of an offset.
		return &Zone{time.Unix(0, 0).In(location).Format("GMT-07:00:00"), []span{{east: int64(east)}}}, nil
	}
	z := &Zone{name: location.String()}
	s, err := enter(z)
	if refusal.CodeOf(err) == refusal.BadSQL {
		return nil, refusal.Errorf(refusal.BadRequest,
			"the SQL engine does not know the time zone %s; choose another with the same clocks", z)
	} else if err != nil {
		return nil, err
	}
	defer s.Close()
	z.spans, err = s.spans()
	return z, err
}

// spans finds those of the session's zone roughly, and then their starts by bisection, all at once.
func (s *Session) spans() ([]span, error) {
	spans, err := s.offsets(fmt.Sprintf("range(%d, %d, %d)", newYear(firstYear).Unix(), newYear(endYear).Unix(),
		shortestSpan),
		"QUALIFY east IS DISTINCT FROM lag(east) OVER (ORDER BY shown)")
	for doubt := int64(shortestSpan); err == nil && doubt > 1; {
		doubt = (doubt + 1) / 2
		earlier := make([]string, len(spans))
		for i := range spans {
			earlier[i] = strconv.FormatInt(spans[i].from-doubt, 10)
		}
		var found []span
		found, err = s.offsets("unnest(["+strings.Join(earlier, ", ")+"]::BIGINT[])", "")
		for i := range found {
			if found[i].east == spans[i].east {
				spans[i] = found[i]
			}
		}
	}
	return spans, err
}

// offsets returns those at some times on the clocks, in their order.
func (s *Session) offsets(times, filter string) (found []span, err error) {
	rows, err := s.Query(
		"SELECT shown, shown - epoch(make_timestamp(shown * 1000000)::TIMESTAMPTZ)::BIGINT AS east FROM "+times+
			" t(shown) "+filter, nil)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		found = append(found, span{rows.Int(0), rows.Int(1)})
	}
	slices.SortFunc(found, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	return found, rows.Err()
}

// zonedBuckets hides the engine's time_bucket, which alone of its functions stays in UTC whatever the setting.
// Days and months are counted on the zone's clocks, and anything shorter as it elapses.
var zonedBuckets = strings.NewReplacer(
	"bucket(", "system.main.time_bucket(",
	"ELAPSES", "date_trunc('day', width::INTERVAL) = INTERVAL 0 DAY",
).Replace(`
	(width, t) AS bucket(width, t),
	(width, t DATE) AS bucket(width, t),
	(width, t TIMESTAMP) AS bucket(width, t),
	(width, t TIMESTAMPTZ) AS if(ELAPSES, bucket(width, t, current_setting('TimeZone')),
		bucket(width, t::TIMESTAMP)::TIMESTAMPTZ),
	(width, t, shift) AS bucket(width, t, shift),
	(width, t DATE, origin DATE) AS bucket(width, t, origin),
	(width, t DATE, shift INTERVAL) AS bucket(width, t, shift),
	(width, t TIMESTAMP, origin TIMESTAMP) AS bucket(width, t, origin),
	(width, t TIMESTAMP, shift INTERVAL) AS bucket(width, t, shift),
	(width, t TIMESTAMPTZ, zone VARCHAR) AS bucket(width, t, zone),
	(width, t TIMESTAMPTZ, origin TIMESTAMPTZ) AS if(ELAPSES, bucket(width, t, origin),
		bucket(width, t::TIMESTAMP, origin::TIMESTAMP)::TIMESTAMPTZ),
	(width, t TIMESTAMPTZ, shift INTERVAL) AS
		if(ELAPSES, bucket(width, t - shift, current_setting('TimeZone')) + shift,
			bucket(width, t::TIMESTAMP, shift)::TIMESTAMPTZ)`)

// QuickTrunc is a macro that hides the engine's date_trunc, which goes through a calendar even in UTC, and so
// takes five times as long. The infinities have no epoch, and still go that way.
var QuickTrunc = "date_trunc" + strings.ReplaceAll(`
	(part, t) AS trunc(part, t),
	(part, t DATE) AS trunc(part, t),
	(part, t TIMESTAMP) AS trunc(part, t),
	(part, t TIMESTAMPTZ) AS
		if(current_setting('TimeZone') = 'UTC' AND part IN ('second', 'minute', 'hour', 'day'),
			coalesce(make_timestamptz(epoch_us(trunc(part, make_timestamp(epoch_us(t))))), trunc(part, t)),
			trunc(part, t))`, "trunc(", "system.main.date_trunc(")

// Zone returns the session's.
func (s *Session) Zone() *Zone { return s.zone }

// enter gives the session its zone. A connection keeps the last one, so every session starts with this.
func (s *Session) enter(zone *Zone) error {
	if s.zone.String() == zone.String() {
		return nil
	}
	sql := "SET SESSION TimeZone = " + schema.QuoteText(zone.String())
	switch {
	case zone == nil:
		sql += "; DROP MACRO temp.main.time_bucket"
	case s.zone == nil:
		sql += "; CREATE TEMP MACRO time_bucket" + zonedBuckets
	}
	err := s.exec(sql)
	s.zone, s.spoiled = zone, s.spoiled || err != nil
	return err
}

// Plan returns the engine's plan for a query before it is optimized, as JSON.
func (s *Session) Plan(sql string) ([]byte, error) {
	return s.text("SELECT json_serialize_plan($1::VARCHAR, optimize := false)::VARCHAR", sql)
}
