package agent

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// definition is what the server last said of a table. An upload names those that it relies on, and is refused if one was dropped.
type definition struct {
	// Table is nil if there was none.
	*schema.Table
	fetched time.Time
}

// takesClaims reports whether anybody can vouch for the table, as far as is known.
func (d definition) takesClaims() bool { return d.Table == nil || d.Source != schema.None }

// mayHaveTime reports whether its rows can be older than their reading.
func (d definition) mayHaveTime() bool { return d.Table == nil || d.Time != schema.None }

// isAll reports whether the table is the one that each ID stands for.
func (d definition) isAll(ids []schema.TableID) bool {
	return !slices.ContainsFunc(ids, func(id schema.TableID) bool { return d.Table == nil || d.ID != id })
}

// define returns a table's definition, and asks for it if it may be out of date, or is not of the table expected.
func (s *sender) define(ctx context.Context, table string, expected []schema.TableID) (definition, error) {
	d := s.definitions[table]
	if d.isAll(expected) && (d.Table != nil || time.Since(d.fetched) < refresh) {
		return d, nil
	}
	t, err := ingest.FetchTable(ctx, s.client, table)
	if err == nil {
		s.definitions[table] = definition{t, time.Now()}
	}
	return s.definitions[table], err
}

// vouch gives p its claims, and the part _through that makes them. It returns the hosts that are then left waiting.
func (s *sender) vouch(ctx context.Context, p *parcel) (hostTimes, error) {
	p.claims = s.claims(s.completedBy(p))
	hosts, delivered := s.hosts, map[string]time.Time{}
	if s.source == "" {
		hosts, delivered = s.vouchForHosts(p)
	}
	delete(delivered, s.agent.source)
	var rows []byte
	for _, c := range p.claims {
		d, err := s.define(ctx, c.table, c.Filled)
		if err != nil {
			return hosts, err
		}
		if d.Table != nil {
			p.tableIDs = append(p.tableIDs, int64(d.ID))
		}
		if !d.takesClaims() {
			continue
		}
		if !d.isAll(c.Filled) {
			c.Through = time.Time{}
		}
		rows = c.appendRow(rows, s.agent.source, onWallClock(c.Through), d.mayHaveTime())
		for _, host := range slices.Sorted(maps.Keys(delivered)) {
			rows = c.appendRow(rows, host, delivered[host], true)
		}
	}
	if p.vouches = len(rows) > 0; p.vouches {
		p.parts = append(p.parts, part{"_through", rows})
	}
	return hosts, nil
}

// vouchForHosts returns the hosts that wait after p, and how far those have delivered that p is to speak of.
func (s *sender) vouchForHosts(p *parcel) (waiting hostTimes, delivered map[string]time.Time) {
	hosts, through := s.hosts, onWallClock(least(p.claims))
	if p.batch != nil && len(p.batch.Entries) > 0 {
		hosts = hosts.with(s.parts.Latest, p.batch.Entries[len(p.batch.Entries)-1].Read)
	}
	if p.batch == nil && hosts.ready(through) {
		// The server's state still has the hosts that are now vouched for. Left there, they would only be vouched for again.
		if last, err := s.queue.Read(s.last, &s.buf); err == nil {
			p.state = last.State
		}
	}
	delivered, waiting = hosts.vouch(through)
	// The server learns lateness only from the rows of hosts that the upload speaks of.
	for host := range s.parts.Latest {
		if _, spoken := delivered[host]; !spoken {
			delivered[host] = time.Time{}
		}
	}
	return waiting, delivered
}
