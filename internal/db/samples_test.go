package db_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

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
	h.exec(`CREATE TABLE owned (host TEXT, k BIGINT, b BOOLEAN, f DOUBLE CHECK (f > 0 OR f IS NULL), ts TIMESTAMPTZ, _extra JSON, PRIMARY KEY (host, k))
			WITH (source = 'host', time = 'ts', sources = 'm%', order = 'k, host')`,
		`CREATE TABLE "a log" (host TEXT, "é" TEXT NOT NULL) WITH (source = 'host')`,
		"CREATE TABLE shared (file TEXT PRIMARY KEY, host TEXT) WITH (source = 'host')",
		"CREATE TABLE dropped (k BIGINT)", "INSERT INTO dropped VALUES (1)")
	for i, stage := range []manifest.Stage{manifest.Authority, manifest.Merged, manifest.Sorted, manifest.Unsorted} {
		k := toJSON(i)
		h.send(db.UploadOptions{Source: "m2", Quarantine: true},
			"owned", `{"k": `+k+`, "b": true, "f": "NaN", "ts": "2006-03-15T12:00:00.00000`+k+`Z", "x": [`+k+`]}`+"\n"+`{"k": 1`+k+`}`+"\n"+
				`{"k": `+toJSON(9+i)+`, "_op": "delete"}`+"\n"+`{"k": "bad"}`,
			"a log", "é\n"+string(stage), "shared", "file\nf")
		if i == 1 {
			h.exec("ALTER TABLE shared ADD size BIGINT", "DROP TABLE dropped")
			h.send(db.UploadOptions{Source: "m1", Stream: "agent", Batch: 1, Interval: time.Hour})
			_, err := h.Expect(h.t.Context(), []string{"m3", "m4"})
			h.must(err)
		}
		if stage != manifest.Unsorted {
			h.flush(stage)
		}
	}
	h.exec("CREATE TABLE reference (k BIGINT)", "INSERT INTO reference VALUES (-9007199254740993)")
	h.send(lastBatch, "shared", "file,size\ng,7")
	_, err := h.Retire(h.t.Context(), []string{"m4"})
	h.must(err)
}

func (h *harness) checkSample() {
	h.wantRows("SELECT k, b, f, microsecond(ts), _extra FROM owned ORDER BY k",
		`[0,true,"NaN",0,{"x":[0]}] [1,true,"NaN",1,{"x":[1]}] [2,true,"NaN",2,{"x":[2]}] [3,true,"NaN",3,{"x":[3]}] [13,null,null,null,null]`)
	h.wantRows(`SELECT "é" FROM "a log" ORDER BY _seq`, `["authority"] ["merged"] ["sorted"] ["unsorted"]`)
	h.wantRows("FROM shared ORDER BY 1", `["f","m2",null] ["g","m1",7]`)
	h.wantRows("FROM reference", "[-9007199254740993]")
	h.wantRows("SELECT count(*), any_value(record) FROM hitherto.rejects", `[4,"{\"k\": \"bad\"}"]`)
	h.wantRows("SELECT source, recency, state FROM hitherto.sources ORDER BY 1",
		`["m1","2006-03-15T20:41:00Z","reporting"] ["m2","2006-03-15T12:00:00.000003Z","reporting"] ["m3",null,"expected"] ["m4",null,"retired"]`)
	h.refuse("FROM dropped", refusal.BadSQL, "no table")
	h.refuse("INSERT INTO owned (host, k, f) VALUES ('m1', 1, -1)", refusal.BadRow, "CHECK")
	h.refuse("INSERT INTO owned (host, k) VALUES ('x', 1)", refusal.BadRow, "may not write here")
	if !h.send(lastBatch, "shared", "file,size\ng,7").Duplicate {
		h.t.Error("a retry was not recognised")
	}
}

// writeFullSample adds a text index, a tree, expiries, a view, a goal with its model, and tokens.
func (h *harness) writeFullSample() {
	ctx := h.t.Context()
	h.writeSample()
	h.exec("CREATE TABLE texts (path TEXT PRIMARY KEY, body TEXT) WITH (tree = 'path', text = 'body')",
		"INSERT INTO texts VALUES ('/a', 'disk full'), ('/a/b', 'read error'), ('/ab', 'error read')",
		"CREATE TABLE recent (t TIMESTAMPTZ) WITH (time = 't', retain = '1d')", "INSERT INTO recent VALUES ('2006-03-01'), ('2006-03-15')")
	h.flush(manifest.Sorted)
	h.must(h.Pipeline().Advance(ctx, schedule.ExpireOnce()))
	_, err := h.AddView(ctx, client.View{Name: "v", SQL: "SELECT count(*) FROM recent", Tolerance: client.Tolerance{Amount: 5}})
	h.must(err)
	_, err = h.AddGoal(ctx, db.Goal{Name: "g", SQL: "FROM texts", TargetLatency: time.Second})
	h.must(err)
	secret, err := h.CreateToken(ctx, access.Grant{Name: "root", Role: access.Admin})
	h.must(err)
	// It lets nobody into anything but this sample.
	h.exec("CREATE TABLE secret AS SELECT '" + secret + "' AS secret")
}

func (h *harness) checkFullSample() {
	h.checkSample()
	h.wantRows(`SELECT path FROM texts WHERE matches(body, '"read error"') AND under(path, '/a')`, `["/a/b"]`)
	h.wantRows("SELECT *, (SELECT target_latency FROM hitherto.goals) FROM v", `[1,"1s"]`)
	pass, err := h.Admit(h.t.Context(), strings.Trim(h.query("FROM secret").rows[0], `["]`), false)
	if err != nil || pass.Name != "root" || pass.Role != access.Admin {
		h.t.Errorf("the token gave %+v, %v", pass, err)
	}
}

// TestSamplesOfEveryFormatOpen reads what earlier releases wrote, before and after this one folds it.
func TestSamplesOfEveryFormatOpen(t *testing.T) {
	h := open(t, db.Options{})
	h.writeFullSample()
	h.checkFullSample()
	if h.close(); *saveSample != "" {
		h.must(os.CopyFS(*saveSample, os.DirFS(h.dir)))
	}
	samples, err := filepath.Glob("testdata/format*")
	if err != nil || len(samples) == 0 {
		t.Fatal("there are no samples:", err)
	}
	for _, sample := range samples {
		h.dir = t.TempDir()
		h.must(os.CopyFS(h.dir, os.DirFS(sample)))
		for range 2 {
			h.reopen()
			h.checkFullSample()
			h.flush(manifest.Authority)
		}
		h.close()
	}
}
