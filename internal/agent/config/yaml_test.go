package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func FuzzConfig(f *testing.F) {
	f.Add("state: s\nspool: 1MB\ninputs:\n- {tail: '*.log', format: csv, set: {a: b}, key: [a]}\n" +
		"- {scan: ., text: true}\n- exec: [a, b]\n  format: plain\n")
	path := filepath.Join(f.TempDir(), "agent.yaml")
	f.Fuzz(func(t *testing.T, text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := Read(path)
		if err != nil && !strings.Contains(err.Error(), path) {
			t.Fatalf("the error does not name the file: %v", err)
		}
	})
}
