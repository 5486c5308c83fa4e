package watch_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

const sensorColumns = " (id BIGINT PRIMARY KEY, room TEXT, temp DOUBLE, load BIGINT, size BIGINT, seen TIMESTAMPTZ, " +
	"_tolerance JSON) WITH (time = 'seen')"

func openSensors(t *testing.T) *harness {
	return open(t, db.Options{}, "CREATE TABLE sensors"+sensorColumns,
		"CREATE TABLE rooms (room TEXT PRIMARY KEY, weight DOUBLE, load BIGINT)",
		"INSERT INTO rooms VALUES ('a', 2, 1), ('b', -3, 2), ('c', 1, 3)",
		`INSERT INTO sensors VALUES (1, 'a', 20, 100, 1, now(), '{"temp": 0.5, "load": 10, "seen": null}'),
			(2, 'a', -4, 50, 2, now(), '{"temp": 2}'), (3, 'b', 7, NULL, 3, now(), '{"temp": 0.25}'),
			(4, 'b', NULL, 30, 4, now(), '{"load": 3}'), (5, 'b', 1, 40, 5, now(), NULL)`)
}

func numbersIn(h *harness, rows string) (numbers []float64) {
	var cells [][]any
	h.Must(json.Unmarshal([]byte(rows), &cells))
	for _, row := range cells {
		for _, cell := range row {
			if number, is := cell.(float64); is {
				numbers = append(numbers, number)
			}
		}
	}
	return numbers
}

// TestMarginCoversWhatTheSourcesMayRead also fails for a margin that is far wider than any of them needs.
func TestMarginCoversWhatTheSourcesMayRead(t *testing.T) {
	dbtest.ForSeeds(t, func(t *testing.T, r *rand.Rand) {
		h := openSensors(t)
		// Each world has the readings at one end or the other of their tolerances. The first two have all at the same.
		const worlds = 12
		for world := range worlds {
			side := func() string {
				if world < 2 {
					return fmt.Sprint(2*world - 1)
				}
				return fmt.Sprintf("(hash(id, %d) %% 2)::INT * 2 - 1", r.Int32())
			}
			h.Run(fmt.Sprintf("CREATE TABLE world%d AS SELECT * REPLACE ("+
				"temp + (%s) * coalesce((_tolerance->>'temp')::DOUBLE, 0) AS temp, "+
				"load + (%s) * coalesce((_tolerance->>'load')::BIGINT, 0) AS load) FROM sensors",
				world, side(), side()))
		}
		for _, sql := range []string{
			"SELECT sum(temp) FROM %", "SELECT avg(temp) FROM %", "SELECT min(temp), max(temp), median(temp) FROM %",
			"SELECT id, temp FROM % ORDER BY id", "SELECT temp, seen FROM % ORDER BY id LIMIT 2",
			"SELECT s.* EXCLUDE (_tolerance) FROM % s ORDER BY id",
			"SELECT room, sum(temp) AS temp, count(load) FROM % GROUP BY ALL HAVING count(*) > 1 ORDER BY 1",
			"SELECT sum(weight * temp) FROM % JOIN rooms USING (room)",
			"SELECT sum(r.load * s.temp) FROM rooms r LEFT JOIN % s ON s.room = r.room WHERE r.load < 9",
			"SELECT sum(temp * load) FROM %", "SELECT sum(temp) / sum(load) FROM %", "SELECT sum(size / temp) FROM %",
			"SELECT sum(a.temp - b.load) FROM % a, % b WHERE a.id = b.id + 1", "SELECT avg(temp ^ 2) FROM %",
			"SELECT sum(coalesce(temp * load, 0) + abs(-load)::DOUBLE) FROM %", "SELECT stddev(temp) FROM %",
			"SELECT sum(temp) FILTER (room = 'b'), sum(CASE WHEN size > 2 THEN temp ELSE 1 END) FROM %",
			"SELECT round(greatest(temp, 0), 1) FROM % WHERE id = 1",
			"SELECT sum(temp) FROM % WHERE size IN (SELECT weight FROM rooms)",
		} {
			v := h.Subscribe(strings.ReplaceAll(sql, "%", "sensors"), "", 0).Event().Value
			pushed, worst := numbersIn(h, string(v.Rows)), 0.0
			for world := range worlds {
				rows := h.Query(strings.ReplaceAll(sql, "%", fmt.Sprint("world", world))).Rows
				for i, number := range numbersIn(h, "["+strings.Join(rows, ",")+"]") {
					worst = max(worst, math.Abs(number-pushed[i]))
				}
			}
			if worst > v.Bound*(1+1e-12) || v.Bound > 4*worst || v.Margin != v.Bound {
				t.Errorf("%s: it can be off by %g, and has the bound %g %s", sql, worst, v.Bound, v.Unbounded)
			}
		}
	})
}

func TestWatchSaysWhenItHasNoBound(t *testing.T) {
	dbtest.Parallel(t)
	h := openSensors(t)
	h.Run("CREATE VIEW hot AS SELECT temp AS t FROM sensors",
		"CREATE MATERIALIZED VIEW rolled AS SELECT room, sum(temp) AS t FROM sensors GROUP BY room")
	const rows, more, inside = "decide which rows", "more with", "subquery"
	for sql, why := range map[string]string{
		"SELECT count(*), sum(size) FROM sensors": "", "SELECT count(temp) FROM sensors": "",
		"SELECT sum(r.load) FROM sensors JOIN rooms r USING (room)": "",

		"SELECT count(*) FROM sensors WHERE temp > 5":                           rows,
		"SELECT count(*) FROM sensors WHERE seen > '2000-01-01'":                rows,
		"SELECT id FROM sensors ORDER BY temp LIMIT 1":                          rows,
		"SELECT id, -temp AS cold FROM sensors ORDER BY cold LIMIT 1":           rows,
		"SELECT id, temp FROM sensors ORDER BY 2 LIMIT 1":                       rows,
		"SELECT temp FROM sensors ORDER BY ALL LIMIT 1":                         rows,
		"SELECT temp, count(*) FROM sensors GROUP BY ALL":                       rows,
		"SELECT temp, count(*) FROM sensors GROUP BY 1":                         rows,
		"SELECT DISTINCT temp FROM sensors":                                     rows,
		"SELECT sum(temp) AS s FROM sensors HAVING s > 0":                       rows,
		"SELECT count(*) FROM sensors JOIN rooms USING (load)":                  rows,
		"SELECT count(*) FROM sensors s JOIN rooms ON weight < s.temp":          rows,
		"SELECT count(*) FROM sensors s WHERE s::TEXT > ''":                     rows,
		"SELECT count(*) FROM sensors NATURAL JOIN rooms":                       "with a tolerance",
		"SELECT sum(c) FROM sensors s(a, b, c)":                                 "renames",
		"SELECT temp > 5 FROM sensors":                                          more,
		"SELECT sum(exp(temp)) FROM sensors":                                    more,
		"SELECT sum(DISTINCT temp) FROM sensors":                                more,
		"SELECT count(*) FILTER (temp > 5) FROM sensors":                        more,
		"SELECT arg_max(id, temp) FROM sensors":                                 more,
		"SELECT sum(temp) OVER () FROM sensors":                                 more,
		"SELECT #3 FROM sensors":                                                more,
		"SELECT max(COLUMNS('te.*')) FROM sensors":                              more,
		"SELECT sum(CASE WHEN temp > 5 THEN 1 END) FROM sensors":                "CASE",
		"SELECT max(seen) FROM sensors":                                         "how far seen",
		"SELECT 1 / (temp + 3) FROM sensors":                                    "divisor",
		"SELECT t FROM rolled":                                                  inside,
		"SELECT sum(t) FROM hot":                                                inside,
		"SELECT temp FROM sensors UNION ALL SELECT 1":                           inside,
		"SELECT count(*) FROM rooms WHERE weight IN (SELECT temp FROM sensors)": inside,
	} {
		v := h.Subscribe(sql, "1", 0).Event().Value
		if why == "" && v.Bound != 1 || why != "" && !math.IsInf(v.Bound, 1) || !strings.Contains(v.Unbounded, why) {
			t.Errorf("%s has the bound %g, and says %q; want %q", sql, v.Bound, v.Unbounded, why)
		}
	}
	if compiled, why := h.Subscribe("SELECT count(*) FROM sensors", "", 0).Route(); !compiled {
		t.Errorf("a watch that uses no reading is not compiled: %s", why)
	}
}

func TestReadingHasNoBoundUnderAnotherName(t *testing.T) {
	dbtest.Parallel(t)
	h := openSensors(t)
	for _, sql := range []string{
		"SELECT temp AS t, t.exp() FROM sensors",
		"SELECT temp AS t, alias.t * 100 FROM sensors",
		"SELECT id, temp AS t FROM sensors WHERE t.abs() > 5",
		"SELECT id, temp AS t FROM sensors ORDER BY alias.t + 1 LIMIT 1",
		"SELECT sum(s.to_json().json_extract('te' || 'mp')::DOUBLE) FROM sensors s",
	} {
		if v := h.Subscribe(sql, "1", 0).Event().Value; !math.IsInf(v.Bound, 1) {
			t.Errorf("%s has the bound %g", sql, v.Bound)
		}
	}
}

func TestBoundFollowsTheTolerances(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (k BIGINT PRIMARY KEY, v DOUBLE)", "INSERT INTO t VALUES (1, 10)")
	s := h.Subscribe("SELECT sum(v) FROM t WHERE k > $1", "3", 0, schema.IntValue(0))
	want := func(rows string, bound float64) {
		t.Helper()
		v := s.Want(rows)
		if v.Bound != bound {
			t.Fatalf("%s has the bound %g, want %g %s", rows, v.Bound, bound, v.Unbounded)
		}
	}
	want("[[10]]", 3)
	h.Run(schema.AddToleranceSQL("t"), `INSERT INTO t VALUES (1, 10, '{"v": 2}')`)
	s.WantQuiet() // 10 is still within 3 of the truth
	h.Run(`INSERT INTO t VALUES (1, 11.5, '{"v": 2}')`)
	want("[[11.5]]", 5)
	h.Run(`INSERT INTO t VALUES (1, 14, '{"v": 2}')`)
	s.WantQuiet()
	h.Run(`INSERT INTO t SELECT k, 0, '{"v": 2}' FROM range(2, 11) r(k)`)
	want("[[14]]", 23)

	h.Reopen()
	s = h.Subscribe("SELECT sum(v) FROM t", "", 0)
	want("[[14]]", 20)
	h.Run("ALTER TABLE t RENAME v TO w")
	s = h.Subscribe("SELECT sum(w) FROM t", "", 0)
	want("[[14]]", math.Inf(1))
	h.Run("UPDATE t SET _tolerance = NULL")
	want("[[14]]", 0)
}
