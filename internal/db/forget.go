package db

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
)

// What hitherto load remembers keeps it from storing a row twice, and from vouching twice for one set of files.
// It is forgotten once it can prevent neither, and whatever is in doubt is kept.

// loadsKept is the least time for which a stream is kept. It is also how long a dropped table may take to be made
// anew and filled from a copy, for which its streams hold too.
const loadsKept = 30 * 24 * time.Hour

// loadState is as much of a stream's state as says what the stream is for.
type loadState struct {
	Version int `json:"version"`
	// Copy is set for a path, and names the stream of its file.
	Copy string `json:"copy"`
	// Table is set for a file. It is the first name of the table, folded.
	Table   string           `json:"table"`
	Tables  []schema.TableID `json:"tables"`
	Vouched bool             `json:"vouched"`
}

func (db *DB) keepForgetting(ctx context.Context) {
	for pause := 10 * time.Minute; bell.Sleep(ctx, pause) == nil; pause = 24 * time.Hour {
		err := db.ForgetLoads(ctx)
		if err != nil && ctx.Err() == nil {
			db.watches.Log.Warn("what earlier loads have left could not be cleared away", "error", err)
		}
	}
}

// ForgetLoads removes the streams of hitherto load that are of no more use. A server does so daily.
func (db *DB) ForgetLoads(ctx context.Context) error {
	head := db.store.Head()
	f := newForgetting(db, head.Tables)
	var spent []recency.LoadStream
	paths := map[string][]recency.LoadStream{}
	// files counts the streams that have each name, which several tokens and sources may.
	files := map[string]int{}
	for s := range head.Sources.LoadStreams() {
		var state loadState
		files[s.Name()]++
		if json.Unmarshal([]byte(s.State), &state) != nil || state.Version != 1 {
			continue
		}
		if state.Copy != "" {
			paths[state.Copy] = append(paths[state.Copy], s)
		} else if f.isSpent(ctx, s, state) {
			spent = append(spent, s)
		}
	}
	if f.err != nil || len(spent) == 0 {
		return f.err
	}
	// The last of a series must go first.
	slices.SortFunc(spent, func(a, b recency.LoadStream) int {
		return cmp.Or(cmp.Compare(len(b.Key), len(a.Key)), cmp.Compare(b.Key, a.Key))
	})
	_, err := db.store.EditSources(ctx, func(e *recency.Edit, _ schema.Tables) error {
		gone := map[string]int{}
		for _, s := range spent {
			if !e.Forget(s) {
				continue
			}
			if gone[s.Name()]++; gone[s.Name()] == files[s.Name()] {
				for _, path := range paths[s.Name()] {
					e.Forget(path)
				}
			}
		}
		return nil
	})
	return err
}

// forgetting judges streams by the tables at one time. It asks for each fact only when a stream needs it.
type forgetting struct {
	db   *DB
	now  time.Time
	byID map[schema.TableID]*schema.Table
	// refilled has the folded first names of the tables that a statement has written to.
	refilled map[string]bool
	// dropped has all the names, folded, of the tables that were dropped or emptied of late, or is nil.
	dropped map[string]bool
	// oldest has the first upload of which a table still has a row.
	oldest map[*schema.Table]schema.Seq
	err    error
}

func newForgetting(db *DB, tables schema.Tables) *forgetting {
	f := &forgetting{
		db: db, now: db.Now(), byID: map[schema.TableID]*schema.Table{}, refilled: map[string]bool{},
		oldest: map[*schema.Table]schema.Seq{},
	}
	for _, t := range tables.All() {
		if f.byID[t.FirstID()] = t; db.Edited(t) > 0 {
			f.refilled[schema.FoldCase(cmp.Or(t.FirstName, t.Name))] = true
		}
	}
	return f
}

func (f *forgetting) isSpent(ctx context.Context, s recency.LoadStream, state loadState) bool {
	if len(state.Tables) == 0 || !f.isOlder(s, loadsKept) {
		return false
	}
	lives := slices.ContainsFunc(state.Tables, func(id schema.TableID) bool { return f.byID[id] != nil })
	t := f.byID[state.Tables[0]]
	switch {
	case !lives:
		return state.Table == "" || !f.refilled[state.Table] && !f.wasDropped(ctx, state.Table)
	case t == nil:
		return false
	case state.Vouched:
		// The same files would vouch for the same times again. With no time, it would be for a later instant.
		return t.Time != schema.None
	}
	return state.Table != "" && len(state.Tables) == 1 && f.hasExpired(ctx, s, t)
}

func (f *forgetting) isOlder(s recency.LoadStream, age time.Duration) bool {
	return s.Began != recency.Never && s.Began < recency.At(f.now.Add(-age))
}

// hasExpired reports whether all that a stream has stored has gone by its age, and has left no trace.
// A row that was deleted or replaced must not come back.
func (f *forgetting) hasExpired(ctx context.Context, s recency.LoadStream, t *schema.Table) bool {
	longest, edited := slices.Max(t.Retentions()), f.db.Edited(t)
	// Of a table with no key, only the first edit is known.
	if longest == 0 || t.UploadWins || !f.isOlder(s, longest) || edited > s.Seq || edited > 0 && !t.Keyed() {
		return false
	}
	if _, known := f.oldest[t]; !known {
		f.oldest[t] = 0
		if len(f.db.Tables().Outliving(t)) == 0 {
			f.each(ctx, "SELECT coalesce(min(_seq), $1) FROM "+schema.QuoteName(t.Name), schema.IntValue(math.MaxInt64),
				func(row query.Rows) { f.oldest[t] = schema.Seq(row.Int(0)) })
		}
		if f.db.Tables().ByName(t.Name) != t { // the query may have read another
			f.oldest[t] = 0
		}
	}
	// A change of type has given the rows the seq that is the table's id.
	return f.oldest[t] > max(s.Seq, schema.Seq(t.ID))
}

// wasDropped reports whether a table that may have had a first name has lost its rows of late.
func (f *forgetting) wasDropped(ctx context.Context, firstName string) bool {
	const sql = `SELECT name, definition FROM hitherto.audit
		WHERE action = 'ALTER TABLE' OR action IN ('DROP TABLE', 'TRUNCATE') AND time > $1
		ORDER BY seq DESC, action DESC`
	if f.dropped == nil {
		f.dropped = map[string]bool{}
		f.each(ctx, sql, schema.TimeValue(f.now.Add(-loadsKept)), func(row query.Rows) {
			// An entry has a table's old name, and its definition the new one. That of a drop has none.
			altered, err := statement.ParseTable(string(row.Bytes(1)), 0, 0)
			if err != nil || f.dropped[schema.FoldCase(altered.Name)] {
				f.dropped[schema.FoldCase(string(row.Bytes(0)))] = true
			}
		})
	}
	return f.dropped[firstName]
}

// each visits the rows of a query.
func (f *forgetting) each(ctx context.Context, sql string, param schema.Value, visit func(query.Rows)) {
	rows, err := f.db.queries.Run(ctx, derived(sql, query.Request{Params: []schema.Value{param}}))
	if err == nil {
		for rows.Next() {
			visit(rows)
		}
		err = rows.Err()
		rows.Close()
	}
	f.err = errors.Join(f.err, err)
}
