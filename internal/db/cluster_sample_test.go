package db_test

import (
	"bytes"
	"errors"
	"flag"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/jackc/pgx/v5"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/storage/bucket"
	"github.com/hitherto-db/hitherto/internal/storage/cluster"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

var saveCluster = flag.String("save-cluster", "", "save a sample cluster here, as for a new format; it needs pg_dump")

// A sample is a dump of the catalog, and the store's objects.
const dumpFile, objectsDir = "catalog.sql", "store"

func samplesOfClustersOpen(t *testing.T) {
	if *saveCluster != "" {
		saveClusterSample(t)
	}
	samples, err := filepath.Glob("testdata/cluster*")
	if err != nil || len(samples) == 0 {
		t.Fatal("there are no samples:", err)
	}
	for _, sample := range samples {
		ctx, h, backend := t.Context(), &harness{&dbtest.Harness{T: t}}, dbtest.NewCluster(t)
		dump, err := os.ReadFile(filepath.Join(sample, dumpFile))
		h.Must(err)
		conn, err := pgx.Connect(ctx, backend.Catalog)
		h.Must(err)
		_, err = conn.Exec(ctx, string(dump))
		h.Must(err)
		if filepath.Base(sample) == "cluster1" {
			wantNoUpgradeBesideAnOldProcess(h, conn, backend)
		}
		h.Must(conn.Close(ctx))
		objects, err := bucket.Open(ctx, backend.Store)
		h.Must(err)
		saved := os.DirFS(filepath.Join(sample, objectsDir))
		h.Must(fs.WalkDir(saved, ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := fs.ReadFile(saved, name)
			return errors.Join(err, objects.Put(ctx, name, bytes.NewReader(content), int64(len(content))))
		}))
		objects.Close()

		h = open(t, db.Options{Backend: backend})
		for range 2 {
			h.checkFullSample()
			h.Flush(manifest.Authority)
		}
	}
}

func wantNoUpgradeBesideAnOldProcess(h *harness, conn *pgx.Conn, backend *cluster.Backend) {
	ctx := h.T.Context()
	_, err := conn.Exec(ctx, "INSERT INTO public.members (name, slots, capacity, live_until, "+
		"held_until) VALUES ('old', 1, 1, 'infinity', 'infinity')")
	h.Must(err)
	_, err = db.Open(ctx, h.T.TempDir(), db.Options{Backend: backend})
	if err == nil || !strings.Contains(err.Error(), "stop them all") {
		h.T.Fatalf("it opened with %v", err)
	}
	_, err = conn.Exec(ctx, "DELETE FROM public.members")
	h.Must(err)
}

// saveClusterSample leaves unsorted rows both in a frame and in an object.
func saveClusterSample(t *testing.T) {
	ctx, backend := t.Context(), dbtest.NewCluster(t)
	backend.InlineBytes = 60
	h := open(t, db.Options{Backend: backend})
	h.writeFullSample()
	h.Shut()
	objects, err := bucket.Open(ctx, backend.Store)
	h.Must(err)
	defer objects.Close()
	for name, err := range objects.List(ctx, "") {
		h.Must(err)
		object, err := objects.Get(ctx, name)
		h.Must(err)
		content, err := io.ReadAll(object)
		path := filepath.Join(*saveCluster, objectsDir, name)
		h.Must(errors.Join(err, object.Close(), os.MkdirAll(filepath.Dir(path), 0o750),
			os.WriteFile(path, content, 0o600)))
	}
	dump, err := exec.CommandContext(ctx, "pg_dump", "--inserts", "--no-owner", backend.Catalog).Output()
	commentsAndCommands := regexp.MustCompile(`(?m)^(--.*|\\.*|)\n`)
	h.Must(errors.Join(err,
		os.WriteFile(filepath.Join(*saveCluster, dumpFile), commentsAndCommands.ReplaceAll(dump, nil), 0o600)))
}
