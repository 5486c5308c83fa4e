package trino

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
)

var errMalformed = errors.New("its form is not known")

func parseText(text string) (schema.Value, error) { return schema.TextValue(text), nil }

func parseBoolean(text string) (schema.Value, error) {
	b, err := strconv.ParseBool(text)
	return schema.BoolValue(b), err
}

func parseInteger(text string) (schema.Value, error) {
	i, err := strconv.ParseInt(text, 10, 64)
	return schema.IntValue(i), err
}

func parseDouble(text string) (schema.Value, error) {
	f, err := strconv.ParseFloat(text, 64)
	return schema.FloatValue(f), err
}

func parseReal(text string) (schema.Value, error) {
	f, err := strconv.ParseFloat(text, 32)
	if !schema.IsFinite(f) {
		return schema.FloatValue(f), err
	}
	return schema.Value{Type: schema.JSON, Bytes: schema.AppendFloat(nil, f, 32)}, err
}

func parserOf(t schema.Type) func(string) (schema.Value, error) {
	return func(text string) (v schema.Value, err error) {
		err = v.Parse(t, []byte(text))
		return v, err
	}
}

func parseDate(text string) (schema.Value, error) {
	midnight, err := parseTime(text)
	date, _ := schema.DateOf(midnight.Word)
	return date, err
}

// In valid JSON a line end is only spacing, and answers are sent a line each.
var lineEnds = strings.NewReplacer("\n", " ", "\r", " ")

func parseJSON(text string) (schema.Value, error) {
	if !json.Valid([]byte(text)) {
		return schema.TextValue(text), nil
	}
	return schema.Value{Type: schema.JSON, Bytes: []byte(lineEnds.Replace(text))}, nil
}

func parseBlob(text string) (schema.Value, error) {
	blob, err := base64.StdEncoding.DecodeString(text)
	return schema.Value{Type: schema.Bytea, Bytes: blob}, err
}
