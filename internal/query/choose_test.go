package query_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

const createCounters = "CREATE TABLE counters (k BIGINT PRIMARY KEY, v BIGINT, name TEXT)"

// openStaged has a folded upload that makes the sum 1000, and then a sorted one each minute that adds 1000.
func openStaged(t *testing.T, minutes int) *harness {
	h := open(t, db.Options{}, createCounters)
	for n := range minutes + 1 {
		h.Run(fmt.Sprintf("INSERT INTO counters SELECT range, %d, 'a' FROM range(1000)", n+1))
		if h.Flush(manifest.Sorted); n == 0 {
			h.Flush(manifest.Authority)
		}
		h.SetClock(h.Now().Add(time.Minute))
	}
	return h
}

func TestTargetNeverCostsTheBound(t *testing.T) {
	dbtest.Parallel(t)
	h := openStaged(t, 5)
	for _, c := range []struct {
		staleness, target time.Duration
		want              string
	}{
		{query.AnyStaleness, time.Hour, "[6000]"},
		{query.AnyStaleness, time.Nanosecond, "[1000]"},
		{150 * time.Second, time.Nanosecond, "[4000]"},
		{0, time.Nanosecond, "[6000]"},
	} {
		a, err := h.Try(query.Request{
			SQL: "SELECT sum(v)::BIGINT FROM counters", MaxStaleness: c.staleness, TargetLatency: c.target,
		})
		if h.Must(err); a.Rows[0] != c.want {
			t.Errorf("%+v got %s", c, a.Rows[0])
		}
	}
}

func TestQueriesThatGiveWayAnswerAlike(t *testing.T) {
	dbtest.Parallel(t)
	h := openStaged(t, 2)
	const heavy = "SELECT sum(v * range)::BIGINT FROM counters, range(%d)"
	for range 3 { // once its model has learned that it is long
		h.WantRows(fmt.Sprintf(heavy, 30_000), "[1349955000000]")
		h.Refuse(strings.Replace(fmt.Sprintf(heavy, 30_000), "::BIGINT", "::INTEGER", 1), refusal.BadSQL,
			"out of range")
	}
}

func TestQueryOfVeryManyFiles(t *testing.T) {
	dbtest.Parallel(t)
	files := 1200
	if testing.Short() {
		files = 100
	}
	h := open(t, db.Options{}, createCounters)
	for n := range files {
		h.Send(db.UploadOptions{}, "counters", fmt.Sprintf("k,v\n0,%d\n%d,1", n, n+1))
		h.Flush(manifest.Sorted)
	}
	for range 2 {
		h.WantRows("SELECT count(*), sum(v)::BIGINT FROM counters", fmt.Sprintf("[%d,%d]", files+1, 2*files-1))
		h.Flush(manifest.Authority)
	}
}
