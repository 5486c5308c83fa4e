package httpapi_test

import (
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

// These are the shortcuts in which random rows would seldom show another source.
func TestShortcutsKeepToTheLimit(t *testing.T) {
	s := openSite(t)
	const columns, options = " (host TEXT, k BIGINT, time TIMESTAMPTZ", ") WITH (source = 'host', time = 'time')"
	s.Run("CREATE TABLE log"+columns+options, "CREATE TABLE shared"+columns+", PRIMARY KEY (k)"+options)
	s.Send(db.UploadOptions{Source: "1"}, "log", `{"k": 1, "time": "2006-03-15T20:40:00Z"}`, "shared", `{"k": 1}`)
	s.Send(db.UploadOptions{Source: "1"})
	s.Send(db.UploadOptions{Source: "x"}, "log", `{"k": 2, "time": "2006-03-15T20:40:30Z"}`)
	_, err := s.Expect(t.Context(), []string{"absent"})
	s.Must(err)
	s.Flush(manifest.Authority)
	all, one := s.holder(client.Token{Name: "all", Role: "read"}), s.holder(reader(client.Token{Source: "1"}))
	for range 2 {
		all.wantRows("SELECT arg_max(k, time) FROM log", "[[2]]")
		one.wantRows("SELECT arg_max(k, time) FROM log", "[[1]]")

		const lookup = "SELECT host FROM shared WHERE k = 1"
		warned, got := all.statement(lookup), one.statement(lookup)
		if !strings.Contains(warned, "absent") || strings.Contains(got, "absent") {
			t.Errorf("with no limit: %s\nwith one: %s", warned, got)
		}
	}
}
