package db_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

func TestStepsOfManyTablesShareAPlan(t *testing.T) {
	dbtest.Parallel(t)
	const tables = 40
	h := open(t, db.Options{Store: storage.Options{Paused: true}})
	var parts, selects []string
	for i := range tables {
		h.Run(fmt.Sprintf("CREATE TABLE t%d (host TEXT, n BIGINT) WITH (source = 'host')", i))
		parts = append(parts, fmt.Sprint("t", i), fmt.Sprintf("host,n\nm1,%d\n", i))
		selects = append(selects, fmt.Sprint("FROM t", i))
	}
	h.Send(db.UploadOptions{}, parts...)
	flush, queued := schedule.Flush(manifest.Authority, h.Seq()), 0
	h.Must(h.Pipeline().Advance(t.Context(), func(s schedule.State) []schedule.Step {
		steps := flush(s)
		if len(s.Running) > s.Workers {
			t.Errorf("%d steps run on %d workers", len(s.Running), s.Workers)
		}
		if len(steps) > 0 && steps[len(steps)-1].Queued {
			queued++
		}
		return steps
	}))
	if queued == 0 {
		t.Error("no step was queued")
	}
	h.WantRows("SELECT count(*) FROM hitherto.storage WHERE stage = 'authority' AND table_name LIKE 't%'", "[40]")
	h.WantRows("SELECT count(*), sum(n)::BIGINT FROM ("+strings.Join(selects, " UNION ALL ")+")", "[40,780]")
}
