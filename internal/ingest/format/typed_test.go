package format

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/schema"
)

func TestTypedRowsAreNotTrusted(t *testing.T) {
	d := decoderFor(t,
		"(s TEXT, b BOOLEAN, at TIMESTAMPTZ, j JSON, n BIGINT NOT NULL CHECK (n > 0)) WITH (source = 's')", "m1")
	text := func(t schema.Type, s string) schema.Value { return schema.Value{Type: t, Bytes: []byte(s)} }
	for _, c := range []struct {
		column int
		value  schema.Value
		want   string
	}{
		{3, text(schema.JSON, `{ "a": null }`), `{"s":"m1","j":{"a":null},"n":1}`},
		{3, text(schema.JSON, `{`), "is not JSON"},
		{3, text(schema.JSON, strings.Repeat("[", 600)+strings.Repeat("]", 600)), "nested more than 512 deep"},
		{3, text(schema.JSON, "\"\xff\""), "not valid UTF-8"},
		{3, text(schema.JSON, strings.Repeat(" ", MaxRecordBytes)), "longer than 16 MiB"},
		{0, text(schema.Text, "\xff"), "not valid UTF-8"},
		{0, text(schema.Text, "m2"), `but these rows are from "m1"`},
		{1, schema.Value{Type: schema.Boolean, Word: 2}, "2 is not a BOOLEAN"},
		{2, schema.Value{Type: schema.Timestamp, Word: math.MaxInt64}, "not in the years 1 to 9999"},
		{4, schema.FloatValue(1), `line 7, column "n": a DOUBLE is not a BIGINT`},
		{4, schema.Value{Word: 1}, "a NOT NULL column needs a value"},
		{4, schema.IntValue(0), "fails CHECK"},
	} {
		values := []schema.Value{0: schema.TextValue("m1"), 4: schema.IntValue(1)}
		values[c.column] = c.value
		batch := schema.NewBatch(d.table)
		if c.value.IsNull() || c.value.Type == d.table.Columns[c.column].Type {
			if batch.Append(values, false); d.Admits(batch) {
				t.Errorf("%.20s was admitted as it is", c.value)
			}
		}
		row, problem := d.DecodeValues(values, false, 7)
		got := fmt.Sprint(problem)
		if problem == nil {
			got = string(NewRowEncoder(d.table, true).Append(nil, row))
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
	if _, problem := d.DecodeValues([]schema.Value{4: schema.IntValue(1)}, true, 1); problem == nil {
		t.Error("a table with no key took a delete")
	}
}

// An agent sends what the encoder writes, and sends it again with the same digest. So it cannot have now() in it.
func TestDefaultsAreLeftToTheServer(t *testing.T) {
	d := decoderFor(t, "(k BIGINT, n BIGINT DEFAULT 1, at TIMESTAMPTZ NOT NULL DEFAULT now())", "")
	for sent, want := range map[string]string{`{"k":null}`: "{}\n", `{"k":1,"n":null}`: `{"k":1,"n":null}` + "\n"} {
		r := &Record{Raw: []byte(sent)}
		r.Fields, r.Problem = new(ObjectParser).Parse(r.Raw)
		row, problem := d.Decode(r)
		if problem != nil {
			t.Fatal(problem)
		}
		if got := string(NewRowEncoder(d.table, true).Append(nil, row)); got != want {
			t.Errorf("%s became %s", sent, got)
		}
	}
}

// FuzzBatches holds what passes to the standard of text: written as JSON, it must give the same row.
func FuzzBatches(f *testing.F) {
	rows := schema.NewBatch(mixed)
	rows.Append([]schema.Value{schema.TextValue("é"), schema.IntValue(-1), schema.FloatValue(0.5), {}}, false)
	rows.Append([]schema.Value{{}, schema.IntValue(1 << 62), {}, {Type: schema.JSON, Bytes: []byte("[1]")}}, true)
	ordinary := schema.NewBatch(mixed)
	ordinary.AppendRows(rows, []int32{0, 0})
	whole := AppendBatch(AppendBatch(nil, ordinary), rows)
	for i := range whole {
		f.Add(whole[:i])
		for _, b := range []byte{0, 1, 2, 0x7f, 0xff} {
			f.Add(slices.Replace(bytes.Clone(whole), i, i+1, b))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		r, typed, textual := bytes.NewReader(data), NewDecoder(mixed, ""), NewDecoder(mixed, "")
		rows, values := schema.NewBatch(mixed), make([]schema.Value, len(mixed.Columns))
		for ReadBatch(r, new(bytes.Buffer), rows) == nil {
			admitted := typed.Admits(rows)
			for i := range rows.Len() {
				row, problem := typed.DecodeValues(rows.Row(i, values), rows.IsDelete(i), 1)
				if admitted && (problem != nil || row.Delete || !reflect.DeepEqual(row.Values, values)) {
					t.Fatalf("%v was admitted, but gave %v, %v", values, row, problem)
				}
				if problem != nil {
					typed.RecordOf(values, rows.IsDelete(i))
					continue
				}
				again, problem := textual.Decode(typed.RecordOf(row.Values, row.Delete))
				if problem != nil || again.Delete != row.Delete ||
					fmt.Sprint(again.Values[:3]) != fmt.Sprint(row.Values[:3]) {
					t.Fatalf("%v gave %v, %v", row, again, problem)
				}
			}
		}
	})
}
