package pgwire

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/db"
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

func (e environment) Began() time.Time {
	if m := e.past().moment; m != nil {
		return m.Time
	}
	return e.tx.began
}

func (e environment) Table(name string) *schema.Table {
	folded := schema.FoldCase(name)
	if e.report != nil && (folded == normalTable || folded == exceptionalTable) {
		return nil
	}
	m := e.past().moment
	if m != nil && m.Tables.ByName(name) != nil {
		return m.Tables.ByName(name)
	}
	return e.tx.Table(name)
}

func (e environment) Interrupted(taken time.Duration) error {
	timeout := e.settings.options.timeout
	if timeout > 0 && taken > timeout {
		return errorf(cancelled, "the statement was cancelled at its timeout of %s", duration.Approx(timeout))
	}
	return e.briefly(false, context.Cause)
}

func (e environment) Catalog() pgcatalog.Catalog { return e.catalog(e.tx, e.report) }

func (e environment) Describe(sql string) ([]engine.Column, error) { return e.columns(sql, true) }

func (s *session) columns(sql string, exact bool) (columns []engine.Column, err error) {
	request := query.Request{SQL: sql, AsOf: s.past().asOf}
	request.Local = s.localTables(nil)
	err = s.briefly(false, func(ctx context.Context) error {
		columns, err = s.tx.Columns(ctx, request, exact)
		return err
	})
	return columns, err
}

// A session keeps the translations of so many short statements, for the clients that prepare none.
const maxTranslations, maxKeptBytes = 128, 4096

// translationKey is all that a reusable translation depends on, beyond what it checks itself.
type translationKey struct {
	sql string
	// types has those of the parameters. A template has none.
	types     string
	described bool
}

// translation returns one that was kept, or makes one. With describe, it is for parameters that have no values yet.
func (s *session) translation(sql string, params []pgvalue.Param, describe bool) (*dialect.Translation, error) {
	var types []byte
	for _, p := range params {
		types = binary.BigEndian.AppendUint32(types, p.OID)
	}
	key, env := translationKey{sql, string(types), describe}, environment{s}
	keep := len(params) > 0 && len(sql)+len(types) <= maxKeptBytes
	kept, _ := s.translations.Get(key)
	if keep && kept != nil && kept.Reusable(env) {
		return kept, nil
	}
	translate := dialect.Translate
	if describe {
		translate = dialect.Describe
	}
	before := s.server.db.Tables().All()
	t, err := translate(sql, params, env)
	// It may lack what another server of the cluster has just defined.
	if err != nil && s.briefly(false, s.server.db.CatchUp) == nil && !slices.Equal(s.server.db.Tables().All(), before) {
		t, err = translate(sql, params, env)
	}
	if err == nil && keep {
		s.translations.Add(key, t)
	}
	return t, err
}

// lookUpTemplate answers a query that differs from an earlier lookup only in its literals, or returns nil.
func (s *session) lookUpTemplate(template string, values []pgvalue.Param) (*db.Result, translated) {
	kept, _ := s.translations.Get(translationKey{sql: template})
	if kept == nil || !kept.Reusable(environment{s}) {
		return nil, translated{}
	}
	t, err := s.request(kept, values, true)
	if err != nil { // the query as it was written will say so in its own words
		return nil, t
	}
	return s.tx.Lookup(s.life, t.request, t.timeout), t
}

// keepTemplate takes that of a query which has been answered as a lookup. It keeps nil if that is of no use.
func (s *session) keepTemplate(template string, values []pgvalue.Param) {
	key, env := translationKey{sql: template}, environment{s}
	kept, known := s.translations.Peek(key)
	if !known || kept != nil && !kept.Reusable(env) {
		kept, _ = dialect.TranslateTemplate(template, values, env)
		if kept != nil && !kept.Reusable(env) {
			kept = nil
		}
		s.translations.Add(key, kept)
	}
}

// translated is a statement that is ready for the database.
type translated struct {
	*dialect.Translation
	request query.Request
	timeout time.Duration
}

func (s *session) translate(statement *prepared, sql string, params []pgvalue.Param) (_ translated, err error) {
	_, defines := statement.command.(pgsql.Define)
	if defines && s.settings.restoring() {
		return s.request(&dialect.Translation{SQL: sql, DefinesView: true}, params, false)
	}
	t := statement.translation
	if t == nil || !t.Reusable(environment{s}) {
		if statement.translation, err = s.translation(sql, params, false); err != nil {
			return translated{}, err
		}
	}
	_, isQuery := statement.command.(pgsql.Query)
	return s.request(statement.translation, params, isQuery)
}

func (s *session) request(of *dialect.Translation, params []pgvalue.Param, isQuery bool) (t translated, err error) {
	t.Translation = of
	if t.request, t.timeout, err = s.settings.request(s.server.db.Now); err != nil {
		return t, err
	}
	if t.request.Params, err = t.Values(params, environment{s}); err != nil {
		return t, err
	}
	t.request.SQL, t.request.AsOf = t.SQL, s.past().asOf
	// Views can then be read in any zone, and keep their own meaning.
	if (isQuery || t.DefinesView) && !t.NeedsZone {
		t.request.TimeZone = ""
	}
	if t.request.Local = s.localTables(nil); t.ListsColumns {
		t.request.Local = s.localTables(s.describeViews())
	}
	// What the session has seen must not stand in for an earlier upload that a restore has lost.
	after := t.request.After
	if after > 0 && after < s.seen {
		if err := s.server.db.Require(after); err != nil {
			return t, err
		}
	}
	t.request.After = max(t.request.After, s.seen)
	if t.Report && t.request.Report.Mode == report.Off {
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
