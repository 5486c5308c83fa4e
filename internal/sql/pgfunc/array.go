package pgfunc

import (
	"strings"

	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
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
	texts, ok := sqltext.ArrayItems(text)
	if !ok {
		return nil, invalidInput(badText, "array of one dimension", text)
	}
	for _, item := range texts {
		if item == nil {
			items = append(items, Value{Null: true})
		} else {
			items = append(items, Value{Text: *item})
		}
	}
	return items, nil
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
