package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestDirectoryOpensOnlyAsWhatItIs(t *testing.T) {
	for kind, want := range map[Kind]string{
		Data: "database of its own", Cache: "is the cache", Restoring: "restore into it has not finished",
	} {
		path := t.TempDir()
		d, err := Open(path, kind, nil)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := Open(path, kind, nil); !errors.Is(err, ErrInUse) {
			t.Errorf("a second Open gave %v", err)
		}
		if err := d.Close(); err != nil {
			t.Fatal(err)
		}
		for _, other := range []Kind{Data, Cache, Restoring} {
			d, err := Open(path, other, nil)
			if err == nil {
				err = d.Close()
			}
			if other == kind && err != nil || other != kind && !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("a %s directory, opened as %s, gave %v", kind, other, err)
			}
		}
	}
}

func TestNamesOfAnotherAreLeftAlone(t *testing.T) {
	for _, name := range []string{FormatFile, CatalogFile, LogDir, TablesDir, ScratchDir} {
		path := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(path, []byte("another's"), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := Open(filepath.Dir(path), Data, nil)
		kept, _ := os.ReadFile(path)
		if !strings.Contains(fmt.Sprint(err), "Hitherto") || string(kept) != "another's" {
			t.Errorf("with a %s it gave %v, and left %q", name, err, kept)
		}
	}
}
