package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
	"github.com/hitherto-db/hitherto/internal/testutil/disktest"
)

var table = schema.NewTable("t", schema.Column{Name: "text", Type: schema.Text},
	schema.Column{Name: "number", Type: schema.Double})

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// appendGroup commits an upload for each text. A text that starts with "large" gets a spooled body.
func appendGroup(l *Log, first schema.Seq, texts ...string) (err error) {
	var entries []Entry
	for i, text := range texts {
		body, rows := l.NewBody(), schema.NewBatch(table)
		defer func() { err = errors.Join(err, body.Close()) }()
		if strings.HasPrefix(text, "large") {
			rows.Append([]schema.Value{schema.TextValue(strings.Repeat(" ", spoolBytes)), {}}, false)
			body.AddInMemory(1, rows)
			rows.Reset()
		}
		rows.Append([]schema.Value{schema.TextValue(text), schema.FloatValue(0.5)}, false)
		if err := body.Add(1, rows); err != nil {
			return err
		}
		entries = append(entries, Entry{
			Upload: &Upload{Seq: first + schema.Seq(i), Acknowledged: time.Now()}, Body: body,
		})
	}
	return l.Append(entries)
}

// reopen returns the last text of each upload in the directory.
func reopen(t testing.TB, dir string, sorted schema.Seq) (*Log, []string, error) {
	l, found, err := Open(disk.OS{}, dir, sorted, 0)
	if err != nil {
		return nil, nil, err
	}
	t.Cleanup(func() { must(t, l.Close()) })
	var texts []string
	for _, u := range found.Uploads {
		rows := schema.NewBatch(table)
		for _, c := range u.Chunks {
			must(t, new(Reader).Read(rows, u, c))
		}
		texts = append(texts, rows.Column(0).At(rows.Len()-1).String())
	}
	return l, texts, nil
}

func wantTexts(t testing.TB, dir string, sorted schema.Seq, want ...string) *Log {
	t.Helper()
	l, got, err := reopen(t, dir, sorted)
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("recovered %q, %v; want %q", got, err, want)
	}
	return l
}

// twoFrames returns a segment with the groups (a) and (b, c), and where the first ends.
func twoFrames(t testing.TB) (segment []byte, firstEnd int) {
	l := wantTexts(t, t.TempDir(), 0)
	must(t, appendGroup(l, 1, "a"))
	firstEnd = int(l.last().size)
	must(t, appendGroup(l, 2, "b", "c"))
	segment, err := os.ReadFile(l.last().path)
	must(t, err)
	return segment, firstEnd
}

func dirWith(t testing.TB, segment []byte) string {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, segmentName(1)), segment, 0o600))
	return dir
}

func TestTornTailIsCutOff(t *testing.T) {
	segment, firstEnd := twoFrames(t)
	for size := range len(segment) {
		tails := [][]byte{segment[:size]}
		var want []string
		if size >= firstEnd {
			// A disk may also keep a later part of the last write, and not an earlier one.
			holed := bytes.Clone(segment)
			holed[size] ^= 0xff
			tails, want = append(tails, holed, slices.Concat(segment[:firstEnd], make([]byte, size))), []string{"a"}
		}
		for _, torn := range tails {
			dir := dirWith(t, torn)
			must(t, appendGroup(wantTexts(t, dir, 0, want...), schema.Seq(len(want)+1), "next"))
			wantTexts(t, dir, 0, append(want, "next")...)
		}
	}
}

func TestDamageIsRefusedAndKept(t *testing.T) {
	segment, firstEnd := twoFrames(t)
	for at := range firstEnd {
		damaged := bytes.Clone(segment)
		damaged[at] ^= 0x10
		dir := dirWith(t, damaged)
		_, texts, err := reopen(t, dir, 0)
		if err == nil || !strings.Contains(err.Error(), segmentName(1)) {
			t.Fatalf("damage at byte %d gave %q, %v", at, texts, err)
		}
		if kept, _ := os.ReadFile(filepath.Join(dir, segmentName(1))); !bytes.Equal(kept, damaged) {
			t.Fatalf("damage at byte %d made recovery change the file", at)
		}
	}
}

func TestRefusals(t *testing.T) {
	segment, _ := twoFrames(t)
	refused := func(dir string, acknowledged schema.Seq, want string) {
		t.Helper()
		_, _, err := Open(disk.OS{}, dir, 0, acknowledged)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	refused(dirWith(t, segment[:len(segment)-1]), 3, "ends at upload 1, but 3 was acknowledged")
	refused(dirWith(t, slices.Concat(segment[:8], []byte{7}, segment[9:])), 0, "format version 7 is unknown")

	dir := t.TempDir()
	must(t, appendGroup(wantTexts(t, dir, 4), 5, "e"))
	refused(dir, 0, "uploads from 1 up to this segment are missing")
}

func TestSegmentOfVersion1IsReadButNotWrittenTo(t *testing.T) {
	segment, _ := twoFrames(t)
	binary.LittleEndian.PutUint32(segment[8:], 1)
	binary.LittleEndian.PutUint32(segment[16:], crc32.Checksum(segment[:16], castagnoli))
	// the second is empty, once its torn frame is cut off
	for _, size := range []int{len(segment), segmentHeaderSize + 1} {
		dir := dirWith(t, segment[:size])
		l, texts, err := reopen(t, dir, 0)
		must(t, err)
		must(t, appendGroup(l, schema.Seq(len(texts)+1), "new"))
		written, err := os.ReadFile(l.last().path)
		if err != nil || written[8] != segmentVersion || (len(texts) == 0) != (size < len(segment)) {
			t.Errorf("after %q it wrote to a segment of version %d: %v", texts, written[8], err)
		}
		wantTexts(t, dir, 0, append(texts, "new")...)
	}
}

func TestTrim(t *testing.T) {
	dir := t.TempDir()
	l := wantTexts(t, dir, 0)
	must(t, errors.Join(appendGroup(l, 1, "a"), appendGroup(l, 2, "large b", "c"), appendGroup(l, 4, "d"),
		l.Trim(3, 0)))
	if names, _ := (disk.OS{}).List(dir); !slices.Equal(names, []string{segmentName(2)}) {
		t.Errorf("kept %v", names)
	}
	wantTexts(t, dir, 1, "large b", "c", "d")
	must(t, errors.Join(l.Trim(4, 0), appendGroup(l, 5, "e")))
	wantTexts(t, dir, 4, "e")
}

func TestFailedAppendLeavesNothing(t *testing.T) {
	for failAt, reached := int64(1), true; reached; failAt++ {
		t.Run(fmt.Sprint(failAt), func(t *testing.T) {
			dir, fs := t.TempDir(), &disktest.FS{}
			l, _, err := Open(fs, dir, 0, 0)
			must(t, err)
			fs.FailAt(failAt)
			var acknowledged []string
			for _, group := range [][]string{{"a"}, {"large b", "c"}, {"large d"}, {"e", "f"}} {
				if err := appendGroup(l, schema.Seq(len(acknowledged)+1), group...); err == nil {
					acknowledged = append(acknowledged, group...)
				} else if !errors.Is(err, disktest.ErrInjected) {
					t.Fatal(err)
				}
			}
			if reached = fs.FailAt(0); reached == (len(acknowledged) == 6) {
				t.Errorf("a fault happened: %v; acknowledged: %q", reached, acknowledged)
			}
			must(t, l.Close())
			wantTexts(t, dir, 0, acknowledged...)
		})
	}
}
