package sqltext

import "strings"

const arraySpace = " \t\n\r\v\f"

// ArrayItems returns those of one of PostgreSQL's arrays of one dimension, such as {a,"b c",NULL}. NULL is nil.
func ArrayItems(text string) (items []*string, ok bool) {
	rest, opened := strings.CutPrefix(strings.Trim(text, arraySpace), "{")
	if !opened || strings.TrimLeft(rest, arraySpace) == "}" {
		return nil, opened
	}
	for more := true; more; rest, more = strings.CutPrefix(strings.TrimLeft(rest, arraySpace), ",") {
		var item *string
		if item, rest, ok = cutArrayItem(strings.TrimLeft(rest, arraySpace)); !ok {
			return nil, false
		}
		items = append(items, item)
	}
	return items, rest == "}"
}

func cutArrayItem(text string) (item *string, rest string, ok bool) {
	if !strings.HasPrefix(text, `"`) {
		end := max(0, strings.IndexAny(text, `{},"\`))
		word := strings.TrimRight(text[:end], arraySpace)
		if !strings.EqualFold(word, "null") {
			item = &word
		}
		return item, text[end:], word != ""
	}
	var unquoted []byte
	for i := 1; i < len(text); i++ {
		if text[i] == '"' {
			return new(string(unquoted)), text[i+1:], true
		} else if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		unquoted = append(unquoted, text[i])
	}
	return nil, "", false
}
