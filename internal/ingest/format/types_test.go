package format

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/schema"
)

const spelledColumns = "(p DECIMAL(5,2), w DECIMAL(38,9), d DATE, u UUID, b BYTEA, l TEXT[], m DECIMAL(20,1)[], " +
	"s BYTEA[], f DOUBLE[], t TIMESTAMPTZ[])"

var spelledRows = []string{
	`{"p":-1.5,"w":"1e28","d":"2006-03-15","u":"a0eebc999c0b4ef8bb6d6bb9bd380a11","b":"\\x006162",` +
		`"l":["a",null,"\ud800"],"m":"{1,NULL}","s":["\\x00a"],"f":[NaN,"1"],"t":[1142432405]}`,
	"p,d,b,l,s\n.5,20060315,\\x5Cx41,\"{\"\"a\\\\\"\", b c}\",{}\n",
}

// sameAsText checks that a row which was accepted is sound, and that its JSON gives the same row again.
func sameAsText(t *testing.T, d *Decoder, row *Row) {
	for _, v := range row.Values {
		if err := v.Validate(); err != nil {
			t.Fatalf("%v was accepted: %v", v, err)
		}
	}
	record := d.RecordOf(row.Values, false)
	again, problem := NewDecoder(d.table, "").Decode(record)
	if problem != nil || !bytes.Equal(d.RecordOf(again.Values, false).Raw, record.Raw) {
		t.Fatalf("%s gave %v, %v", record.Raw, again, problem)
	}
}

func FuzzSpellings(f *testing.F) {
	for _, seed := range spelledRows {
		for i := range len(seed) {
			f.Add(seed[:i] + seed[i+1:])
		}
	}
	f.Fuzz(func(t *testing.T, input string) {
		d := decoderFor(t, spelledColumns, "")
		_ = eachRecord(input, Unknown, func(r *Record) {
			if row, problem := d.Decode(r); problem == nil {
				sameAsText(t, d, row)
			}
		})
	})
}

func FuzzSpelledBatches(f *testing.F) {
	d := decoderFor(f, spelledColumns, "")
	sound := schema.NewBatch(d.table)
	for _, text := range spelledRows {
		_ = eachRecord(text, Unknown, func(r *Record) {
			row, problem := d.Decode(r)
			if problem != nil {
				f.Fatal(problem)
			}
			sound.Append(row.Values, false)
		})
	}
	if sound.Len() != len(spelledRows) || !d.Admits(sound) {
		f.Fatal("the sound rows were not admitted")
	}
	whole := AppendBatch(nil, sound)
	for i := range whole {
		for _, b := range []byte{0, 0x7f, 0xff} {
			f.Add(slices.Replace(bytes.Clone(whole), i, i+1, b))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		rows, values := schema.NewBatch(d.table), make([]schema.Value, len(d.table.Columns))
		if ReadBatch(bytes.NewReader(data), new(bytes.Buffer), rows) != nil {
			return
		}
		admitted := d.Admits(rows)
		for i := range rows.Len() {
			row, problem := d.DecodeValues(rows.Row(i, values), false, 1)
			if admitted && (problem != nil || !reflect.DeepEqual(row.Values, values)) {
				t.Fatalf("%v was admitted, but gave %v, %v", values, row, problem)
			}
			if problem != nil {
				d.RecordOf(values, false)
			} else {
				sameAsText(t, d, row)
			}
		}
	})
}

func TestADateHasNoTimeOfDay(t *testing.T) {
	for text, want := range map[string]string{
		"2006-03-15": "2006-03-15", "2006-03-15 00:00:00": "2006-03-15", "1969-12-31T00:00:00Z": "1969-12-31",
		"1142380800000": "2006-03-15", "15.03.2006": "2006-03-15", "03/04/2006": "day first or month first",
		"2006-03-15 00:00:01": "time of day", "2006-03-14T19:00:00-05:00": "time of day", "0000-01-01": "write it like",
	} {
		var v schema.Value
		err := new(Style).parse(&v, schema.Date, &Field{Kind: Bare, Text: []byte(text)})
		if err == nil && v.String() != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, %v", text, v, err)
		}
	}
}
