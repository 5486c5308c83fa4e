// Package programtest gives tests the module's programs.
// Go links a test anew for each run, which with DuckDB in it takes seconds, but it keeps what go run has linked.
package programtest

import (
	"context"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const module = "github.com/hitherto-db/hitherto/"

// Program is one in Go's cache.
type Program struct {
	path    string
	sources []string
}

// Build is for a TestMain. It takes a directory of the module, and also puts the program on the PATH.
func Build(dir string) Program {
	find := func() string { return goLines("run", "-exec", "echo", module+dir)[0] }
	path := find()
	if _, err := os.Stat(path); err != nil { // the run that links it uses a temporary copy
		path = find()
	}
	if err := os.Setenv("PATH", filepath.Dir(path)+":"+os.Getenv("PATH")); err != nil {
		log.Fatal(err)
	}
	return Program{path, goLines("list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}", module+dir)}
}

// Path is for a test. It looks at the program's sources,
// since go test reuses a result unless something that a test has looked at has changed.
func (p Program) Path() string {
	for _, dir := range p.sources {
		_, _ = os.ReadDir(dir) // even an attempt is noted
	}
	return p.path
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
