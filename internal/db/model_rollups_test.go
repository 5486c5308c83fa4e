package db_test

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

const (
	modelBucket = 10 * time.Second
	modelTotals = `SELECT src, time_bucket(INTERVAL 10 SECOND, "at") AS bucket, count(*), sum(k), min(v),
		count(*) FILTER (v = 'x') FROM %s WHERE k <> 5 %s GROUP BY ALL`
)

// underRollups goes on for a while with materialized views of a table and of the log, which expires.
// They would keep their tables from being altered, and so are dropped again.
func (m *model) underRollups(name string) {
	m.statement("CREATE MATERIALIZED VIEW totals AS " + fmt.Sprintf(modelTotals, name, ""))
	sql := "CREATE MATERIALIZED VIEW lasting WITH (retain = '1y') AS " + fmt.Sprintf(modelTotals, "log", "")
	m.statement(sql)
	// expired has the rows that each expiry has taken from the log since.
	expired := map[schema.Seq][]plainRow{}
	for range 60 {
		m.SetClock(m.Now().Add(time.Duration(1+m.r.IntN(900_000)) * time.Microsecond))
		switch n := m.r.IntN(20); {
		case n < 6:
			m.uploadRows()
		case n < 9:
			dbtest.Pick(m.r, m.delete, m.update)(dbtest.Pick(m.r, name, "log"))
		case n < 10:
			m.restart()
		case n < 14:
			first := len(m.history)
			m.step()
			for seq := first; seq < len(m.history); seq++ {
				for key, row := range m.history[seq-1].tables["log"].rows {
					if m.history[seq].tables["log"].rows[key] == nil {
						expired[schema.Seq(seq)] = append(expired[schema.Seq(seq)], row)
					}
				}
			}
		default:
			m.checkRollups(name, expired)
		}
	}
	m.statement("DROP MATERIALIZED VIEW totals")
	m.statement("DROP MATERIALIZED VIEW lasting")
}

func (m *model) checkRollups(name string, expired map[schema.Seq][]plainRow) {
	// A range that starts within a bucket, and may have no whole one.
	from := m.someTime().Time()
	inRange := fmt.Sprintf(modelTotals, name, `AND "at" >= `+schema.TimeValue(from).SQL())
	sql := dbtest.Pick(m.r, "FROM totals", "FROM lasting", fmt.Sprintf(modelTotals, name, ""), inRange)
	if sql == "FROM lasting" {
		name = "log"
	}
	request := query.Request{SQL: sql, Report: dbtest.ListAll, MaxStaleness: dbtest.Pick(m.r, 0, 0, time.Hour)}
	a, err := m.Try(request)
	m.Must(err)
	w := m.checkSnapshot(request, a.Answer.Snapshot)
	rows := slices.Collect(maps.Values(w.tables[name].rows))
	for seq, gone := range expired {
		if sql == "FROM lasting" && seq <= a.Answer.Snapshot.Seq {
			rows = append(rows, gone...)
			m.seen["expired totals"]++
		}
	}
	rows = slices.DeleteFunc(rows, func(row plainRow) bool {
		at, timed := row["at"].(time.Time)
		return row["k"] == 5 || sql == inRange && (!timed || at.Before(from))
	})
	if slices.Sort(a.Rows); !slices.Equal(a.Rows, plainTotals(rows)) {
		m.T.Errorf("%s at seq %d\n got %v\nwant %v", sql, a.Answer.Snapshot.Seq, a.Rows, plainTotals(rows))
	}
	if len(a.Answer.Stats.Rollups) != 1 {
		m.T.Errorf("%s has read the rollups %v", sql, a.Answer.Stats.Rollups)
	}
	if name != "reference" && !maps.Equal(a.Listed(), w.recencies(name)) {
		m.T.Errorf("recency of %s\n got %v\nwant %v", sql, a.Listed(), w.recencies(name))
	}
}

// plainTotals is modelTotals.
func plainTotals(rows []plainRow) (totals []string) {
	groups := map[[2]any][]plainRow{}
	for _, row := range rows {
		key := [2]any{row["src"], nil}
		if at, timed := row["at"].(time.Time); timed {
			key[1] = at.Truncate(modelBucket).UTC().Format(time.RFC3339)
		}
		groups[key] = append(groups[key], row)
	}
	for key, group := range groups {
		var least any
		sum, marked := 0, 0
		for _, row := range group {
			sum += row["k"].(int)
			v, has := row["v"].(string)
			if has && (least == nil || v < least.(string)) {
				least = v
			}
			if row["v"] == "x" {
				marked++
			}
		}
		totals = append(totals, dbtest.JSON([]any{key[0], key[1], len(group), sum, least, marked}))
	}
	slices.Sort(totals)
	return totals
}
