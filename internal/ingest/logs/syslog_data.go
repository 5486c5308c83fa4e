package logs

import (
	"bytes"
	"slices"

	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// parameter is one in the structured data of RFC 5424. One with no name stands for its element.
type parameter struct{ id, name, value []byte }

// structuredData makes an object of each [id name="value" …]. A name may come again, and then has a list.
func (f *fields) structuredData(b []byte) (rest []byte, ok bool) {
	all := f.parameters[:0]
	for ; len(b) > 0 && b[0] == '['; b, ok = b[1:], true {
		var id []byte
		id, b = until(b[1:], " ]")
		for all = append(all, parameter{id: id}); len(b) > 0 && b[0] == ' '; {
			name, value, _ := bytes.Cut(b[1:], []byte("="))
			value, b, ok = f.quoted(value, `"\]`, `"\]`)
			if !ok || len(name) == 0 {
				return b, false
			}
			all = append(all, parameter{id, name, value})
		}
		if len(id) == 0 || len(b) == 0 || b[0] != ']' {
			return b, false
		}
	}
	f.parameters = all
	for element := range gathered(all, func(p parameter) []byte { return p.id }) {
		f.others = append(format.AppendName(f.others, element[0].id), '{')
		named := slices.DeleteFunc(element, func(p parameter) bool { return p.name == nil })
		for same := range gathered(named, func(p parameter) []byte { return p.name }) {
			f.others = appendValues(append(schema.AppendJSONString(f.others, same[0].name), ':'), same)
		}
		f.others = append(bytes.TrimSuffix(f.others, []byte(",")), '}')
	}
	return b, ok
}

// appendValues ends with a comma.
func appendValues(dst []byte, same []parameter) []byte {
	if len(same) == 1 {
		return append(schema.AppendJSONString(dst, same[0].value), ',')
	}
	dst = append(dst, '[')
	for _, p := range same {
		dst = append(schema.AppendJSONString(dst, p.value), ',')
	}
	return append(dst[:len(dst)-1], "],"...)
}

// gathered reorders a list, and yields its parameters with each key together, in the order of their first.
func gathered(list []parameter, key func(parameter) []byte) func(yield func([]parameter) bool) {
	first := map[string]int{}
	for i, p := range slices.Backward(list) {
		first[string(key(p))] = i
	}
	slices.SortStableFunc(list, func(a, b parameter) int { return first[string(key(a))] - first[string(key(b))] })
	return func(yield func([]parameter) bool) {
		for len(list) > 0 {
			n := 1
			for n < len(list) && bytes.Equal(key(list[n]), key(list[0])) {
				n++
			}
			if !yield(list[:n:n]) {
				return
			}
			list = list[n:]
		}
	}
}
