package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// fleetQueries draws hosts and times for questions about gauges, so that no answer comes from a cache.
type fleetQueries struct {
	*gaugeFleet
	draws *rand.Rand
}

func newFleetQueries(s setup, g *gaugeFleet) fleetQueries {
	return fleetQueries{g, rand.New(rand.NewPCG(s.seed, 1))}
}

func (f fleetQueries) someHosts(n int) string {
	var hosts []string
	for _, host := range f.draws.Perm(len(f.hosts))[:min(n, len(f.hosts))] {
		hosts = append(hosts, f.hosts[host])
	}
	if n == 1 {
		return "host = '" + hosts[0] + "'"
	}
	return "host IN ('" + strings.Join(hosts, "', '") + "')"
}

func (f fleetQueries) someHours(n int) string {
	from := f.draws.IntN(max(1, f.now()-n*ticksPerHour))
	return fmt.Sprintf("time >= '%s' AND time < '%s'", tickTime(from), tickTime(from+n*ticksPerHour))
}

// ofGauges applies an aggregate to each of the first n.
func ofGauges(aggregate string, n int) string {
	return aggregate + "(" + strings.Join(gaugeNames[:n], "), "+aggregate+"(") + ")"
}

// alike is a question that has the same words for both.
func alike(title string, sql func() string) question {
	return question{title, func() []string {
		text := sql()
		return []string{text, text}
	}}
}

func peaks(unit string, gauges int, condition string) string {
	return fmt.Sprintf("SELECT date_trunc('%s', time) AS bucket, %s FROM gauges WHERE %s "+
		"GROUP BY bucket ORDER BY bucket", unit, ofGauges("max", gauges), condition)
}

func (f fleetQueries) peaks(hosts, hours int, unit string, gauges int) question {
	title := fmt.Sprintf("%d of the hosts, %d h by %s, %d of the gauges", hosts, hours, unit, gauges)
	return alike(title, func() string {
		return peaks(unit, gauges, f.someHosts(hosts)+" AND "+f.someHours(hours))
	})
}

func (f fleetQueries) means(gauges int) question {
	return alike(fmt.Sprintf("all hosts, 12 h by host and hour, %d of the gauges", gauges), func() string {
		return fmt.Sprintf("SELECT host, date_trunc('hour', time) AS bucket, %s FROM gauges WHERE %s "+
			"GROUP BY host, bucket ORDER BY host, bucket", ofGauges("avg", gauges), f.someHours(12))
	})
}

func (f fleetQueries) lastHour() question {
	return alike("one host's last hour", func() string {
		return peaks("minute", 5, fmt.Sprintf("%s AND time >= '%s'", f.someHosts(1), tickTime(f.now()-ticksPerHour)))
	})
}

// lastPoint has nothing to draw, but its answer changes with every upload.
func lastPoint() question {
	return question{"the last point of each host", func() []string {
		return []string{
			"SELECT DISTINCT ON (host) " + gaugeHeader + " FROM gauges ORDER BY host, time DESC",
			"SELECT * FROM gauges WHERE (host, time) IN (SELECT host, max(time) FROM gauges GROUP BY host) " +
				"ORDER BY host",
		}
	}}
}

// all has the shapes of TSBS.
func (f fleetQueries) all() []question {
	const busy = "SELECT %s FROM gauges WHERE busy > 90 AND %s"
	return []question{
		f.peaks(1, 1, "minute", 1), f.peaks(1, 1, "minute", 5), f.peaks(8, 1, "minute", 1), f.peaks(8, 1, "minute", 5),
		f.peaks(8, 8, "hour", 10),
		f.means(1), f.means(5), f.means(10),
		alike("rows over a threshold in 12 h, one host", func() string {
			return fmt.Sprintf(busy, gaugeHeader, f.someHours(12)+" AND "+f.someHosts(1))
		}),
		alike("rows over a threshold in 12 h, all hosts", func() string {
			return fmt.Sprintf(busy, gaugeHeader, f.someHours(12))
		}),
		lastPoint(),
		alike("the last five minutes before an instant", func() string {
			return peaks("minute", 1, fmt.Sprintf("time < '%s'", tickTime(1+f.draws.IntN(f.now())))) + " DESC LIMIT 5"
		}),
	}
}
