package terminal

import (
	"io"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

// Tokens prints a line for each.
func Tokens(w io.Writer, tokens []client.Token) error {
	g := newGrid(w, []string{"token", "role", "sources", "created", "tables", "expires"}, nil)
	for _, t := range tokens {
		sources := t.Source
		if t.Sources != "" {
			sources = "like " + t.Sources
		} else if t.Role == "write" && sources == "" {
			sources = "any"
		}
		if t.Suspended {
			t.Role += " (suspended)"
		}
		expires := ""
		if !t.Expires.IsZero() {
			expires = t.Expires.Format(time.RFC3339)
		}
		g.add(t.Name, t.Role, sources, t.Created.Format(time.RFC3339), t.Tables, expires)
	}
	return g.flush()
}
