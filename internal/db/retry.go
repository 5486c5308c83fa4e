package db

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/cache"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// Retried says what became of the rejects that were tried again. Those that are Left have their present causes.
type Retried struct {
	Receipt
	Left int64
}

// RetryRejects moves into their tables, in one upload, the rejects that now fit.
// A table or a source that is not "" narrows it to theirs.
// The rows move no recency, and mostly count as late.
func (db *DB) RetryRejects(ctx context.Context, table, source string) (Retried, error) {
	choice := rejectChoice{"rejects", RejectsOf, query.Request{
		Params: []schema.Value{schema.TextValue(table), schema.TextValue(source)},
	}}
	if err := db.CatchUp(ctx); err != nil {
		return Retried{}, err
	}
	var keyed []*schema.Table
	for name := range db.Rejected() {
		t := db.Tables().ByName(name)
		if t != nil && t.Keyed() && !t.IsSystem() && (table == "" || strings.EqualFold(table, name)) {
			keyed = append(keyed, t)
		}
	}
	var r *retry
	receipt, err := db.rewriteRejects(ctx, keyed, func(ctx context.Context, u *Upload) (*query.Answer, error) {
		r = &retry{upload: u, tables: db.Tables(), targets: map[*schema.Table]*retryTarget{}}
		if err := r.findRivals(ctx, choice, keyed); err != nil {
			return nil, err
		}
		read, err := db.readRejects(ctx, choice, r.take)
		for _, c := range u.vouches.claims {
			for i := range c.tables {
				u.retried = append(u.retried, recency.Pair{Source: c.source, Table: c.tables[i].name})
			}
		}
		return read, err
	})
	if err != nil {
		return Retried{}, err
	}
	return Retried{receipt, r.left}, nil
}

// retry is one attempt at it.
type retry struct {
	upload  *Upload
	tables  schema.Tables
	targets map[*schema.Table]*retryTarget
	parser  format.ObjectParser
	left    int64
}

type retryTarget struct {
	// decoders has one for each source.
	decoders cache.LRU[string, *format.Decoder]
	// rivals has, for the keys of the rejects, the rows that are stored.
	rivals map[string]rival
}

type rival struct {
	seq  schema.Seq
	time recency.Instant
}

var (
	errGap        = errors.New("there is no record to try again")
	errSuperseded = errors.New("a row with its key has been written since, which it would replace")
	errDeleted    = errors.New(
		"rows have been deleted since, perhaps one with its key; if it still holds, send it again")
)

// decode returns the row that a reject would now be.
func (r *retry) decode(reject []schema.Value) (*schema.Table, *format.Row, error) {
	name, source := string(reject[schema.RejectTable].Bytes), string(reject[schema.RejectSource].Bytes)
	t := r.tables.ByName(name)
	switch {
	case reject[schema.RejectFields].IsNull():
		return nil, nil, errGap
	case t == nil || t.IsSystem():
		return nil, nil, fmt.Errorf("there is no table %s", name)
	case r.targets[t] == nil:
		r.targets[t] = &retryTarget{decoders: cache.New[string, *format.Decoder](maxDecoders)}
	}
	decoder, known := r.targets[t].decoders.Get(source)
	if !known {
		decoder = format.NewDecoder(t, source)
		r.targets[t].decoders.Add(source, decoder)
	}
	record := format.Record{Raw: reject[schema.RejectFields].Bytes}
	record.Fields, record.Problem = r.parser.Parse(record.Raw)
	row, problem := decoder.Decode(&record)
	if problem != nil {
		return nil, nil, problem
	}
	return t, row, nil
}

const maxDecoders = 1000

func keyOf(t *schema.Table, value func(column int) schema.Value) string {
	var key strings.Builder
	for _, column := range t.Key {
		key.WriteString(value(column).Key() + ",")
	}
	return key.String()
}

// keyOwner returns a row's table, with its source if no other can have its key.
func keyOwner(t *schema.Table, row []schema.Value) recency.Pair {
	if t.Kind() != schema.Owned {
		return recency.Pair{Table: t.Name}
	}
	return recency.Pair{Source: string(row[t.Source].Bytes), Table: t.Name}
}

// noteDelete keeps a retry from bringing the row back.
func (u *Upload) noteDelete(t *schema.Table, row []schema.Value) {
	if u.deletes == nil {
		u.deletes = map[recency.Pair]bool{}
	}
	u.deletes[keyOwner(t, row)] = true
}

// findRivals finds the stored rows that the rejects for some tables would replace.
func (r *retry) findRivals(ctx context.Context, choice rejectChoice, keyed []*schema.Table) error {
	if len(keyed) == 0 {
		return nil
	}
	db, keys := r.upload.db, map[*schema.Table]map[string]rival{}
	for _, t := range keyed {
		keys[t] = map[string]rival{}
	}
	_, err := db.readRejects(ctx, choice, func(reject []schema.Value, chosen bool) error {
		t, row, err := r.decode(reject)
		if chosen && err == nil && keys[t] != nil {
			keys[t][keyOf(t, func(column int) schema.Value { return row.Values[column] })] = rival{}
		}
		return nil
	})
	for _, t := range slices.Collect(maps.Keys(keys)) {
		if err == nil && len(keys[t]) > 0 {
			r.targets[t].rivals, err = keys[t], db.readRivals(ctx, t, keys[t])
		}
	}
	return err
}

func (db *DB) readRivals(ctx context.Context, t *schema.Table, rivals map[string]rival) error {
	columns := []string{schema.SeqName, "NULL::TIMESTAMPTZ"}
	if t.Time != schema.None {
		columns[1] = t.QuotedNames([]int{t.Time})
	}
	for _, column := range t.Key {
		columns = append(columns, asValue(t.QuotedNames([]int{column}), t.Columns[column].Type))
	}
	rows, err := db.queries.Run(ctx,
		derived("SELECT "+strings.Join(columns, ", ")+" FROM "+schema.QuoteName(t.Name), query.Request{}))
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		key := keyOf(t, func(column int) schema.Value {
			return rows.Value(2+slices.Index(t.Key, column), t.Columns[column].Type)
		})
		if _, wanted := rivals[key]; wanted {
			rivals[key] = rival{schema.Seq(rows.Int(0)), instantOf(rows.Value(1, schema.Timestamp))}
		}
	}
	return rows.Err()
}

// take adds a reject to the upload: as a row of its table if it is chosen and fits, and else as a reject again.
func (r *retry) take(reject []schema.Value, chosen bool) error {
	u := r.upload
	if !chosen {
		return u.addReject(reject)
	}
	t, row, err := r.decode(reject)
	if err == nil && t.Keyed() {
		stored, looked := r.targets[t].rivals[keyOf(t, func(column int) schema.Value { return row.Values[column] })]
		if !looked {
			return storage.ErrOvertaken // the reject, or its table's definition, has come since
		}
		// A table that was made anew has only later uploads, but their times may show that they are older.
		later := t.Time != schema.None && stored.time != recency.Never && instantOf(row.Values[t.Time]) > stored.time
		switch rejected := schema.Seq(reject[schema.RejectSeq].Word); {
		case stored.seq >= rejected && !later:
			err = errSuperseded
		case stored.seq == 0 && !row.Delete && u.vouches.sources.Deleted(keyOwner(t, row.Values)) >= rejected:
			err = errDeleted // a fold leaves no trace of which keys those were
		}
	}
	if err != nil {
		r.left++
		explain(reject, err)
		return u.addReject(reject)
	}
	a, err := u.appender(t)
	if err != nil {
		return err
	}
	a.copied = true
	return a.add(row)
}

const noFields = "; it has no fields to retry, so send it again and clear it"

// explain gives a reject the cause for which it is still one.
func explain(reject []schema.Value, cause error) {
	var column schema.Value
	if problem, ok := errors.AsType[*format.RowError](cause); ok {
		if cause = problem.Cause; problem.Column != "" {
			column = schema.TextValue(problem.Column)
		}
	}
	switch earlier := string(reject[schema.RejectError].Bytes); {
	case !errors.Is(cause, errGap):
		reject[schema.RejectColumn], reject[schema.RejectError] =
			column, schema.TextValue(strings.ToValidUTF8(cause.Error(), "\ufffd"))
	// it would seem that the column still needs mending
	case !reject[schema.RejectColumn].IsNull() && !strings.HasSuffix(earlier, noFields):
		reject[schema.RejectError] = schema.TextValue(earlier + noFields)
	}
}
