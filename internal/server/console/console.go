// Package console holds the web console: a page, its styles and its ES modules, which are served as they are written.
//
// The console has no state on the server and no privilege: it uses the HTTP routes as any client does.
package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

// Page names the file that loads all others.
const Page = "index.html"

// policy lets the page load only its own files, and no page frame it. With no trusted types allowed,
// a script that tries to make markup from a string fails.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; " +
	"trusted-types 'none'"

//go:embed assets
var assets embed.FS

// mediaTypes are not left to package mime, which believes the system's tables:
// a browser runs no module of a wrong type.
var mediaTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Serve answers with one of the console's files. If there is none of that name, it writes nothing.
func Serve(w http.ResponseWriter, r *http.Request, name string) error {
	content, err := assets.ReadFile("assets/" + name)
	if err != nil {
		return refusal.Errorf(refusal.NotFound, "the console has no file %s", refusal.Excerpt(name))
	}
	header := w.Header()
	header.Set("Content-Type", mediaTypes[path.Ext(name)])
	header.Set("Content-Security-Policy", policy)
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	// The browser asks each time, so that it never mixes the modules of two releases.
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	return nil
}
