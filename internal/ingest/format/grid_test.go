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

// readInPieces tells all that a survey and then a decoder make of a file, which is cut at a size unless that is 0.
func readInPieces(t *testing.T, file string, size int, table *schema.Table) (lines []string, gridRows int) {
	each := func(visit func(open func() Reader)) (notes []string) {
		r, err := NewReader(strings.NewReader(file), Unknown, charset.UTF8)
		if err != nil {
			return []string{err.Error()}
		}
		divider := DividerOf(r)
		if size == 0 || divider == nil {
			visit(func() Reader { return r })
			return r.Notes()
		}
		for more := true; more; {
			var open func() Reader
			if open, more, err = divider.Take(new([]byte), size); err != nil {
				t.Fatal(err)
			}
			var piece Reader
			visit(func() Reader { piece = open(); return piece })
			divider.Join(piece)
		}
		return r.Notes()
	}
	records := func(r Reader, visit func(*Record)) {
		record, err := r.Next()
		for ; record != nil; record, err = r.Next() {
			visit(record)
		}
		if err != nil {
			lines = append(lines, err.Error())
		}
	}
	var grid Grid
	survey, decoder := NewSurvey(nil, Times{}), NewDecoder(table, "")
	notes := each(func(open func() Reader) {
		fork := survey.Fork()
		if size > 0 && grid.Read(open()) {
			fork.AddGrid(&grid)
		} else {
			records(open(), fork.Add)
		}
		survey.Join(fork)
	})
	for _, f := range survey.Fields {
		lines = append(lines, fmt.Sprintf("%s %v %d %d %+v", f.Name, f.findings, f.values, f.nullWords, f.numbers))
	}
	each(func(open func() Reader) {
		rows := schema.NewBatch(table)
		if size > 0 && grid.Read(open()) && decoder.DecodeGrid(&grid, schema.None, rows) {
			for i, row := range grid.Rows {
				values := rows.Row(i, make([]schema.Value, len(table.Columns)))
				lines, gridRows =
					append(lines, fmt.Sprint(row.Line, string(row.Raw), values[0].IsNull(), values, false)), gridRows+1
			}
			return
		}
		records(open(), func(r *Record) {
			if row, problem := decoder.Decode(r); problem != nil {
				lines = append(lines, fmt.Sprint(problem, r.Offset, r.End))
			} else {
				lines = append(lines, fmt.Sprint(r.Line, string(r.Raw), row.Values[0].IsNull(), row.Values, row.Delete))
			}
		})
	})
	return append(append(lines, notes...), fmt.Sprint(survey.Problem)), gridRows
}

func checkPieces(t *testing.T, file string, size int) (gridRows int) {
	want, _ := readInPieces(t, file, 0, mixed)
	got, gridRows := readInPieces(t, file, size, mixed)
	if !slices.Equal(got, want) {
		t.Fatalf("%q cut at %d\n got %s\nwant %s", file, size, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	return gridRows
}

func TestPiecesAndGridsChangeNothing(t *testing.T) {
	random, gridRows := rand.New(rand.NewPCG(1, 0)), 0
	odd := []string{
		"", " ", `""`, `"a""b"`, "\"two\r\nlines\"", `"7"`, ` "7"`, `"7"x`, `7"`, "7 ", "-0", "007", "-5", "1.5",
		"1.250", `"0,5"`,
		"Total", "a", "n", "NA", "true", "13/04/2006", "04/13/2006", "2006031514", "1 234", "é", "\xe9", "1,2", "[1]",
		"9007199254740993", "-9223372036854775807", "9223372036854775808", "1000000000000000",
	}
	for round := range 600 {
		header := []string{"a,n,x,j", "n,a", "n", "a;n", "a, n", "a,n,", "a,n,_op", "a,x", "n,x"}[round%9]
		separator := []string{",", ";"}[strings.Count(header, ";")]
		ends := [][]string{{"\n"}, {"\r\n"}, {"\r"}, {"\n", "\r\n", "\r", "\n\n"}}[random.IntN(4)]
		file := header
		for range 40 {
			cells := make([]string, 1+strings.Count(header, separator))
			for i := range cells {
				if cells[i] = strconv.Itoa(random.IntN(1100)); random.IntN(20) == 0 {
					cells[i] = odd[random.IntN(len(odd))]
				}
			}
			row := strings.Join(cells, separator)
			if round%10 == 0 {
				row = fmt.Sprintf(`{"n": %s, "f%d": 1}`, cells[0], random.IntN(5))
				file = strings.TrimPrefix(file, header)
			}
			file += ends[random.IntN(len(ends))] + row
		}
		gridRows += checkPieces(t, file+[]string{"", "\n", "\n\"open"}[random.IntN(3)], 1+random.IntN(80))
	}
	if gridRows < 3000 {
		t.Errorf("only %d rows went as grids", gridRows)
	}
}

func FuzzPieces(f *testing.F) {
	f.Add("a,n,x\nb,1,2\n\"c\",2,\r\nd,x,1\n", uint8(7))
	f.Fuzz(func(t *testing.T, file string, size uint8) { checkPieces(t, file, 1+int(size)) })
}
