package sqltree

import (
	"testing"

	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// TestPureFunctionsArePure asks the engine, so that an upgrade cannot make one of them volatile unnoticed.
func TestPureFunctionsArePure(t *testing.T) {
	e, err := engine.Open(engine.Config{MemoryBytes: 1 << 28, ScratchDir: t.TempDir(), SpillBytes: 1 << 20})
	if err != nil {
		t.Fatal(err)
	}
	defer e.Close()
	session, err := e.Session(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	rows, err := session.Query(`SELECT function_name FROM duckdb_functions() WHERE function_type <> 'table' GROUP BY 1
		HAVING bool_and(function_type = 'scalar' AND stability = 'CONSISTENT' OR function_type = 'macro'
			AND function_name IN ('if', 'nullif', 'split_part'))`, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer rows.Close()
	pure := map[string]bool{}
	for rows.Next() {
		pure[rows.Value(0, schema.Text).String()] = true
	}
	for _, name := range pureFunctions {
		if !pure[name] {
			t.Errorf("the engine has no pure function %s", name)
		}
	}
}
