package dialect_test

import (
	"testing"

	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/dialect"
)

func TestTemplateFindsThePlanOfItsLookup(t *testing.T) {
	t.Parallel()
	address, database := serveDatabase(t)
	conn := connect(t, address)
	must(t, conn.Exec(t.Context(), fleet).Close())
	ask(t, conn, "SELECT cores FROM machines WHERE host = 'a' AND cores > 1 AND seen > '2020-01-01' LIMIT 1")

	template, params := dialect.Template(`SELECT cores FROM machines
		WHERE host = 'web_1' AND cores > -1 AND seen > '2026-03-02 04:59'::timestamptz LIMIT 5`)
	translation, err := dialect.TranslateTemplate(template, params, session{})
	must(t, err)
	request := query.Request{SQL: translation.SQL, Report: report.Options{Mode: report.Off}}
	request.Params, err = translation.Values(params, session{})
	must(t, err)
	tx := database.Begin(access.Grant{})
	defer tx.Close()
	result := tx.Lookup(t.Context(), request, 0)
	if result == nil || !translation.Reusable(session{}) || translation.NeedsZone {
		t.Fatalf("%s is no lookup", translation.SQL)
	}
	defer result.Close()
	if !result.Answer.Next() || result.Answer.Int(0) != 14 {
		t.Error("it has not found the row")
	}
}
