package pgwire

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/dialect"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgcatalog"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgsql"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgvalue"
)

// environment is a session as the translator sees it.
type environment struct{ *session }

func (e environment) Setting(name string) (string, error) {
	value, ok := e.settings.lookup(name)
	if !ok {
		return "", errNoSetting(name)
	}
	return value, nil
}

func (e environment) ProcessID() uint32 { return e.id }

func (e environment) Began() time.Time { return e.tx.began }

func (e environment) Table(name string) *schema.Table {
	if name := schema.Fold(name); e.report != nil && (name == normalTable || name == exceptionalTable) {
		return nil
	}
	return e.tx.Table(name)
}

func (e environment) Catalog() pgcatalog.Catalog { return e.catalog(e.tx, e.report) }

func (e environment) Describe(sql string) ([]engine.Column, error) { return e.columns(sql, true) }

func (s *session) columns(sql string, exact bool) (columns []engine.Column, err error) {
	request := query.Request{SQL: sql}
	request.Local = s.localTables(nil)
	err = s.briefly(false, func(ctx context.Context) error {
		columns, err = s.tx.Columns(ctx, request, exact)
		return err
	})
	return columns, err
}

// caughtUp translates once more after a failure, which may be for lack of what another server of the cluster has just defined.
func (s *session) caughtUp(translate func() (*dialect.Translation, error)) (*dialect.Translation, error) {
	before := s.server.db.Tables()
	t, err := translate()
	if err != nil && s.briefly(false, s.server.db.CatchUp) == nil && !slices.Equal(s.server.db.Tables().All(), before.All()) {
		return translate()
	}
	return t, err
}

// translated is a statement that is ready for the database.
type translated struct {
	*dialect.Translation
	request query.Request
	timeout time.Duration
}

func (s *session) translate(statement *prepared, sql string, params []pgvalue.Param) (t translated, err error) {
	if t.Translation = statement.translation; t.Translation == nil || !t.Reusable(environment{s}) {
		t.Translation, err = s.caughtUp(func() (*dialect.Translation, error) { return dialect.Translate(sql, params, environment{s}) })
		if statement.translation = t.Translation; err != nil {
			return t, err
		}
	}
	if t.request, t.timeout, err = s.settings.request(s.server.db.Now); err != nil {
		return t, err
	}
	if t.request.Params, err = t.Values(params); err != nil {
		return t, err
	}
	t.request.SQL = t.SQL
	// Views can then be read in any zone, and keep their own meaning.
	if _, isQuery := statement.command.(pgsql.Query); isQuery && !t.NeedsZone {
		t.request.TimeZone = ""
	}
	if t.request.Local = s.localTables(nil); t.ListsColumns {
		t.request.Local = s.localTables(s.describeViews())
	}
	// What the session has seen must not stand in for an earlier upload that a restore has lost.
	if after := t.request.After; after > 0 && after < s.seen {
		if err := s.server.db.Require(after); err != nil {
			return t, err
		}
	}
	if t.request.After = max(t.request.After, s.seen); t.Report && t.request.Report.Mode == report.Off {
		t.request.Report.Mode = report.Joint
	}
	return t, nil
}

type column struct {
	name string
	oid  uint32
}

// columnsOf returns those of an answer. Where the translation knows no name or type, the engine's stands.
func columnsOf(known []dialect.Column, actual []engine.Column) []column {
	columns := make([]column, len(actual))
	for i, c := range actual {
		columns[i] = column{strings.ReplaceAll(c.Name, "\x00", ""), pgvalue.OID(c.Type)}
		if len(known) == len(actual) {
			columns[i] = column{known[i].Name, cmp.Or(known[i].OID, columns[i].oid)}
		}
	}
	return columns
}
