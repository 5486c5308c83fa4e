package dialect_test

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math"
	"net"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/server/pgwire"
	"github.com/hitherto-db/hitherto/internal/testutil/clustertest"
	"github.com/hitherto-db/hitherto/internal/testutil/enginetest"
)

var (
	seed         = flag.Uint64("seed", 1, "of the random arguments and queries")
	showRefusals = flag.Bool("refusals", false, "log what PostgreSQL answers and we refuse")
)

// zones has one whose clocks change by half an hour.
var zones = []string{"Europe/London", "UTC", "Australia/Lord_Howe"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, address string) *pgconn.PgConn {
	conn, err := pgconn.Connect(t.Context(), address)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

// serve starts our server, and returns its address.
func serve(t *testing.T) string {
	address, _ := serveDatabase(t)
	return address
}

func serveDatabase(t *testing.T) (string, *db.DB) {
	options := db.Options{Query: query.Options{MemoryBytes: enginetest.OneThread}}
	database, err := db.Open(t.Context(), filepath.Join(t.TempDir(), "data"), options)
	must(t, err)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	stopped := make(chan error)
	go func() {
		stopped <- pgwire.Serve(t.Context(), listener, database, pgwire.Options{Log: slog.New(slog.DiscardHandler)})
	}()
	t.Cleanup(func() {
		must(t, <-stopped)
		must(t, database.Close())
	})
	return fmt.Sprintf("postgres://hitherto@%s/hitherto", listener.Addr()), database
}

// pair is a session on PostgreSQL and one on us.
type pair struct {
	t            *testing.T
	theirs, ours *pgconn.PgConn
}

func newPair(t *testing.T) *pair {
	return &pair{t, connect(t, clustertest.Postgres(t)), connect(t, serve(t))}
}

// both runs a statement that must work on each.
func (p *pair) both(sql string) {
	p.t.Helper()
	for _, conn := range []*pgconn.PgConn{p.theirs, p.ours} {
		if a := ask(p.t, conn, sql); a.err != nil {
			p.t.Fatalf("%s: %v", sql, a.err)
		}
	}
}

// answer has "∅" for NULL.
type answer struct {
	names []string
	types []uint32
	rows  [][]string
	err   *pgconn.PgError
}

func ask(t *testing.T, conn *pgconn.PgConn, sql string, params ...string) (a answer) {
	t.Helper()
	values := make([][]byte, len(params))
	for i, p := range params {
		values[i] = []byte(p)
	}
	reader := conn.ExecParams(t.Context(), sql, values, nil, nil, nil)
	for _, field := range reader.FieldDescriptions() {
		a.names, a.types = append(a.names, field.Name), append(a.types, plainType(field.DataTypeOID))
	}
	for reader.NextRow() {
		var row []string
		for _, cell := range reader.Values() {
			if row = append(row, string(cell)); cell == nil {
				row[len(row)-1] = "∅"
			}
		}
		a.rows = append(a.rows, row)
	}
	if _, err := reader.Close(); err != nil {
		var ok bool
		if a.err, ok = errors.AsType[*pgconn.PgError](err); !ok {
			t.Fatalf("%s: %v", sql, err)
		}
	}
	return a
}

// plainType takes the kinds of text for one, as we do.
func plainType(oid uint32) uint32 {
	if oid == pgtype.VarcharOID || oid == pgtype.NameOID || oid == 2206 { // the last is regtype
		return pgtype.TextOID
	}
	if oid == pgtype.VarcharArrayOID {
		return pgtype.TextArrayOID
	}
	return oid
}

func (a answer) String() string {
	if a.err != nil {
		return a.err.Error()
	}
	return fmt.Sprintf("%v %v %.600q", a.names, a.types, fmt.Sprint(a.rows))
}

// same allows for the last digits of floats and for the spelling of JSON. Unless ordered, rows may come in any order.
func (a answer) same(b answer, ordered bool) bool {
	if a.err != nil || b.err != nil || !slices.Equal(a.names, b.names) || !slices.Equal(a.types, b.types) ||
		len(a.rows) != len(b.rows) {
		return false
	}
	left := slices.Clone(b.rows)
	for _, row := range a.rows {
		i := slices.IndexFunc(left, func(other []string) bool {
			for j := range row {
				if !sameCell(a.types[j], row[j], other[j]) {
					return false
				}
			}
			return true
		})
		if i < 0 || ordered && i > 0 {
			return false
		}
		left = slices.Delete(left, i, i+1)
	}
	return true
}

func sameCell(oid uint32, a, b string) bool {
	switch {
	case a == b:
		return true
	case oid == pgtype.Float8ArrayOID:
		return slices.EqualFunc(strings.Split(strings.Trim(a, "{}"), ","),
			strings.Split(strings.Trim(b, "{}"), ","), sameFloat)
	case oid == pgtype.Float8OID:
		return sameFloat(a, b)
	case oid == pgtype.JSONOID || oid == pgtype.JSONBOID:
		var x, y any
		return json.Unmarshal([]byte(a), &x) == nil && json.Unmarshal([]byte(b), &y) == nil && reflect.DeepEqual(x, y)
	}
	return false
}

func sameFloat(a, b string) bool {
	x, errX := strconv.ParseFloat(a, 64)
	y, errY := strconv.ParseFloat(b, 64)
	return a == b || errX == nil && errY == nil && !math.IsInf(x, 0) && math.Abs(x-y) <= 1e-12*math.Abs(x)
}

// outcome is how our answer stands to PostgreSQL's.
type outcome int

const (
	agreed outcome = iota
	bothRefused
	onlyWeRefused
	onlyTheyRefused
	differed
)

// judge fails the test if we have another answer, or a fault of our own.
func (p *pair) judge(sql string, theirs answer, ordered bool, params ...string) outcome {
	p.t.Helper()
	ours := ask(p.t, p.ours, sql, params...)
	switch {
	case ours.err != nil && ours.err.Code == "XX000":
	case ours.err != nil && theirs.err != nil:
		return bothRefused
	case ours.err != nil:
		if *showRefusals {
			p.t.Logf("refused %s: %.300v", sql, ours.err)
		}
		return onlyWeRefused
	case theirs.err != nil:
		return onlyTheyRefused
	case theirs.same(ours, ordered):
		return agreed
	}
	p.t.Errorf("%s %q in %s\nPostgreSQL: %v\n        we: %v",
		sql, params, p.ours.ParameterStatus("TimeZone"), theirs, ours)
	return differed
}
