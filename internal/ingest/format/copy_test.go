package format

import (
	"fmt"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/hitherto-db/hitherto/internal/base/charset"
)

var (
	copyText = CopyStyle{Delimiter: '\t', Null: `\N`}
	copyCSV  = CopyStyle{CSV: true, Delimiter: ',', Quote: '"', Escape: '"'}
)

func readCopy(style CopyStyle, input string) string {
	r, err := NewCopyReader(iotest.OneByteReader(strings.NewReader(input)), style, []string{"a", "b"})
	var rows []string
	for err == nil {
		var record *Record
		if record, err = r.Next(); record == nil {
			break
		}
		row := fmt.Sprint(record.Line, ":")
		for _, f := range record.Fields {
			if f.Kind == Null {
				row += " NULL"
			} else {
				row += fmt.Sprintf(" %q", f.Text)
			}
		}
		rows, err = append(rows, row), record.Problem
	}
	if err != nil {
		rows = append(rows, err.Error())
	}
	return strings.Join(rows, "; ")
}

func TestCopyReader(t *testing.T) {
	escaped := CopyStyle{CSV: true, Delimiter: ';', Quote: '\'', Escape: '\\', Null: "NA"}
	for _, c := range []struct {
		style       CopyStyle
		input, want string
	}{
		{copyText, "\\N\t\\\\N\n\t\\101\\x42\\xz\\t\\\t\\\nq", `1: NULL "\\N"; 2: "" "ABxz\t\t\nq"`},
		{copyText, "\\303\\251\tb\r\n\\.\r\n\n", `1: "é" "b"`},
		{
			copyText, "a\t\\351",
			`1: "a" "\xe9"; the text is not valid UTF-8; name its encoding, such as ENCODING 'windows-1252'`,
		},
		{CopyStyle{Delimiter: '\t', Encoding: "shift_jis"}, "\x95\x5c\tb", `1: "表" "b"`},
		{
			copyText, "a\tb\n\\.\nc\td\n",
			`1: "a" "b"; line 3: there are rows after the line \., which marks the end; quote it if it is a value`,
		},
		{copyText, "a\tb\tc", `1: "a" "b" "c"; the row has 3 fields, and needs one for each of a, b`},
		{copyCSV, ",\"\"\n\"a\"\"\r\n,\",b\"c\"\r\nd,e", `1: NULL ""; 2: "a\"\r\n," "bc"; 4: "d" "e"`},
		{copyCSV, "a,b\rc,d\r", `1: "a" "b"; 2: "c" "d"`},
		{
			copyText, "a\tb\nc\td\re\tf\n", `1: "a" "b"; line 2: this line does not end as the first does; ` +
				`a line end in a value must be quoted, or written with a backslash`,
		},
		{copyCSV, "\ufeffa,café\r\n\r\n\x1a", `1: "a" "café"`},
		{copyCSV, "\xff\xfea\x00,\x00b\x00", `1: "a" "b"`},
		{copyCSV, "a;b", `1: "a;b"; the row has 1 fields, and needs one for each of a, b; is its DELIMITER not ','?`},
		{copyCSV, "a,\"b\n", "line 1: a quote is not closed"},
		{escaped, `NA;'NA'` + "\n" + `'a\'\\';\`, `1: NULL "NA"; 2: "a'\\" "\\"`},
	} {
		if got := readCopy(c.style, c.input); got != c.want {
			t.Errorf("%q\n got %s\nwant %s", c.input, got, c.want)
		}
	}
}

func FuzzCopy(f *testing.F) {
	f.Add("a\\\t\"b,\r\n", `\N`)
	f.Add("", `\.`)
	f.Add("\ufeff", "\x1a")
	f.Fuzz(func(t *testing.T, a, b string) {
		for _, style := range []CopyStyle{copyText, copyCSV} {
			readCopy(style, a+b)
			a, b := string(charset.Mend([]byte(a))), string(charset.Mend([]byte(b)))
			if !strings.HasPrefix(a, "\ufeff") || strings.Contains(a+b, "\x00") {
				a = "text " + a // which no other kind of file starts with
			}
			line := style.AppendField(append(style.AppendField(nil, []byte(a)), style.Delimiter), []byte(b))
			if got, want := readCopy(style, string(line)), fmt.Sprintf("1: %q %q", a, b); got != want {
				t.Errorf("%q\n got %s\nwant %s", line, got, want)
			}
		}
	})
}
