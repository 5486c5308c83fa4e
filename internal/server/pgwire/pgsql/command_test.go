package pgsql

import (
	"math"
	"reflect"
	"testing"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

func TestCommands(t *testing.T) {
	for sql, want := range map[string]Command{
		"show tables":          Query{"show tables"},
		"ALTER TABLE t ADD x":  Define{"ALTER TABLE t ADD x", true},
		"delete from t":        Write{SQL: "delete from t"},
		"ABORT WORK":           End{},
		`ROLLBACK TO "A b"`:    RollbackTo{"A b"},
		"RELEASE SAVEPOINT Up": Release{"up"},
		"RESET ALL":            Set{},
		"SET TIME ZONE -3":     Set{Name: "timezone", Value: new("-3")},
		"SET LOCAL A.b TO 5s":  Set{Name: "a.b", Value: new("5s"), Local: true},
		`SET x = a, E'b\'c'`:   Set{Name: "x", Value: new("a, b'c")},
		"DISCARD TEMPORARY":    Discard{"TEMP"},
		"FETCH ALL IN c":       Fetch{"c", math.MaxInt64},

		"BEGIN ISOLATION LEVEL READ COMMITTED, READ ONLY": Begin{Modes{"read committed", "on"}},
		"PREPARE p(numeric(4, 2),text) AS SELECT $1":      Prepare{"p", "SELECT $1", []string{"numeric(4, 2)", "text"}},
		"EXECUTE p(f(1, 2),',')":                          Execute{"p", []string{"f(1, 2)", "','"}},
		"DECLARE c NO SCROLL CURSOR WITH HOLD FOR FROM t": Declare{"c", "FROM t", true},
		"CREATE INDEX ON public.t (a DESC, lower(b))":     CreateIndex{"t", []string{"a"}},
		"COPY public.t (a) FROM STDIN CSV HEADER": CopyFrom{"t", []string{"a"},
			CopyFormat{CopyStyle: format.CopyStyle{CSV: true, Header: true, Delimiter: ',', Quote: '"', Escape: '"'}}},
		"COPY t (a) TO STDOUT (DELIMITER '|')": CopyTo{`SELECT "a" FROM "t"`,
			CopyFormat{CopyStyle: format.CopyStyle{Delimiter: '|', Null: `\N`}}},
	} {
		got, err := Parse(sql)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v; want %+v", sql, got, err, want)
		}
	}
}

func TestRefusalsHaveTheirKinds(t *testing.T) {
	for state, statements := range map[string][]string{
		"42601": {"SET x", "COMMIT twice", "SET x = 'a", "DECLARE c CURSOR FOR DELETE FROM t",
			"COPY (COPY t TO STDOUT) TO STDOUT"},
		"0A000": {"FETCH PRIOR c", "CREATE UNIQUE INDEX ON t (a)", "COPY t TO 'file'",
			"COPY t TO STDOUT (FORCE_QUOTE *)"},
		"42000": {"FETCH 0 c", "COPY t FROM STDIN (DELIMITER 'a')", "COPY t FROM STDIN (FORMAT csv, QUOTE ',')"},
	} {
		for _, sql := range statements {
			if _, err := Parse(sql); refusal.StateOf(err) != state {
				t.Errorf("%s: got %v in the state %s, want %s", sql, err, refusal.StateOf(err), state)
			}
		}
	}
}

func TestQuotesAndCommentsHideSymbols(t *testing.T) {
	if got := sqltext.Statements("a ';' /* ; */;; $$;$$"); !reflect.DeepEqual(got, []string{"a ';' /* ; */", "$$;$$"}) {
		t.Errorf("got %q", got)
	}
	if got := CountParams("SELECT $2, '$9', $1 -- $8"); got != 2 {
		t.Errorf("got %d parameters", got)
	}
}
