package format

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
)

func eachRecord(input string, f Format, visit func(*Record)) error {
	r, err := NewReader(iotest.HalfReader(strings.NewReader(input)), f, charset.UTF8)
	for err == nil {
		var record *Record
		if record, err = r.Next(); record == nil {
			break
		}
		visit(record)
	}
	return err
}

// decode gives a line for each record: its values as JSON, or its error.
func decode(d *Decoder, input string, f Format) string {
	var lines []string
	err := eachRecord(input, f, func(r *Record) {
		row, problem := d.Decode(r)
		if problem != nil {
			lines = append(lines, problem.Error())
			return
		}
		var text []byte
		for _, v := range row.Values {
			text = v.AppendJSON(append(text, ' '))
		}
		lines = append(lines, strings.TrimPrefix(string(text), " "))
	})
	if err != nil {
		lines = append(lines, "stopped: "+err.Error())
	}
	return strings.Join(lines, "\n")
}

// surveyed reads the input as load does, into a new table if table is nil.
// It gives the types and then the rows, and the notes.
func surveyed(table *schema.Table, input string) (result, notes string) {
	s := NewSurvey(table, Times{})
	if r, err := NewReader(strings.NewReader(input), Unknown, charset.UTF8); err == nil {
		s.AddHeader(r)
	}
	if err := eachRecord(input, Unknown, s.Add); err != nil {
		return err.Error(), ""
	}
	if table == nil {
		table = schema.NewTable("t")
		for _, f := range s.Fields {
			table.Columns = append(table.Columns, schema.Column{Name: f.Name, Type: s.Type(f)})
		}
	}
	d := NewDecoder(table, "")
	var types, allNotes []string
	for i, f := range s.Fields {
		style, notes, err := s.Style(f, table.Columns[i].Type)
		if err != nil {
			return err.Error(), ""
		}
		d.SetStyle(i, style)
		types, allNotes = append(types, table.Columns[i].Type.String()), append(allNotes, notes...)
	}
	return strings.Join(types, " ") + "\n" + decode(d, input, Unknown), strings.Join(allNotes, "\n")
}

func infer(input string) string {
	result, _ := surveyed(nil, input)
	return result
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "name,load,at\ncafé,1.5,2006-03-15T00:00:00Z\n\"a, \"\"b\"\"\",1200,2006-03-04T00:00:00Z\n"
	const want = "TEXT DOUBLE TIMESTAMPTZ\n" + `"café" 1.5 "2006-03-15T00:00:00Z"` + "\n" +
		`"a, \"b\"" 1200 "2006-03-04T00:00:00Z"`
	utf16, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)
	separated := func(by string) string { return strings.NewReplacer(", ", ", ", ",", by).Replace(clean) }
	dated := strings.NewReplacer("2006-03-15T00:00:00Z", "%s", "2006-03-04T00:00:00Z", "%s").Replace(clean)
	const object1, object2 = `{"name": "caf\u00e9", "load": 1.5, "at": "2006-03-15"}`,
		`{"at": "2006-03-04", "load": 1.2e3, "NAME": "a, \"b\""}`
	for name, input := range map[string]string{
		"clean": clean, "BOM": "\ufeff" + clean, "UTF-16": utf16,
		"CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "CR": strings.ReplaceAll(clean, "\n", "\r"),
		"no last line end": strings.TrimSpace(clean),
		"semicolons":       separated(";"), "tabs": separated("\t"), "bars": separated("|"),
		"sep=": "sep=;\n" + separated(";"), "padded": separated(", "),
		"decimal commas":     strings.NewReplacer("1.5", "1,5", "1200", "1.200").Replace(separated(";")),
		"thousands":          strings.Replace(clean, "1200", `"1,200"`, 1),
		"title":              "Load report\n" + clean,
		"title with a comma": "Load, by host\n\n" + clean,
		"title in cells":     "Load report,,\n,,\n" + clean,
		"empty rows":         "\n" + strings.ReplaceAll(clean, "Z\n", "Z\n\n,,\n"),
		"trailing separator": strings.ReplaceAll(clean, "\n", ",\n"),
		"joined files":       strings.Replace(clean, "Z\n", "Z\nname,load,at\n", 1),
		"day first":          fmt.Sprintf(dated, "15/03/2006", "04/03/2006"),
		"month first":        fmt.Sprintf(dated, "3/15/2006 12:00 AM", "3/4/2006 0:00"),
		"NDJSON":             object1 + "\r\n\n" + object2,
		"JSON array":         "[\n" + strings.ReplaceAll(object1, `, "`, ",\n \"") + ",\n" + object2 + "]\n",
		"JSON, as jq prints": strings.ReplaceAll(object1+object2, "{", "{\n"),
	} {
		if got := infer(input); got != want {
			t.Errorf("%s:\n%s", name, got)
		}
	}
}

func TestEncodingIsNamedAndNeverGuessed(t *testing.T) {
	const notUTF8 = "the text is not valid UTF-8; name its encoding, such as --encoding windows-1252"
	for _, c := range []struct {
		encoding    charset.Encoding
		input, want string
	}{
		{"windows-1252", "a\nb\ncaf\xe9\n", "b café"},
		{"windows-1251", `{"a": "` + "\xe9" + `"}`, "й"},
		{"windows-1252", "\ufeffa\ncafé", "café"},
		{charset.UTF16LE, "a\x00\n\x00\xfd\xff", "\ufffd"},
		{"", "a\nb\ncaf\xe9\nc", "b (3: " + notUTF8 + ") c"},
		{"", "[{\"a\": 1},\n{\"a\": \"\xe9\"}]", "1 (2: " + notUTF8 + ")"},
		{"", "caf\xe9\nb", "line 1: " + notUTF8},
		{"", "\xff\xfea\x00\n\x00\x3d\xd8\n\x00", "(2: " + strings.Replace(notUTF8, "UTF-8", "UTF-16LE", 1) + ")"},
		{"shift_jis", "a\n\x95\x5c\n\x95\n", "表 (3: " + strings.Replace(notUTF8, "UTF-8", "SHIFT_JIS", 1) + ")"},
		{"", "a\x00\n\x00", "line 1: this has NULs, as UTF-16 has; name its encoding, such as --encoding utf-16le"},
	} {
		var got []string
		reader, err := NewReader(strings.NewReader(c.input), Unknown, c.encoding)
		for err == nil {
			var r *Record
			if r, err = reader.Next(); r == nil {
				break
			} else if r.Problem != nil {
				got = append(got, fmt.Sprintf("(%d: %v)", r.Line, r.Problem))
			} else {
				got = append(got, string(r.Fields[0].Text))
			}
		}
		if err != nil {
			got = append(got, err.Error())
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%q in %s: got %q", c.input, c.encoding, got)
		}
	}
}

func TestInference(t *testing.T) {
	for input, want := range map[string]string{
		"a\n00123\n7":                               "TEXT\n\"00123\"\n\"7\"",
		"a\n9007199254740993\nNA":                   "BIGINT\n9007199254740993\nnull",
		"a\n9007199254740993\n0.5":                  "TEXT\n\"9007199254740993\"\n\"0.5\"",
		"a\n99999999999999999999":                   "TEXT\n\"99999999999999999999\"",
		"a\nNA\nDE":                                 "TEXT\n\"NA\"\n\"DE\"",
		"a,b\nTRUE,\"\"\nfalse,":                    "BOOLEAN TEXT\ntrue \"\"\nfalse null",
		"a\n+15551234\n1":                           "TEXT\n\"+15551234\"\n\"1\"",
		"a;b\n1,234;x":                              "TEXT TEXT\n\"1,234\" \"x\"",
		"a;b\n1,234;0,5":                            "DOUBLE DOUBLE\n1.234 0.5",
		"a\n1.234\nnan":                             "DOUBLE\n1.234\n\"NaN\"",
		"a\n13/01/2006\n01/13/2006":                 `column "a": some dates have the day first, and some the month`,
		`{"a": "1", "b": 1}` + "\n" + `{"b": [1 ]}`: "TEXT JSON\n\"1\" 1\nnull [1]",
		"a,A\n1,2":                                  `line 1: the header has "A" twice`,
		"a,b\n1,2,3\n4": "TEXT TEXT\nline 2: the row has 3 fields, but the header has 2\n" +
			"line 3: the row has 1 field, but the header has 2",
		"PK\x03\x04": "line 1: this is a zip file or a spreadsheet; " +
			"unpack it, or save it as CSV",
	} {
		if got := infer(input); got != want {
			t.Errorf("%q:\n%s\nwant:\n%s", input, got, want)
		}
	}
	if got := infer("a\n" + strings.Repeat("1\n", 100_000) + "1.5"); !strings.HasPrefix(got, "DOUBLE\n") {
		t.Errorf("a fraction far down gave %.20q", got)
	}
}

func decoderFor(t testing.TB, definition, source string) *Decoder {
	table, err := statement.ParseTable("CREATE TABLE t "+definition, 1, 1)
	if err != nil {
		t.Fatal(err)
	}
	return NewDecoder(table, source)
}

func TestBadRowsAreNamed(t *testing.T) {
	d := decoderFor(t,
		"(s TEXT, k BIGINT, cpu_load DOUBLE NOT NULL CHECK (cpu_load >= 0), PRIMARY KEY (s, k)) WITH (source = 's')",
		"m1")
	for input, want := range map[string]string{
		`{"k": 3.0, "CPU Load": "1e3"}`: `"m1" 3 1000`,
		`{"k": 1, "_op": "delete"}`:     `"m1" 1 null`,
		`{"k": 1.5}`:                    `line 1, column "k": "1.5" is not a BIGINT`,
		`{"k": 9223372036854775808}`:    `line 1, column "k": "9223372036854775808" is not a BIGINT`,
		`{"k": 1e-400}`:                 `line 1, column "k": "1e-400" is not a BIGINT`,
		`{"k": 1, "cpu_load": 1e400}`:   `line 1, column "cpu_load": "1e400" is not a DOUBLE`,
		`{"k": 1, "k": 1}`:              `line 1, column "k": the row has this field twice`,
		`{"cpu_load": 1}`:               `line 1, column "k": a key column needs a value`,
		`{"k": 1}`:                      `line 1, column "cpu_load": a NOT NULL column needs a value`,
		`{"k": 1, "cpu_load": -1}`:      `line 1, column "cpu_load": "-1" fails CHECK ("cpu_load" >= 0)`,
		`{"s": "m2"}`:                   `line 1, column "s": the row names source "m2", but these rows are from "m1"`,
		`{"_op": "drop"}`:               `line 1, column "_op": "drop" is not "delete" or "upsert"`,
		`{"x": 1}`:                      `line 1, column "x": table t has no such column`,
		`{"k": 01}`:                     `line 1: the JSON is malformed at "01}"`,
		"{}\n{\"k\": \n[]\n{\"k\":1,\"cpu_load\":0}": "needs a value\nline 2: the JSON object is not closed\n" +
			"line 3: a row must be a JSON object, not \"[]\"\n\"m1\" 1 0",
		"[{\"k\":1,\"cpu_load\":0},\n": "\"m1\" 1 0\nstopped: line 2: the JSON ends before",
		"k,cpu_load\n\"1\n\",1\n2,\"1,5\"": "\"m1\" 1 1\n" +
			`line 4, column "cpu_load": "1,5" is not a DOUBLE`,
		"k,cpu_load\n1,1\n2,\"1": "stopped: line 3: a quote is never closed",
		"k,cpu_load\n\"1\"2,1":   "line 2: text follows a closing quote",
	} {
		if got := decode(d, input, Unknown); !strings.Contains(got, want) {
			t.Errorf("%s\n got %s\nwant %s", input, got, want)
		}
	}
}

func TestExtraTakesOtherFields(t *testing.T) {
	d := decoderFor(t, "(k BIGINT, _extra JSON)", "")
	got := decode(d, `{"k": 1, "a": {"b": [1, 2]}, "c": "x"}`+"\n"+`{"k": 2}`+"\n"+`{"a": 1, "a": 2}`+"\n"+`{"a": `+
		strings.Repeat("[", 600)+strings.Repeat("]", 600)+"}", NDJSON)
	want := `1 {"a":{"b":[1,2]},"c":"x"}` + "\n2 null\n" + `line 3, column "a": the row has this field twice` + "\n" +
		`line 4, column "a": the JSON is nested more than 512 deep`
	if got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestTimes(t *testing.T) {
	chicago := time.FixedZone("CST", -6*3600)
	times := Times{Zone: chicago, Now: time.Date(2007, 1, 2, 0, 0, 0, 0, time.UTC)}
	want := time.Date(2006, 3, 15, 20, 20, 5, 0, time.UTC).UnixMicro()
	for _, text := range []string{
		"2006-03-15T20:20:05Z", "2006-03-15 14:20:05-06", "2006-03-15 14:20:05", "2006-03-15 14:20:05,000",
		"2006/3/15 2:20:05 pm", "2006-03-15 20:20:05 +0000 UTC",
		"15.03.2006 14:20:05", "Wed, 15 Mar 2006 20:20:05 GMT",
		"Wed, 15 Mar 2006 14:20:05 CST", "15/Mar/2006:21:20:05 +0100", "Mar 15 14:20:05",
		"1142454005", "1142454005.0", "1.142454005e9", "1142454005000", "1142454005000000", "1142454005000000000",
		"20060315142005",
	} {
		got, err := times.parse([]byte(text))
		if got != want || err != nil {
			t.Errorf("%s gave %v, %v", text, time.UnixMicro(got).UTC(), err)
		}
	}
	for _, text := range []string{
		"03/04/2006", "2006-02-30", "2006-03-15 24:00:00", "Wed, 15 Mar 2006 14:20:05 IST", "15/03/06", "1e300",
		"-99999999999", "soon",
	} {
		if got, err := times.parse([]byte(text)); err == nil {
			t.Errorf("%s gave %v", text, time.UnixMicro(got).UTC())
		}
	}
	for format, text := range map[string]string{
		"%d/%m/%y %H.%M.%S": "15/3/06 14.20.05", "%y%m%d %H%M%S": "060315 142005",
		"06|01|02 15:04:05": "06|03|15 14:20:05",
	} {
		times.Layout, _ = ParseLayout(format)
		got, err := times.parse([]byte(text))
		if got != want || err != nil {
			t.Errorf("%s as %s gave %v, %v", text, format, time.UnixMicro(got).UTC(), err)
		}
	}
}

// TestRecordsSurviveTheWindowsEdge moves each byte of some awkward records across the end of the first window.
func TestRecordsSurviveTheWindowsEdge(t *testing.T) {
	d := decoderFor(t, "(a TEXT, b BIGINT)", "")
	for _, c := range [][2]string{
		{"a,b\r\n", ",0\r\n\"x\"\"\r\ny\",12\r\né,3\r\n,?"},
		{`{"a":"`, `"}` + "\r\n" + `{"a":"x\"\r\ny","b":12}` + "\r\n\r\n" + `{"a":"é","b":3}` + "\r\n" + `{"b":"?"}`},
		{
			`[{"a":"`, `"},` + "\r\n" + `{"a":"x\"\r\ny",` + "\r\n" + `"b":12},` + "\r\n" + `{"a":"é","b":3},` +
				"\r\n" + `{"b":"?"}]`,
		},
	} {
		for shift := range len(c[1]) + 2 {
			_, got, _ := strings.Cut(decode(d, c[0]+strings.Repeat("p", windowBytes-len(c[0])-shift)+c[1], Unknown),
				"\n")
			want := `"x\"\u000d\ny" 12` + "\n" + `"é" 3` + "\n" + `line 5, column "b": "?" is not a BIGINT`
			if c[0][0] == 'a' {
				want = strings.Replace(want, "line 5", "line 6", 1)
			}
			if got != want {
				t.Fatalf("%q, shifted by %d:\n%s", c[1], shift, got)
			}
		}
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	return copy(p, bytes.Repeat([]byte{byte(e)}, len(p))), nil
}

func TestEndlessRecordIsRefused(t *testing.T) {
	for _, start := range []string{"a\n\"", `{"a": "`, "[{"} {
		r, err := NewReader(io.MultiReader(strings.NewReader(start), endless('x')), Unknown, charset.UTF8)
		if err == nil {
			_, err = r.Next()
		}
		if err == nil || !strings.Contains(err.Error(), "longer than 16 MiB") {
			t.Errorf("%q gave %v", start, err)
		}
	}
}

// FuzzReaders checks that no input panics, and that what is accepted can be stored and sent back.
func FuzzReaders(f *testing.F) {
	for _, seed := range []string{
		"a;b;t\n\"x\"\"\";1,5;3/4/2006\n", `{"a": "\ud83d\ude00", "j": {"x": ["\ud800"]}, "z": 1e5, "t": 1.5}`,
		"[{\"b\": 1},\n{}]", "[{}]", "t\n15 Mar 2006 14:20 EST\n200603151420", "\xff\xfea\x00\n\x00",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		infer(input)
		d := decoderFor(t, "(a TEXT, b BIGINT, f DOUBLE, t TIMESTAMPTZ, j JSON, _extra JSON)", "")
		_ = eachRecord(input, Unknown, func(r *Record) {
			if row, problem := d.Decode(r); problem == nil {
				for _, v := range row.Values {
					text := v.AppendJSON(nil)
					if !json.Valid(text) || !bytes.Equal(bytes.ToValidUTF8(text, nil), text) {
						t.Errorf("accepted %q", text)
					}
				}
			}
		})
	})
}
