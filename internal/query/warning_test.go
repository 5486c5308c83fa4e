package query_test

import (
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
)

func TestLookupsAlertOnceTheirSourceFallsSilent(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{})
	h.Run("CREATE TABLE load (host TEXT PRIMARY KEY, n BIGINT) WITH (source = 'host')")
	for host, interval := range map[string]time.Duration{"quick": time.Second, "slow": time.Hour} {
		u, err := h.NewUpload(db.UploadOptions{Source: host, Interval: interval})
		h.Must(err)
		h.Must(u.AddRows("load", format.CSV, charset.UTF8, strings.NewReader("n\n1")))
		_, err = u.Commit(t.Context())
		h.Must(err)
		u.Close()
	}
	expect := func(host string, warning bool) {
		t.Helper()
		request := query.Request{
			SQL: "SELECT n FROM load WHERE host = $1", Params: []schema.Value{schema.TextValue(host)}, Warn: true,
		}
		request.Report.Mode = report.Off
		for i := range 2 {
			result, err := h.Exec(t.Context(), request, 0)
			h.Must(err)
			a := result.Answer
			if (a.Warning != nil) != warning || i > 0 && !a.Stats.LookedUp {
				t.Errorf("%s has the warning %+v, and %+v", host, a.Warning, a.Stats)
			}
			result.Close()
		}
	}
	expect("quick", false)
	h.SetClock(h.Now().Add(10 * time.Minute))
	expect("quick", true)
	expect("slow", false)
}
