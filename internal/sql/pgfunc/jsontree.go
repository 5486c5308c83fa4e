package pgfunc

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// jsonKind is in the order of jsonb.
type jsonKind byte

const (
	jsonNull jsonKind = iota
	jsonString
	jsonNumber
	jsonBool
	jsonArray
	jsonObject
)

// jsonNode is a value taken apart.
type jsonNode struct {
	kind jsonKind
	// key is its name in an object. text is a string's content, or the spelling of another scalar.
	key, text string
	items     []jsonNode
}

const (
	maxJSONDepth = 1000
	// jsonNodeBytes is what a node takes.
	jsonNodeBytes = 64
)

var errJSONDepth = Errorf("54001", "a JSON value is nested more than %d deep", maxJSONDepth)

type jsonParser struct {
	reader
	// asWritten keeps numbers, the order of keys and repeated keys, as json does and jsonb does not.
	asWritten bool
	size      int
}

// parseJSONB takes any valid JSON.
func parseJSONB(doc string) (jsonNode, error) { return (&jsonParser{reader: reader{doc}}).node(0) }

func (p *jsonParser) node(depth int) (n jsonNode, err error) {
	p.while(isJSONGap)
	if p.peek() == '{' || p.peek() == '[' {
		return p.container(depth + 1)
	}
	switch n.text = p.jsonValue(); {
	case n.text == "null":
	case n.text == "true" || n.text == "false":
		n.kind = jsonBool
	case strings.HasPrefix(n.text, `"`):
		n.kind = jsonString
		n.text, err = unquoteJSON(n.text)
	default:
		if n.kind = jsonNumber; !p.asWritten {
			n.text, err = plainNumber(n.text)
		}
	}
	if p.size += jsonNodeBytes + len(n.text); p.size > 2*MaxResultBytes {
		err = errTooLarge
	}
	return n, err
}

func (p *jsonParser) container(depth int) (jsonNode, error) {
	n := jsonNode{kind: jsonArray}
	if p.next(1) == "{" {
		n.kind = jsonObject
	}
	if p.size += jsonNodeBytes; p.size > 2*MaxResultBytes {
		return n, errTooLarge
	}
	if depth > maxJSONDepth {
		return n, errJSONDepth
	}
	for p.while(isJSONGap); !p.take('}') && !p.take(']'); p.while(isJSONGap) {
		key, errKey := "", error(nil)
		if n.kind == jsonObject {
			key, errKey = unquoteJSON(p.jsonValue())
		}
		item, err := p.node(depth)
		if err = cmp.Or(errKey, err); err != nil {
			return n, err
		}
		item.key = key
		n.items = append(n.items, item)
	}
	if n.kind == jsonObject && !p.asWritten {
		n.sortKeys()
	}
	return n, nil
}

func compareKeys(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b)) }

// sortKeys keeps the last of those that have the same key.
func (n *jsonNode) sortKeys() {
	slices.SortStableFunc(n.items, func(a, b jsonNode) int { return compareKeys(b.key, a.key) })
	slices.Reverse(n.items)
	n.items = slices.CompactFunc(n.items, func(a, b jsonNode) bool { return a.key == b.key })
}

// find gives the place of a key in a sorted object, or the place that it would have.
func (n *jsonNode) find(key string) (int, bool) {
	return slices.BinarySearchFunc(n.items, key, func(item jsonNode, key string) int {
		return compareKeys(item.key, key)
	})
}

// plainNumber spells a JSON number as numeric does: with no exponent, and with all its decimal places.
func plainNumber(number string) (string, error) {
	const maxWholeDigits, maxPlaces = 131072, 16383
	r := reader{number}
	sign, whole := r.while(func(c byte) bool { return c == '-' }), r.while(isDigit)
	r.take('.')
	fraction, exponent := r.while(isDigit), int64(0)
	switch {
	case whole == "":
		return "", errNotJSON
	case r.rest != "":
		exponent, _ = strconv.ParseInt(r.rest[1:], 10, 32)
	case (sign == "" || whole != "0") && len(number) < maxPlaces:
		return number, nil
	}
	digits, places := strings.TrimLeft(whole+fraction, "0"), len(fraction)-int(exponent)
	if places > maxPlaces || len(digits)-places > maxWholeDigits {
		return "", Errorf(numberOutOfRange, "value overflows numeric format")
	}
	if digits == "" {
		sign, digits, places = "", "0", max(0, places)
	}
	if places <= 0 {
		return sign + digits + strings.Repeat("0", -places), nil
	}
	digits = strings.Repeat("0", max(0, places+1-len(digits))) + digits
	return sign + digits[:len(digits)-places] + "." + digits[len(digits)-places:], nil
}

// jsonStyle is what goes between the parts of a container.
type jsonStyle struct{ comma, colon, indent string }

var (
	jsonbStyle   = jsonStyle{", ", ": ", ""}
	compactStyle = jsonStyle{",", ":", ""}
	prettyStyle  = jsonStyle{",", ": ", "    "}
)

func (n *jsonNode) jsonb() string { return jsonbStyle.text(n) }

func (s *jsonStyle) text(n *jsonNode) string {
	if n.kind < jsonArray && n.kind != jsonString {
		return n.text
	}
	return string(s.append(make([]byte, 0, 128), n, 0))
}

// append stops soon after the text is too large to be a result.
func (s *jsonStyle) append(dst []byte, n *jsonNode, depth int) []byte {
	brackets := "[]"
	switch {
	case n.kind == jsonString:
		return appendJSONString(dst, n.text)
	case n.kind < jsonArray:
		return append(dst, n.text...)
	case n.kind == jsonObject:
		brackets = "{}"
	}
	dst = append(dst, brackets[0])
	for i := 0; i < len(n.items) && len(dst) <= MaxResultBytes; i++ {
		if i > 0 {
			dst = append(dst, s.comma...)
		}
		if dst = s.newLine(dst, depth+1); n.kind == jsonObject {
			dst = append(appendJSONString(dst, n.items[i].key), s.colon...)
		}
		dst = s.append(dst, &n.items[i], depth+1)
	}
	return append(s.newLine(dst, depth), brackets[1])
}

func (s *jsonStyle) newLine(dst []byte, depth int) []byte {
	if s.indent == "" {
		return dst
	}
	return append(append(dst, '\n'), strings.Repeat(s.indent, depth)...)
}

// canonical spells any valid JSON as jsonb does.
func canonical(doc string) (string, error) {
	n, err := parseJSONB(doc)
	if err != nil {
		return "", err
	}
	return n.jsonb(), nil
}
