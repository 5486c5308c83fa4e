package pgfunc

import (
	"encoding/json"
	"math"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

func init() {
	fn1("::(text) json", readJSON)
	fn1("::(text) jsonb", readJSONB)
	fn1("::(json) jsonb", canonical)
	fn1("::(jsonb) json", canonical)
	fn1("::(jsonb) text", canonical)
	fn1("::(jsonb) bool", fromJSONB(jsonBool, "boolean", ParseBool))
	fn1("::(jsonb) numeric",
		fromJSONB(jsonNumber, "numeric", func(number string) (string, error) { return number, nil }))
	fn1("::(jsonb) float8", fromJSONB(jsonNumber, floatNames[64], func(number string) (float64, error) {
		return readFloat(number, 64)
	}))

	fn1("to_json(float8) json", func(f float64) (string, error) {
		if math.IsNaN(f) || math.IsInf(f, 0) {
			return `"` + FloatText(f, 64) + `"`, nil
		}
		return FloatText(f, 64), nil
	})
	fn1("to_json(timestamp) json", func(t timestamp) (string, error) {
		text, err := timestampText(t)
		return `"` + strings.Replace(text, " ", "T", 1) + `"`, err
	})
	fn2("to_json(timestamptz) json", func(zone *time.Location, t instant) (string, error) {
		text, err := instantText(zone, t)
		if !isInfinite(t) && offsetAt(zone, t)%perHour == 0 {
			text += ":00"
		}
		return `"` + strings.Replace(text, " ", "T", 1) + `"`, err
	})
	fn1("json_object(text[]) json", func(pairs []Value) (string, error) {
		n, err := objectOf(pairs)
		return (&jsonStyle{", ", " : ", ""}).text(&n), err
	})
	fn1("jsonb_object(text[]) jsonb", func(pairs []Value) (string, error) {
		n, err := objectOf(pairs)
		n.sortKeys()
		return n.jsonb(), err
	})
}

func readJSON(text string) (string, error) {
	if !json.Valid([]byte(text)) {
		return "", Errorf(badText, "invalid input syntax for type json: %s", refusal.Excerpt(text))
	}
	return text, nil
}

func readJSONB(text string) (string, error) {
	if _, err := readJSON(text); err != nil {
		return "", err
	}
	return canonical(text)
}

func fromJSONB[T any](kind jsonKind, typeName string, read func(string) (T, error)) func(string) (T, error) {
	return func(doc string) (none T, _ error) {
		n, err := parseJSONB(doc)
		if err != nil {
			return none, err
		}
		if n.kind != kind {
			return none, Errorf(badParameter, "cannot cast jsonb %s to type %s",
				jsonTypeName(strings.TrimSpace(doc)), typeName)
		}
		return read(n.text)
	}
}

func objectOf(pairs []Value) (jsonNode, error) {
	n := jsonNode{kind: jsonObject}
	if len(pairs)%2 != 0 {
		return n, Errorf("2202E", "array must have even number of elements")
	}
	for ; len(pairs) > 0; pairs = pairs[2:] {
		item := jsonNode{kind: jsonString, key: pairs[0].Text, text: pairs[1].Text}
		if pairs[0].Null {
			return n, Errorf(nullNotAllowed, "null value not allowed for object key")
		}
		if pairs[1].Null {
			item.kind, item.text = jsonNull, "null"
		}
		n.items = append(n.items, item)
	}
	return n, nil
}
