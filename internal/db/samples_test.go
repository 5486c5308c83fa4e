package db_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
)

var saveSample = flag.String("save-sample", "", "save a sample data directory here, as for a new format")

var lastBatch = db.UploadOptions{Source: "m1", Stream: "agent", Batch: 2, Interval: time.Hour}

// writeSample leaves every type, kind of table and state of a source in each stage, and in the log.
func (h *harness) writeSample() {
	h.Run(`CREATE TABLE owned (host TEXT, k BIGINT, b BOOLEAN, f DOUBLE CHECK (f > 0 OR f IS NULL),
		ts TIMESTAMPTZ, _extra JSON, PRIMARY KEY (host, k))
			WITH (source = 'host', time = 'ts', sources = 'm%', order = 'k, host')`,
		`CREATE TABLE "a log" (host TEXT, "é" TEXT NOT NULL) WITH (source = 'host')`,
		"CREATE TABLE shared (file TEXT PRIMARY KEY, host TEXT) WITH (source = 'host')",
		"CREATE TABLE dropped (k BIGINT)", "INSERT INTO dropped VALUES (1)")
	for i, stage := range []manifest.Stage{manifest.Authority, manifest.Merged, manifest.Sorted, manifest.Unsorted} {
		k := dbtest.JSON(i)
		h.Send(db.UploadOptions{Source: "m2", Quarantine: true},
			"owned", `{"k": `+k+`, "b": true, "f": "NaN", "ts": "2006-03-15T12:00:00.00000`+k+`Z", "x": [`+k+`]}`+"\n"+
				`{"k": 1`+k+`}`+"\n"+
				`{"k": `+dbtest.JSON(9+i)+`, "_op": "delete"}`+"\n"+`{"k": "bad"}`,
			"a log", "é\n"+string(stage), "shared", "file\nf")
		if i == 1 {
			h.Run("ALTER TABLE shared ADD size BIGINT", "DROP TABLE dropped")
			h.Send(db.UploadOptions{Source: "m1", Stream: "agent", Batch: 1, Interval: time.Hour})
			_, err := h.Expect(h.T.Context(), []string{"m3", "m4"})
			h.Must(err)
		}
		if stage != manifest.Unsorted {
			h.Flush(stage)
		}
	}
	h.Run("CREATE TABLE reference (k BIGINT)", "INSERT INTO reference VALUES (-9007199254740993)")
	h.Send(lastBatch, "shared", "file,size\ng,7")
	_, err := h.Retire(h.T.Context(), []string{"m4"})
	h.Must(err)
}

func (h *harness) checkSample() {
	h.WantRows("SELECT k, b, f, microsecond(ts), _extra FROM owned ORDER BY k",
		`[0,true,"NaN",0,{"x":[0]}] [1,true,"NaN",1,{"x":[1]}] [2,true,"NaN",2,{"x":[2]}] [3,true,"NaN",3,{"x":[3]}] `+
			`[13,null,null,null,null]`)
	h.WantRows(`SELECT "é" FROM "a log" ORDER BY _seq`, `["authority"] ["merged"] ["sorted"] ["unsorted"]`)
	h.WantRows("FROM shared ORDER BY 1", `["f","m2",null] ["g","m1",7]`)
	h.WantRows("FROM reference", "[-9007199254740993]")
	h.WantRows("SELECT count(*), any_value(record) FROM hitherto.rejects", `[4,"{\"k\": \"bad\"}"]`)
	h.WantRows("SELECT source, recency, state FROM hitherto.sources ORDER BY 1",
		`["m1","2006-03-15T20:41:00Z","reporting"] ["m2","2006-03-15T12:00:00.000003Z","reporting"] `+
			`["m3",null,"expected"] ["m4",null,"retired"]`)
	h.Refuse("FROM dropped", refusal.BadSQL, "no table")
	h.Refuse("INSERT INTO owned (host, k, f) VALUES ('m1', 1, -1)", refusal.BadRow, "CHECK")
	h.Refuse("INSERT INTO owned (host, k) VALUES ('x', 1)", refusal.BadRow, "may not write here")
	if !h.Send(lastBatch, "shared", "file,size\ng,7").Duplicate {
		h.T.Error("a retry was not recognised")
	}
}

// writeFullSample adds a text index, a tree, expiries, a view, a goal with its model, and tokens.
func (h *harness) writeFullSample() {
	ctx := h.T.Context()
	h.writeSample()
	h.Run("CREATE TABLE texts (path TEXT PRIMARY KEY, body TEXT) WITH (tree = 'path', text = 'body')",
		"INSERT INTO texts VALUES ('/a', 'disk full'), ('/a/b', 'read error'), ('/ab', 'error read')",
		"CREATE TABLE recent (t TIMESTAMPTZ) WITH (time = 't', retain = '1d')",
		"INSERT INTO recent VALUES ('2006-03-01'), ('2006-03-15')")
	h.Flush(manifest.Sorted)
	h.Must(h.Pipeline().Advance(ctx, schedule.ExpireOnce()))
	_, err := h.AddView(ctx, client.View{
		Name: "v", SQL: "SELECT count(*) FROM recent", Tolerance: client.Tolerance{Amount: 5},
	})
	h.Must(err)
	_, err = h.AddGoal(ctx, db.Goal{Name: "g", SQL: "FROM texts", TargetLatency: time.Second})
	h.Must(err)
	secret, err := h.CreateToken(ctx, access.Grant{Name: "root", Role: access.Admin})
	h.Must(err)
	// It lets nobody into anything but this sample.
	h.Run("CREATE TABLE secret AS SELECT '" + secret + "' AS secret")
}

func (h *harness) checkFullSample() {
	h.checkSample()
	h.WantRows(`SELECT path FROM texts WHERE matches(body, '"read error"') AND under(path, '/a')`, `["/a/b"]`)
	h.WantRows("SELECT *, (SELECT target_latency FROM hitherto.goals) FROM v", `[1,"1s"]`)
	pass, err := h.Admit(h.T.Context(), strings.Trim(h.Query("FROM secret").Rows[0], `["]`), false)
	if err != nil || pass.Name != "root" || pass.Role != access.Admin {
		h.T.Errorf("the token gave %+v, %v", pass, err)
	}
}

// TestSamplesOfEveryFormatOpen reads what earlier releases wrote, before and after this one folds it.
func TestSamplesOfEveryFormatOpen(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{})
	h.writeFullSample()
	h.checkFullSample()
	if h.Shut(); *saveSample != "" {
		h.Must(os.CopyFS(*saveSample, os.DirFS(h.Dir)))
	}
	samples, err := filepath.Glob("testdata/format*")
	if err != nil || len(samples) == 0 {
		t.Fatal("there are no samples:", err)
	}
	for _, sample := range samples {
		h.Dir = t.TempDir()
		h.Must(os.CopyFS(h.Dir, os.DirFS(sample)))
		for range 2 {
			h.Reopen()
			h.checkFullSample()
			older := "k,ts\n0,2006-03-01\n1,2006-03-01\n2,2006-03-01\n3,2006-03-01"
			backfill := db.UploadOptions{Source: "m2", Through: new(recency.Never)}
			if n := h.Send(backfill, "owned", older).Superseded; n != 4 {
				t.Errorf("%s has superseded %d older rows of 4", sample, n)
			}
			h.Flush(manifest.Authority)
		}
		h.Shut()

		h.Dir = t.TempDir()
		h.Must(os.CopyFS(h.Dir, os.DirFS(sample)))
		h.Reopen()
		h.Run("ALTER TABLE owned DROP b, ADD b BOOLEAN", "ALTER TABLE owned RENAME k TO id",
			"ALTER TABLE owned RENAME f TO k")
		h.WantRows("SELECT sum(id), count(b), min(k) FROM owned WHERE id + 1 > 0", `[19,0,"NaN"]`)
		h.Shut()
	}
}
