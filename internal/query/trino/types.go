package trino

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// signature is a type as Trino sends it. Each argument is a number, a signature or a rowField.
type signature struct {
	Name      string `json:"rawType"`
	Arguments []struct {
		Value json.RawMessage `json:"value"`
	} `json:"arguments"`
}

type rowField struct {
	Name struct {
		Text string `json:"name"`
	} `json:"fieldName"`
	Type signature `json:"typeSignature"`
}

func arguments[T any](s signature, atLeast int) ([]T, error) {
	if len(s.Arguments) < atLeast {
		return nil, fmt.Errorf("%s lacks an argument", s.Name)
	}
	all := make([]T, len(s.Arguments))
	for i, argument := range s.Arguments {
		if err := json.Unmarshal(argument.Value, &all[i]); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// dataType turns Trino's cells into values.
// Those of a type that tables lack become JSON or TEXT, as the local engine would print them.
type dataType struct {
	// name is the local engine's for the like type.
	name string
	// One of these is set. parse gets a string without its quotes, and compose gets the whole of an array or an object.
	parse   func(text string) (schema.Value, error)
	compose func(cell []byte) ([]byte, error)
}

var scalarTypes = map[string]*dataType{
	"boolean":                  {name: "BOOLEAN", parse: parseBoolean},
	"tinyint":                  {name: "TINYINT", parse: parseInteger},
	"smallint":                 {name: "SMALLINT", parse: parseInteger},
	"integer":                  {name: "INTEGER", parse: parseInteger},
	"bigint":                   {name: "BIGINT", parse: parseInteger},
	"real":                     {name: "FLOAT", parse: parseReal},
	"double":                   {name: "DOUBLE", parse: parseDouble},
	"json":                     {name: "JSON", parse: parseJSON},
	"uuid":                     {name: "UUID", parse: parserOf(schema.UUID)},
	"varbinary":                {name: "BYTEA", parse: parseBlob},
	"date":                     {name: "DATE", parse: parseDate},
	"time":                     {name: "TIME", parse: parseClock},
	"timestamp":                {name: "TIMESTAMP", parse: parseTime},
	"timestamp with time zone": {name: "TIMESTAMPTZ", parse: parseTime},
	"interval day to second":   {name: "INTERVAL", parse: parseDayInterval},
	"interval year to month":   {name: "INTERVAL", parse: parseYearInterval},
}

var textType = &dataType{name: "TEXT", parse: parseText}

func newDataType(s signature) (*dataType, error) {
	switch s.Name {
	case "decimal":
		size, err := arguments[int](s, 2)
		if err != nil {
			return nil, err
		}
		t, ok := schema.DecimalOf(size[0], size[1])
		if !ok {
			return nil, errMalformed
		}
		return &dataType{name: t.String(), parse: parserOf(t)}, nil
	case "array":
		item, err := argumentType(s, 0)
		if err != nil {
			return nil, err
		}
		return &dataType{name: item.name + "[]", compose: item.composeArray}, nil
	case "map":
		value, err := argumentType(s, 1)
		if err != nil {
			return nil, err
		}
		return &dataType{name: "JSON", compose: value.composeMap}, nil
	case "row":
		return newRowType(s)
	}
	if t := scalarTypes[s.Name]; t != nil {
		return t, nil
	}
	return textType, nil
}

func argumentType(s signature, i int) (*dataType, error) {
	types, err := arguments[signature](s, i+1)
	if err != nil {
		return nil, err
	}
	return newDataType(types[i])
}

func (t *dataType) decode(cell []byte) (schema.Value, error) {
	switch {
	case string(cell) == "null":
		return schema.Value{}, nil
	case t.compose != nil:
		composed, err := t.compose(cell)
		return schema.Value{Type: schema.JSON, Bytes: composed}, err
	case cell[0] != '"':
		return t.parse(string(cell))
	case !bytes.ContainsRune(cell, '\\'):
		return t.parse(string(cell[1 : len(cell)-1]))
	}
	var text string
	if err := json.Unmarshal(cell, &text); err != nil {
		return schema.Value{}, err
	}
	return t.parse(text)
}

// appendMember adds a cell to an array or object that has been opened, under its name if it has one.
func (t *dataType) appendMember(dst []byte, name *string, cell []byte) ([]byte, error) {
	if len(dst) > 1 {
		dst = append(dst, ',')
	}
	if name != nil {
		dst = append(schema.AppendJSONString(dst, *name), ':')
	}
	v, err := t.decode(cell)
	return v.AppendJSON(dst), err
}

func (t *dataType) composeArray(cell []byte) ([]byte, error) {
	var items []json.RawMessage
	array, err := []byte{'['}, json.Unmarshal(cell, &items)
	for i := 0; i < len(items) && err == nil; i++ {
		array, err = t.appendMember(array, nil, items[i])
	}
	return append(array, ']'), err
}

// composeMap reads tokens, to keep the order of the entries.
func (t *dataType) composeMap(cell []byte) ([]byte, error) {
	entries, object := json.NewDecoder(bytes.NewReader(cell)), []byte{'{'}
	if open, _ := entries.Token(); open != json.Delim('{') {
		return nil, errMalformed
	}
	for entries.More() {
		var value json.RawMessage
		key, err := entries.Token()
		if err = errors.Join(err, entries.Decode(&value)); err == nil {
			object, err = t.appendMember(object, new(fmt.Sprint(key)), value)
		}
		if err != nil {
			return nil, err
		}
	}
	return append(object, '}'), nil
}

// newRowType makes objects, or arrays if the fields have no names.
func newRowType(s signature) (*dataType, error) {
	fields, err := arguments[rowField](s, 1)
	if err != nil {
		return nil, err
	}
	brackets, names, types := "[]", make([]*string, len(fields)), make([]*dataType, len(fields))
	for i, f := range fields {
		if fields[0].Name.Text != "" {
			brackets, names[i] = "{}", &f.Name.Text
		}
		if types[i], err = newDataType(f.Type); err != nil {
			return nil, err
		}
	}
	return &dataType{name: "JSON", compose: func(cell []byte) ([]byte, error) {
		var cells []json.RawMessage
		row, err := []byte{brackets[0]}, json.Unmarshal(cell, &cells)
		if len(cells) != len(types) {
			return nil, errMalformed
		}
		for i := 0; i < len(cells) && err == nil; i++ {
			row, err = types[i].appendMember(row, names[i], cells[i])
		}
		return append(row, brackets[1]), err
	}}, nil
}
