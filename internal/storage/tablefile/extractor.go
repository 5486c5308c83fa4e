package tablefile

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"strconv"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// These bound what a survey learns.
const maxMembers, maxDepth = 1024, 8

// extractor finds the values of many paths in one pass over a document, which is valid JSON with no spaces.
//
// A path loses its kind at any value on which DuckDB and PostgreSQL disagree, or that its column cannot hold.
type extractor struct {
	root    member
	members []*member
	// room is how many more members it may learn. Only a survey has any.
	room int

	document []byte
	// serial counts the documents, and row is that of this one in the members' values.
	serial, row int
}

// member is a key under its parent's.
type member struct {
	// key is the last of the keys.
	key      string
	keys     []string
	children []*member
	// next is the child to try first, since documents mostly keep to one order.
	next int
	// seen is the serial of the last document that had it.
	seen int

	// count and bytes measure its values. Their kind is "" if there is none, unless count is 0.
	count, bytes int
	kind         Kind
	// values has no type unless they are stored, in that column of the file.
	values schema.Vector
	column int
}

// member returns that of a path, which it adds if need be.
func (x *extractor) member(keys []string) *member {
	m := &x.root
	for _, key := range keys {
		parent := m
		if m = parent.child([]byte(key)); m == nil {
			m = x.addChild(parent, key)
		}
	}
	return m
}

func (x *extractor) addChild(parent *member, key string) *member {
	m := &member{key: key, keys: append(slices.Clip(parent.keys), key)}
	parent.children, x.members = append(parent.children, m), append(x.members, m)
	return m
}

func (m *member) child(key []byte) *member {
	i := m.next
	if i == len(m.children) || m.children[i].key != string(key) {
		if i = slices.IndexFunc(m.children, func(child *member) bool { return child.key == string(key) }); i < 0 {
			return nil
		}
	}
	m.next = i + 1
	return m.children[i]
}

// spoil gives up a path and all below it.
func (m *member) spoil() {
	m.kind, m.count = "", m.count+1
	for _, child := range m.children {
		child.spoil()
	}
}

func (m *member) padTo(rows int) {
	for m.values.Len() < rows {
		m.values.Append(schema.Value{})
	}
}

// extract takes an empty document for NULL.
func (x *extractor) extract(document []byte, row int) {
	if len(document) == 0 {
		return
	}
	x.document, x.row = document, row
	x.serial++
	// PostgreSQL refuses to look into a document with a NUL.
	if x.value(&x.root, 0) != len(document) || bytes.Contains(document, []byte(`\u0000`)) {
		x.root.spoil()
	}
}

// value reads that of a member. Like those below, it takes where a thing starts and returns where it ends,
// which is past the document's end if that is not as expected.
func (x *extractor) value(m *member, at int) int {
	if x.at(at) <= ' ' {
		return len(x.document) + 1
	} else if x.at(at) == '{' {
		m.kind, m.count = "", m.count+1
		return x.object(m, at)
	}
	end := x.skip(at)
	if end <= len(x.document) {
		x.take(m, x.document[at:end])
	}
	return end
}

func (x *extractor) at(i int) byte {
	if i < len(x.document) {
		return x.document[i]
	}
	return 0
}

func (x *extractor) object(parent *member, at int) int {
	if x.at(at+1) == '}' {
		return at + 2
	}
	for x.at(at+1) == '"' {
		colon := x.skipString(at + 1)
		if x.at(colon) != ':' {
			break
		}
		if m := x.find(parent, x.document[at+1:colon]); m == nil {
			at = x.skip(colon + 1)
		} else {
			if m.seen == x.serial { // DuckDB takes the first of two, and PostgreSQL the last
				m.spoil()
			}
			m.seen = x.serial
			at = x.value(m, colon+1)
		}
		if x.at(at) == '}' {
			return at + 1
		} else if x.at(at) != ',' {
			break
		}
	}
	return len(x.document) + 1
}

// find returns nil for a key that is of no interest.
func (x *extractor) find(parent *member, quoted []byte) *member {
	key := unquote(quoted)
	m := parent.child(key)
	if m == nil && x.room > 0 && len(parent.keys) < maxDepth && isPlain(string(key)) {
		x.room--
		return x.addChild(parent, string(key))
	}
	return m
}

func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	var text string
	_ = json.Unmarshal(quoted, &text) // it is valid
	return []byte(text)
}

func (x *extractor) skipString(at int) int {
	for at++; at < len(x.document) && x.document[at] != '"'; at++ {
		if x.document[at] == '\\' {
			at++
		}
	}
	return at + 1
}

// skip passes over any value.
func (x *extractor) skip(at int) int {
	for depth := 0; at < len(x.document); at++ {
		switch c := x.document[at]; {
		case c == '"':
			at = x.skipString(at) - 1
		case c == '{' || c == '[':
			depth++
		case depth == 0 && (c == ',' || c == '}'):
			return at
		case c == '}' || c == ']':
			depth--
		}
	}
	return at
}

// take notes a value that is no object, and stores it if its path is chosen.
func (x *extractor) take(m *member, text []byte) {
	if string(text) == "null" {
		return
	}
	kind, value := scalar(text)
	if m.count == 0 && m.values.Type == schema.Null {
		m.kind = kind
	}
	m.kind, m.count, m.bytes = m.kind.with(kind), m.count+1, m.bytes+len(text)
	switch {
	case m.values.Type == schema.Null:
		return
	case m.kind == "" || m.kind.Type() != m.values.Type:
		m.kind = ""
		return
	case m.kind == Texts && kind != Texts:
		value = schema.Value{Type: schema.Text, Bytes: text}
	case m.kind == Numbers && kind != Numbers:
		value = schema.FloatValue(float64(value.Word))
	}
	m.padTo(x.row)
	m.values.Append(value)
}

// scalar has no kind for an array, or for a number that the dialects read differently.
func scalar(text []byte) (Kind, schema.Value) {
	switch {
	case len(text) >= 2 && text[0] == '"' && text[len(text)-1] == '"':
		return Texts, schema.Value{Type: schema.Text, Bytes: unquote(text)}
	case string(text) == "true" || string(text) == "false":
		return Booleans, schema.BoolValue(text[0] == 't')
	case len(text) == 0 || text[0] == '[' || string(text) == "-0":
	case !slices.ContainsFunc(text, func(c byte) bool { return c == '.' || c|' ' == 'e' }):
		n, err := strconv.ParseInt(string(text), 10, 64)
		if err == nil && n == int64(int32(n)) {
			return Int32s, schema.IntValue(n)
		} else if err == nil {
			return Int64s, schema.IntValue(n)
		}
	default:
		// PostgreSQL refuses what is too small to tell from zero.
		const tiny = 1e-300
		f, err := strconv.ParseFloat(string(text), 64)
		if err == nil && (math.Abs(f) > tiny || len(bytes.Trim(text, "-0.")) == 0) {
			return Numbers, schema.FloatValue(f)
		}
	}
	return "", schema.Value{}
}
