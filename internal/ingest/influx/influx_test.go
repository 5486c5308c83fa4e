package influx

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
)

func describe(p *Point) string {
	if p.Problem != nil {
		return fmt.Sprintf("%d: %v", p.Line, p.Problem)
	}
	text := fmt.Sprintf("%d: %s", p.Line, p.Measurement)
	for _, tag := range p.Tags {
		text += fmt.Sprintf("|%s:%s", tag.Name, tag.Value)
	}
	for _, f := range p.Fields {
		text += fmt.Sprintf("|%s %s %s", f.Name, f.Value.Type, f.Value)
	}
	return fmt.Sprint(text, "|", p.Nanos)
}

func readAll(body string) (points []string) {
	r, _ := NewReader([]byte(body), "", time.Unix(0, 9))
	for p := r.Next(); p != nil; p = r.Next() {
		points = append(points, describe(p))
	}
	return points
}

var examples = map[string]string{
	`m v=1`:                                  "1: m|v DOUBLE 1|9",
	"  m  v=-1.5e2,i=-3i,b=F  -5 \r\n":       "1: m|v DOUBLE -150|i BIGINT -3|b BOOLEAN false|-5",
	`a\ b\,c=,k\==x\ y=z,p=C:\t f\ 1=4u 1`:   `1: a b,c=|k=:x y=z|p:C:\t|f 1 BIGINT 4|1`,
	"#x\n\nm s=\"a\n\\\"b\\\\\\n, \"\nm v=t": "3: m|s TEXT a\n\"b\\\\n, |9; 5: m|v BOOLEAN true|9",
	"m s=\"open\nm s=\"shut\"": `1: field "s": the string goes on after its closing quote; ` +
		`2: m|s TEXT shut|9`,
	"m v=9223372036854775808i": `1: field "v": "9223372036854775808i" is not a number, ` +
		`a boolean or a quoted string`,
	"m v=-9223372036854775808i": "1: m|v BIGINT -9223372036854775808|9",
	"m,a=1,a=2 v=1\nm,a v=1\nm,a= v=1": `1: the line has the tag "a" twice; ` +
		`2: tag "a" is not name=value; 3: tag "a" has no value`,
	"m\nm v=\nm v=1, 1": `1: the line has no fields; ` +
		`2: field "v": it has no value; 3: field "" is not name=value`,
	`m,t\"=\" f\"=1`:          `1: m|t\":\"|f" DOUBLE 1|9`,
	"\ufeffm v=1":             "1: m|v DOUBLE 1|9",
	"m v=1 1 2\nm,t=\xff v=1": `1: "1 2" is not a time; 2: the line is not valid UTF-8`,
}

func TestExamples(t *testing.T) {
	for body, want := range examples {
		if got := strings.Join(readAll(body), "; "); got != want {
			t.Errorf("%q\n got %s\nwant %s", body, got, want)
		}
	}
}

// A series is part of a stored key, so a retry after an upgrade must get the same.
func TestSeriesStaysAsItIs(t *testing.T) {
	series := func(line string) int64 {
		r, _ := NewReader([]byte(line+" v=1"), "", time.Time{})
		return r.Next().Series
	}
	const want = -4187115861562282171
	if series("m,a=x,b=y") != want || series("m,b=y,a=x") != want {
		t.Errorf("got %d and %d", series("m,a=x,b=y"), series("m,b=y,a=x"))
	}
	for _, other := range []string{"n,a=x,b=y", "m,a=y,b=x", "m,x=a,y=b", "m,a=x"} {
		if series(other) == want {
			t.Errorf("%s is the same series", other)
		}
	}
}

type growing struct{ *schema.Table }

func (g growing) Definition() *schema.Table { return g.Table }

func (g growing) Offer(c schema.Column) (int, error) {
	if g.Find(c.Name) == schema.None && schema.NewTable("t", c).Validate() == nil {
		g.Columns = append(g.Columns, c)
	}
	return g.Find(c.Name), nil
}

func FuzzPoints(f *testing.F) {
	for body := range examples {
		f.Add(body)
	}
	f.Add("m,host=h,v=1 v=2,V=3,time=4,_extra=5\nn v=\"s\",w=18446744073709551615u")
	f.Fuzz(func(t *testing.T, body string) {
		r, _ := NewReader([]byte(body), "", time.Unix(0, 9))
		table := growing{NewTable("m", HostTag)}
		rows := NewRows(table, "", "nameless")
		for p := r.Next(); p != nil; p = r.Next() {
			first := describe(p)
			r.Seek(p.Place)
			if p.Problem == nil && describe(r.Next()) != first {
				t.Fatalf("%s is read otherwise the second time", first)
			} else if p.Problem != nil {
				r.Next()
				continue
			}
			rows.Begin(nil)
			err := rows.Add(p)
			ok, _ := rows.Finish()
			if err != nil || !ok {
				t.Fatalf("%s has no row: %v", first, err)
			}
			for i, v := range rows.Values {
				c := table.Columns[i]
				if !v.IsNull() && v.Type != c.Type {
					t.Fatalf("%s has a %s for %v", first, v.Type, c)
				}
			}
		}
	})
}

func FuzzNumbers(f *testing.F) {
	for seed := range strings.FieldsSeq("0.1 123456789.012345 1. .5 . -0 1e400 9007199254740993 1.2.3") {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want, err := strconv.ParseFloat(text, 64)
		valid := err == nil && strings.Trim(text, "0123456789.eE+-") == ""
		got, ok := parseFloat([]byte(text))
		if ok != valid || ok && math.Float64bits(got) != math.Float64bits(want) {
			t.Errorf("%q gave %v, %v", text, got, ok)
		}
	})
}
