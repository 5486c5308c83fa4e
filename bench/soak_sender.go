package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/bell"
)

// soakSender sends rows by one protocol, and looks for each of them again before it expires.
type soakSender struct {
	fleet *soakFleet
	// Its rows are those of a table that pass a condition. They name their source in a column.
	table, condition, column string
	// send returns once the rows are stored. It must be safe to repeat.
	send func(context.Context, []soakRow) error
	// Each request has so many rows for each of so many sources, which take their turns.
	sources          []int
	each, perRequest int
	turn             int
	last             time.Time
	unaudited        []time.Time
}

type soakRow struct {
	source int
	time   time.Time
}

func (r soakRow) host() string  { return soakHost(r.source) }
func (r soakRow) stamp() string { return r.time.UTC().Format("2006-01-02T15:04:05.000000Z") }

// sendNext gives each request a millisecond of its own, which is the finest time that all protocols have.
func (s *soakSender) sendNext(ctx context.Context) error {
	time.Sleep(time.Until(s.last.Add(time.Millisecond)))
	s.last = time.Now().Truncate(time.Millisecond)
	rows := make([]soakRow, s.perRequest*s.each)
	for i := range rows {
		rows[i] = soakRow{s.sources[(s.turn+i/s.each)%len(s.sources)], s.last.Add(time.Duration(i) * time.Microsecond)}
	}
	s.turn, s.unaudited = s.turn+s.perRequest, append(s.unaudited, s.last)
	if err := persist(ctx, func() error { return s.send(ctx, rows) }); err != nil {
		return fmt.Errorf("sending to %s: %w", s.table, err)
	}
	return nil
}

func (s *soakSender) keepSending(ctx, loaded context.Context) error {
	retain := s.fleet.retain
	pause := s.fleet.interval * time.Duration(s.perRequest) / time.Duration(len(s.sources))
	for next := time.Now().Add(pause); bell.Sleep(loaded, time.Until(next)) == nil; next = next.Add(pause) {
		err := s.sendNext(ctx)
		// By a third of their time, rows have been through the pipeline's steps.
		if err == nil && time.Since(s.unaudited[0]) > retain/2 {
			err = s.audit(ctx, time.Now().Add(-retain/3))
		}
		if err != nil {
			return err
		}
	}
	if err := s.audit(ctx, s.last.Add(time.Millisecond)); err != nil {
		return err
	}
	kept, _, err := s.count(ctx, time.Unix(0, 0), time.Now().Add(-2*retain))
	if err == nil && kept > 0 {
		err = fmt.Errorf("%s has %d rows of twice its retention", s.table, kept)
	}
	return err
}

// audit fails unless each row of the requests from before a time is there once, and no other.
func (s *soakSender) audit(ctx context.Context, before time.Time) error {
	before = before.Truncate(time.Millisecond)
	requests, _ := slices.BinarySearchFunc(s.unaudited, before, time.Time.Compare)
	if requests == 0 {
		return nil
	}
	rows, distinct, err := s.count(ctx, s.unaudited[0], before)
	want := requests * s.perRequest * s.each
	if err == nil && (rows != want || distinct != want) {
		err = fmt.Errorf("%s has %d rows where %s from %s to %s, and %d distinct ones, but %d were acknowledged",
			s.table, rows, s.condition, s.unaudited[0], before, distinct, want)
	}
	s.unaudited = s.unaudited[requests:]
	s.fleet.audited.Add(int64(want))
	return err
}

func (s *soakSender) count(ctx context.Context, from, to time.Time) (rows, distinct int, err error) {
	err = s.fleet.ask(ctx, client.Query{
		SQL: fmt.Sprintf("SELECT count(*), count(DISTINCT (%s, time)) FROM %s WHERE %s AND time >= $1 AND time < $2",
			s.column, s.table, s.condition),
		Params: []any{from, to},
	}, &rows, &distinct)
	return rows, distinct, err
}
