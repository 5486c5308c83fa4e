package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

// eventPaths has the words for each thing: in our JSON column, in our typed table, and in ClickHouse.
var eventPaths = map[string][3]string{
	"{events}":  {"events", "typed_events", "events"},
	"{service}": {"j->>'service'", "service", "j.service.:String"},
	"{level}":   {"j->>'level'", "level", "j.level.:String"},
	"{millis}":  {"(j->>'millis')::bigint", "millis", "j.millis.:Int64"},
	"{cached}":  {"(j->>'cached')::boolean", "cached", "j.cached.:Bool"},
	"{load}":    {"(j->>'load')::double", "load", "j.load.:Float64"},
	"{method}":  {"j->'http'->>'method'", "method", "j.http.method.:String"},
	"{status}":  {"(j->'http'->>'status')::bigint", "status", "j.http.status.:Int64"},
	"{bytes}":   {"(j->>'$.http.bytes')::bigint", "bytes", "j.http.bytes.:Int64"},
	"{country}": {"j->>'$.geo.country'", "country", "j.geo.country.:String"},
	"{user}":    {"(j->'user'->>'id')::bigint", "user_id", "j.user.id.:Int64"},
	"{plan}":    {"j->>'$.user.plan'", "plan", "j.user.plan.:String"},
}

// eventQuestions puts a new number in each query, so that no answer comes from a cache.
func eventQuestions(random *rand.Rand) (questions []question) {
	for _, q := range []struct {
		title, sql string
		below      int
	}{
		{"count by a path", "SELECT {service}, count(*) + %d FROM {events} GROUP BY 1", 1000},
		{"filter on a path", "SELECT count(*) FROM {events} WHERE ({country}) = 'land-%d'", 60},
		{"sum a number by a nested path", "SELECT {method}, sum({millis}) FROM {events} " +
			"WHERE {millis} > %d GROUP BY 1", 500},
		{"filter on two paths, group by two", "SELECT {country}, {plan}, count(*), max({bytes}) FROM {events} " +
			"WHERE {status} >= 400 AND ({service}) = 'svc-%d' GROUP BY 1, 2", 10},
		{"a float and a boolean, by hour", "SELECT date_trunc('hour', time), {level}, sum({load}) FROM {events} " +
			"WHERE {cached} AND {millis} > %d GROUP BY 1, 2", 500},
		{"the ten users with most bytes", "SELECT {user}, sum({bytes}) FROM {events} " +
			"WHERE {millis} > %d GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10", 500},
		{"one user's events", "SELECT host, {service}, {millis} FROM {events} WHERE {user} = %d", 10_000},
	} {
		questions = append(questions, question{q.title, func() []string {
			sql := fmt.Sprintf(q.sql, random.IntN(q.below))
			worded := []string{sql, sql, sql}
			for path, words := range eventPaths {
				for i := range worded {
					worded[i] = strings.ReplaceAll(worded[i], path, words[i])
				}
			}
			return worded
		}})
	}
	return questions
}

// eventTable is one of the places that get the events.
type eventTable struct {
	name    string
	process int
	put     func(nested, flat []byte) error
	bytes   func() (float64, error)
}

func createEventTables(ctx context.Context, d *duel) ([]eventTable, error) {
	h := d.server
	tables := []eventTable{{
		name: "JSON", process: h.process.Process.Pid,
		put:   func(nested, _ []byte) error { return h.sendPatiently(ctx, "events", client.NDJSON, nested) },
		bytes: func() (float64, error) { return h.tableBytes(ctx, "events") },
	}, {
		name: "typed, only the frequent paths", process: h.process.Process.Pid,
		put:   func(_, flat []byte) error { return h.uploadPatiently(ctx, "typed_events", eventHeader, flat) },
		bytes: func() (float64, error) { return h.tableBytes(ctx, "typed_events") },
	}}
	if d.peer != nil {
		tables = append(tables, eventTable{
			name: "ClickHouse", process: d.peer.process.Process.Pid,
			put:   func(nested, _ []byte) error { return d.insert("events", "JSONEachRow", nested) },
			bytes: func() (float64, error) { return d.peerBytes("events") },
		})
	}
	const options = " WITH (source = 'host', time = 'time')"
	return tables, errors.Join(
		h.execAll(ctx, "CREATE TABLE events (host TEXT, time TIMESTAMPTZ, j JSON)"+options,
			"CREATE TABLE typed_events (host TEXT, time TIMESTAMPTZ, service TEXT, level TEXT, millis BIGINT, "+
				"cached BOOLEAN, load DOUBLE, method TEXT, status BIGINT, bytes BIGINT, country TEXT, city TEXT, "+
				"user_id BIGINT, plan TEXT)"+options),
		// By default it would make a column of every rare path too, and load several times as slowly.
		d.tellPeer("CREATE TABLE events (host LowCardinality(String), time DateTime64(3, 'UTC'), "+
			"j JSON(max_dynamic_paths = 32)) ENGINE = MergeTree ORDER BY (host, time)"+clickHouseDurable))
}

// load returns a row of figures. The processor time includes compaction, which the waiting for receipts does not.
func (t eventTable) load(ctx context.Context, d *duel, r *requests, events int) (string, error) {
	const uploadRows = 50_000
	var waited time.Duration
	before, _ := cpuTime(t.process) // it is 0 where the system does not tell
	for ; events > 0; events -= uploadRows {
		nested, flat := r.next(min(events, uploadRows))
		took, err := timed(func() error { return t.put(nested, flat) })
		if waited += took; err != nil {
			return "", err
		}
	}
	settleErr := d.settle(ctx)
	after, _ := cpuTime(t.process)
	size, err := t.bytes()
	return fmt.Sprintf("%s\t%.1f\t%.1f\t%.1f\t\n", t.name, waited.Seconds(), (after - before).Seconds(), size/1e6),
		errors.Join(settleErr, err)
}

// benchJSON groups and filters on paths of a JSON column, beside typed columns and ClickHouse's JSON type.
func benchJSON(ctx context.Context, d *duel) error {
	tables, err := createEventTables(ctx, d)
	if err != nil {
		return err
	}
	var r *requests
	events, loads := d.scaled(5_000_000), "\tuntil acknowledged, s\tprocessor s\ton disk, MB\t\n"
	for _, t := range tables {
		r = newRequests(d.setup)
		row, err := t.load(ctx, d, r, events)
		if loads += row; err != nil {
			return fmt.Errorf("%s: %w", t.name, err)
		}
	}
	if err := printCells(fmt.Sprintf("Loading %d events", events), loads); err != nil {
		return err
	}
	systems := d.andPeer(d.server.system(ctx, "JSON"), d.server.system(ctx, "typed"))
	questions := eventQuestions(rand.New(rand.NewPCG(d.seed, 1)))
	medians, err := d.medians(d.runs, systems, questions, func() (err error) {
		nested, flat := r.next(100)
		for _, t := range tables {
			err = errors.Join(err, t.put(nested, flat))
		}
		return err
	})
	if err != nil {
		return err
	}
	return printMedians("Queries on paths, fresh, while uploads run", systems, questions, medians)
}
