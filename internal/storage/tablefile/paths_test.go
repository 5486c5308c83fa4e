package tablefile

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/schema"
)

func writeDocuments(t *testing.T, rows int, document func(i int) string) sample {
	s := sample{Dir: openDir(t, t.TempDir()), table: parse(t, "k BIGINT PRIMARY KEY, words TEXT, j JSON")}
	s.rows = schema.NewBatch(s.table)
	for i := range rows {
		j := schema.Value{Type: schema.JSON, Bytes: []byte(document(i))}
		s.rows.Append([]schema.Value{schema.IntValue(int64(i)), {}, j}, false)
	}
	s.store(t)
	return s
}

func TestFrequentPathsAreThoseThatKeepTheirKind(t *testing.T) {
	t.Parallel()
	const rows = rowGroupRows + 9
	s := writeDocuments(t, rows, func(i int) string {
		switch i {
		case rows - 1:
			return `{"grows":5000000000,"changes":"x","twice":1,"twice":2,"o":[{"up":1}]}`
		case 0:
			return `{"rare":1,"mixed":"x","fraction":0.5,"long":"` + strings.Repeat("x", 1<<18) + `"}`
		}
		return fmt.Sprintf(`{"n":%d,"grows":1,"changes":1,"twice":1,"mixed":1,"fraction":1,"long":"",`+
			`"list":[1],"7":1,"o":{"up":true}}`, i)
	})
	want := map[Path]Kind{
		"2\tn": Int32s, "2\tgrows": Int64s, "2\tmixed": Texts, "2\tfraction": Numbers, "2\to\tup": Booleans,
	}
	if !maps.Equal(s.file.Traits.Paths, want) {
		t.Errorf("it has the paths %q", s.file.Traits.Paths)
	}
	all, err := s.scan()
	must(t, err)
	s.want(t, all, 0, rows)
}

func TestPathsAreBounded(t *testing.T) {
	s := writeDocuments(t, 100, func(i int) string {
		document := []byte(`{"k":1`)
		for key := range 2 * maxMembers {
			document = fmt.Appendf(document, `,"k%d":%d`, key, i)
		}
		return string(document) + "}"
	})
	if len(s.file.Traits.Paths) != maxPaths {
		t.Errorf("it has %d paths", len(s.file.Traits.Paths))
	}
}

// No upload stores such documents.
func TestNoPathIsTakenFromWhatIsNotCompactJSON(t *testing.T) {
	const usual = `{"o":{"a":"\"}"},"b":[{}]}`
	odd := []string{" " + usual, `{"o": {"a":"x"}}`, `{"o":{ "a":"x"}}`, `{"o":{"a" :"x"}}`, `{"o":{"a":"x" }}`}
	for end := 1; end < len(usual); end++ {
		odd = append(odd, usual[:end])
	}
	for _, document := range odd {
		x := extractor{room: maxMembers}
		x.extract([]byte(usual), 0)
		m := x.member([]string{"o", "a"})
		before := m.kind
		x.extract([]byte(document), 0)
		if before != Texts || m.kind != "" {
			t.Errorf("%s changes the kind from %q to %q", document, before, m.kind)
		}
	}
}
