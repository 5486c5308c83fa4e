package relevance_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
)

func TestRecencyGivesAReportAsRows(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, dbtest.ActivityTable, dbtest.RoutingTable, "CREATE TABLE racks (host TEXT, rack BIGINT)",
		"INSERT INTO racks VALUES ('m2', 7)")
	for name, through := range map[string]string{
		"m1": "15T14:20:05", "m2": "12T17:23:00", "m3": "15T14:40:05", "a-name-of-some-length": "15T14:30:00",
	} {
		h.Send(db.UploadOptions{Source: name, Through: new(dbtest.Instant("2006-03-" + through + "Z"))})
	}
	h.addPaperRows()
	const few = "recency($$FROM activity WHERE mach_id IN ('m1', 'm9') AND _seq > 0$$)"
	h.WantRows("FROM "+few, `["m9",null,false,true] ["m1","2006-03-15T14:20:05Z",false,true]`)
	h.wantRelevant("FROM "+few+" WHERE exceptional", "m1 m9 inexact")
	h.WantRows("SELECT source, rack, racks.* FROM RECENCY('FROM activity') LEFT JOIN racks ON host = source WHERE "+
		"exceptional OR len(source) > 2 ORDER BY 1",
		`["a-name-of-some-length",null,null,null] ["m2",7,"m2",7]`)
	h.WantRows("SELECT (SELECT count(*) FROM "+few+"), (SELECT list(source) FROM recency($$"+dbtest.IdleNeighbours+
		"$$)), * FROM racks", `[2,["m1","m3"],"m2",7]`)
	h.WantRows("FROM recency('SELECT 1')", "")
	for sql, text := range map[string]string{
		"FROM recency('SELECT nope FROM activity')":  `in recency(): Binder Error: Referenced column "nope"`,
		"FROM recency('FROM nowhere')":               `no table "nowhere"`,
		"FROM recency('FROM ' || 'activity')":        "written out as a string",
		"FROM recency($$FROM recency('SELECT 1')$$)": "cannot use recency() itself",
	} {
		h.Refuse(sql, refusal.BadSQL, text)
	}
	h.Refuse("FROM recency($$FROM read_text('x')$$)", refusal.Forbidden, "not available")
	h.Refuse("FROM hitherto_rows(1)", refusal.Forbidden, "not available")
}

// TestExplainedQueriesFindTheirSources runs each recency query, as a user could.
func TestExplainedQueriesFindTheirSources(t *testing.T) {
	dbtest.Parallel(t)
	h := openShapes(t)
	e, err := h.Explain(t.Context(), query.Request{Report: dbtest.ListAll, SQL: dbtest.IdleNeighbours + `
		UNION SELECT src FROM odd, racks WHERE upper(src) <> 'M4' AND rack = 2
		UNION SELECT file FROM owners, racks WHERE rack = 3`}, 0)
	h.Must(err)
	var got []string
	for _, reason := range e.Reasons {
		var names []string
		for _, s := range reason.Sources.Sources {
			names = append(names, fmt.Sprintf("[%q]", s.Source))
		}
		rows := h.Query(reason.SQL).Rows
		if !slices.Equal(slices.Compact(slices.Sorted(slices.Values(rows))), slices.Sorted(slices.Values(names))) {
			t.Errorf("%s\ngives %v, and is said to give %v", reason.SQL, rows, names)
		}
		got = append(got, fmt.Sprint(reason.Alias, ":", reason.Sources.Count))
	}
	if want := "[r:1 a:1 odd:2 owners:0] 3 5"; fmt.Sprint(got, e.Report.Relevant(), len(e.Tables)) != want {
		t.Errorf("got %v, %d sources and %d tables, want %s", got, e.Report.Relevant(), len(e.Tables), want)
	}
	for _, sql := range []string{"DROP TABLE odd", "SELECT nope FROM odd"} {
		if _, err := h.Explain(t.Context(), query.Request{SQL: sql}, 0); err == nil {
			t.Errorf("%s was explained", sql)
		}
	}
}
