package console_test

import (
	"io/fs"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/client"
)

func TestEveryFileIsServedUnderThePolicy(t *testing.T) {
	s := newServer(t)
	files, err := fs.Glob(os.DirFS("assets"), "*/*")
	if s.must(err); len(files) == 0 {
		t.Fatal("there are no files")
	}
	paths := map[string]string{"/": "index.html"}
	for _, file := range files {
		paths["/console/"+file] = file
	}
	for path, file := range paths {
		want, err := os.ReadFile("assets/" + file)
		s.must(err)
		status, header, body := s.get(path)
		if status != http.StatusOK || body != string(want) || header.Get("Content-Type") == "" ||
			header.Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("%s: got %d, %v", path, status, header)
		}
		policy := header.Get("Content-Security-Policy")
		if !strings.HasPrefix(policy, "default-src 'none';") || !strings.Contains(policy, "frame-ancestors 'none'") ||
			strings.Contains(policy, "unsafe") {
			t.Errorf("%s: the policy is %q", path, policy)
		}
		if status, _, _ := s.get(path, "If-None-Match", header.Get("ETag")); status != http.StatusNotModified {
			t.Errorf("%s: got %d for a file that has not changed", path, status)
		}
	}
	for _, path := range []string{
		"/console/shell/none.js", "/console/shell", "/console/%2e%2e/console.go", "/index.html",
	} {
		status, _, body := s.get(path)
		if status != http.StatusNotFound || !strings.Contains(body, `"not_found"`) {
			t.Errorf("%s: got %d %s", path, status, body)
		}
	}
}

func TestRelaysHaveNoConsole(t *testing.T) {
	relay := &server{t: t, Client: &client.Client{Server: "http://" + newServer(t).startRelay()}}
	for _, path := range []string{"/", "/console/shell/main.js"} {
		status, _, body := relay.get(path)
		if status != http.StatusNotFound || !strings.Contains(body, "this is a relay") {
			t.Errorf("%s: got %d %s", path, status, body)
		}
	}
}
