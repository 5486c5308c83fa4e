package hitherto_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/hitherto-db/hitherto/"

// layers has every folder, as CONTRIBUTING.md draws them. One may import only itself and those of later layers.
var layers = [][]string{
	{"cmd", "examples", "testutil"},
	{"cli"},
	{"server", "agent"},
	{"db"},
	{"alert"},
	{"relay"},
	{"watch"},
	{"query"},
	{"storage"},
	{"recency", "ingest", "terminal"},
	{"client"},
	{"sql", "coherency"},
	{"schema"},
	{"base"},
}

// pure packages take values and give values: no disk, no network.
var pure = []string{
	"db/access", "coherency", "recency", "recency/relevance", "sql/pgfunc", "sql/sqltree",
	"storage/schedule", "storage/cost", "schema",
}

func short(path string) string {
	return strings.TrimPrefix(strings.TrimPrefix(path, module), "internal/")
}

func folderOf(path string) string {
	folder, _, _ := strings.Cut(short(path), "/")
	return folder
}

func layerOf(path string) int {
	return slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, folderOf(path)) })
}

func mayImport(path, imported string) bool {
	switch {
	case strings.HasPrefix(imported, module):
		return folderOf(imported) == folderOf(path) || layerOf(imported) > layerOf(path)
	case imported == "C" || strings.Contains(imported, "github.com/duckdb/"):
		return short(path) == "query/engine/duckdb"
	case slices.Contains(pure, short(path)):
		return !slices.Contains([]string{"os", "net", "net/http"}, imported)
	}
	return true
}

func TestImportsPointOneWay(t *testing.T) {
	const imports = `{{.ImportPath}} {{join .Imports " "}}`
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", imports, "./...").Output()
	if err != nil || !strings.Contains(string(out), "duckdb") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		if len(paths) > 1 && layerOf(paths[0]) < 0 {
			t.Errorf("%s is in no layer", paths[0])
		}
		for _, imported := range paths[1:] {
			if !mayImport(paths[0], imported) {
				t.Errorf("%s must not import %s", short(paths[0]), short(imported))
			}
		}
	}
}

func TestClientNeedsOnlyTheStandardLibrary(t *testing.T) {
	const others = `{{if not .Standard}}{{.ImportPath}}{{end}}`
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", others, "./client").Output()
	if err != nil || !strings.Contains(string(out), module+"client") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	for path := range strings.FieldsSeq(string(out)) {
		if !strings.HasPrefix(path, module) {
			t.Errorf("client must not depend on %s", path)
		}
	}
}
