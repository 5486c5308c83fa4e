package logs

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
)

func TestWholeHoldsBackWhatMayGoOn(t *testing.T) {
	const disk, wire, at = "Mar 15 14:20:05 h a: x\n", "<14>Mar 15 14:20:05 h a: x\n", "2006-03-15T14:20:05Z "
	crLines := strings.Repeat("a\r", crEvidence)
	for _, c := range []struct {
		name, multiline string
		atEnd           bool
		whole, held     string
	}{
		{"json", "", true, "{}\r\n{}\n", `{"a"`},
		{"plain", "", true, "", "10%\r20%\r"},
		{"plain", "", false, crLines, "a\r"},
		{"plain", `^\S`, true, "a\n b\n", "c\n d\ne"},
		{"csv", "", true, "1;\"x\ny\"\n2;5\" disk\n", "3;\"x\n"},
		{"csv", "", true, "1;2\r", "3;4\r"},
		{"htcondor", "", true, "000 x\n...\r\n", "001 y\n..."},
		{"cri", "", true, at + "stdout F a\n", at + "stdout P b\n" + at + "stderr F c\n"},
		{
			"docker", "", true, `{"log":"a\n","stream":"stdout","time":"t"}` + "\n",
			`{"log":"b","stream":"stderr","time":"t"}` + "\n",
		},
		{"syslog", "", true, disk + wire, "Mar"},
		{"syslog", "", false, disk, wire + "more\n"},
		{"syslog", "", false, wire + disk, "stray\n more\n"},
	} {
		got := dialect(t, c.name, "", c.multiline).Whole([]byte(c.whole+c.held), []byte("sep=;\na;b\n"), c.atEnd)
		if got != len(c.whole) {
			t.Errorf("%s: %.80q is cut at %d, want %d", c.name, c.whole+c.held, got, len(c.whole))
		}
	}
}

func TestCSVHeader(t *testing.T) {
	const old, wait = "sep=,\nhost,state\n", "wait"
	for _, c := range []struct {
		skipped, rows, previous string
		final                   bool
		want                    string
	}{
		{"host,state\n", "a,1\n", "", false, old},
		{"sep=;\r\nLoad\r\n\r\na;b\r\n", "1;2\r\n", "", false, "sep=;\na;b\r\n"},
		{"host,sta", "", "", false, wait},
		{"Load report\n", "", "", false, wait},
		{"Load report,,\na,b,c\n", "", "", false, wait},
		{"Load report,,\na,b,c\n", "1,2,3\n", "", false, "sep=,\na,b,c\n"},
		{"name\n", "ann\n", "", true, "sep=,\nname\n"},
		{"host,state\n", "", old, false, old},
		{"", "a,1\n", old, false, old},
		{"", "a,idle\n", old, false, old},
		{"", "dle\nb,busy\nc,idle\n", old, false, old},
		{"Load report\n", "", old, false, wait},
		{"Load report\nhost,state\n", "a,1\n", old, false, old},
		{"host,status\n", "a,1\n", old, false, "sep=,\nhost,status\n"},
		{"x,y,z\n", "1,2,3\n", old, false, "sep=,\nx,y,z\n"},
		{"", "", old, true, old},
		{";\n", "", "", true, ""},
	} {
		var previous []byte
		if c.previous != "" {
			previous = []byte(c.previous)
		}
		header, size, ok := dialect(t, "csv", "", "").Header([]byte(c.skipped+c.rows), previous, c.final)
		if ok != (c.want != wait) || ok && (string(header) != c.want || size != len(c.skipped)) {
			t.Errorf("%q after %q gave %q, %d, %v", c.skipped+c.rows, c.previous, header, size, ok)
		}
	}
}

func TestBadHeaderIsTheProblemOfEachRow(t *testing.T) {
	d, text := dialect(t, "csv", "", ""), []byte("a,\"b\"c\n1,2\n")
	header, size, _ := d.Header(text, nil, true)
	got := records(t, d, header, text[size:], 2, size)
	if len(got) != 1 || !strings.Contains(got[0], "header cannot be used: text follows a closing quote") {
		t.Errorf("got %q", got)
	}
}

// records shows the records of a piece with their places, and checks what every record promises.
func records(t *testing.T, d *Dialect, header, text []byte, line int64, offset int) (shown []string) {
	each(t, d.Piece(header, text, line), func(r *format.Record) {
		for _, f := range r.Fields {
			if r.Problem == nil && (!utf8.Valid(f.Name) || !utf8.Valid(f.Text) ||
				f.Kind == format.Nested && d.name == "syslog" && !json.Valid(f.Text)) {
				t.Errorf("%q has the field %q=%q", r.Raw, f.Name, f.Text)
			}
		}
		at := r.Offset
		if at != format.NoOffset {
			at += int64(offset)
		}
		shown = append(shown, fmt.Sprintf("%d %d %q %s", r.Line, at, r.Raw, show(r)))
	})
	return shown
}

// checkSeams follows a file that grows by step bytes at a time. Its pieces must give the records that it gives in one.
func checkSeams(t *testing.T, d *Dialect, text []byte, step int) {
	text = append(bytes.Clone(text), '\n') // so that the last piece too has the file's kind of line end
	header, start, ok := d.Header(text, nil, true)
	if !ok {
		t.Fatal("a final header was not told")
	}
	want := records(t, d, header, text[start:], 1, start)
	var got []string
	line, first := int64(1), start
	send := func(end int) {
		piece := text[start:end]
		got = append(got, records(t, d, header, piece, line, start)...)
		if line += int64(bytes.Count(piece, []byte("\n"))); d.name == CSV {
			line += int64(bytes.Count(piece, []byte("\r")) - bytes.Count(piece, []byte("\r\n")))
		}
		start = end
	}
	for end := start; end < len(text); end += step {
		send(start + d.Whole(text[start:end], header, false))
	}
	if send(len(text)); !slices.Equal(got, want) {
		t.Errorf("in steps of %d\n got %q\nwant %q", step, got, want)
	}

	// So must the smallest pieces into which it can be parted afterwards.
	got, line, start = nil, 1, first
	for _, seam := range d.Seams(header, text[first:]) {
		send(first + seam)
	}
	if send(len(text)); !slices.Equal(got, want) {
		t.Errorf("at each seam\n got %q\nwant %q", got, want)
	}
}

func TestUnframedMessagesAreCutOnlyWhereThatChangesNone(t *testing.T) {
	const message = "<14>May 1 00:00:00 h a: "
	for _, text := range []string{
		message + "\xe5" + message + "x",
		"\x00\x00" + message + "x" + message + "y",
		message + "x\r\nmore" + message + "y",
		message + "x\r" + message + "y" + message,
		message + "x\n\v" + message,
		message + "x<14>May 1 00:00:00 h" + message,
	} {
		checkSeams(t, dialect(t, "syslog", "", ""), []byte(text), 1)
	}
}

func fuzz(f *testing.F, d *Dialect, examples []example) {
	for _, e := range examples {
		f.Add([]byte(e.text), uint8(0))
		f.Add([]byte(e.text+"\n"+e.text), uint8(40))
	}
	f.Fuzz(func(t *testing.T, text []byte, step uint8) {
		text = text[:min(len(text), 2048)]
		checkSeams(t, d, text, 1+int(step))
		r, err := d.Open(bytes.NewReader(text), charset.UTF8)
		for n := 0; err == nil; n++ {
			var record *format.Record
			if record, err = r.Next(); record == nil {
				break
			}
			if n > len(text) {
				t.Fatal("there are more records than bytes")
			}
		}
	})
}

func FuzzJSON(f *testing.F)     { fuzz(f, dialect(f, "json", "", ""), jsonExamples) }
func FuzzLogfmt(f *testing.F)   { fuzz(f, dialect(f, "logfmt", "", ""), logfmtExamples) }
func FuzzCSV(f *testing.F)      { fuzz(f, dialect(f, "csv", "", ""), csvExamples) }
func FuzzSyslog(f *testing.F)   { fuzz(f, dialect(f, "syslog", "", ""), syslogExamples) }
func FuzzJournald(f *testing.F) { fuzz(f, dialect(f, "journald", "", ""), journaldExamples) }
func FuzzAccess(f *testing.F)   { fuzz(f, dialect(f, "access", "", ""), accessExamples) }
func FuzzCRI(f *testing.F)      { fuzz(f, dialect(f, "cri", "", ""), criExamples) }
func FuzzDocker(f *testing.F)   { fuzz(f, dialect(f, "docker", "", ""), dockerExamples) }
func FuzzRegex(f *testing.F)    { fuzz(f, dialect(f, "regex", levelPattern, `^[A-Z]+ `), traceExamples) }
func FuzzPlain(f *testing.F)    { fuzz(f, dialect(f, "plain", "", ""), plainExamples) }
func FuzzHTCondor(f *testing.F) { fuzz(f, dialect(f, "htcondor", "", ""), condorExamples) }

// FuzzCSVHeader checks that a header and its size stand for a file's start: the rest, as a piece, has the file's rows.
func FuzzCSVHeader(f *testing.F) {
	f.Add([]byte(csvExamples[0].text), []byte("a,b\n"))
	f.Add([]byte("sep=|\na| b\n1| 2\n"), []byte("x\n"))
	d := dialect(f, "csv", "", "")
	f.Fuzz(func(t *testing.T, text, before []byte) {
		previous, _, _ := d.Header(before, nil, true)
		for _, final := range []bool{false, true} {
			_, size, ok := d.Header(text, previous, final)
			if size > len(text) || final && !ok {
				t.Fatalf("got %d, %v", size, ok)
			}
		}
		// Other encodings are the caller's to convert.
		file, err := d.Open(bytes.NewReader(text), charset.UTF8)
		if err != nil || !utf8.Valid(text) || bytes.ContainsAny(text, "\x00\ufeff") {
			return
		}
		header, size, _ := d.Header(text, nil, true)
		var got, want []string
		each(t, file, func(r *format.Record) { want = append(want, fmt.Sprint(r.Offset, r.Problem == nil, r.Fields)) })
		each(t, d.Piece(header, text[size:], 1), func(r *format.Record) {
			got = append(got, fmt.Sprint(int64(size)+r.Offset, r.Problem == nil, r.Fields))
		})
		if !slices.Equal(got, want) {
			t.Errorf("under %q\n got %q\nwant %q", header, got, want)
		}
	})
}
