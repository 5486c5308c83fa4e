package db

import (
	"context"
	"fmt"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// upsert is an INSERT that has ON CONFLICT or RETURNING.
type upsert struct {
	tx *Transaction
	statement.Insert
	table   *schema.Table
	request query.Request
	// proposed has the rows as a plain INSERT would upload them.
	proposed *Upload
	set      assignments
	// copies is set if the update only takes columns of the proposed row, which needs no engine.
	copies bool
}

func (tx *Transaction) upsert(ctx context.Context, s statement.Insert, request query.Request, r *Result) (err error) {
	u := &upsert{tx: tx, Insert: s, request: request}
	if u.table, err = tx.writable(s.Table); err != nil {
		return err
	}
	if err := u.check(); err != nil {
		return err
	}
	u.proposed, err = tx.db.NewUpload(UploadOptions{By: tx.by, Priority: tx.priority, statement: true})
	if err != nil {
		return err
	}
	defer u.proposed.Close()
	e := tx.db.newEdits(u.table, false)
	e.moves = u.set.moves(u.table) && !u.copies
	e.reread = func(ctx context.Context, next, _ *edits, _ bitset.Set) error { return u.resolve(ctx, next) }
	if e.news, err = u.propose(ctx); err == nil {
		err = u.resolve(ctx, e)
	}
	if err != nil {
		e.close()
		return err
	}
	return tx.edit(ctx, e, s.Target, request, r)
}

func (u *upsert) check() (err error) {
	t, c := u.table, u.OnConflict
	if c == nil {
		return nil
	}
	var columns []int
	for _, name := range c.Columns {
		if columns = append(columns, t.Find(name)); t.Find(name) == schema.None {
			return errNoColumn(t, name)
		}
	}
	switch sorted := slices.Sorted(slices.Values(t.Key)); {
	case !t.Keyed() && (columns != nil || c.Constraint != "" || c.Set != nil):
		return refusal.Errorf(refusal.NoKey, "table %s has no key, so its rows cannot conflict", t.Name)
	case !t.Keyed():
		u.OnConflict = nil
	case columns != nil && !slices.Equal(slices.Sorted(slices.Values(columns)), sorted),
		c.Constraint != "" && schema.FoldCase(c.Constraint) != schema.FoldCase(t.Name+"_pkey"):
		return refusal.Errorf(refusal.NoKey, "ON CONFLICT must name the key of table %s, which is (%s)",
			t.Name, t.QuotedNames(t.Key))
	}
	u.set, err = assignmentsTo(t, c.Set, u.tx.db.Now())
	if err != nil || u.set == nil {
		return err
	}
	u.copies = c.Where == "true" && !slices.ContainsFunc(u.set, func(a assignment) bool {
		p := sqltext.NewParser(a.value)
		from := p.Name("")
		p.Expect(".")
		return t.Find(p.Name("")) != a.column || schema.FoldCase(from) != "excluded" || p.Finish() != nil
	})
	// Where sources share keys, a bound token would take over the values of another's row.
	if u.copies && u.Returning == "" && (!u.tx.by.Bound() || t.Kind() == schema.Owned) {
		return nil
	}
	return u.tx.by.Need("a DO UPDATE that reads the stored row", access.Read)
}

// propose reads the rows, and reports whether they are news.
func (u *upsert) propose(ctx context.Context) (news bool, _ error) {
	request := part(u.Plain, u.request)
	s, err := statement.Parse(request.SQL)
	if err != nil {
		return false, err
	}
	plain, _ := s.(statement.Insert)
	rows, err := u.tx.rowsOf(ctx, u.table, plain, request)
	if err != nil {
		return false, err
	}
	defer rows.close()
	a, err := u.proposed.appender(u.table)
	if err == nil {
		err = rows.fill(a)
	}
	if err == nil {
		err = u.proposed.flush()
	}
	return rows.news, err
}

// resolve turns the proposed rows into edits.
func (u *upsert) resolve(ctx context.Context, e *edits) error {
	v := u.tx.db.store.Snapshot()
	defer v.Leave()
	r := resolution{upsert: u, snapshot: v, edits: e, conflicts: u.tx.db.newEdits(u.table, false)}
	defer r.conflicts.close()
	if u.OnConflict != nil {
		e.seen = v.Head().Seq
	}
	for rows, err := range u.proposed.body.Batches(u.table, 0) {
		if err == nil {
			err = r.take(ctx, rows)
		}
		if err != nil {
			return err
		}
	}
	// With no conflict it runs all the same, so that a mistake in it does not wait to show.
	if u.set != nil && !u.copies {
		if err := r.evaluate(ctx); err != nil {
			return err
		}
	}
	return e.flush()
}

// resolution sorts proposed rows into edits, and conflicts that are left to the engine.
type resolution struct {
	*upsert
	snapshot         *storage.Snapshot
	edits, conflicts *edits
	keys             storage.KeySet
	place            int64
}

func (r *resolution) take(ctx context.Context, rows *schema.Batch) (err error) {
	t := r.table
	fetch := storage.Fetch{Table: t, Rows: rows, Whole: r.set != nil}
	for row := range rows.Len() {
		switch {
		case rows.IsDelete(row):
			return refusal.Errorf(refusal.Unsupported, "%s cannot go with ON CONFLICT or RETURNING", schema.OpName)
		case r.OnConflict == nil || r.keys.Add(t, rows, row):
			fetch.Wanted = append(fetch.Wanted, int32(row))
		case r.set != nil:
			return refusal.Errorf(refusal.TooManyRows, "ON CONFLICT DO UPDATE has two rows with %s",
				keyText(t, rows, row))
		}
	}
	versions := make([]storage.Version, rows.Len())
	if r.OnConflict != nil {
		if err = r.tx.addOwn(ctx, &fetch); err == nil {
			versions, err = r.snapshot.Fetch(ctx, fetch)
		}
	}
	values := make([]schema.Value, len(t.Columns))
	for i := 0; i < len(fetch.Wanted) && err == nil; i++ {
		row := int(fetch.Wanted[i])
		err = r.meet(versions[row], rows.Row(row, values))
	}
	return err
}

func (r *resolution) meet(stored storage.Version, proposed []schema.Value) error {
	if r.place++; stored.Seq > r.snapshot.Head().Seq {
		stored.Seq = ownRow
	}
	switch {
	case stored.Seq == noRow:
		return r.edits.add(r.place, noRow, nil, proposed)
	case r.set == nil:
		return nil
	case !r.copies:
		return r.conflicts.add(r.place, stored.Seq, stored.Values, proposed)
	}
	after := slices.Clone(stored.Values)
	for _, a := range r.set {
		after[a.column] = proposed[a.column]
	}
	return r.edits.add(r.place, stored.Seq, stored.Values, after)
}

func (r *resolution) evaluate(ctx context.Context) error {
	if err := r.conflicts.flush(); err != nil {
		return err
	}
	alias, place := schema.QuoteName(r.Alias), formName(placeColumn)
	c := choice{table: r.table,
		from: fmt.Sprintf("(%s) AS %s JOIN (%s) AS excluded USING (%s)",
			r.conflicts.side(beforeColumn, placeColumn, seqColumn), alias,
			r.conflicts.side(r.conflicts.afterColumn(), placeColumn), place),
		alias: r.Alias, where: r.OnConflict.Where, set: r.set, whole: true,
		place: alias + "." + place, seq: alias + "." + formName(seqColumn),
	}
	_, err := r.tx.readChoice(ctx, r.edits, c, r.conflicts.lend(r.request))
	return err
}
