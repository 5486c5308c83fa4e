package hitherto_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/hitherto-db/hitherto/"

// layers may import only those that come later. Packages of no layer may import none of them.
var layers = []string{"cmd", "internal/serve", "internal/db", "internal/live/origin", "internal/live/watch", "internal/query", "internal/store"}

// pure packages take values and give values: no disk, no network.
var pure = []string{
	"internal/access", "internal/coherency", "internal/recency", "internal/query/pgfunc", "internal/query/relevance",
	"internal/store/schedule", "internal/store/cost", "internal/schema",
}

func layerOf(path string) int {
	if i := slices.IndexFunc(layers, func(layer string) bool { return strings.HasPrefix(path, module+layer) }); i >= 0 {
		return i
	}
	return len(layers)
}

func TestImportsPointOneWay(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...").Output()
	if err != nil || !strings.Contains(string(out), "duckdb") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		name := strings.TrimPrefix(paths[0], module)
		for _, imported := range paths[1:] {
			if layerOf(imported) < layerOf(paths[0]) ||
				(imported == "C" || strings.Contains(imported, "duckdb")) && name != "internal/query/engine" ||
				slices.Contains(pure, name) && slices.Contains([]string{"os", "net", "net/http"}, imported) {
				t.Errorf("%s must not import %s", name, imported)
			}
		}
	}
}

func TestClientNeedsOnlyTheStandardLibrary(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", `{{if not .Standard}}{{.ImportPath}}{{end}}`, "./client").Output()
	if err != nil || !strings.Contains(string(out), module+"client") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	for path := range strings.FieldsSeq(string(out)) {
		if !strings.HasPrefix(path, module) {
			t.Errorf("client must not depend on %s", path)
		}
	}
}
