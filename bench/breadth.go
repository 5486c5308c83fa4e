package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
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

var breadthRows = flag.Int("breadth-rows", 4000, "how many rows each source sends to breadth's wide table")

// shape is a database of like tables. Each of five sources sends so many rows to each.
type shape struct{ tables, columns, rows int }

// breadth measures one shape by the processor time of a server and its engine, on which other work has little effect.
type breadth struct {
	*server
	shape
	setup
	conn *pgx.Conn
	// names has what was measured, in order, and costs the time of each.
	names []string
	costs map[string]time.Duration
	// peak is the most memory that they have had by the end of the queries.
	peak int64
	// err ends the measuring.
	err error
}

func benchBreadth(ctx context.Context, s setup) error {
	tables, columns, rows := s.scaled(100), max(5, s.scaled(50)), s.scaled(*breadthRows)
	return errors.Join(
		compareShapes(ctx, s, fmt.Sprintf("%d and %d tables", tables, 10*tables),
			shape{tables, 5, 1}, shape{10 * tables, 5, 1}),
		compareShapes(ctx, s, fmt.Sprintf("%d and %d columns", columns, 10*columns),
			shape{1, columns, rows}, shape{1, 10 * columns, rows}))
}

func compareShapes(ctx context.Context, s setup, title string, narrow, wide shape) error {
	few, err := measureShape(ctx, s, narrow)
	if err != nil {
		return err
	}
	many, err := measureShape(ctx, s, wide)
	if err != nil {
		return err
	}
	table := "CPU ms\tfew\tten times as many\tratio\t\n"
	for _, name := range few.names {
		ratio := float64(many.costs[name]) / float64(few.costs[name])
		table += fmt.Sprintf("%s\t%.2f\t%.2f\t%.1f\t\n",
			name, milliseconds(few.costs[name]), milliseconds(many.costs[name]), ratio)
		if s.scale >= 1 && ratio > mostGrowth {
			err = errors.Join(err, fmt.Errorf("with %s, %s costs %.1f times as much", title, name, ratio))
		}
	}
	table += fmt.Sprintf("peak memory, MB\t%d\t%d\t%.1f\t\n",
		few.peak/1e6, many.peak/1e6, float64(many.peak)/float64(few.peak))
	if idle := many.costs[idleName].Seconds(); s.scale >= 1 && idle > mostIdle {
		err = errors.Join(err, fmt.Errorf("with %s, an idle server takes %.3f of a core", title, idle))
	}
	return errors.Join(printCells(title, table), err)
}

func measureShape(ctx context.Context, s setup, of shape) (b *breadth, err error) {
	b = &breadth{shape: of, setup: s, costs: map[string]time.Duration{}}
	if b.server, b.conn, err = startWithProtocol(ctx, s); err != nil {
		return nil, err
	}
	b.fill(ctx)
	b.ask(ctx)
	b.peak, _ = peakMemory(b.process.Process.Pid) // its time could not be measured either
	b.maintain(ctx)
	return b, errors.Join(b.err, b.end(), os.RemoveAll(b.server.dir))
}

// do is for work that is not measured.
func (b *breadth) do(work func() error) {
	if b.err == nil {
		b.err = work()
	}
}

// once measures work, which counts as so many of what is named.
func (b *breadth) once(name string, count float64, work func() error) {
	b.do(func() error {
		process := b.process
		before, beforeErr := cpuTime(process.Process.Pid)
		if err := errors.Join(beforeErr, work()); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if b.process != process {
			before = 0
		}
		after, err := cpuTime(b.process.Process.Pid)
		b.names, b.costs[name] = append(b.names, name), time.Duration(float64(after-before)/count)
		return err
	})
}

// each measures a request, after one that fills the caches. There are enough to pay for their garbage too.
func (b *breadth) each(name string, request func() error) {
	if b.scale >= 1 {
		b.do(request)
	}
	count := b.scaled(4 * b.runs)
	b.once(name, float64(count), func() (err error) {
		for i := 0; i < count && err == nil; i++ {
			err = request()
		}
		return err
	})
}
