package parquetfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"

	"github.com/hitherto-db/hitherto/internal/schema"
)

type flat struct {
	OK      bool             `parquet:"ok"`
	Small   int32            `parquet:"small"`
	Large   uint64           `parquet:"large"`
	Ratio   float32          `parquet:"ratio"`
	Mean    *float64         `parquet:"mean,optional"`
	Zip     string           `parquet:"zip"`
	Hash    []byte           `parquet:"hash"`
	ID      [16]byte         `parquet:"id,uuid"`
	Price   int64            `parquet:"price,decimal(3:18)"`
	Whole   int32            `parquet:"whole,decimal(0:9)"`
	Wide    [9]byte          `parquet:"wide,decimal(2:20)"`
	Day     int32            `parquet:"day,date"`
	At      time.Time        `parquet:"at,timestamp(nanosecond)"`
	Local   int64            `parquet:"local,timestamp(millisecond:local)"`
	Spark   deprecated.Int96 `parquet:"spark"`
	Details string           `parquet:"details,json"`
}

type step struct {
	Cost int64    `parquet:"cost,decimal(2:10)"`
	Tags []string `parquet:"tags,list"`
}

type nested struct {
	Steps []step          `parquet:"steps,list"`
	Ports map[int32]int32 `parquet:"ports"`
	First *step           `parquet:"first,optional"`
	Bare  []int64         `parquet:"bare"`
}

func write[T any](t testing.TB, rows ...T) []byte {
	var file bytes.Buffer
	if err := parquet.Write(&file, rows, parquet.MaxRowsPerRowGroup(100)); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func read(file []byte) (columns string, rows []string, err error) {
	r, err := Open(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return "", nil, err
	}
	defer r.Close() //nolint:errcheck // nothing was written
	for _, c := range r.Columns() {
		columns += fmt.Sprintf("%s %s, ", c.Name, c.Type)
	}
	for len(rows) < 1000 {
		record, err := r.Next()
		if record == nil {
			return columns, rows, err
		}
		if rows = append(rows, string(record.Raw)); record.Problem != nil {
			return columns, rows, record.Problem
		}
	}
	return columns, rows, nil
}

var (
	flatRow = flat{
		OK: true, Small: -7, Large: math.MaxUint64, Ratio: 0.1, Mean: new(math.NaN()), Zip: "00123",
		Hash: []byte{0xff, 1}, ID: [16]byte{15: 1},
		Price: 900719925474099301, Whole: 12, Wide: [9]byte{255, 255, 255, 255, 255, 255, 255, 255, 251}, Day: 13222,
		At: time.Unix(1142432405, 123456789), Local: 1142432405123, Spark: deprecated.Int96{1000, 0, julianEpoch + 1},
		Details: `{"a":[1]}`,
	}
	nestedRows = []nested{
		{
			Steps: []step{{150, []string{"a", "b"}}, {-5, nil}}, Ports: map[int32]int32{80: 1},
			First: &step{1, []string{"c"}}, Bare: []int64{1, 2},
		},
		{},
	}
)

func TestTypesComeFromTheFile(t *testing.T) {
	columns, rows, err := read(write(t, flatRow))
	wantColumns := "ok BOOLEAN, small BIGINT, large BIGINT, ratio DOUBLE, mean DOUBLE, zip TEXT, " +
		"hash BYTEA, id UUID, price DECIMAL(18,3), whole DECIMAL(9,0), wide DECIMAL(20,2), " +
		"day DATE, at TIMESTAMPTZ, local TIMESTAMPTZ, spark TIMESTAMPTZ, details JSON, "
	want := `{"ok":true,"small":-7,"large":18446744073709551615,"ratio":0.1,"mean":"NaN","zip":"00123",` +
		`"hash":"\\xFF\\x01",` +
		`"id":"00000000-0000-0000-0000-000000000001","price":900719925474099.301,"whole":12,"wide":-0.05,` +
		`"day":"2006-03-15",` +
		`"at":"2006-03-15T14:20:05.123456Z","local":"2006-03-15T14:20:05.123","spark":"1970-01-02T00:00:00.000001Z",` +
		`"details":{"a":[1]}}`
	if err != nil || columns != wantColumns || strings.Join(rows, "\n") != want {
		t.Errorf("got %v\n%s\n%s", err, columns, rows)
	}
}

func TestNestedValuesBecomeJSON(t *testing.T) {
	columns, rows, err := read(write(t, nestedRows...))
	want := `{"steps":[{"cost":1.50,"tags":["a","b"]},{"cost":-0.05,"tags":[]}],"ports":{"80":1},` +
		`"first":{"cost":0.01,"tags":["c"]},"bare":[1,2]}
{"steps":[],"ports":{},"first":null,"bare":[]}`
	if err != nil || columns != "steps JSON, ports JSON, first JSON, bare BIGINT[], " ||
		strings.Join(rows, "\n") != want {
		t.Errorf("got %v\n%s\n%s", err, columns, rows)
	}
}

func TestUnmarkedBytesFollowTheirColumn(t *testing.T) {
	type row struct{ B []byte }
	file := write(t, row{[]byte(`é\x41`)})
	for kind, want := range map[schema.Type]string{schema.Text: `é\x41`, schema.Bytea: `\xC3\xA9\x5Cx41`} {
		r, err := Open(bytes.NewReader(file), int64(len(file)))
		if err != nil {
			t.Fatal(err)
		}
		r.Into(schema.NewTable("t", schema.Column{Name: "b", Type: kind}))
		record, err := r.Next()
		if err != nil || string(record.Fields[0].Text) != want {
			t.Errorf("for a %s it gave %s, %v", kind, record.Raw, err)
		}
	}
}

func TestEveryRowGroupIsRead(t *testing.T) {
	type row struct{ N string }
	var written []row
	var want []string
	for n := range 250 {
		written, want = append(written, row{fmt.Sprint(n)}), append(want, fmt.Sprintf(`{"N":"%d"}`, n))
	}
	_, rows, err := read(write(t, written...))
	if err != nil || fmt.Sprint(rows) != fmt.Sprint(want) {
		t.Errorf("got %v, %s", err, rows)
	}
}

func TestIntervalIsRefused(t *testing.T) {
	var file bytes.Buffer
	err := parquet.NewWriter(&file, parquet.NewSchema("t", parquet.Group{"span": parquet.IntervalNode()})).Close()
	if err != nil {
		t.Fatal(err)
	}
	_, _, err = read(file.Bytes())
	if err == nil || !strings.Contains(err.Error(), `column "span": the Parquet type INTERVAL cannot be loaded`) {
		t.Errorf("got %v", err)
	}
}

func TestCutFileIsRefused(t *testing.T) {
	file := write(t, flatRow)
	_, _, err := read(file[:len(file)-20])
	if err == nil || !HasMagic(bytes.NewReader(file)) || HasMagic(strings.NewReader("PAR1,PAR2\n")) {
		t.Errorf("got %v", err)
	}
}

func FuzzReader(f *testing.F) {
	f.Add(write(f, flatRow))
	f.Add(write(f, nestedRows...))
	f.Fuzz(func(t *testing.T, file []byte) {
		_, rows, err := read(file)
		if err == nil && slices.ContainsFunc(rows, func(row string) bool { return !json.Valid([]byte(row)) }) {
			t.Errorf("a row is not JSON: %q", rows)
		}
	})
}
