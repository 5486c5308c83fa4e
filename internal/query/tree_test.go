package query_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

func isUnder(path, root string) bool {
	root = strings.TrimRight(root, "/")
	return path == root || strings.HasPrefix(path, root+"/")
}

func TestUnder(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{},
		"CREATE TABLE files (host TEXT, path TEXT, PRIMARY KEY (host, path)) WITH (source = 'host', tree = 'PATH')",
		"INSERT INTO files SELECT 'm1', unnest(['/a', '/a/b', '/a/b/c', '/a/bc', '/a/b.txt', '/a/b0', 'a/b'])",
		"INSERT INTO files VALUES ('m2', '/a/b/d'), ('m2/rack', '/z')")
	h.WantRows("SELECT path FROM files WHERE under(path, '/a/b') ORDER BY 1", `["/a/b"] ["/a/b/c"] ["/a/b/d"]`)
	h.WantRows("SELECT count(*) FILTER (under(path, '/a/b/')), count(*) FILTER (under(path, '/')), "+
		"count(*) FILTER (under('/a/b/c', path)) FROM files", "[3,8,3]")
	h.WantRows("SELECT under(NULL, '/'), under('/a', NULL)", "[null,null]")
	a := h.Query("FROM files WHERE under(host, 'm2') AND NOT under(path, '/a')")
	if !a.Answer.Report.Exact || !slices.Equal(slices.Sorted(maps.Keys(a.Listed())), []string{"m2", "m2/rack"}) {
		t.Errorf("the report is %+v", a.Answer.Report)
	}
	h.Flush(manifest.Authority)
	h.Reopen()
	h.WantRows("SELECT path FROM files LIMIT 5", `["/a"] ["/a/b"] ["/a/b.txt"] ["/a/b/c"] ["/a/b/d"]`)
	h.Refuse("CREATE TABLE t (a TEXT PRIMARY KEY, b TEXT) WITH (tree = 'b')", refusal.BadSQL, "in the key")
	h.Refuse("CREATE TABLE t (a BIGINT) WITH (tree = 'a')", refusal.BadSQL, "must be TEXT")
}

// Subtrees are listed and counted while nodes come and go at every stage. The names sort on both sides of the slash.
func TestSubtreesAgainstAMap(t *testing.T) {
	dbtest.ForSeeds(t, func(t *testing.T, r *rand.Rand) {
		h := open(t, db.Options{Store: storage.Options{FileBytes: 256 << r.IntN(6)}},
			"CREATE TABLE files (host TEXT, path TEXT, PRIMARY KEY (host, path)) WITH (source = 'host', tree = 'path')")
		randomPath := func() (path string) {
			for range r.IntN(4) {
				path += "/" + dbtest.Pick(r, "a", "a.b", "a0", "é")
			}
			return path
		}
		files, lookups := map[[2]string]bool{}, 0
		for range 60 {
			var rows string
			for range 1 + r.IntN(40) {
				file, op := [2]string{
					randomPath(), dbtest.Pick(r, "m1", "m2"),
				}, dbtest.Pick(r, "upsert", "upsert", "delete")
				files[file], rows = op == "upsert", rows+
					dbtest.JSON(map[string]string{"path": file[0], "host": file[1], "_op": op})+"\n"
			}
			h.Send(db.UploadOptions{}, "files", rows)
			switch r.IntN(12) {
			case 0:
				h.Run(fmt.Sprintf("ALTER TABLE files SET (order = '%s')", dbtest.Pick(r, "", "", "host, path")))
			case 1, 2, 3, 4, 5:
				h.Flush(dbtest.Pick(r, manifest.Sorted, manifest.Sorted, manifest.Merged, manifest.Authority))
			}
			for range 3 {
				root, host := randomPath()+dbtest.Pick(r, "", "", "/"), dbtest.Pick(r, "", "m1")
				where := fmt.Sprintf("FROM files WHERE under(path, '%s')", root)
				if host != "" {
					where += " AND host = 'm1'"
				}
				var want []string
				for _, file := range slices.SortedFunc(maps.Keys(files), func(a, b [2]string) int {
					return slices.Compare(a[:], b[:])
				}) {
					if files[file] && isUnder(file[0], root) && strings.HasPrefix(file[1], host) {
						want = append(want, dbtest.JSON(file))
					}
				}
				h.WantRows("SELECT path, host "+where+" ORDER BY path, host", strings.Join(want, " "))
				count := h.Query("SELECT count(*) " + where)
				if count.Rows[0] != fmt.Sprintf("[%d]", len(want)) {
					t.Fatalf("%s has %s rows, want %d", where, count.Rows[0], len(want))
				}
				if count.Answer.Stats.LookedUp {
					lookups++
				}
			}
		}
		if lookups < 10 {
			t.Errorf("only %d counts came from the index", lookups)
		}
	})
}
