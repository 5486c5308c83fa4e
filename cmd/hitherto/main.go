// Command hitherto is the Hitherto server and its command-line client.
package main

import (
	"github.com/hitherto-db/hitherto/internal/cli"
	"github.com/hitherto-db/hitherto/internal/query/engine/duckdb"
)

func main() {
	duckdb.Main()
	cli.Main()
}
