package db

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
)

// edit ends a statement that has read its edits, which the transaction then owns.
func (tx *Transaction) edit(
	ctx context.Context, e *edits, target statement.Target, request query.Request, r *Result,
) (err error) {
	returned := func(e *edits) (*query.Answer, error) {
		from := e.side(e.afterColumn())
		if e.deletes {
			from = e.side(beforeColumn)
		}
		sql := fmt.Sprintf("SELECT %s FROM (%s ORDER BY %s) AS %s",
			target.Returning, from, formName(placeColumn), schema.QuoteName(target.Alias))
		answer, err := tx.runMade(ctx, e.lend(part(sql, request)))
		if err == nil && slices.Contains(answer.Tables(), e.table) { // it would see the statement's own effects
			answer.Close()
			return nil, refusal.Errorf(refusal.Unsupported,
				"RETURNING cannot read other rows of table %s", e.table.Name)
		}
		return answer, err
	}
	tx.edits = append(tx.edits, e)
	tx.addEdits = func(e *edits) error {
		if err := tx.checkMoves(ctx, e, 0, true); err != nil {
			return err
		}
		if tx.single && target.Returning != "" { // once it is committed, an error could not take it back
			if err := drain(returned(e)); err != nil {
				return err
			}
		}
		_, err := tx.add(e.table, e.news, e.appendTo)
		return err
	}
	if err = tx.addEdits(e); err == nil {
		r.Receipt, err = tx.finish(ctx)
	}
	if err != nil {
		return err
	}
	e = tx.edits[len(tx.edits)-1]
	if r.Receipt.Rows = int64(e.count); target.Returning == "" {
		return nil
	}
	if r.lent, err = tx.winners(ctx, e); tx.single {
		tx.dropUpload()
	}
	if err == nil {
		r.Answer, err = returned(r.lent)
	}
	if err != nil && tx.single {
		err = fmt.Errorf("the statement has taken effect as upload %d, but its rows cannot be returned: %w",
			r.Receipt.Seq, err)
	}
	return err
}

// winners returns those of the latest edits that are not superseded. Close them, even after an error.
func (tx *Transaction) winners(ctx context.Context, e *edits) (*edits, error) {
	if !e.table.ByTime() || e.deletes || e.count == 0 {
		return e.shared(), nil
	}
	u := tx.upload
	if !tx.single {
		if err := u.judge(ctx); err != nil {
			return nil, err
		}
	}
	if u.verdict.Superseded[e.table] == 0 {
		return e.shared(), nil
	}
	lost, first := bitset.New(int64(e.count)), u.appenders[e.table.ID].flushed-int64(e.count)
	for row := range int64(e.count) {
		if u.verdict.Lost(e.table, first+row) {
			lost.Add(row)
		}
	}
	kept := e.anew()
	return kept, errors.Join(kept.addKept(e, lost), kept.flush())
}

// runMade runs a query that is made from parts of a statement. Its errors do not quote it, as the user never saw it.
func (tx *Transaction) runMade(ctx context.Context, request query.Request) (*query.Answer, error) {
	answer, err := tx.run(ctx, request)
	if err != nil {
		return nil, unquoted{err}
	}
	return answer, nil
}

type unquoted struct{ error }

func (e unquoted) Unwrap() error { return e.error }

func (e unquoted) Error() string {
	text, _, _ := strings.Cut(e.error.Error(), "\n\nLINE ")
	return strings.Replace(text, "WHERE clause cannot", "SET and WHERE cannot", 1)
}

func drain(answer *query.Answer, err error) error {
	if err != nil {
		return err
	}
	defer answer.Close()
	for more := true; more; {
		more = answer.Next()
	}
	return answer.Err()
}

// appendTo writes all the deletes first, so that rows can swap their keys.
func (e *edits) appendTo(a *Appender) error {
	t, values := e.table, make([]schema.Value, len(e.table.Columns))
	defer func() { a.revising = false }()
	a.revising = true
	if e.deletes && e.count > 0 {
		a.upload.audit("DELETE", t.Name)
	}
	err := e.each(func(s sides) error {
		for row := range s.before.Len() {
			if s.seq(row) == noRow {
				continue
			}
			if a.upload.revised.add(t, s, row); !t.Keyed() {
				if err := a.retract(s.before.Row(row, values), max(0, s.seq(row))); err != nil {
					return err
				}
				continue
			}
			for _, side := range e.keysToDelete(s, row) {
				if err := a.Append(identity(t, side.Row(row, values)), true); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil || e.deletes {
		return err
	}
	a.appended = 0
	return e.each(func(s sides) error {
		for row := range s.after.Len() {
			a.revising = s.seq(row) != noRow
			if err := a.Append(s.after.Row(row, values), false); err != nil {
				return err
			}
		}
		return nil
	})
}

// keysToDelete returns the sides of a stored row whose keys have to go.
// A statement always takes effect, so a row that could lose to a later time follows a delete of its key.
func (e *edits) keysToDelete(s sides, row int) []*schema.Batch {
	switch t := e.table; {
	case s.moved(t, row) && t.ByTime():
		return []*schema.Batch{s.before, s.after}
	case e.deletes, s.moved(t, row), t.ByTime() &&
		compact.TimeAt(s.after.Column(t.Time), row) < compact.TimeAt(s.before.Column(t.Time), row):
		return []*schema.Batch{s.before}
	}
	return nil
}

// identity leaves of a row what a delete of its key has.
func identity(t *schema.Table, row []schema.Value) []schema.Value {
	for column := range row {
		if !t.Identifies(column) {
			row[column] = schema.Value{}
		}
	}
	return row
}

// retract takes away a row of a table with no key, from an upload, or with 0 from this one.
// No rule holds it back, since it only repeats what is stored.
func (a *Appender) retract(row []schema.Value, seq schema.Seq) error {
	a.noteRevising()
	rows := a.buffer()
	rows.Append(row, true)
	rows.Seqs().Words[rows.Len()-1] = int64(seq)
	a.upload.content.Rows++
	a.upload.noteEdit(a.table)
	return a.upload.grown(format.SizeOf(row))
}

// noteRevising puts the next row among the revised.
func (a *Appender) noteRevising() {
	row := a.flushed + int64(a.buffer().Len())
	for int64(len(a.revised)) <= row/64 {
		a.revised = append(a.revised, 0)
	}
	a.revised.Add(row)
}

// statementRevisions has what an upload's statements change of stored rows, for each source and table.
type statementRevisions struct {
	all    []recency.Revision
	places map[recency.Pair]int
}

// add counts a row for the sources and the times of both its sides.
func (rs *statementRevisions) add(t *schema.Table, s sides, row int) {
	var counted recency.Pair
	for _, side := range []*schema.Batch{s.before, s.after} {
		if side == nil {
			continue
		}
		var source []byte
		if t.Source != schema.None {
			source = side.Column(t.Source).Bytes(row)
		}
		r := rs.of(t, source)
		if r.Pair != counted {
			r.Rows, counted = r.Rows+1, r.Pair
		}
		if t.Time != schema.None {
			r.Include(instantOf(side.Column(t.Time).At(row)))
		}
	}
}

// of returns the count of a source's rows, which is valid until the next call.
func (rs *statementRevisions) of(t *schema.Table, source []byte) *recency.Revision {
	n := len(rs.all)
	if n > 0 && rs.all[n-1].Table == t.Name && rs.all[n-1].Source == string(source) {
		return &rs.all[n-1]
	}
	by := recency.Pair{Source: string(source), Table: t.Name}
	if i, found := rs.places[by]; found {
		return &rs.all[i]
	}
	if rs.places == nil {
		rs.places = map[recency.Pair]int{}
	}
	rs.places[by] = n
	rs.all = append(rs.all, recency.Revision{
		Pair: by, Earliest: recency.Never, Latest: recency.Never, Basis: recency.Statement, Copied: true,
	})
	return &rs.all[n]
}
