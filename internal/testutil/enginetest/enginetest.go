// Package enginetest gives tests an engine that is not their own binary, which then links without DuckDB.
package enginetest

import (
	"github.com/hitherto-db/hitherto/internal/base/ballast"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/testutil/programtest"
)

// OneThread is memory for no more than one. With a handful of rows, a second only spins while it waits for the first.
const OneThread = 120 << 20

// spare is as a server has. Without it a test's small heap is collected hundreds of times a second.
var spare [][]byte

// Use is called by the TestMain of each package that opens a database or an engine.
func Use() {
	spare = append(spare, ballast.New(32<<20)...)
	program := programtest.Build("internal/testutil/enginetest/test-engine")
	engine.Program = func() (string, error) { return program.Path(), nil }
}
