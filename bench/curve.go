package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

// benchCurve stops the pipeline after some time of upserts with nobody waiting,
// and times queries at each staleness as of then.
func benchCurve(ctx context.Context, s setup, h *server) error {
	r := newReadings(s, h, s.scaled(20_000_000))
	if err := errors.Join(r.fill(ctx), h.Resume(ctx)); err != nil {
		return err
	}
	length := time.Duration(35 * min(1, s.scale) * float64(time.Second))
	truth, err := newHistory(ctx, h, r.values)
	if err != nil {
		return err
	}
	end := time.Now().Add(length)
	if err := errors.Join(truth.upsert(ctx, h, s.seed, end), h.Pause(ctx)); err != nil {
		return err
	}

	askers, table := newAskers(), "staleness s\tupdates read\tsum ms\track ms\theavy ms\t\n"
	for _, share := range []float64{1, 0.75, 0.45, 0.2, 0.05, 0} {
		// The time since then is no staleness, so the snapshot is named by its upload.
		// A target that nothing meets gets the cheapest.
		after := truth.first + int64((1-share)*float64(len(truth.entries)-1))
		var last client.Summary
		var contenders []*contender
		for _, a := range askers {
			contenders = append(contenders, &contender{name: a.name, run: func() (time.Duration, error) {
				answer, err := a.askFor(ctx, h, r.random, client.Query{After: after, TargetLatency: time.Nanosecond})
				last = answer.Summary
				return answer.took, errors.Join(err, expect(answer.sum, truth.sum(last.Snapshot.Seq, answer.rack)))
			}})
		}
		if err := race(3*s.runs, contenders...); err != nil {
			return err
		}
		updates := float64(max(0, last.Snapshot.Seq-truth.first)) * float64(len(r.values)) * upsertShare / upsertUploads
		table += fmt.Sprintf("%.0f\t%.0f\t", truth.staleness(last.Snapshot.Seq, end).Seconds(), updates)
		for _, c := range contenders {
			table += fmt.Sprintf("%.0f\t", milliseconds(c.median()))
		}
		table += "\n"
	}
	return printCells(fmt.Sprintf("%d rows, after %s of upserts", len(r.values), length), table)
}
