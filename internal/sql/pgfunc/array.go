package pgfunc

import (
	"strings"
)

func init() {
	fn1("_text_array(text) text[]", ParseArray)
	fn1("_array_text(text[]) text", func(items []Value) (string, error) { return string(AppendArray(nil, items)), nil })
	// _join_texts takes what stands for NULL in a list, since that may be NULL itself.
	fn3("_join_texts(text[], text, text[]) text",
		func(items []Value, separator string, forNull []Value) (string, error) {
			var texts []string
			for _, item := range items {
				if item.Null && len(forNull) > 0 {
					item = forNull[0]
				}
				if !item.Null {
					texts = append(texts, item.Text)
				}
			}
			if len(separator)*len(texts) > MaxResultBytes {
				return "", errTooLarge
			}
			return strings.Join(texts, separator), nil
		})
}

// ParseArray returns the items of an array such as {a,"b c",NULL}.
func ParseArray(text string) (items []Value, err error) {
	bad := invalidInput(badText, "array of one dimension", text)
	r := reader{strings.Trim(text, whiteSpace)}
	if !r.take('{') {
		return nil, bad
	}
	for r.while(isSpace); items != nil || !r.take('}'); r.while(isSpace) {
		item, ok := r.arrayItem()
		items = append(items, item)
		if ok && r.take('}') {
			break
		}
		if !ok || !r.take(',') {
			return nil, bad
		}
	}
	if r.rest != "" {
		return nil, bad
	}
	return items, nil
}

func (r *reader) arrayItem() (item Value, ok bool) {
	if !r.take('"') {
		item.Text = strings.TrimRight(r.while(func(c byte) bool { return strings.IndexByte(`{},"\`, c) < 0 }),
			whiteSpace)
		if strings.EqualFold(item.Text, "null") {
			return Value{Null: true}, true
		}
		return item, item.Text != ""
	}
	var text strings.Builder
	for r.rest != "" && r.peek() != '"' {
		r.take('\\')
		text.WriteString(r.next(min(1, len(r.rest))))
	}
	ok = r.take('"')
	r.while(isSpace)
	return Value{Text: text.String()}, ok
}

var arrayEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// AppendArray writes one whose items are texts.
func AppendArray(dst []byte, items []Value) []byte {
	dst = append(dst, '{')
	for i, item := range items {
		if i > 0 {
			dst = append(dst, ',')
		}
		switch text := item.Text; {
		case item.Null:
			dst = append(dst, "NULL"...)
		case text == "" || strings.EqualFold(text, "null") || strings.ContainsAny(text, `{},\"`+whiteSpace):
			dst = append(dst, `"`+arrayEscaper.Replace(text)+`"`...)
		default:
			dst = append(dst, text...)
		}
	}
	return append(dst, '}')
}
