// Package enginetest gives tests an engine that is not their own binary.
// Go links a test anew for each run, which with DuckDB in it takes seconds, but it keeps a tool in its cache.
package enginetest

import (
	"context"
	"log"
	"os"
	"os/exec"
	"strings"

	"github.com/hitherto-db/hitherto/internal/query/engine"
)

const tool = "github.com/hitherto-db/hitherto/internal/testutil/enginetest/test-engine"

// Use is called by the TestMain of each package that opens a database or an engine.
func Use() {
	path := goLines("tool", "-n", tool)[0]
	sources := goLines("list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}", tool)
	engine.Program = func() (string, error) {
		// go test reuses a result unless something that a test has looked at has changed.
		for _, dir := range sources {
			if _, err := os.ReadDir(dir); err != nil {
				return "", err
			}
		}
		return path, nil
	}
}

func goLines(args ...string) []string {
	cmd := exec.CommandContext(context.Background(), "go", args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		log.Fatalf("%v: %v", cmd, err)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}
