package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// benchVerdict times what the report with its verdict, and then completeness(), add to the fleet queries.
func benchVerdict(ctx context.Context, s setup, h *server) error {
	g := newGaugeFleet(s, 10_000, 400)
	put := func(rows []byte) error { return h.uploadPatiently(ctx, "gauges", gaugeHeader, rows) }
	if err := errors.Join(h.execAll(ctx, gaugeTable), g.load(g.history, put)); err != nil {
		return err
	}
	table := "\tno report, ms\tthe report adds\tboth add\t\n"
	for _, q := range newFleetQueries(s, g).all() {
		var sql string
		asking := func(mode string, edit func(string) string) *contender {
			return &contender{name: q.title, run: func() (time.Duration, error) {
				return timed(func() error { return h.discard(ctx, edit(sql), mode) })
			}}
		}
		// One more column of numbers costs the same to send, whatever they mean.
		plain, reported := asking("off", withAggregate("count(*)")), asking("joint", withAggregate("count(*)"))
		complete := asking("joint", withAggregate("completeness()"))
		contenders := []*contender{plain, reported, complete}
		// A quick query gets more rounds, which it needs for a difference of a millisecond to show.
		enough := time.Now().Add(time.Duration(s.scaled(s.runs*2000)) * time.Millisecond)
		for run := 0; run < 9*s.runs || run < 90*s.runs && time.Now().Before(enough); run++ {
			sql = q.sql()[0]
			if run%9 == 0 && run < 9*s.runs {
				if err := put(g.next(1)); err != nil {
					return err
				}
			}
			// The first to ask pays for what all three read.
			if err := errors.Join(h.discard(ctx, sql, "off"), race(1, contenders...)); err != nil {
				return err
			}
			contenders = append(contenders[1:], contenders[0])
		}
		table += fmt.Sprintf("%s\t%.1f\t%+.2f\t%+.2f\t\n", q.title,
			milliseconds(plain.median()), milliseconds(reported.over(plain)), milliseconds(complete.over(plain)))
	}
	return printCells(fmt.Sprintf("The verdict and completeness() on %d rows of %d hosts", g.sent, len(g.hosts)), table)
}

// withAggregate adds one to a query that has groups.
func withAggregate(call string) func(string) string {
	return func(sql string) string {
		if !strings.Contains(sql, "GROUP BY") {
			return sql
		}
		return strings.Replace(sql, " FROM ", ", "+call+" FROM ", 1)
	}
}

// discard asks for an answer with a mode of report, and only receives it.
func (h *server) discard(ctx context.Context, sql, mode string) error {
	request := bytes.NewReader(fmt.Appendf(nil, `{"sql": %q, "report": %q}`, sql, mode))
	body, err := h.request(ctx, http.MethodPost, "/v1/query", request)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, body)
	return errors.Join(err, body.Close())
}
