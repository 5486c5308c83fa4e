package scan

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want %q", err, want)
	}
}

func TestGlobsThatWouldMisleadAreRefused(t *testing.T) {
	for glob, want := range map[string]string{
		"a[": "is not a glob", "": "is not a glob", "/data/tmp": "is absolute", "**/*.o": "needs no **",
	} {
		_, err := New(Options{Root: ".", Index: "index", Exclude: []string{glob}})
		wantError(t, err, want)
	}
}

func TestTextIsDecoded(t *testing.T) {
	for content, want := range map[string]string{
		"\xe9\r\n\t\x1b[0m":      "é\r\n\t\x1b[0m",
		"\xef\xbb\xbfé":          "é",
		"\x80 caf\xe9":           "€ café",
		"\xff\xfea\x00\xe9\x00":  "aé",
		"\xfe\xff\x00a\x00\xe9":  "aé",
		"\xff\xfe\x00\x00a\x00":  "binary",
		"\x89PNG\r\n\x1a\n\x00":  "binary",
		"PK\x03\x04 and letters": "binary",
	} {
		got, ok := decodeText([]byte(content), "windows-1252")
		if !ok {
			got = []byte("binary")
		}
		if string(got) != want {
			t.Errorf("%q: got %q, want %q", content, got, want)
		}
	}
}

func TestTheWaitFitsTheFileSystem(t *testing.T) {
	const ms = time.Millisecond
	now := time.Unix(1e9, 0).Add(500 * ms)
	for age, want := range map[time.Duration]time.Duration{
		5 * ms: 15 * ms, 21 * ms: 0, // fine
		500 * ms: 1520 * ms, 2500 * ms: 0, // whole seconds
		-3000 * ms: 20 * ms, -time.Hour: 0, // ahead
	} {
		if got := untilNextTick(now.Add(-age), now); got != want {
			t.Errorf("at the age of %s: got %s, want %s", age, got, want)
		}
	}
}

func TestATimeThatTheServerWouldRefuseIsNull(t *testing.T) {
	for year, want := range map[int]string{0: "null", 9999: `"9999-01-01T00:00:00Z"`, 10000: "null"} {
		if got := microsOf(time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)).appendJSON(nil); string(got) != want {
			t.Errorf("year %d: got %s, want %s", year, got, want)
		}
	}
}

func TestAHashDoesNotVouchForAnotherInode(t *testing.T) {
	held := entry{row: row{path: "/a", sum: digest{1}}, inode: 7}
	if !held.vouchesFor(entry{inode: 7}) || held.vouchesFor(entry{inode: 8}) {
		t.Error("the inode makes no difference")
	}
}

func TestAnyDamageToTheIndexIsFound(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	x := index{path: filepath.Join(t.TempDir(), "index")}
	written := entry{row{"/a", stamp{1, -2, noTime}, "ann", digest{4}, true}, 5, true}
	w, err := x.rewrite()
	must(err)
	must(w.write(written))
	must(w.commit())
	whole, err := os.ReadFile(x.path)
	must(err)

	read := func(content []byte) (entry, error) {
		must(os.WriteFile(x.path, content, 0o600))
		r, err := x.open()
		must(err)
		defer r.close()
		return r.read()
	}
	got, err := read(whole)
	if got != written || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
	for i := range whole {
		flipped := slices.Clone(whole)
		flipped[i]++
		for _, damaged := range [][]byte{flipped, whole[:i], make([]byte, i)} {
			_, err := read(damaged)
			wantError(t, err, "is damaged")
		}
	}
}
