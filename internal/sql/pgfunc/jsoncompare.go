package pgfunc

import (
	"cmp"
	"slices"
	"strings"
)

func init() {
	fn2("@>(jsonb, jsonb) bool", jsonbContains)
	fn2("<@(jsonb, jsonb) bool", func(part, whole string) (bool, error) { return jsonbContains(whole, part) })
	fn2("?(jsonb, text) bool", func(doc, key string) (bool, error) { return jsonbHas(doc, key), nil })
	fn2("?|(jsonb, text[]) bool", func(doc string, keys []Value) (bool, error) {
		return slices.ContainsFunc(keys, func(key Value) bool { return !key.Null && jsonbHas(doc, key.Text) }), nil
	})
	fn2("?&(jsonb, text[]) bool", func(doc string, keys []Value) (bool, error) {
		return !slices.ContainsFunc(keys, func(key Value) bool { return !key.Null && !jsonbHas(doc, key.Text) }), nil
	})
	// This is not PostgreSQL's. The keys compare by their bytes as the values do.
	fn1("_sort_key(jsonb) text", func(doc string) (string, error) {
		n, err := parseJSONB(doc)
		if n.kind == jsonArray && len(n.items) == 0 { // by itself it comes before every scalar
			return "", err
		}
		return string(n.appendSortKey(make([]byte, 0, 128))), err
	})
}

// jsonbHas looks for a key of an object, a string in an array, or a string by itself.
func jsonbHas(doc, key string) bool {
	doc = strings.TrimSpace(doc)
	if doc[0] != '{' && doc[0] != '[' {
		return doc[0] == '"' && isKey(doc, key)
	}
	for quoted, value := range jsonItems(doc) {
		name := cmp.Or(quoted, value)
		if name[0] == '"' && isKey(name, key) {
			return true
		}
	}
	return false
}

func jsonbContains(wholeDoc, partDoc string) (bool, error) {
	whole, errWhole := parseJSONB(wholeDoc)
	part, errPart := parseJSONB(partDoc)
	if whole.kind == jsonArray && part.kind < jsonArray { // only at the top
		part = part.asArray()
	}
	return whole.contains(&part), cmp.Or(errWhole, errPart)
}

func (n *jsonNode) contains(part *jsonNode) bool {
	switch {
	case n.kind != part.kind:
		return false
	case n.kind == jsonNumber:
		return withoutTrailingZeros(n.text) == withoutTrailingZeros(part.text)
	}
	for i := range part.items {
		item, candidates := &part.items[i], n.items
		if n.kind == jsonObject {
			at, found := n.find(item.key)
			if !found {
				return false
			}
			candidates = n.items[at : at+1]
		}
		for len(candidates) > 0 && !candidates[0].contains(item) {
			candidates = candidates[1:]
		}
		if len(candidates) == 0 {
			return false
		}
	}
	return n.text == part.text
}

func withoutTrailingZeros(number string) string {
	if !strings.Contains(number, ".") {
		return number
	}
	return strings.TrimSuffix(strings.TrimRight(number, "0"), ".")
}

// appendSortKey writes a key that is the start of no other. Containers compare first by how many items they have.
func (n *jsonNode) appendSortKey(dst []byte) []byte {
	switch dst = append(dst, 'a'+byte(n.kind)); n.kind {
	case jsonString:
		return appendStringKey(dst, n.text)
	case jsonNumber:
		return appendNumberKey(dst, n.text)
	case jsonArray, jsonObject:
		dst = appendPadded(dst, int64(len(n.items)), 7)
		for i := range n.items {
			if n.kind == jsonObject {
				dst = appendStringKey(dst, n.items[i].key)
			}
			dst = n.items[i].appendSortKey(dst)
		}
		return dst
	}
	return append(dst, n.text...)
}

// appendStringKey ends with the byte 1, and so escapes that with the byte 2.
func appendStringKey(dst []byte, text string) []byte {
	for _, c := range []byte(text) {
		if c <= 2 {
			dst = append(dst, 2)
		}
		dst = append(dst, c)
	}
	return append(dst, 1)
}

// appendNumberKey writes the sign, how many digits are before the point, and the digits.
// Those of a negative number are reversed in order.
func appendNumberKey(dst []byte, number string) []byte {
	number, negative := strings.CutPrefix(withoutTrailingZeros(number), "-")
	whole, fraction, _ := strings.Cut(number, ".")
	start := len(dst)
	dst = append(append(appendPadded(append(dst, '9'), int64(len(whole)), 6), whole...), fraction...)
	dst = append(dst, '0'-1)
	for i := start; negative && i < len(dst); i++ {
		dst[i] = '0' + '9' - dst[i]
	}
	return dst
}
