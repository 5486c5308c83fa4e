package pgfunc

import (
	"cmp"
	"errors"
	"strconv"
	"strings"
)

// jsonType is json or jsonb. An argument of either may be any valid JSON.
type jsonType string

func init() {
	for _, t := range []jsonType{"json", "jsonb"} {
		named := strings.NewReplacer("JSON", string(t)).Replace
		fn2(named("->(JSON, text) JSON"), jsonGetter(t, t.member, t.asJSON))
		fn2(named("->>(JSON, text) text"), jsonGetter(t, t.member, t.asText))
		fn2(named("->(JSON, int4) JSON"), jsonGetter(t, t.element, t.asJSON))
		fn2(named("->>(JSON, int4) text"), jsonGetter(t, t.element, t.asText))
		fn2(named("#>(JSON, text[]) JSON"), t.pathGetter(t.asJSON))
		fn2(named("#>>(JSON, text[]) text"), t.pathGetter(t.asText))
		fn2(named("JSON_extract_path(JSON, text[]) JSON"), t.pathGetter(t.asJSON))
		fn2(named("JSON_extract_path_text(JSON, text[]) text"), t.pathGetter(t.asText))

		fn1(named("JSON_typeof(JSON) text"), func(doc string) (string, error) {
			return jsonTypeName(strings.TrimSpace(doc)), nil
		})
		fn1(named("JSON_array_length(JSON) int4"), func(doc string) (int64, error) {
			doc = strings.TrimSpace(doc)
			return jsonLength(doc), needJSON("array", doc)
		})
		fn1(named("JSON_array_elements(JSON) setof JSON"), t.lister("array", t.asJSON, t == "json"))
		fn1(named("JSON_array_elements_text(JSON) setof text"), t.lister("array", t.asText, false))
		fn1(named("JSON_object_keys(JSON) setof text"), t.lister("object", nil, false))
		// These two are not PostgreSQL's. With the keys they make json_each and its like.
		fn1(named("_object_values(JSON) setof JSON"), t.lister("object", t.asJSON, false))
		fn1(named("_object_values_text(JSON) setof text"), t.lister("object", t.asText, false))
	}
}

// check fails for json that has a bad escape anywhere, as PostgreSQL does when it reads the strings.
func (t jsonType) check(doc string) (err error) {
	if t == "json" && strings.Contains(doc, `\u`) {
		_, err = unescapeJSON(doc)
	}
	return err
}

func (t jsonType) asJSON(value string) (string, error) {
	if t == "json" {
		return value, nil
	}
	return canonical(value)
}

func (t jsonType) asText(value string) (string, error) {
	switch value[0] {
	case '"':
		return unquoteJSON(value)
	case 'n':
		return "", errNull
	}
	return t.asJSON(value)
}

// jsonGetter takes a function that finds a value as it is written, or else nothing.
func jsonGetter[K any](
	t jsonType, find func(string, K) string, spell func(string) (string, error),
) func(string, K) (string, error) {
	return func(doc string, where K) (string, error) {
		if err := t.check(doc); err != nil {
			return "", err
		}
		if value := find(strings.TrimSpace(doc), where); value != "" {
			return spell(value)
		}
		return "", errNull
	}
}

func (t jsonType) pathGetter(spell func(string) (string, error)) func(string, []Value) (string, error) {
	get := jsonGetter(t, t.follow, spell)
	return func(doc string, path []Value) (string, error) {
		value, err := get(doc, path)
		if t == "jsonb" {
			return value, err
		}
		// PostgreSQL counts back from the end of the first array at that depth, which may be off the path.
		for i, step := range path {
			index, _ := pathIndex(step.Text)
			if i > 0 && index < 0 && strings.Count(doc, "[") > 1 {
				return "", Errorf(notSupported,
					"a path in json may have a negative index only at its start: cast it to jsonb")
			}
		}
		if len(path) == 0 && err == nil && value == strings.TrimSpace(doc) && value[0] != '{' && value[0] != '[' {
			value = strings.TrimRight(doc, whiteSpace) // a scalar by itself keeps the space before it
		}
		return value, err
	}
}

func isKey(quoted, key string) bool {
	if len(quoted) < len(key)+2 {
		return false
	}
	text, err := unquoteJSON(quoted)
	return err == nil && text == key
}

func (jsonType) member(doc, key string) (last string) {
	if doc[0] == '{' {
		for quoted, value := range jsonItems(doc) {
			if isKey(quoted, key) {
				last = value
			}
		}
	}
	return last
}

func (t jsonType) element(doc string, index int64) string {
	if doc[0] != '[' {
		if t == "jsonb" && doc[0] != '{' && (index == 0 || index == -1) { // to jsonb a scalar is an array of one
			return doc
		}
		return ""
	}
	if index < 0 {
		index += jsonLength(doc)
	}
	for _, value := range jsonItems(doc) {
		if index--; index == -1 {
			return value
		}
	}
	return ""
}

func pathIndex(step string) (int64, bool) {
	index, err := strconv.ParseInt(strings.TrimLeft(step, whiteSpace), 10, 32)
	return index, err == nil
}

// follow looks under each of json's repeated keys, and under only the last of jsonb's.
func (t jsonType) follow(doc string, path []Value) (found string) {
	switch {
	case len(path) == 0 || doc == "":
		return doc
	case path[0].Null:
	case doc[0] == '[':
		if index, ok := pathIndex(path[0].Text); ok {
			return t.follow(t.element(doc, index), path[1:])
		}
	case t == "jsonb":
		return t.follow(t.member(doc, path[0].Text), path[1:])
	case doc[0] == '{':
		for quoted, value := range jsonItems(doc) {
			if isKey(quoted, path[0].Text) {
				found = cmp.Or(t.follow(value, path[1:]), found)
			}
		}
	}
	return found
}

func needJSON(typeName, doc string) error {
	if got := jsonTypeName(doc); got != typeName {
		return Errorf(badParameter, "the function needs a JSON %s, and was given a JSON %s", typeName, got)
	}
	return nil
}

// lister lists the values in a container, or the keys if spell is nil.
func (t jsonType) lister(
	container string, spell func(string) (string, error), unchecked bool,
) func(string) ([]Value, error) {
	return func(doc string) (list []Value, err error) {
		doc = strings.TrimSpace(doc)
		if t == "jsonb" && container == "object" {
			doc, err = canonical(doc)
		} else if !unchecked {
			err = t.check(doc)
		}
		if err != nil {
			return nil, err
		}
		if err := needJSON(container, doc); err != nil {
			return nil, err
		}
		size := 0
		for key, value := range jsonItems(doc) {
			if spell == nil {
				value, err = unquoteJSON(key)
			} else {
				value, err = spell(value)
			}
			if err != nil && !errors.Is(err, errNull) {
				return nil, err
			}
			if size += jsonNodeBytes + len(value); size > MaxResultBytes {
				return nil, errTooLarge
			}
			list = append(list, Value{Text: value, Null: err != nil})
		}
		return list, nil
	}
}
