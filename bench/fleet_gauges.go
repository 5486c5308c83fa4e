package main

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

const (
	tickEvery    = 10 * time.Second
	ticksPerHour = int(time.Hour / tickEvery)
	// ticksPerUpload is for the history. While queries are timed, an upload has one tick.
	ticksPerUpload = 10
)

var (
	gaugeNames = []string{
		"busy", "kernel", "idle", "niced", "waiting", "interrupts", "softirqs", "stolen", "guests", "memory",
	}
	gaugeHeader = "host,time," + strings.Join(gaugeNames, ",")
	gaugeTable  = "CREATE TABLE gauges (host TEXT, time TIMESTAMPTZ, " + strings.Join(gaugeNames, " DOUBLE, ") +
		" DOUBLE) WITH (source = 'host', time = 'time')"
)

// gaugeFleet is hosts that each report ten whole percentages at every tick. Each percentage is a random walk.
type gaugeFleet struct {
	random *rand.Rand
	hosts  []string
	walks  [][10]float64
	// history is how many ticks there are to load, and ticks how many have been made.
	history int
	ticks   atomic.Int64
	// delayed has rows by the tick at which they arrive.
	delayed map[int][]byte
	// sent counts the rows that have arrived.
	sent int
}

// newGaugeFleet scales the hosts and the history alike, so that a small fleet still has hours.
func newGaugeFleet(s setup, hosts, ticks int) *gaugeFleet {
	s.scale = math.Sqrt(s.scale)
	g := &gaugeFleet{
		random: rand.New(rand.NewPCG(s.seed, 0)), walks: make([][10]float64, s.scaled(hosts)),
		history: s.scaled(ticks), delayed: map[int][]byte{},
	}
	for host := range g.walks {
		g.hosts = append(g.hosts, fmt.Sprintf("node-%04d", host))
		for i := range g.walks[host] {
			g.walks[host][i] = 100 * g.random.Float64()
		}
	}
	return g
}

func tickTime(tick int) string {
	return time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(tick) * tickEvery).Format(time.DateTime)
}

func (g *gaugeFleet) now() int { return int(g.ticks.Load()) }

// next returns the CSV that arrives in so many ticks. One row in a hundred is late, by a minute to four hours.
func (g *gaugeFleet) next(ticks int) (rows []byte) {
	for range ticks {
		tick := g.now()
		at := tickTime(tick)
		for host := range g.hosts {
			if g.random.IntN(100) > 0 {
				rows = g.appendRow(rows, host, at)
				continue
			}
			due := tick + int(math.Pow(240, g.random.Float64())*float64(time.Minute/tickEvery))
			g.delayed[due] = g.appendRow(g.delayed[due], host, at)
		}
		rows = append(rows, g.delayed[tick]...)
		delete(g.delayed, tick)
		g.ticks.Add(1)
	}
	g.sent += bytes.Count(rows, []byte("\n"))
	return rows
}

func (g *gaugeFleet) appendRow(rows []byte, host int, at string) []byte {
	rows = append(append(append(rows, g.hosts[host]...), ','), at...)
	for i, value := range g.walks[host] {
		value = min(100, max(0, value+g.random.NormFloat64()))
		g.walks[host][i] = value
		rows = strconv.AppendInt(append(rows, ','), int64(value), 10)
	}
	return append(rows, '\n')
}

// load passes put the history up to a tick, in small uploads.
func (g *gaugeFleet) load(until int, put func(rows []byte) error) (err error) {
	for g.now() < until && err == nil {
		err = put(g.next(ticksPerUpload))
	}
	return err
}
