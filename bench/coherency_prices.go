package main

import (
	"archive/zip"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"
)

// ticksDir holds the real prices, beside the repository.
const ticksDir = "../../shared/data/ticks"

// A market is the prices of some stocks, followed by two exchange rates, at every tick.
type market struct {
	name   string
	tick   time.Duration
	prices [][]float64 // by item, then by tick
}

func (m market) stocks() int { return len(m.prices) - 2 }
func (m market) ticks() int  { return len(m.prices[0]) }

// start is the first tick that is measured. Tolerances come from the ticks before it.
func (m market) start() int { return m.ticks() / 5 }

// step returns the root mean square of an item's moves before the start.
func (m market) step(item int) float64 {
	var sum float64
	for t := 1; t < m.start(); t++ {
		d := m.prices[item][t] - m.prices[item][t-1]
		sum += d * d
	}
	// An item that has yet to move must not get a tolerance of 0.
	return max(math.Sqrt(sum/float64(m.start()-1)), 1e-6*m.prices[item][0])
}

// cut shortens a market to the scale.
func (m market) cut(s setup) market {
	ticks := min(m.ticks(), max(100, s.scaled(m.ticks())))
	for i := range m.prices {
		m.prices[i] = m.prices[i][:ticks]
	}
	return m
}

func logUniform(r *rand.Rand, lo, hi float64) float64 { return lo * math.Pow(hi/lo, r.Float64()) }

// randomWalks returns 30 stocks whose steps have correlation rho, or if mixed,
// rho within either half of them and −rho between the halves.
func randomWalks(s setup, name string, rho float64, mixed bool) market {
	r := rand.New(rand.NewPCG(s.seed, 0))
	m := market{name: name, tick: time.Second, prices: make([][]float64, 32)}
	common := make([]float64, 10_000)
	for t := range common {
		common[t] = r.NormFloat64()
	}
	for i := range m.prices {
		price, volatility, load := logUniform(r, 10, 1000), logUniform(r, 3e-4, 3e-3), math.Sqrt(rho)
		if i >= m.stocks() {
			price, volatility, load = logUniform(r, 0.5, 2), 3e-4, 0
		} else if mixed && i%2 == 1 {
			load = -load
		}
		for _, c := range common {
			price *= math.Exp(volatility * (load*c + math.Sqrt(1-load*load)*r.NormFloat64()))
			m.prices[i] = append(m.prices[i], price)
		}
	}
	return m.cut(s)
}

// A quote is a price from some millisecond on.
type quote struct {
	at    int64
	price float64
}

// readQuotes reads a CSV file, or the one in a zip file. Of each row, pick makes a quote or nothing.
func readQuotes(path string, comma rune, columns int, pick func(row []float64) (quote, bool)) ([]quote, error) {
	var in io.ReadCloser
	var err error
	if filepath.Ext(path) == ".zip" {
		var archive *zip.ReadCloser
		if archive, err = zip.OpenReader(path); err != nil {
			return nil, err
		}
		defer func() { _ = archive.Close() }()
		if len(archive.File) != 1 {
			return nil, fmt.Errorf("%s holds %d files, not one", path, len(archive.File))
		}
		in, err = archive.File[0].Open()
	} else {
		in, err = os.Open(path)
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = in.Close() }()

	rows := csv.NewReader(in)
	rows.Comma, rows.FieldsPerRecord, rows.ReuseRecord = comma, columns, true
	var quotes []quote
	for numbers := make([]float64, columns); ; {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) && len(quotes) > 0 {
			return quotes, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		for i, cell := range row {
			numbers[i], _ = strconv.ParseFloat(cell, 64) // headers and labels read as 0
		}
		q, ok := pick(numbers)
		if ok && q.price > 0 {
			quotes = append(quotes, q)
		}
	}
}

// readAllQuotes reads each file that matches a pattern.
func readAllQuotes(pattern string, comma rune, columns int, pick func([]float64) (quote, bool)) ([][]quote, error) {
	paths, err := filepath.Glob(filepath.Join(ticksDir, pattern))
	if err != nil || len(paths) == 0 {
		return nil, fmt.Errorf("%s: %w", filepath.Join(ticksDir, pattern), os.ErrNotExist)
	}
	all := make([][]quote, len(paths))
	for i, path := range paths {
		if all[i], err = readQuotes(path, comma, columns, pick); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// sample adds each item's latest price at each of the times.
func (m *market) sample(items [][]quote, times []int64) {
	for _, quotes := range items {
		prices := make([]float64, len(times))
		for t, at := range times {
			for len(quotes) > 1 && quotes[1].at <= at {
				quotes = quotes[1:]
			}
			prices[t] = quotes[0].price
		}
		m.prices = append(m.prices, prices)
	}
}

func everyTick(from, tick time.Duration, ticks int) []int64 {
	times := make([]int64, ticks)
	for t := range times {
		times[t] = (from + time.Duration(t)*tick).Milliseconds()
	}
	return times
}

// realMarkets returns a week of 17 stocks by the minute, and a day of 4 by the
// second. The exchange rates are real too, but from other days.
func realMarkets(s setup) ([]market, error) {
	bars, err1 := readAllQuotes("stocks17-mit/*.csv", ';', 8, func(row []float64) (quote, bool) {
		return quote{int64(row[1]), row[2]}, true
	})
	trades, err2 := readAllQuotes("lean/equity-tick/*.zip", ',', 6, func(row []float64) (quote, bool) {
		suspicious := row[5] != 0
		return quote{int64(row[0]), row[1] / 10_000}, !suspicious
	})
	midpoint := func(row []float64) (quote, bool) { return quote{int64(row[0]), (row[1] + row[2]) / 2}, true }
	rates, err3 := readAllQuotes("lean/fx-tick/*0501_quote.zip", ',', 3, midpoint)
	nextDay, err4 := readAllQuotes("lean/fx-tick/*0502_quote.zip", ',', 3, midpoint)
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return nil, err
	}
	if len(rates) != 2 || len(nextDay) != 2 {
		return nil, fmt.Errorf("%s must have two exchange rates for each day", ticksDir)
	}
	for i, quotes := range nextDay {
		for _, q := range quotes {
			rates[i] = append(rates[i], quote{q.at + (24 * time.Hour).Milliseconds(), q.price})
		}
	}

	// The minutes in which anything traded, which leaves out the nights.
	minutes := map[int64]bool{}
	for _, q := range slices.Concat(bars...) {
		minutes[q.at] = true
	}
	week := market{name: "real, minutes", tick: time.Minute}
	week.sample(bars, slices.Sorted(maps.Keys(minutes)))
	week.sample(rates, everyTick(0, time.Minute, len(minutes)))

	const opening, session = 9*time.Hour + 30*time.Minute, 6*time.Hour + 30*time.Minute
	day := market{name: "real, seconds", tick: time.Second}
	day.sample(slices.Concat(trades, rates), everyTick(opening, time.Second, int(session/time.Second)))
	return []market{week.cut(s), day.cut(s)}, nil
}
