package format

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/schema"
)

var mixed = &schema.Table{Name: "t", Key: []int{1}, Source: schema.None, Time: schema.None, Columns: []schema.Column{
	{Name: "a", Type: schema.Text}, {Name: "n", Type: schema.BigInt}, {Name: "x", Type: schema.Double},
	{Name: "j", Type: schema.JSON},
}}

// transcript tells all that comes of reading a file, and how many rows went the quick way.
func transcript(file string, quick bool) (lines []string, quickRows int) {
	r, err := NewReader(strings.NewReader(file), CSV, charset.UTF8)
	if err != nil {
		return []string{err.Error()}, 0
	}
	for d := NewDecoder(mixed, ""); ; {
		if quick {
			if row := d.Quick(r); row != nil {
				lines, quickRows = append(lines, fmt.Sprint(row.Values[0].IsNull(), row.Values, row.Delete)), quickRows+
					1
				continue
			}
		}
		record, err := r.Next()
		if record == nil {
			return append(append(lines, fmt.Sprint(err)), r.Notes()...), quickRows
		}
		if row, problem := d.Decode(record); problem != nil {
			lines = append(lines, problem.Error())
		} else {
			lines = append(lines, fmt.Sprint(row.Values[0].IsNull(), row.Values, row.Delete))
		}
	}
}

func checkQuick(t *testing.T, file string) (quickRows int) {
	want, _ := transcript(file, false)
	got, quickRows := transcript(file, true)
	if !slices.Equal(got, want) {
		t.Fatalf("%.300q\n got %.999q\nwant %.999q", file, got, want)
	}
	return quickRows
}

func TestQuickChangesNothing(t *testing.T) {
	r, quickRows := rand.New(rand.NewPCG(1, 0)), 0
	odd := []string{
		"", " ", "\t", `""`, `"a""b"`, "\"two\r\nlines\"", `"7"`, ` "7"`, `"7" `, `"7"x`, "7 ", "-0", "3.0", "1.5",
		"Total", "a", "n", "\u00a0", "\x1a", "1,2", "null",
	}
	for round := range 400 {
		header := []string{"a,n,x,j", "n,a", "n", "a;n", "a, n", "a,n,", "a,n,_op", "a,n,N"}[round%8]
		var file strings.Builder
		file.WriteString(header + "\n")
		for range []int{30, 30000}[1/(1+round%100)] { // some are longer than a window
			cells := make([]string, 1+strings.Count(header, ",")+strings.Count(header, ";"))
			for i := range cells {
				if cells[i] = strconv.Itoa(r.IntN(1000)); r.IntN(6) == 0 {
					cells[i] = odd[r.IntN(len(odd))]
				}
			}
			file.WriteString(strings.Join(cells, []string{",", ";"}[strings.Count(header, ";")]) +
				[]string{"\n", "\n", "\r\n", "\r", "\n\n"}[r.IntN(5)])
		}
		quickRows += checkQuick(t, file.String()+[]string{"", "total,1", "\xe9,1\n"}[r.IntN(3)])
	}
	if quickRows < 10000 {
		t.Errorf("only %d rows went the quick way", quickRows)
	}
}

func FuzzQuick(f *testing.F) {
	f.Add("a,n,x\nb,1,2\n\"c\",2,\r\nd,x,1\n")
	f.Fuzz(func(t *testing.T, file string) { checkQuick(t, file) })
}

func TestIntegersOfEveryLength(t *testing.T) {
	for _, digits := range []string{
		"12345678909876543210", "92233720368547758070", "92233720368547758080", "99999999999999999999",
	} {
		for size := range len(digits) + 1 {
			texts := []string{digits[:size], "-" + digits[:size]}
			for i := range size {
				texts = append(texts, digits[:i]+"/"+digits[i+1:size], digits[:i]+":"+digits[i+1:size],
					digits[:i]+"\xfa"+digits[i+1:size])
			}
			for _, text := range texts {
				want, err := strconv.ParseInt(text, 10, 64)
				got, ok := parseInt([]byte(text))
				if ok != (err == nil) || ok && got != want {
					t.Errorf("%q gave %d, %t", text, got, ok)
				}
			}
		}
	}
}
