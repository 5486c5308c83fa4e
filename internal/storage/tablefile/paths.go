package tablefile

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/zeebo/xxh3"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Path names a place in the documents of a JSON column: the column's number, and a tab before each key.
type Path string

// PathTo returns "", which no file has, unless all the keys are plain.
func PathTo(column int, keys []string) Path {
	if slices.ContainsFunc(keys, func(key string) bool { return !isPlain(key) }) {
		return ""
	}
	return Path(strconv.Itoa(column) + "\t" + strings.Join(keys, "\t"))
}

// isPlain reports whether a key is written as it is in JSON, and is no index or pattern to any dialect.
func isPlain(key string) bool {
	return key != "" && len(key) <= maxKeyBytes && utf8.ValidString(key) &&
		!strings.ContainsAny(key[:1], " +-$/0123456789") &&
		!strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r == '"' || r == '\\' || r == '*' })
}

// Column returns the name of the column in which a file has the path's values.
// Files that are read together must not have two types under one name.
func (p Path) Column(k Kind) string {
	return fmt.Sprintf("_path_%016x_%s", xxh3.HashString(string(p)), strings.ToLower(k.Type().String()))
}

// Kind says what all the values of a path in a file are, other than null.
type Kind string

// The text of any value but a Number is the same in every dialect, and can be had from its column.
const (
	Booleans Kind = "b"
	// Int32s and Int64s are written with no point and no exponent.
	Int32s Kind = "i"
	Int64s Kind = "l"
	// Numbers are kept as the nearest doubles.
	Numbers Kind = "n"
	// Texts are strings, and the text of any booleans and integers among them.
	Texts Kind = "t"
)

// Type is that of the kind's column.
func (k Kind) Type() schema.Type {
	switch k {
	case Booleans:
		return schema.Boolean
	case Int32s, Int64s:
		return schema.BigInt
	case Numbers:
		return schema.Double
	}
	return schema.Text
}

// with returns the narrowest kind that covers two, or "" if there is none.
func (k Kind) with(other Kind) Kind {
	isInteger := func(k Kind) bool { return k == Int32s || k == Int64s }
	switch {
	case k == other:
		return k
	case k == "" || other == "":
		return ""
	case isInteger(k) && isInteger(other):
		return Int64s
	case k != Numbers && other != Numbers:
		return Texts
	case isInteger(k) || isInteger(other):
		return Numbers
	}
	return ""
}

const (
	// The paths are chosen from some of a file's first rows, once there are so many or they are so large.
	sampledDocuments                        = 1024
	enoughDocuments, enoughDocumentBytes    = 4 * sampledDocuments, 2 << 20
	tooFewDocuments                         = 64
	maxPaths, maxKeyBytes, maxMeanTextBytes = 32, 128, 128
	// A path is frequent if one document in so many has it.
	frequent = 20
)

// pathWriter stores the frequent paths of a JSON column as columns of their own.
type pathWriter struct {
	column int
	// early has the documents that come before the choice, and is nil after it.
	early *schema.Vector
	extractor
	chosen []*member
}

func newPathWriters(t *schema.Table) (writers []*pathWriter) {
	for i, c := range t.Visible() {
		if c.Type == schema.JSON {
			writers = append(writers, &pathWriter{column: i, early: &schema.Vector{Type: schema.JSON}})
		}
	}
	return writers
}

func (p *pathWriter) add(w *Writer, documents *schema.Vector, from, to int) {
	if p.early != nil {
		p.early.AppendRange(documents, from, to)
		if p.early.Len() >= enoughDocuments || p.early.Size() >= enoughDocumentBytes {
			p.choose(w)
		}
		return
	}
	for ; from < to && len(p.chosen) > 0; from += readRows {
		rows := min(readRows, to-from)
		for i := range rows {
			p.extract(documents.Bytes(from+i), i)
		}
		for _, m := range p.chosen {
			m.padTo(rows)
			w.columns[m.column].add(&m.values, 0, rows)
			m.values.Reset()
		}
	}
}

// choose adds the columns, unless it has done so. That must be before the first row group ends.
func (p *pathWriter) choose(w *Writer) {
	early := p.early
	p.early = nil
	if early == nil || early.Len() < tooFewDocuments {
		return
	}
	survey, sampled := extractor{room: maxMembers}, 0
	for i := 0; i < early.Len(); i += 1 + early.Len()/sampledDocuments {
		survey.extract(early.Bytes(i), 0)
		sampled++
	}
	found := slices.DeleteFunc(survey.members, func(m *member) bool {
		return m.kind == "" || m.count*frequent < sampled || m.bytes > m.count*maxMeanTextBytes ||
			w.table.Find(PathTo(p.column, m.keys).Column(m.kind)) != schema.None
	})
	slices.SortStableFunc(found, func(a, b *member) int { return cmp.Compare(b.count, a.count) })
	for _, sample := range found[:min(len(found), maxPaths)] {
		m := p.member(sample.keys)
		m.kind, m.values.Type = sample.kind, sample.kind.Type()
		m.column = w.addColumn(PathTo(p.column, m.keys).Column(m.kind), m.values.Type)
		p.chosen = append(p.chosen, m)
	}
	p.add(w, early, 0, early.Len())
}

// describe lists the paths whose columns have turned out to hold every value.
func (p *pathWriter) describe(t *Traits) {
	for _, m := range p.chosen {
		if m.kind == "" {
			continue
		}
		if t.Paths == nil {
			t.Paths = map[Path]Kind{}
		}
		t.Paths[PathTo(p.column, m.keys)] = m.kind
	}
}
