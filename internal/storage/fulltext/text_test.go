package fulltext

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/testutil/disktest"
)

// build indexes texts, of which a nil one is NULL, and ends a segment wherever cut says.
func build(t *testing.T, texts [][]byte, cut func() bool) *Index {
	var b Builder
	var segments []Segment
	file := []byte("other data")
	for row, text := range texts {
		if text != nil {
			b.Add(uint32(row), text)
		}
		if row < len(texts)-1 && !cut() {
			continue
		}
		if data, segment := b.Finish(); len(data) > 0 {
			segment.Offset = int64(len(file))
			file, segments = append(append(file, data...), "a gap"...), append(segments, segment)
		}
	}
	index, _, err := Open(bytes.NewReader(file), int64(len(texts)), segments)
	if err != nil {
		t.Fatal(err)
	}
	return index
}

func never() bool { return false }

// matching returns the rows that match, having seen the index and the matcher agree.
func matching(t *testing.T, index *Index, texts [][]byte, q *Query) (rows []int64) {
	t.Helper()
	matcher := q.Matcher()
	for row, text := range texts {
		if text != nil && matcher.Matches(text) {
			rows = append(rows, int64(row))
		}
	}
	found, err := index.Search(q)
	if err != nil || !slices.Equal(slices.Collect(found.All()), rows) {
		t.Fatalf("%q: the index finds %v (%v), and the matcher %v", q, slices.Collect(found.All()), err, rows)
	}
	return rows
}

func TestWhatMatches(t *testing.T) {
	for _, c := range []struct {
		text    string
		yes, no []string
	}{
		{"Disk sda1: READ error, sector 12.",
			[]string{
				"disk", "DISK sector", `disk AND "read error"`, "sd*", `"read err"*`, `"read err*"`, "read-error",
				"net OR disk", "NOT net", "net OR disk 12", "disk NOT (net OR ssd)", "NOT NOT disk",
			},
			[]string{
				"dis", "sda", `"error read"`, `"disk read"`, "disk net", "disk NOT error", "(net OR disk) 13",
				"disk or net", `disk "AND" read`, `"rea* error"`,
			}},
		{
			"ÉCOLE Straße ΟΔΟΣ Ｆｕｌｌ ﬁn", []string{
				"école", "e\u0301cole", "STRASSE", "οδος", "οδοσ", "full", "fin", "éc*",
			}, []string{"ecole", "cole"},
		},
		{"磁盘读取错误 on node_7", []string{"读取", "错误 node", `"node 7"`, "node_7"}, []string{"取读", "磁读", "node_8"}},
		{"サーバー1のｶﾞｽ", []string{"サーバー", "ガス"}, []string{"カス"}},
		{"a a a b", []string{`"a a b"`, `"a a a b"`}, []string{`"a a a a"`, `"b a"`}},
		{"", []string{"NOT a"}, []string{"a"}},
		{"bad\xffbyte\x00nul", []string{`"bad byte nul"`}, []string{"badbyte"}},
	} {
		texts := [][]byte{nil, []byte(c.text)}
		index := build(t, texts, never)
		for _, search := range slices.Concat(c.yes, c.no) {
			q, err := Parse(search)
			if err != nil {
				t.Fatal(err)
			}
			if got := matching(t, index, texts, q) != nil; got != slices.Contains(c.yes, search) {
				t.Errorf("matches(%q, %q) is %t", c.text, search, got)
			}
		}
	}
}

func TestBadSearchesAreExplained(t *testing.T) {
	for search, want := range map[string]string{
		"": "ends where a word is needed", "a AND": "ends where a word is needed", "OR a": "needed before OR",
		"()":   "needed before )",
		`"a b`: "quote is never closed", "(a": "bracket is never closed", "a)": "was not opened",
		"*": "no letter or digit", "a && b": "no letter or digit", "a -b": "write NOT", "*a": "can only end a word",
		"a*b":                      "can only end a word",
		strings.Repeat("(", 1<<20): "nested more than", strings.Repeat("NOT ", 1<<20): "nested more than",
		strings.Repeat("a ", 1<<20): "more than 256 words", strings.Repeat("a-", 65): "phrase of more than 64",
	} {
		_, err := Parse(search)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q gave %v, want %q", search, err, want)
		}
	}
}

// randomSearch comes with a plain test of a text, whose words each have a space on both sides.
func randomSearch(r *rand.Rand, word func() string, depth int) (search string, holds func(text string) bool) {
	if depth == 0 || r.IntN(3) == 0 {
		phrase := word()
		for r.IntN(2) == 0 {
			phrase += " " + word()
		}
		if r.IntN(3) == 0 {
			return `"` + phrase + `"*`, func(text string) bool { return strings.Contains(text, " "+phrase) }
		}
		return `"` + phrase + `"`, func(text string) bool { return strings.Contains(text, " "+phrase+" ") }
	}
	a, left := randomSearch(r, word, depth-1)
	b, right := randomSearch(r, word, depth-1)
	switch r.IntN(3) {
	case 0:
		return "NOT " + a, func(text string) bool { return !left(text) }
	case 1:
		return "(" + a + " OR " + b + ")", func(text string) bool { return left(text) || right(text) }
	}
	return "(" + a + " " + b + ")", func(text string) bool { return left(text) && right(text) }
}

func TestSearchesAgreeWithSubstrings(t *testing.T) {
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 0))
		word := func() string {
			return []string{"w", "é", "longprefix"}[r.IntN(3)] + fmt.Sprint(r.IntN(1+r.IntN(1<<(seed%10))))
		}
		texts := make([][]byte, 1+r.IntN(400))
		for row := range texts {
			for range r.IntN(40) {
				texts[row] = append(append(texts[row], ' '), word()...)
			}
			if r.IntN(10) > 0 {
				texts[row] = append(texts[row], ' ')
			} else {
				texts[row] = nil
			}
		}
		index := build(t, texts, func() bool { return r.IntN(100) == 0 })
		for range 100 {
			search, holds := randomSearch(r, word, 3)
			q, err := Parse(search)
			if err != nil {
				t.Fatal(err)
			}
			var want []int64
			for row, text := range texts {
				if text != nil && holds(string(text)) {
					want = append(want, int64(row))
				}
			}
			if got := matching(t, index, texts, q); !slices.Equal(got, want) {
				t.Fatalf("seed %d, %s\n got %v\nwant %v", seed, search, got, want)
			}
		}
	}
}

func FuzzSearch(f *testing.F) {
	f.Add("Disk error\nÉCOLE 读取\n\nread e\u0301", `(disk OR "école 读") NOT rea*`)
	f.Fuzz(func(t *testing.T, lines, search string) {
		if q, err := Parse(search); err == nil {
			texts := bytes.Split([]byte(lines), []byte("\n"))
			matching(t, build(t, texts, never), texts, q)
		}
	})
}

// The file's checksum covers an index. One that is damaged all the same may find other rows, but only the file's.
func FuzzDamagedIndex(f *testing.F) {
	const rows = 100
	var b Builder
	for row := range uint32(rows) {
		b.Add(row, fmt.Append(nil, "line", row, " of kind", row%7))
	}
	sound, segment := b.Finish()
	for at := 0; at < len(sound); at += 41 {
		f.Add(uint16(at), []byte{0x80, 0xff, 0xff, 0xff, 0x07}, segment.Directory)
	}
	f.Add(uint16(0), []byte{}, int64(-1))
	f.Add(uint16(0), []byte{}, int64(1<<30))
	q, err := Parse(`"of kind3" OR line1* NOT line11 OR "line2 o*"`)
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, at uint16, flips []byte, directory int64) {
		defer disktest.LimitAllocation(t)()
		damaged := bytes.NewReader(disktest.Damage(sound, int(at), flips, 0))
		index, _, err := Open(damaged, rows, []Segment{{Size: segment.Size, Directory: directory}})
		if err != nil {
			return
		}
		found, err := index.Search(q)
		list := slices.Collect(found.All())
		if err == nil && len(list) > 0 && slices.Max(list) >= rows {
			t.Errorf("it found %v", list)
		}
	})
}
