package manifest

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/schema"
)

func TestRefusals(t *testing.T) {
	ctx, path := t.Context(), filepath.Join(t.TempDir(), "catalog?#%.sqlite")
	c, err := Open(ctx, path)
	if err != nil {
		t.Fatal(err)
	}
	base, _, err := c.Load(ctx)
	change := Change{Sorted: 1, Tables: schema.NewTables()}
	if err := errors.Join(err, c.Commit(ctx, base, change)); err != nil {
		t.Fatal(err)
	}
	err = c.Commit(ctx, base, change)
	if err == nil || !strings.Contains(err.Error(), "does not know of") {
		t.Errorf("a second commit on one base gave %v", err)
	}
	if err := c.Close(); err != nil {
		t.Fatal(err)
	}
}

func TestOtherVersionsAreRefusedByName(t *testing.T) {
	for version, want := range map[string]string{
		"99": "is unknown", "1": "was never released", "3": "was never released",
	} {
		ctx, path := t.Context(), filepath.Join(t.TempDir(), "catalog")
		c, err := Open(ctx, path)
		if err != nil {
			t.Fatal(err)
		}
		_, err = c.db.ExecContext(ctx, "PRAGMA user_version = "+version)
		if err := errors.Join(err, c.Close()); err != nil {
			t.Fatal(err)
		}
		_, err = Open(ctx, path)
		if err == nil || !strings.Contains(err.Error(), "catalog format version "+version+" "+want) {
			t.Errorf("version %s gave %v", version, err)
		}
	}
}

// A power cut must not undo a commit, and a start must need no room for shared memory.
func TestCommitsAreSyncedToTheLogAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "catalog")
	for range 2 {
		c, err := Open(t.Context(), path)
		if err != nil {
			t.Fatal(err)
		}
		var settings string
		err = c.db.QueryRowContext(t.Context(),
			"SELECT journal_mode || ' ' || synchronous FROM pragma_journal_mode, pragma_synchronous").Scan(&settings)
		shared, _ := filepath.Glob(path + "-shm")
		err = errors.Join(err, c.Close())
		if err != nil || settings != "wal 2" || len(shared) > 0 {
			t.Errorf("the settings are %q, with %q: %v", settings, shared, err)
		}
	}
}
