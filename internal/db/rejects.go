package db

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// hitherto.rejects is a log, and reports have its counts from the registry.
// To remove some of its rows, one upload empties it, brings back the rest, and gives the counts anew.
// That costs by the rejects that stay, and no query pays for it.

// noTable is the table_name of a reject that must count for no table. No user's table starts so.
const noTable = "_denied"

// addReject adds a row of hitherto.rejects. One that names no table counts for all, so that of a writer with
// a limit is listed for each of its own instead: once for each source, which keeps their answers from being final.
func (u *Upload) addReject(row []schema.Value) error {
	name, limit := string(row[schema.RejectTable].Bytes), u.db.limit
	named := schema.CheckName("table", name) == nil
	if limit.Tables == "" || named && limit.HasTable(name) {
		return u.listReject(row)
	}
	row[schema.RejectFields] = schema.Value{} // a retry must write nothing that the token could not
	var tables []string
	source := string(row[schema.RejectSource].Bytes)
	if named {
		row[schema.RejectError] = schema.TextValue(fmt.Sprintf("the token may not write to table %s: %s",
			refusal.Excerpt(name), row[schema.RejectError].Bytes))
	} else if !u.unplaced[source] {
		u.unplaced[source] = true
		for _, t := range u.db.Tables().All() {
			if !t.IsSystem() {
				tables = append(tables, t.Name)
			}
		}
	}
	if tables == nil {
		tables = []string{noTable}
	}
	for _, table := range tables {
		row[schema.RejectTable] = schema.TextValue(table)
		if err := u.listReject(row); err != nil {
			return err
		}
	}
	return nil
}

func (u *Upload) listReject(row []schema.Value) error {
	a, err := u.appender(schema.Rejects)
	if err != nil {
		return err
	}
	if u.rejectCounts == nil {
		u.rejectCounts = recency.Rejects{}
	}
	by := recency.Pair{Source: string(row[schema.RejectSource].Bytes), Table: string(row[schema.RejectTable].Bytes)}
	own := recency.Tally{Count: 1, Period: periodOf(row, u.draft.table(u.db, by.Table))}
	u.rejectCounts[by] = u.rejectCounts[by].Plus(own)
	a.buffer().Append(row, false)
	return u.grown(format.SizeOf(row))
}

// periodOf returns when the rows that a reject stands for may lie. Its table may be nil.
func periodOf(reject []schema.Value, t *schema.Table) recency.Period {
	var fields map[string]any
	if t != nil && t.Time != schema.None && json.Unmarshal(reject[schema.RejectFields].Bytes, &fields) == nil {
		text, _ := fields[t.Columns[t.Time].Name].(string)
		at, ok := schema.ParseTime([]byte(text), nil)
		if ok && schema.HasOffset([]byte(text)) {
			return recency.Period{First: recency.Instant(at), Last: recency.Instant(at)}
		}
	}
	if reject[schema.RejectTime].IsNull() {
		return recency.Always
	}
	latest := reject[schema.RejectTime].Time().Add(storage.FarFuture)
	return recency.Period{First: recency.Never, Last: recency.At(latest)}
}

// addSentReject is addReject for one that the sender has made.
func (u *Upload) addSentReject(row []schema.Value) error {
	row[schema.RejectSeq] = schema.Value{}
	if u.options.By.Bound() {
		// A retry must write nothing that the token could not.
		t := u.db.Tables().ByName(string(row[schema.RejectTable].Bytes))
		if t == nil || t.Source == schema.None || row[schema.RejectSource].IsNull() {
			row[schema.RejectFields] = schema.Value{}
		}
	}
	return u.addReject(row)
}

// Rejected yields the number of rejects of each table that has any. Those that name no table are under "".
func (db *DB) Rejected() iter.Seq2[string, int64] { return db.head().Sources.RejectedByTable() }

// RejectsOf is the condition for the rejects of the table $1 and the source $2. Either may be empty for all.
const RejectsOf = "($1 = '' OR lower(table_name) = lower($1)) AND ($2 = '' OR source = $2)"

// rejectChoice is a condition on hitherto.rejects, as in a DELETE.
type rejectChoice struct {
	alias, where string
	request      query.Request
}

var allRejects = rejectChoice{alias: "rejects", where: "true"}

// readRejects visits the rejects, oldest first, and returns what was known of the sources with them.
func (db *DB) readRejects(
	ctx context.Context, choice rejectChoice, visit func(row []schema.Value, chosen bool) error,
) (*query.Answer, error) {
	t := schema.Rejects
	sql := fmt.Sprintf(
		"SELECT * REPLACE (coalesce(seq, %s) AS seq), ((%s) IS TRUE)::BIGINT FROM %s AS %s ORDER BY %d, line",
		schema.SeqName, choice.where, t.Name, schema.QuoteName(choice.alias), schema.RejectSeq+1)
	answer, err := db.queries.Run(ctx, derived(sql, choice.request))
	if err != nil {
		return nil, err
	}
	defer answer.Close()
	row := make([]schema.Value, len(t.Columns))
	for answer.Next() {
		for i, c := range t.Columns {
			row[i] = answer.Value(i, c.Type)
		}
		if err := visit(row, answer.Int(len(row)) != 0); err != nil {
			return nil, err
		}
	}
	return answer, answer.Err()
}

// rewriteRejects commits the upload that write makes, whose rejects replace all that write has read.
// Uploads to some tables wait meanwhile.
func (db *DB) rewriteRejects(
	ctx context.Context, tables []*schema.Table, write func(context.Context, *Upload) (read *query.Answer, _ error),
) (Receipt, error) {
	tables = append(tables, schema.Rejects)
	open, err := db.gates.take(ctx, tables, tables)
	if err != nil {
		return Receipt{}, err
	}
	defer open()
	ctx = engine.OutOfTurn(ctx)
	return db.whenCurrent(ctx, func() (Receipt, error) {
		// This comes first, as the upload reads the sources when it begins.
		readAt := storage.ReadAt{}
		for _, t := range tables {
			readAt[t] = db.Seq()
		}
		u, err := db.NewUpload(UploadOptions{By: access.From(ctx), statement: true})
		if err != nil {
			return Receipt{}, err
		}
		defer u.Close()
		read, err := write(ctx, u)
		if err != nil {
			return Receipt{}, err
		}
		u.replaces = new(read.Sources().Rejected())
		vouches, err := u.vouches.resolve(u.options, tables, false)
		if err != nil {
			return Receipt{}, err
		}
		return u.commit(ctx, vouches, readAt)
	})
}

// clearRejects removes those that are chosen, and no newer than an upload. Its receipt counts them.
func (db *DB) clearRejects(ctx context.Context, choice rejectChoice, through schema.Seq) (Receipt, error) {
	var cleared int64
	receipt, err := db.rewriteRejects(ctx, nil, func(ctx context.Context, u *Upload) (*query.Answer, error) {
		cleared = 0
		u.audit("DELETE", schema.Rejects.Name)
		return db.readRejects(ctx, choice, func(row []schema.Value, chosen bool) error {
			if chosen && schema.Seq(row[schema.RejectSeq].Word) <= through {
				cleared++
				return nil
			}
			return u.addReject(row)
		})
	})
	receipt.Rows = cleared
	return receipt, err
}

// deleteRejects is DELETE FROM hitherto.rejects.
// In a transaction it takes effect at the commit, on the rows that are there now.
func (tx *Transaction) deleteRejects(ctx context.Context, c choice, request query.Request) (Receipt, error) {
	choice := rejectChoice{c.alias, c.where, query.Request{Params: request.Params, TimeZone: request.TimeZone}}
	if tx.single {
		return tx.db.clearRejects(ctx, choice, tx.db.Seq())
	}
	if tx.upload != nil || tx.clearing != nil {
		return Receipt{}, errMixed
	}
	var count int64
	read, err := tx.db.readRejects(ctx, choice, func(_ []schema.Value, chosen bool) error {
		if chosen {
			count++
		}
		return nil
	})
	if err != nil {
		return Receipt{}, err
	}
	tx.writes++
	tx.clearing = &clearing{choice, read.Snapshot.Seq}
	return Receipt{Rows: count}, nil
}

// clearing is such a DELETE, which had seen the rejects through an upload.
type clearing struct {
	choice  rejectChoice
	through schema.Seq
}

var errMixed = refusal.Errorf(refusal.InTransaction,
	"a transaction that deletes rejects can change nothing else; commit in between")
