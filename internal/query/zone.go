package query

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// maxZoneless is how many views are remembered to be the same in every zone.
const maxZoneless = 1024

// NamedZone returns UTC or a zone of the IANA's. It takes no offset, since people disagree about what UTC+3 means.
func NamedZone(name string) (*time.Location, error) {
	zone, err := pgfunc.LoadZone(name)
	if err == nil && strings.EqualFold(zone.String(), name) {
		if _, err := time.LoadLocation(zone.String()); err == nil {
			return zone, nil
		}
	}
	return nil, errors.New(refusal.Excerpt(name) + " is not UTC or the name of a zone, such as Europe/Paris")
}

// Clocks returns how a query with this TimeZone reads a time that has no offset.
func (r *Runner) Clocks(ctx context.Context, timeZone string) (schema.Clocks, error) {
	zone, err := r.engine.Zone(ctx, timeZone)
	return zone.Clocks(), err
}

// session returns one in the request's zone.
func (r *Runner) session(ctx context.Context, request Request) (*engine.Session, error) {
	zone, err := r.engine.Zone(ctx, request.TimeZone)
	if err != nil {
		return nil, err
	}
	return r.engine.SessionFor(ctx, zone, r.audience())
}

// checkViews refuses a query outside UTC if one of its views, which are in UTC, could have other rows there.
func (r *Runner) checkViews(s *snapshot) error {
	if s.zone == nil {
		return nil
	}
	for _, q := range slices.Concat([]parsed{s.query}, s.reported) {
		for _, v := range q.views {
			part, err := r.zonedPart(s, v.sql)
			if err != nil {
				return err
			}
			if part != "" {
				return refusal.Errorf(refusal.BadSQL,
					"view %s is defined in UTC, and %s could give it other rows in %s; "+
						"run this query in UTC, or write the view with offsets, with hours for days, "+
						"and with AT TIME ZONE 'UTC'",
					refusal.Excerpt(v.name), part, s.zone)
			}
		}
	}
	return nil
}

// zonedPart looks at a view's query, and at those that it passes to recency().
func (r *Runner) zonedPart(outer *snapshot, sql string) (part string, err error) {
	s := &snapshot{
		stored: outer.stored, session: outer.session, latest: outer.latest, Private: outer.Private,
		derived: map[string]lentTable{}, views: outer.views, past: outer.past,
	}
	if err := r.parseAll(s, sql); err != nil {
		return "", err
	}
	queries, key := slices.Concat([]parsed{s.query}, s.reported), ""
	for _, q := range queries {
		key += q.sql + "\x00"
	}
	for _, t := range s.tables {
		key += t.SQL()
	}
	if _, known := r.zoneless.Get(key); known {
		return "", nil
	}
	for _, t := range s.tables {
		s.scans = append(s.scans, noRows(t))
	}
	s.locals = nil
	if len(s.reported) > 0 {
		if err := s.session.BindEmptyFunction(sqltree.RecencyFunction, recencyColumns); err != nil {
			return "", err
		}
	}
	for _, q := range queries {
		if err := s.bind(s.session, q.tree.UsesSeq); err != nil {
			return "", err
		}
		part, err = q.tree.ZonedPart(s.session)
		if err != nil || part != "" {
			return part, err
		}
	}
	r.zoneless.Add(key, struct{}{})
	return "", nil
}
