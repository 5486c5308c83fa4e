// Test-engine is the engine's process alone, which package enginetest gives to tests.
package main

import "github.com/hitherto-db/hitherto/internal/query/engine/duckdb"

func main() { duckdb.Main() }
