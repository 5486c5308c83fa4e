package dialect_test

import (
	"testing"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/dialect"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

// Stored paths are found by the names of the functions that a translation calls.
func TestPathsAreReadFromTheirColumns(t *testing.T) {
	t.Parallel()
	h := dbtest.Open(t, db.Options{},
		`CREATE TABLE machines AS SELECT '{"os":{"name":"bsd"},"up":true,"load":0.50,"cores":8}'::JSON AS labels
		FROM range(100)`)
	h.Flush(manifest.Sorted)
	for expression, want := range map[string]string{
		"labels->'os'->>'name'": `["bsd"]`, "labels#>>'{os,name}'": `["bsd"]`, "labels#>'{os}'->>'name'": `["bsd"]`,
		"json_extract_path_text(labels, 'os', 'name')": `["bsd"]`, "(labels->>'up')::boolean": "[true]",
		"(labels->>'cores')::int": "[8]", "(labels->>'cores')::bigint": "[8]", "(labels->>'load')::float8": "[0.5]",
	} {
		translation, err := dialect.Translate("SELECT DISTINCT "+expression+" FROM machines", nil, session{})
		must(t, err)
		a := h.Query(translation.SQL)
		if a.Rows[0] != want || !a.Answer.Stats.Paths {
			t.Errorf("%s gave %s, with %+v", expression, a.Rows, a.Answer.Stats)
		}
	}
}
