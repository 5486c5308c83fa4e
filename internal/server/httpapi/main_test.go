package httpapi

import (
	"testing"

	"github.com/hitherto-db/hitherto/internal/query/engine/duckdb"
)

func TestMain(m *testing.M) {
	duckdb.Main()
	m.Run()
}
