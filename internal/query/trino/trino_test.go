package trino

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// mock serves replies in turn. One is the fields of a page, a status, or hang.
type mock struct {
	*Client
	server    *httptest.Server
	submitted chan submission
	// hanging and cancelled get the paths of those requests.
	hanging, cancelled chan string
}

type submission struct {
	sql    string
	header http.Header
}

const hang = "hang"

func newMock(t *testing.T, replies ...string) *mock {
	m := &mock{submitted: make(chan submission, 1), hanging: make(chan string, 1), cancelled: make(chan string, 1)}
	left := make(chan string, len(replies))
	for _, reply := range replies {
		left <- reply
	}
	m.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply := `"id": "q"`
		switch r.Method {
		case http.MethodDelete:
			m.cancelled <- r.URL.Path
			return
		case http.MethodPost:
			sql, _ := io.ReadAll(r.Body)
			m.submitted <- submission{string(sql), r.Header}
		default:
			reply = <-left
		}
		if status, err := strconv.Atoi(reply); err == nil {
			if status == http.StatusTooManyRequests {
				w.Header().Set("Retry-After", "1")
			}
			w.WriteHeader(status)
			return
		}
		if reply == hang {
			m.hanging <- r.URL.Path
			<-r.Context().Done()
			return
		}
		if len(left) > 0 {
			// The scheme is wrong, as it is behind a proxy.
			reply += fmt.Sprintf(`, "nextUri": "https://%s/page/%d"`, r.Host, len(replies)-len(left))
		}
		_, _ = io.WriteString(w, "{"+reply+"}")
	}))
	var err error
	if m.Client, err = New(strings.Replace(m.server.URL, "//", "//ann:secret@", 1) + "/lake"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { m.Close(); m.server.Close() })
	return m
}

func typed(name string, arguments ...string) string {
	for i, argument := range arguments {
		arguments[i] = `{"value": ` + argument + `}`
	}
	return fmt.Sprintf(`{"rawType": %q, "arguments": [%s]}`, name, strings.Join(arguments, ","))
}

func pageOf(signature, rows string) string {
	return `"columns": [{"name": "c", "typeSignature": ` + signature + `}], "data": [` + rows + `]`
}

func numbers(rows string) string { return pageOf(typed("bigint"), rows) }

func (m *mock) mustQuery(ctx context.Context, t *testing.T) *Rows {
	t.Helper()
	rows, err := m.Query(ctx, "cut7", "SELECT c FROM t WHERE c > $1", []schema.Value{schema.IntValue(0)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(rows.Close)
	return rows
}

func TestRowsComeFromEveryPage(t *testing.T) {
	m := newMock(t, `"id": "q"`, numbers("[1],[2]"), "503", numbers(""), numbers("[3]"), numbers(""))
	rows := m.mustQuery(t.Context(), t)
	var got []int64
	for rows.Next() {
		got = append(got, rows.Int(0))
	}
	rows.Close()
	if fmt.Sprint(rows.Columns, got) != "[{c BIGINT}] [1 2 3]" || rows.Err() != nil || len(m.cancelled) > 0 {
		t.Errorf("got %v %v, %v, and %d cancellations", rows.Columns, got, rows.Err(), len(m.cancelled))
	}
	sent := <-m.submitted
	for name, want := range map[string]string{
		"X-Trino-User": "ann", "Authorization": "Basic YW5uOnNlY3JldA==", "X-Trino-Catalog": "lake",
		"X-Trino-Schema": "cut7", "X-Trino-Time-Zone": "UTC",
	} {
		if got := sent.header.Get(name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	if !strings.Contains(sent.sql, "BIGINT '0'") {
		t.Errorf("sent %s", sent.sql)
	}
}

func TestCells(t *testing.T) {
	instant := typed("timestamp with time zone", "6")
	field := func(name, signature string) string {
		return `{"fieldName": {"name": "` + name + `"}, "typeSignature": ` + signature + `}`
	}
	for _, c := range []struct{ signature, cell, name, want string }{
		{typed("bigint"), `-9223372036854775808`, "BIGINT", `-9223372036854775808`},
		{typed("boolean"), `true`, "BOOLEAN", `true`},
		{typed("double"), `1.0E10`, "DOUBLE", `10000000000`},
		{typed("double"), `-0.0`, "DOUBLE", `-0`},
		{typed("double"), `"NaN"`, "DOUBLE", `"NaN"`},
		{typed("double"), `"-Infinity"`, "DOUBLE", `"-Infinity"`},
		{typed("real"), `0.1`, "FLOAT", `0.1`},
		{typed("decimal", "12", "10"), `"0E-10"`, "DECIMAL(12,10)", `0.0000000000`},
		{typed("varchar", "9"), `"\u00e9\r\n\"<"`, "TEXT", `"é\u000d\n\"<"`},
		{typed("json"), `"{\"a\":\n1}"`, "JSON", `{"a": 1}`},
		{typed("varbinary"), `"YQBc"`, "BYTEA", `"a\\x00\\x5C"`},
		{typed("date"), `"0001-01-01"`, "DATE", `"0001-01-01"`},
		{typed("date"), `"+10000-02-29"`, "DATE", `"10000-02-29"`},
		{typed("date"), `null`, "DATE", `null`},
		{instant, `"9999-12-31 23:59:59.999999 UTC"`, "TIMESTAMPTZ", `"9999-12-31T23:59:59.999999Z"`},
		{instant, `"2006-03-15 14:20:05.100000 -03:30"`, "TIMESTAMPTZ", `"2006-03-15T17:50:05.1Z"`},
		{typed("interval day to second"), `"-3 04:05:06.700"`, "INTERVAL", `"-3 days -04:05:06.7"`},
		{typed("interval year to month"), `"1-0"`, "INTERVAL", `"1 year"`},
		{
			typed("array", typed("array", typed("double"))), `[[1.0,"NaN",null],[],null]`, "DOUBLE[][]",
			`[[1,"NaN",null],[],null]`,
		},
		{typed("map", typed("varchar"), typed("double")), `{"b":1.0,"a":null}`, "JSON", `{"b":1,"a":null}`},
		{
			typed("row", field("n", typed("double")), field("d", typed("date"))), `[2.0,"2006-03-15"]`, "JSON",
			`{"n":2,"d":"2006-03-15"}`,
		},
		{typed("ipaddress"), `"::1"`, "TEXT", `"::1"`},
	} {
		rows := newMock(t, pageOf(c.signature, "["+c.cell+"]")).mustQuery(t.Context(), t)
		if !rows.Next() {
			t.Errorf("%s: %v", c.cell, rows.Err())
		} else {
			got := string(rows.AppendJSON(nil, 0))
			if got != c.want || rows.Columns[0].Type != c.name {
				t.Errorf("%s: got %s %s, want %s %s", c.cell, rows.Columns[0].Type, got, c.name, c.want)
			}
		}
	}
}

func TestRetryAfterIsObeyed(t *testing.T) {
	m, began := newMock(t, "429", `"columns": []`), time.Now()
	rows, err := m.Query(t.Context(), "s", "SELECT", nil)
	if err != nil {
		t.Fatal(err)
	}
	if rows.Close(); time.Since(began) < time.Second {
		t.Errorf("it asked again after %v", time.Since(began))
	}
}

func TestEmptyTextIsNotNull(t *testing.T) {
	rows := newMock(t, pageOf(typed("varchar"), `[""],[null]`)).mustQuery(t.Context(), t)
	for _, null := range []bool{false, true} {
		if !rows.Next() || rows.IsNull(0) != null || rows.Bytes(0) == nil != null ||
			rows.Value(0, schema.Text).IsNull() != null {
			t.Errorf("want NULL: %t, got %+v, %v", null, rows.row, rows.Err())
		}
	}
}

func TestBind(t *testing.T) {
	type values = []schema.Value
	for _, c := range []struct {
		sql    string
		params values
		want   string
	}{
		{
			`SELECT $2, '$1', "$1", $1 -- $3`, values{schema.TextValue(`it's \`), {}},
			`SELECT NULL , '$1', "$1", 'it''s \'`,
		},
		{`SELECT 1-$1 LIMIT $2;`, values{schema.IntValue(-5), schema.IntValue(3)}, `SELECT 1- BIGINT '-5' LIMIT 3`},
		{`$1 $2`, values{schema.FloatValue(math.Inf(-1)), schema.BoolValue(true)}, `DOUBLE '-Infinity' true`},
		{`$1`, values{schema.TimeValue(time.UnixMicro(1))}, `TIMESTAMP '1970-01-01 00:00:00.000001 UTC'`},
		{`'a'$1`, values{schema.TextValue("b")}, `'a' 'b'`},
		{`/* /* */ ' */ E'\'' || $$'$1$$ || $1`, values{schema.TextValue("x")}, `'''' || '''$1' || 'x'`},
	} {
		got, err := bind(c.sql, c.params)
		got = strings.Join(strings.Fields(got), " ")
		if got != c.want || err != nil {
			t.Errorf("%s: got %s, %v; want %s", c.sql, got, err, c.want)
		}
	}
	for sql, want := range map[string]refusal.Code{
		`SELECT $1`: refusal.BadRequest, `SELECT 'a`: refusal.BadSQL, `SELECT E'\x41'`: refusal.BadSQL,
	} {
		if _, err := bind(sql, nil); refusal.CodeOf(err) != want {
			t.Errorf("%s: got %v, want %s", sql, err, want)
		}
	}
}

func failed(name, kind string) string {
	return fmt.Sprintf(`"error": {"message": "it went wrong", "errorName": %q, "errorType": %q}`, name, kind)
}

func TestFailures(t *testing.T) {
	for _, c := range []struct {
		reply string
		code  refusal.Code
		words string
	}{
		{
			failed("SYNTAX_ERROR", "USER_ERROR"), refusal.BadSQL,
			"it went wrong\nIts SQL differs from Hitherto's; leave out the engine option",
		},
		{failed("GENERIC_INSUFFICIENT_RESOURCES", "INSUFFICIENT_RESOURCES"), refusal.Unavailable, "it went wrong"},
		{failed("EXCEEDED_LOCAL_MEMORY_LIMIT", "INSUFFICIENT_RESOURCES"), refusal.OutOfMemory, "it went wrong"},
		{failed("ICEBERG_BAD_DATA", "EXTERNAL"), refusal.Internal, "ICEBERG_BAD_DATA"},
		{"404", refusal.Unavailable, "lost the query"},
		{"401", refusal.Internal, "401 Unauthorized"},
		{`"id": "q"`, refusal.Internal, "not Trino's"},
	} {
		_, atOnce := newMock(t, c.reply).Query(t.Context(), "s", "SELECT 1", nil)
		rows := newMock(t, numbers("[1]"), c.reply).mustQuery(t.Context(), t)
		if !rows.Next() || rows.Next() {
			t.Errorf("%s: want one row before it", c.reply)
		}
		for _, err := range []error{atOnce, rows.Err()} {
			if err == nil || refusal.CodeOf(err) != c.code || !strings.Contains(err.Error(), c.words) {
				t.Errorf("%s: got %s, %v", c.reply, refusal.CodeOf(err), err)
			}
		}
	}
}

func TestTrinoIsDown(t *testing.T) {
	m := newMock(t)
	m.server.Close()
	_, err := m.Query(t.Context(), "s", "SELECT 1", nil)
	if refusal.CodeOf(err) != refusal.Unavailable || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}

func TestBadAddresses(t *testing.T) {
	for _, address := range []string{
		"", "127.0.0.1:8080", "jdbc://ann:secret@host", "http://ann:secret@host:port", "http://host/a/b",
	} {
		_, err := New(address)
		if err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v", address, err)
		}
	}
}

func TestCancelling(t *testing.T) {
	cause := errors.New("the user left")
	for name, end := range map[string]func(*mock, *Rows, func()) error{
		"Close": func(_ *mock, rows *Rows, _ func()) error {
			rows.Close()
			return cause
		},
		"between rows": func(_ *mock, _ *Rows, cancel func()) error {
			cancel()
			return cause
		},
		"during a poll": func(m *mock, rows *Rows, cancel func()) error {
			go func() { <-m.hanging; cancel() }()
			rows.Next()
			return rows.Err()
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancelCause(t.Context())
			defer cancel(nil)
			m := newMock(t, numbers("[1]"), hang)
			rows := m.mustQuery(ctx, t)
			rows.Next()
			if err := end(m, rows, func() { cancel(cause) }); !errors.Is(err, cause) {
				t.Errorf("got %v", err)
			}
			select {
			case path := <-m.cancelled:
				if path != "/page/1" {
					t.Errorf("cancelled %s", path)
				}
			case <-time.After(10 * time.Second):
				t.Error("Trino was not told")
			}
		})
	}
}
