package query

import (
	"context"
	"regexp"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// retellWithin is how long a user waits for an error in the words of their own query.
const retellWithin = 2 * time.Second

// runRewritten starts SQL that has the answer of the user's, and keeps it out of the errors.
func (a *Answer) runRewritten(ctx context.Context, sql string, params []schema.Value) error {
	rows, err := a.snapshot.session.Query(sql, params)
	if err != nil {
		return a.retell(ctx, err)
	}
	a.Rows = &rewrittenRows{Rows: rows, retell: func(err error) error { return a.retell(ctx, err) }}
	a.Columns = rows.Columns
	return nil
}

// retell has the user's own query meet the fault, as only then does the engine show where in it that is.
func (a *Answer) retell(ctx context.Context, fault error) error {
	if refusal.CodeOf(fault) != refusal.BadSQL || engine.Unbound(fault) {
		return fault
	}
	ctx, cancel := context.WithTimeout(ctx, retellWithin)
	defer cancel()
	sql := a.snapshot.query.sql
	if a.Stats.Series { // for which that is a template
		sql = a.request.SQL
	}
	session, err := a.snapshot.reporter.Connect(ctx)
	if err == nil {
		defer session.Close()
		err = session.Scan(sql, a.request.Params, func([]schema.Vector) bool { return true })
	}
	if refusal.StateOf(err) == refusal.StateOf(fault) {
		return err
	}
	return unplaced{fault}
}

// rewriting matches what an error may say of SQL that the user did not write.
var rewriting = regexp.MustCompile(
	`(?s)\n\nLINE .*| when casting from source column \S*` + sqltree.HiddenPrefix + `\S*|` + markPrefix + `\d+_`)

// unplaced is an error without that.
type unplaced struct{ error }

func (e unplaced) Unwrap() error { return e.error }
func (e unplaced) Error() string { return rewriting.ReplaceAllString(e.error.Error(), "") }

type rewrittenRows struct {
	*engine.Rows
	retell func(error) error
	err    error
}

func (r *rewrittenRows) Err() error {
	if r.err == nil && r.Rows.Err() != nil {
		r.err = r.retell(r.Rows.Err())
	}
	return r.err
}
