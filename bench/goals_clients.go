package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

// asker is a client that keeps sending one shape of query, whose first cell is a sum of values.
type asker struct {
	name, sql string
	// byRack has each query given a random rack's first and last host.
	byRack    bool
	staleness time.Duration
	// Its target is factor times what the query takes on an idle, folded server.
	// It pauses for about pause between queries.
	factor      float64
	idle, pause time.Duration
}

func newAskers() []*asker {
	return []*asker{
		{name: "fresh, patient", sql: scanQuery, staleness: client.Fresh, factor: 20, pause: 4 * time.Second},
		{
			name: "slightly stale, interactive", staleness: 30 * time.Second, factor: *tightness,
			pause: 200 * time.Millisecond, byRack: true,
			sql: "SELECT sum(value)::BIGINT FROM readings WHERE host BETWEEN $1 AND $2",
		},
		{
			name: "very stale, heavy", staleness: 2 * time.Minute, factor: 3, pause: 6 * time.Second,
			sql: "SELECT sum(total)::BIGINT, max(spread) FROM (SELECT sum(value) AS total, " +
				"stddev(value) AS spread FROM readings GROUP BY sensor)",
		},
	}
}

func (a *asker) target() time.Duration { return time.Duration(a.factor * float64(a.idle)) }

// reply is an answer, as its client saw it.
type reply struct {
	client.Summary
	sent time.Time
	took time.Duration
	rack int
	sum  int64
}

func (a *asker) ask(ctx context.Context, h *server, random *rand.Rand) (reply, error) {
	return a.askFor(ctx, h, random, client.Query{MaxStaleness: a.staleness, TargetLatency: a.target()})
}

func (a *asker) askFor(ctx context.Context, h *server, random *rand.Rand, q client.Query) (r reply, err error) {
	if q.SQL, r.rack = a.sql, -1; a.byRack {
		r.rack = random.IntN(racks)
		q.Params = []any{fmt.Sprintf("node-%04d", r.rack*rackHosts), fmt.Sprintf("node-%04d", (r.rack+1)*rackHosts-1)}
	}
	r.sent = time.Now()
	rows, err := h.Query(ctx, q)
	if err != nil {
		return r, err
	}
	if rows.Next() {
		err = json.Unmarshal(rows.Values()[0], &r.sum)
	}
	var broken error
	r.Summary, broken = rows.Summary()
	r.took = time.Since(r.sent)
	return r, errors.Join(err, broken)
}

func (a *asker) keepAsking(
	ctx context.Context, h *server, random *rand.Rand, until time.Time,
) (replies []reply, err error) {
	for err == nil && (time.Now().Before(until) || len(replies) == 0) {
		var r reply
		r, err = a.ask(ctx, h, random)
		replies = append(replies, r)
		time.Sleep(min(time.Until(until), time.Duration((0.5+random.Float64())*float64(a.pause))))
	}
	return replies, err
}

// audit fails unless every answer is right for its snapshot, and that is within the bound.
func (a *asker) audit(replies []reply, truth *history) error {
	for _, r := range replies {
		if stale := truth.staleness(r.Snapshot.Seq, r.sent); stale > max(0, a.staleness) {
			return fmt.Errorf("%s: an answer was %s stale", a.name, stale)
		}
		if err := expect(r.sum, truth.sum(r.Snapshot.Seq, r.rack)); err != nil {
			return fmt.Errorf("%s: %w", a.name, err)
		}
	}
	return nil
}
