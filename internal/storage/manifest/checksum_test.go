package manifest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// filled returns a catalog that has had a change of each kind, and its manifest.
func filled(t *testing.T, path string) (*Catalog, *Manifest) {
	c, err := Open(t.Context(), path)
	must(t, err)
	var tables []*schema.Table
	for id := range schema.TableID(3) {
		table, err := statement.ParseTable(fmt.Sprintf("CREATE TABLE t%d (k BIGINT)", id), id+1, schema.Seq(id+1))
		must(t, err)
		tables = append(tables, table)
	}
	run := func(table schema.TableID, after, through schema.Seq) Run {
		f := tablefile.File{Name: fmt.Sprint("t", table, "_", after, through), Rows: 7, Bytes: 900, Checksum: 1 << 31}
		return Run{Table: table, After: after, Through: through, Stage: Sorted, Files: []tablefile.File{f}}
	}
	m := &Manifest{}
	for _, change := range []Change{
		{Sorted: 5, Tables: schema.NewTables(tables...), Add: []Run{run(1, 0, 5), run(2, 0, 5), run(3, 0, 5)}},
		{Sorted: 9, Tables: schema.NewTables(tables[:2]...), Add: []Run{run(1, 5, 9)}, Gaps: []Gap{{6, 8}}},
		{Remove: []Run{run(1, 0, 5), run(1, 5, 9)}, Add: []Run{run(1, 0, 9)}},
	} {
		must(t, errors.Join(c.Commit(t.Context(), m, change), c.MarkClosed(t.Context(), change.Sorted+1)))
		m, _, err = c.Load(t.Context())
		must(t, err)
	}
	return c, m
}

func TestFlippedBitGivesNoOtherManifest(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "catalog")
	c, want := filled(t, path)
	must(t, errors.Join(c.Vacuum(t.Context()), c.Close()))
	sound, err := os.ReadFile(path)
	must(t, err)
	var used []int // most of a page is zeros, which nothing reads
	for at := range sound {
		if sound[at] != 0 {
			used = append(used, at)
		}
	}
	r, byChecksum := rand.New(rand.NewPCG(1, 0)), 0
	for range 120 {
		at, damaged := used[r.IntN(len(used))], slices.Clone(sound)
		damaged[at] ^= 1 << r.IntN(8)
		must(t, os.WriteFile(path, damaged, 0o600))
		got, closedAt, problems := Check(t.Context(), path)
		if got != nil && (!reflect.DeepEqual(got, want) || closedAt != 1) || got == nil && problems == nil {
			t.Fatalf("a flip at byte %d gave %+v, closed at %d, with %v", at, got, closedAt, problems)
		}
		if problems == nil { // then it must also work
			c, err := Open(t.Context(), path)
			must(t, err)
			must(t, c.Commit(t.Context(), got, Change{Sorted: 10, Tables: got.Tables, Remove: got.Runs[1]}))
			_, _, err = c.Load(t.Context())
			must(t, errors.Join(err, c.SaveLearned(t.Context(), map[string]string{"a": "b"}), c.Close()))
		}
		if errors.Is(errors.Join(problems...), errChecksum) {
			byChecksum++
		}
	}
	if byChecksum == 0 {
		t.Error("no flip was one that only the checksum finds")
	}
}

func TestFlippedBitInItsLogUndoesNoCommit(t *testing.T) {
	path, killed := filepath.Join(t.TempDir(), "catalog"), filepath.Join(t.TempDir(), "catalog")
	c, want := filled(t, path)
	must(t, errors.Join(copyFile(path, killed), copyFile(path+LogSuffix, killed+LogSuffix), c.Close()))
	log, err := os.ReadFile(killed + LogSuffix)
	must(t, err)
	for at := 20; at < len(log); at += len(log) / 8 {
		log[at] ^= 1
		must(t, os.WriteFile(killed+LogSuffix, log, 0o600))
		log[at] ^= 1
		got, _, problems := Check(t.Context(), killed)
		if !reflect.DeepEqual(got, want) || problems != nil {
			t.Fatalf("a flip at byte %d gave %+v, with %v", at, got, problems)
		}
	}
}

func TestCommitMakesNoDamageGood(t *testing.T) {
	for _, harm := range []string{
		"UPDATE progress SET sorted = 8", "UPDATE progress SET closed_at = 0", "UPDATE tables SET version = 4",
		"UPDATE runs SET level = 1", "DELETE FROM files WHERE table_id = 2", "DELETE FROM gaps",
	} {
		c, m := filled(t, filepath.Join(t.TempDir(), "catalog"))
		_, err := c.db.ExecContext(t.Context(), harm)
		must(t, err)
		change := Change{Sorted: 10, Tables: m.Tables, Remove: m.Runs[1], Add: m.Runs[1]}
		must(t, errors.Join(c.Commit(t.Context(), m, change), c.MarkClosed(t.Context(), 10)))
		if _, _, err := c.Load(t.Context()); !errors.Is(err, errChecksum) {
			t.Errorf("after %s it gave %v", harm, err)
		}
		must(t, c.Close())
	}
}
