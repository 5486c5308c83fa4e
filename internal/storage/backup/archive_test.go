package backup

import (
	"archive/tar"
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/disktest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// build returns an archive of upload 7, with whatever members add gives it.
func build(t testing.TB, add func(*Writer) error) []byte {
	t.Helper()
	var out bytes.Buffer
	w, err := NewWriter(&out, Contents{Seq: 7, Manifest: &manifest.Manifest{Tables: schema.NewTables()}})
	must(t, err)
	must(t, add(w))
	must(t, w.Finish())
	return out.Bytes()
}

func wantRefusal(t *testing.T, backup []byte, text string) {
	t.Helper()
	_, err := Verify(bytes.NewReader(backup))
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q", err, text)
	}
}

func TestEveryCutAndEveryChangedByteIsRefused(t *testing.T) {
	whole := build(t, func(w *Writer) error { return w.put("tables/t1_a.parquet", []byte("rows")) })
	c, err := Verify(bytes.NewReader(whole))
	if err != nil || c.Seq != 7 {
		t.Fatalf("got %+v, %v", c, err)
	}
	for i := range whole {
		wantRefusal(t, whole[:i], "cut off")
		changed, want := slices.Clone(whole), "the backup is damaged"
		if changed[i] ^= 0x10; i < 1024 {
			want = "backup" // there it may pass for another format, or none
		}
		if wantRefusal(t, changed, want); t.Failed() {
			t.Fatalf("at byte %d", i)
		}
	}
	wantRefusal(t, append(whole, 0), "the backup is damaged")
}

func TestWhatThisReleaseCannotReadIsNamed(t *testing.T) {
	with := func(manifest string) []byte {
		return build(t, func(w *Writer) error { return w.put(manifestMember, []byte(manifest)) })
	}
	wantRefusal(t, bytes.Replace(with("{}"), []byte("format 2"), []byte("format 9"), 1),
		`backup format version "9" is unknown: this release reads up to version 2`)
	wantRefusal(t, with(`{"Later": 1}`), `unknown field "Later"`)
	wantRefusal(t, with(`{"Runs": [{"Table": -99}]}`), "table -99, which this release does not know")
	wantRefusal(t, bytes.Repeat([]byte("a,b\n"), 1000), "it is not a Hitherto backup")
}

func TestNamesAreNeverPaths(t *testing.T) {
	for _, header := range []tar.Header{
		{Name: "../t1_a.parquet"}, {Name: "/tables/t1_a.parquet"}, {Name: "tables/../t1_a.parquet"},
		{Name: "tables/t1_a.parquet/../../x"}, {Name: "log/.."}, {Name: "catalog.sqlite"},
		{Name: "tables/t1_a.parquet", Typeflag: tar.TypeSymlink, Linkname: "x"},
	} {
		backup := build(t, func(w *Writer) error { return w.tar.WriteHeader(&header) })
		_, err := Read(bytes.NewReader(backup), func(Member) error { return errors.New("it was kept") })
		if err == nil || !strings.Contains(err.Error(), "which no backup has") {
			t.Errorf("%s gave %v", header.Name, err)
		}
	}
}

func FuzzDamagedArchive(f *testing.F) {
	whole := build(f, func(w *Writer) error {
		return errors.Join(w.put("tables/t1_a.parquet", []byte("rows")), w.put("log/00000000000000000001.log", nil))
	})
	const sizeField = 124
	for block := 0; block < len(whole); block += 512 {
		f.Add(uint16(block), []byte{1}, uint16(0))
		f.Add(uint16(block+sizeField), []byte{0xb0, 0x7f}, uint16(block))
	}
	f.Fuzz(func(t *testing.T, at uint16, flips []byte, lost uint16) {
		defer disktest.LimitAllocation(t)()
		damaged := disktest.Damage(whole, int(at), flips, int(lost))
		if _, err := Verify(bytes.NewReader(damaged)); (err == nil) != bytes.Equal(damaged, whole) {
			t.Errorf("got %v", err)
		}
	})
}

// A manifest under a checksum that is right is refused, or can be written again.
func FuzzSealedManifest(f *testing.F) {
	f.Add(`{"Seq": 2, "Sorted": 2, "Gaps": [{"Backup": 1, "Restore": 2}],
		"Tables": [{"ID": 1, "Version": 1, "Definition": "CREATE TABLE t (k BIGINT PRIMARY KEY, v TEXT)"}],
		"Runs": [{"Table": 1, "Through": 2, "Stage": "sorted", "Order": [0], "Files": [{"Name": "t1_a.parquet"}]}]}`)
	f.Add(`{"Tables": [{"ID": -1, "Definition": "CREATE TABLE t (k BIGINT)"}]}`)
	f.Add(`null`)
	f.Fuzz(func(t *testing.T, text string) {
		defer disktest.LimitAllocation(t)()
		sealed := build(t, func(w *Writer) error { return w.put(manifestMember, []byte(text)) })
		c, err := Verify(bytes.NewReader(sealed))
		if err == nil {
			_, err = c.stored().parse()
			must(t, err)
		}
	})
}
