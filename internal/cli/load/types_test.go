package load_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/cli/load"
	"github.com/hitherto-db/hitherto/internal/ingest"
)

func TestDeclaredTypesAreReadAsPeopleWriteThem(t *testing.T) {
	c := serve(t, nil)
	query(t, c, "CREATE TABLE t (day DATE, price DECIMAL(30,2), id UUID PRIMARY KEY, data BYTEA, tags TEXT[])")
	const id = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a1"
	out := &console{input: "day;price;id;data;tags\n" +
		"25/03/2006;1.234,50;" + id + `1;\x00ff;{a,b}` + "\n" + "01/04/2006;NA;" + id + "2;NA;NA\n" +
		"02/04/2006;0,25;" + id + `3;;"[""c""]"` + "\n"}
	_, err := load.Run(t.Context(), c, []string{"-"}, load.Options{Options: ingest.Options{Table: "t"}}, out)
	if err != nil {
		t.Fatal(err)
	}
	rows, err := c.Query(t.Context(), client.Query{
		SQL:    "SELECT max(day), sum(price), list(data ORDER BY id), list(tags ORDER BY id), $1::BYTEA FROM t",
		Params: []any{[]byte("\x00ab")},
	})
	if err != nil || !rows.Next() {
		t.Fatal(err)
	}
	defer rows.Close()
	var day time.Time
	var sum json.Number
	var data [][]byte
	var tags [][]string
	var param []byte
	err = rows.Scan(&day, &sum, &data, &tags, &param)
	const want = `2006-04-02 1234.75 ["\x00\xff" "NA" ""] [[a b] [] [c]] "\x00ab"`
	got := fmt.Sprintf("%s %s %q %v %q", day.Format(time.DateOnly), sum, data, tags, param)
	if err != nil || got != want {
		t.Errorf("got %s, %v", got, err)
	}
}
