package engine

import (
	"errors"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/query/pgfunc"
	"github.com/hitherto-db/hitherto/internal/refusal"
)

func TestFunctionsOfPostgres(t *testing.T) {
	e, err := Open(Config{MemoryBytes: 1 << 28, SpillDir: t.TempDir(), SpillBytes: 1 << 20, Functions: pgfunc.Functions})
	if err != nil {
		t.Fatal(err)
	}
	defer e.Close()
	s, err := e.Session(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	for _, c := range []struct{ sql, want string }{
		{`sum(pg_cast_text_int4(nullif(i, 7)::VARCHAR)) FROM range(5000) t(i)`, "12497493"},
		{`[pg_cast_float4_text(i * 1e6), pg_cast_float8_text(i * 1e6), pg_cast_float8_text(i / 3)] FROM range(1, 2) t(i)`,
			`["1e+06","1000000","0.3333333333333333"]`},
		{`[pg_cast_text_bool('yes'), pg_cast_text_bool('off'), pg_cast_text_bool(NULL)]`, "[true,false,null]"},
		{`pg_cast_text_int2((i * 10)::VARCHAR) FROM range(5000) t(i) ORDER BY 1`, `22003 value "32770" is out of range for type smallint`},
		{`pg_cast_text_bool('maybe')`, `22P02 invalid input syntax for type boolean: "maybe"`},
		{`error('SQLSTATE 22012: division by zero')`, "22012 division by zero"},
	} {
		var got string
		rows, err := s.Query("SELECT "+strings.ReplaceAll(c.sql, "pg_", "hitherto_pg_"), nil)
		if err == nil {
			if rows.Next() {
				got = string(rows.AppendJSON(nil, 0))
			}
			err = rows.Err()
			rows.Close()
		}
		if raised, ok := errors.AsType[*pgfunc.Error](err); ok && refusal.CodeOf(err) == refusal.BadSQL {
			got = raised.State + " " + raised.Message
		}
		if got != c.want {
			t.Errorf("%s: got %s, %v; want %s", c.sql, got, err, c.want)
		}
	}
}
