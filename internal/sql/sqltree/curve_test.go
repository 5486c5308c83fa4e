package sqltree

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// clocksOnly is an Engine that evaluates nothing.
type clocksOnly struct{ *engine.Session }

func (clocksOnly) Constants(string, []schema.Value, schema.Type) ([]schema.Value, bool, error) {
	return nil, false, nil
}

// Each of these zones changes its clocks in its own way, near the time beside it.
var clockChanges = map[string][]string{
	"UTC":                 {"1970-01-01", "2024-02-29"},
	"America/New_York":    {"2025-03-09 07:00", "2025-11-02 06:00"},
	"America/Havana":      {"2025-03-09 05:00", "2025-11-02 05:00"},
	"America/Santiago":    {"2025-04-06 03:00", "2025-09-07 04:00"},
	"America/Asuncion":    {"2023-10-01 04:00"},
	"Australia/Lord_Howe": {"2025-04-05 15:00", "2025-10-04 15:30"},
	"Antarctica/Troll":    {"2025-03-30 01:00", "2025-10-26 01:00"},
	"Asia/Kathmandu":      {"2025-01-01"},
}

var curved = []string{
	"date_trunc('second', t)", "date_trunc('minute', t)", "date_trunc('hour', t)", "date_trunc('day', t)",
	"date_trunc('week', t)", "date_trunc('month', t)", "date_trunc('quarter', t)", "date_trunc('year', t)",
	"time_bucket('7 min', t)", "time_bucket(INTERVAL 5 HOUR, t)", "time_bucket(INTERVAL 1 DAY, t)",
	"time_bucket('3 days', t)", "time_bucket('1 week', t)", "time_bucket('1 month', t)", "time_bucket('5 months', t)",
	"time_bucket('1 hour', t, 'Asia/Kolkata')", "time_bucket('1 day', t, 'America/Havana')",
	"time_bucket('1 hour', t, TIMESTAMPTZ '2030-01-01 00:20:00Z')",
	"t + INTERVAL 90 MINUTE", "INTERVAL 1 DAY + t", "t - INTERVAL '1 day 2 hours'", "t::DATE",
	"t::TIMESTAMP", "date_trunc('day', t AT TIME ZONE <zone>)", "time_bucket('2 hours', t::TIMESTAMP + INTERVAL 1 DAY)",
	"(t AT TIME ZONE 'America/Havana')::DATE", "time_bucket('500ms', t)", "t + INTERVAL '1 day 01:30:00'",
	pgWallTrunc + "('day', " + pgWallIn + "(<zone>, t))", pgWall + "(<zone>, t)",
	"floor(epoch(t) / 900) * 900", "to_timestamp(floor(extract(epoch FROM t) / 60) * 60)",
	pgTrunc + "(<zone>, 'hour', t)", pgTrunc + "(<zone>, 'day', t)", pgTrunc + "(<zone>, 'week', t)",
	pgTruncIn + "('month', t, <zone>)", pgDate + "(<zone>, t)", pgEpochFloor + "(t, 300) * 300",
	pgFromEpoch + "((" + pgEpochFloor + "(t, 300) * 300)::DOUBLE)",
	pgBin + "(INTERVAL '0 months 1 days 0 microseconds', t, TIMESTAMPTZ '2001-01-01 05:00:00Z')",
	pgPlus + "(<zone>, t, INTERVAL 1 DAY)", pgMinus + "(<zone>, t, INTERVAL 1 HOUR)",
}

// TestCurvesHoldInTheEngine checks each against the function itself, at every ten minutes around changes of clocks.
func TestCurvesHoldInTheEngine(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	e, err := engine.Open(engine.Config{
		MemoryBytes: 1 << 28, ScratchDir: t.TempDir(), SpillBytes: 1 << 20, Macros: []string{engine.QuickTrunc},
	})
	must(err)
	t.Cleanup(e.Close)
	table := schema.NewTable("times", schema.Column{Name: "t", Type: schema.Timestamp})
	for name, changes := range clockChanges {
		z, err := e.Zone(t.Context(), name)
		must(err)
		session, err := e.SessionIn(t.Context(), z)
		must(err)
		t.Cleanup(session.Close)
		list := strings.ReplaceAll(strings.Join(curved, ", "), "<zone>", "'"+name+"'")
		serialized, err := session.Parse("SELECT " + list + " FROM times")
		must(err)
		tree, _, err := Parse(serialized, func(string) bool { return false })
		must(err)
		p := &planner{aliases: map[string]bool{}, derives: true, Environment: Environment{
			Table: func(string) *schema.Table { return table }, Clocks: z.Clocks(), Engine: clocksOnly{session},
		}}
		for i, c := range p.query(tree.root, site{}).columns {
			if c.ref == nil {
				t.Fatalf("%s has no curve", curved[i])
			}
			item := []node{maps.Clone(numberOf(tree.root.children("select_list")[i], p.typeOf(*c.ref)))}
			must(keepNames(session, item, item))
			number := item[0].text("alias")
			for _, change := range changes {
				rows, err := session.Query(fmt.Sprintf("SELECT epoch_us(t), %s FROM (SELECT '%s'::TIMESTAMP "+
					"AT TIME ZONE 'UTC' + to_minutes(10 * i) - to_microseconds(j) AS t "+
					"FROM range(-400, 400) a(i), range(2) b(j)) ORDER BY t DESC", number, change), nil)
				must(err)
				if fault := checkCurve(p, *c.ref, rows); fault != "" {
					t.Errorf("in %s, %s %s", name, curved[i], fault)
				}
				rows.Close()
			}
		}
	}
}

// checkCurve takes times and values, from the last.
func checkCurve(p *planner, column schema.Ref, rows *engine.Rows) string {
	var least func(r schema.Ref, t int64) int64
	least = func(r schema.Ref, t int64) int64 {
		if !IsDerived(r) {
			return t
		}
		d := p.Derived[r.Column-firstDerived]
		return d.Least(least(d.Of, t))
	}
	count, exact := 0, 0
	for lowest := int64(1 << 62); rows.Next(); count++ {
		t, value := rows.Int(0), rows.Int(1)
		lowest = min(lowest, value)
		earliest := value
		for r := column; IsDerived(r); r = p.Derived[r.Column-firstDerived].Of {
			earliest = p.Derived[r.Column-firstDerived].Earliest(earliest)
		}
		switch floor := least(column, t); {
		case p.skips(column, schema.Value{Type: schema.Timestamp, Word: value}):
			return fmt.Sprintf("is %d at %d, which its curve skips", value, t)
		case floor > lowest || earliest > t:
			return fmt.Sprintf("is %d at %d and %d later, but its curve has %d and %d",
				value, t, lowest, floor, earliest)
		case floor == value || value-floor < 60*second && p.typeOf(column) == wallType ||
			value-floor <= longestChange && least(column, t+hour) == floor:
			exact++
		}
	}
	if exact < count*2/3 {
		return fmt.Sprintf("is close to its curve at only %d of %d times", exact, count)
	}
	return ""
}
