package pgwire_test

import (
	"testing"

	"github.com/hitherto-db/hitherto/internal/query"
)

// TestNULEndsNoText has one, as a log can. A client in C would drop all that follows it.
func TestNULEndsNoText(t *testing.T) {
	t.Parallel()
	s := start(t)
	result, err := s.db.Exec(t.Context(), query.Request{
		SQL: "CREATE TABLE lines AS SELECT 'a' || chr(0) || 'b' AS line, ['c' || chr(0)] AS list",
	}, 0)
	must(t, err)
	result.Close()
	s.connect().expect("SELECT line, list FROM lines", "a\ufffdb|{c\ufffd}")
}
