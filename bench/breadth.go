package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// With ten times the tables or the columns, nothing may cost more than mostGrowth times as much.
	mostGrowth = 12
	// mostIdle is the share of a core that a server with nothing to do may take.
	mostIdle = 0.02
	idleName = "a second with nothing to do"
)

// shape is a database of like tables. Each of five sources sends so many rows to each.
type shape struct{ tables, columns, rows int }

// shaped is a server that has one.
type shaped struct {
	*server
	shape
	conn *pgx.Conn
	// costs has the processor time of the server and its engine, for each time that something was done.
	costs map[string]*contender
}

// breadth does everything on two servers in turn, so that a slow spell of the machine hits both alike.
type breadth struct {
	setup
	both [2]*shaped
	// names has what was measured, in order.
	names []string
	// err ends the measuring.
	err error
}

func benchBreadth(ctx context.Context, s setup) error {
	// The wide table has enough rows for its queries to go to the engine.
	tables, columns, rows := s.scaled(100), max(5, s.scaled(50)), s.scaled(14_000)
	return errors.Join(
		compareShapes(ctx, s, fmt.Sprintf("%d and %d tables", tables, 10*tables),
			shape{tables, 5, 1}, shape{10 * tables, 5, 1}),
		compareShapes(ctx, s, fmt.Sprintf("%d and %d columns", columns, 10*columns),
			shape{1, columns, rows}, shape{1, 10 * columns, rows}))
}

func compareShapes(ctx context.Context, s setup, title string, shapes ...shape) (err error) {
	b := &breadth{setup: s}
	for i, of := range shapes {
		h, own := &shaped{shape: of, costs: map[string]*contender{}}, s
		own.dir = filepath.Join(s.dir, fmt.Sprint("shape", i))
		if h.server, h.conn, err = startWithProtocol(ctx, own); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, h.end(), os.RemoveAll(own.dir)) }()
		b.both[i] = h
	}
	b.fill(ctx)
	peaks := b.peaks("after the steps")
	b.ask(ctx)
	peaks += b.peaks("after the queries")
	if b.maintain(ctx); b.err != nil {
		return b.err
	}
	return b.print(title, peaks)
}

func (b *breadth) peaks(when string) string {
	few, _ := peakMemory(b.both[0].process.Process.Pid) // if it is not known, nor is the time
	many, _ := peakMemory(b.both[1].process.Process.Pid)
	return fmt.Sprintf("peak MB %s\t%d\t%d\t%.1f\t\n", when, few/1e6, many/1e6, float64(many)/float64(few))
}

func (b *breadth) print(title, peaks string) (err error) {
	table := "median ms of CPU\tfew\tten times as many\tratio\t\n"
	for _, name := range b.names {
		few, many := b.both[0].costs[name].median(), b.both[1].costs[name].median()
		ratio := float64(many) / float64(few)
		table += fmt.Sprintf("%.50s\t%.2f\t%.2f\t%.1f\t\n", name, milliseconds(few), milliseconds(many), ratio)
		if b.scale >= 1 && ratio > mostGrowth {
			err = errors.Join(err, fmt.Errorf("with %s, %s costs %.1f times as much", title, name, ratio))
		}
		if b.scale >= 1 && name == idleName && many.Seconds() > mostIdle {
			err = errors.Join(err, fmt.Errorf("with %s, an idle server takes %.3f of a core", title, many.Seconds()))
		}
	}
	return errors.Join(printCells(title, table+peaks), err)
}

// work is something to do on either server.
type work func(*shaped) error

// do is for work that is not measured.
func (b *breadth) do(w work) {
	for i := 0; i < len(b.both) && b.err == nil; i++ {
		b.err = w(b.both[i])
	}
}

// meter returns what records the time that a server has taken since, as that of so many of what is named.
func (b *breadth) meter(h *shaped, name string) (record func(count float64) error) {
	process := h.process
	before, beforeErr := cpuTime(process.Process.Pid)
	return func(count float64) error {
		if h.process != process {
			before = 0
		}
		after, err := cpuTime(h.process.Process.Pid)
		if h.costs[name] == nil {
			if h.costs[name] = (&contender{}); h == b.both[0] {
				b.names = append(b.names, name)
			}
		}
		h.costs[name].times = append(h.costs[name].times, time.Duration(float64(after-before)/count))
		return errors.Join(beforeErr, err)
	}
}

// once measures work, which counts as so many of what is named on a server, or with no count as one.
func (b *breadth) once(name string, count func(*shaped) int, w work) {
	b.do(func(h *shaped) error {
		record, n := b.meter(h, name), 1
		if err := w(h); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if count != nil {
			n = count(h)
		}
		return record(float64(n))
	})
}

// each measures a request.
func (b *breadth) each(name string, request work) {
	for range b.scaled(3 * b.runs) {
		b.once(name, nil, request)
	}
}
