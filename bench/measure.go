package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/jackc/pgx/v5"
)

// contender is one way of doing a workload's work.
type contender struct {
	name string
	// run does the work once, checks its answer, and returns the time of the part that counts.
	run   func() (time.Duration, error)
	times []time.Duration
}

func timed(work func() error) (time.Duration, error) {
	began := time.Now()
	err := work()
	return time.Since(began), err
}

// repeating times so many calls of work, one after another.
func repeating(name string, calls int, work func() error) *contender {
	return &contender{name: name, run: func() (_ time.Duration, err error) {
		began := time.Now()
		for i := 0; i < calls && err == nil; i++ {
			err = work()
		}
		return time.Since(began), err
	}}
}

// loader times a load into a table that it makes first. Then it calls check, unless that is nil.
func loader(ctx context.Context, name string, conn *pgx.Conn, create string, load, check func() error) *contender {
	return &contender{name: name, run: func() (time.Duration, error) {
		if _, err := conn.Exec(ctx, create); err != nil {
			return 0, err
		}
		took, err := timed(load)
		if err == nil && check != nil {
			err = check()
		}
		return took, err
	}}
}

// race runs the contenders in turn, so that a slow spell of the machine hits all alike.
func race(runs int, contenders ...*contender) error {
	for range runs {
		for _, c := range contenders {
			took, err := c.run()
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			c.times = append(c.times, took)
		}
	}
	return nil
}

// compare races the contenders, and prints their times.
func compare(title string, runs int, contenders ...*contender) error {
	if err := race(runs, contenders...); err != nil {
		return err
	}
	return printTable(title, contenders...)
}

func (c *contender) median() time.Duration {
	return slices.Sorted(slices.Values(c.times))[len(c.times)/2]
}

func (c *contender) total() (sum time.Duration) {
	for _, t := range c.times {
		sum += t
	}
	return sum
}

// over returns the median of how much longer c took than another contender in the same round.
func (c *contender) over(other *contender) time.Duration {
	differences := contender{times: slices.Clone(c.times)}
	for i := range differences.times {
		differences.times[i] -= other.times[i]
	}
	return differences.median()
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// printTable gives each contender's time as a ratio to the first's.
func printTable(title string, contenders ...*contender) error {
	ms := milliseconds
	table := "\tmedian ms\tleast\tmost\ttime ratio\tspeed ratio\t\n"
	for _, c := range contenders {
		ratio := ms(c.median()) / ms(contenders[0].median())
		table += fmt.Sprintf("%s\t%.1f\t%.1f\t%.1f\t%.2f\t%.2f\t\n",
			c.name, ms(c.median()), ms(slices.Min(c.times)), ms(slices.Max(c.times)), ratio, 1/ratio)
	}
	return printCells(title, table)
}

// printCells aligns a table in which a tab ends each cell.
func printCells(title, table string) error {
	fmt.Printf("\n%s\n", title)
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	if _, err := w.Write([]byte(table)); err != nil {
		return err
	}
	return w.Flush()
}

func expect[T comparable](got, want T) error {
	if got != want {
		return fmt.Errorf("wrong answer: got %v, want %v", got, want)
	}
	return nil
}
