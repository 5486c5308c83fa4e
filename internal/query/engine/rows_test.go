package engine

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query/engine/protocol"
	"github.com/hitherto-db/hitherto/internal/schema"
)

func wantLines(t *testing.T, s *Session, sql, want string) {
	t.Helper()
	got, err := lines(s, sql)
	if err != nil || got != want {
		t.Errorf("%s gave %.300q, %v, want %.300q", sql, got, err, want)
	}
}

func TestValuesCrossWhole(t *testing.T) {
	e, _ := openWithFile(t, Config{})
	s := session(t.Context(), t, e)
	defer s.Close()
	for expression, want := range map[string]string{
		"true": "true", "''": `""`, "-5::TINYINT": "-5", "4294967295::UINTEGER": "4294967295",
		"18446744073709551615::UBIGINT": "18446744073709551615", "-(2::HUGEINT ** 3)::HUGEINT": "-8",
		"-0.05": "-0.05", "0.1::FLOAT": "0.1", "'nan'::DOUBLE": `"NaN"`,
		"DATE '1969-12-31'": `"1969-12-31"`, "'-infinity'::DATE": `"-Infinity"`,
		"TIMESTAMP '2020-01-02 03:04:05.6'": `"2020-01-02T03:04:05.6Z"`, "INTERVAL 1 DAY": `"1 day"`,
		"'[1, NaN]'::JSON": `"[1, NaN]"`, "{a: [DATE '2020-01-01', NULL], b: 'x'}": `{"a":["2020-01-01",null],"b":"x"}`,
	} {
		sql := fmt.Sprintf("SELECT if(range = 1, NULL, %s), NULL FROM range(3)", expression)
		wantLines(t, s, sql, fmt.Sprintf("%s null\nnull null\n%[1]s null", want))
	}
}

// Each column fills its pages at another row.
func TestLargeRowsAreSplitIntoPages(t *testing.T) {
	e, _ := openWithFile(t, Config{})
	s := session(t.Context(), t, e)
	defer s.Close()
	rows, err := s.Query("SELECT range, repeat('a', range), nullif(repeat('b', 3 * range), 'bbb') FROM range(2500)",
		nil)
	must(t, err)
	defer rows.Close()
	n := 0
	for ; rows.Next(); n++ {
		if rows.Int(0) != int64(n) || string(rows.Bytes(1)) != strings.Repeat("a", n) ||
			rows.IsNull(2) != (n == 1) || n != 1 && string(rows.Bytes(2)) != strings.Repeat("b", 3*n) {
			t.Fatalf("row %d is wrong", n)
		}
		if size := rows.page[2].Size(); size > protocol.PageBytes/2 {
			t.Fatalf("a page has a column of %d bytes", size)
		}
	}
	if n != 2500 || rows.Err() != nil {
		t.Errorf("there were %d rows, %v", n, rows.Err())
	}
}

func TestSessionGoesOnAfterRowsThatWereNotRead(t *testing.T) {
	e, _ := openWithFile(t, Config{})
	s := session(t.Context(), t, e)
	defer s.Close()
	for i := range 50 {
		rows, err := s.Query("FROM range($1)", []schema.Value{schema.IntValue(1 << i)})
		must(t, err)
		rows.Next()
		rows.Close()
		wantLines(t, s, fmt.Sprint("SELECT sum(range) + ", i, " FROM range(100000)"), fmt.Sprint(4999950000+i))
	}
	if _, err := s.Query("SELECT $1", nil); refusal.CodeOf(err) != refusal.BadRequest {
		t.Errorf("a query that lacks its parameter gave %v", err)
	}
	if _, err := lines(s, "SELECT if(range < 3000000, range, error('late')) FROM range(4000000)"); err == nil {
		t.Error("an error after the first rows was lost")
	}
	_, err := lines(s, "SELECT error(repeat('é', 1000000))")
	if err == nil || len(err.Error()) > 64<<10 {
		t.Error("a huge message was not cut short")
	}
	wantLines(t, s, "SELECT 1", "1")
}

func TestRowsetsAreFetchedAsTheyAreRead(t *testing.T) {
	e, _ := openWithFile(t, Config{})
	s := session(t.Context(), t, e)
	columns := []schema.Column{{Name: "it's", Type: schema.BigInt}, {Name: "t", Type: schema.Text}}
	row := func(i int, cells []schema.Value) bool {
		cells[0] = schema.IntValue(int64(i))
		cells[1].SetText(strings.Repeat("x", i%20))
		return i%10000 == 19 // so that whole pages are empty
	}
	sparse := s.ReadRows(&schema.Rowset{Columns: columns, Len: 30000, Row: row})
	wantLines(t, s, `SELECT sum("it's"), sum(len(t)) FROM `+sparse, "30057 57")
	wantLines(t, s, "SELECT t FROM "+s.ReadRows(&schema.Rowset{Columns: columns, Len: 1 << 50, Row: row})+" LIMIT 1",
		`"xxxxxxxxxxxxxxxxxxx"`)
	unreadable := &schema.Rowset{Columns: columns, Len: 1}
	unreadable.Read = func(int, int, []int) ([]schema.Vector, int, error) {
		return nil, 0, errors.New("the disk is gone")
	}
	_, err := lines(s, "FROM "+s.ReadRows(unreadable))
	if refusal.CodeOf(err) != refusal.Internal || !strings.Contains(err.Error(), "the disk is gone") {
		t.Errorf("rows that cannot be read gave %v", err)
	}
	s.Close()
	if _, err := run(t.Context(), e, "FROM "+sparse); err == nil {
		t.Error("a rowset outlasted its session")
	}
}

func TestEachSessionHasItsOwnMasks(t *testing.T) {
	e, path := openWithFile(t, Config{})
	type row struct{ A int64 }
	path = filepath.Join(filepath.Dir(path), "three")
	must(t, parquet.WriteFile(path, []row{{1}, {10}, {100}}))
	first, second := bitset.Set{0b001}, bitset.Set{0b110}
	for _, c := range []struct {
		mask Mask
		// want is "" for a session that sends nothing.
		want string
	}{
		{Mask{first, nil}, "221"}, {Mask{first, nil}, "221"}, {Mask{second, first}, "111"},
		{Mask{nil, nil}, ""}, {Mask{nil, nil}, "222"}, {Mask{first, second}, ""}, {Mask{first, second}, "111"},
	} {
		s := session(t.Context(), t, e)
		sql := "SELECT sum(A) FROM " + ReadFiles([]string{path, path}) + " WHERE " + s.Unmasked(c.mask)
		if c.want != "" {
			wantLines(t, s, sql, c.want)
		}
		s.Close()
	}
}

func TestQueryAsksForItsTurns(t *testing.T) {
	e, _ := openWithFile(t, Config{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s := session(ctx, t, e)
	defer s.Close()
	var turns atomic.Int64
	s.GiveWay(func(context.Context) {
		if turns.Add(1) == 3 {
			cancel()
		}
	})
	if _, err := lines(s, endless); !errors.Is(err, context.Canceled) {
		t.Errorf("the query gave %v", err)
	}
}

func TestStoppedClockEndsWithItsSession(t *testing.T) {
	e, _ := openWithFile(t, Config{})
	var last int64
	for range 3 {
		s := session(t.Context(), t, e)
		now, err := s.StopClock()
		if must(t, err); now.Word <= last {
			t.Errorf("the clock went from %d to %d", last, now.Word)
		}
		last = now.Word
		wantLines(t, s, "SELECT epoch_us(now())", fmt.Sprint(last))
		s.Close()
	}
}
