package db

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// A statement reads with no lock. At its commit, with the table's gate shut, each row that it changes must still be as
// it was. A statement on its own reads again only what has come since, and a transaction is refused.

func (tx *Transaction) checkEdits(ctx context.Context) error {
	for i, e := range tx.edits {
		if !e.rests() || e.table.Keyed() && tx.db.store.Written(e.table) <= e.seen ||
			!e.table.Keyed() && tx.db.store.Retracted(e.table) <= e.seen {
			continue
		}
		if tx.db.Tables().ByID(e.table.ID) != e.table {
			return storage.ErrRedefined
		}
		lost, err := e.lost(ctx)
		switch {
		case err != nil:
		case lost == nil && tx.single:
			err = tx.checkMoves(ctx, e, 0, false)
		case lost == nil:
			err = tx.checkMoves(ctx, e, e.seen, false)
		case tx.single:
			tx.dropUpload()
			if tx.edits[i], err = e.again(ctx, lost); err != nil {
				tx.edits[i] = e
				break
			}
			e.close()
			err = tx.addEdits(tx.edits[i])
		default:
			err = refusal.Errorf(refusal.Conflict, "another upload has changed rows of table %s that "+
				"this transaction changes, since it read them; run it again", e.table.Name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// rests reports whether the edits depend on what others could write.
func (e *edits) rests() bool { return e.seen > 0 && e.count > 0 && !e.table.ID.Provisional() }

// lost returns the edits whose rows are no longer as they were when seen, or nil.
func (e *edits) lost(ctx context.Context) (lost bitset.Set, _ error) {
	v := e.db.store.Snapshot()
	defer v.Leave()
	lose := func(row int64) {
		if lost == nil {
			lost = bitset.New(int64(e.count))
		}
		lost.Add(row)
	}
	if !e.table.Keyed() {
		err := e.loseRetracted(ctx, v, lose)
		return lost, err
	}
	err := e.each(func(s sides) error {
		for _, side := range []*schema.Batch{s.before, s.after} {
			fetch := storage.Fetch{Table: e.table, Rows: side}
			for row := range s.before.Len() {
				seq := s.seq(row)
				if side == s.before && seq > noRow || side == s.after && seq == noRow {
					fetch.Wanted = append(fetch.Wanted, int32(row))
				}
			}
			if fetch.Wanted == nil {
				continue
			}
			versions, err := v.Fetch(ctx, fetch)
			if err != nil {
				return err
			}
			for _, row := range fetch.Wanted {
				now := versions[row].Seq
				if now > e.seen || now == noRow && side == s.before {
					lose(s.first + int64(row))
				}
			}
		}
		return nil
	})
	return lost, err
}

func (e *edits) loseRetracted(ctx context.Context, v *storage.Snapshot, lose func(row int64)) error {
	missing, err := v.Missing(ctx, e.table, func(yield func(*schema.Batch, error) bool) {
		stopped := false
		err := e.each(func(s sides) error {
			stopped = stopped || !yield(s.before, nil)
			return nil
		})
		if err != nil && !stopped {
			yield(nil, err)
		}
	})
	if err != nil {
		return err
	}
	return e.each(func(s sides) error {
		for row := range s.before.Len() {
			_, gone := slices.BinarySearch(missing, s.first+int64(row))
			// What an earlier try has read again would otherwise be there twice after the next.
			if gone && s.seq(row) != ownRow || s.seq(row) > e.seen {
				lose(s.first + int64(row))
			}
		}
		return nil
	})
}

// checkMoves refuses to give a row the key of another, which it would replace. It counts those after an upload.
func (tx *Transaction) checkMoves(ctx context.Context, e *edits, after schema.Seq, withOwn bool) error {
	if !e.moves {
		return nil
	}
	t := e.table
	var vacated, taken storage.KeySet
	err := e.each(func(s sides) error {
		for row := range s.before.Len() {
			if s.moved(t, row) {
				vacated.Add(t, s.before, row)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	v := tx.db.store.Snapshot()
	defer v.Leave()
	return e.each(func(s sides) (err error) {
		fetch := storage.Fetch{Table: t, Rows: s.after}
		for row := range s.after.Len() {
			if !taken.Add(t, s.after, row) {
				return errKeyTaken(t, s.after, row)
			} else if s.moved(t, row) && !vacated.Has(t, s.after, row) {
				fetch.Wanted = append(fetch.Wanted, int32(row))
			}
		}
		if withOwn {
			if err := tx.addOwn(ctx, &fetch); err != nil {
				return err
			}
		}
		versions, err := v.Fetch(ctx, fetch)
		if row := slices.IndexFunc(versions, func(v storage.Version) bool { return v.Seq > after }); row >= 0 {
			return errKeyTaken(t, s.after, row)
		}
		return err
	})
}

func errKeyTaken(t *schema.Table, rows *schema.Batch, row int) error {
	return refusal.Errorf(refusal.DuplicateKey, "table %s would have two rows with %s", t.Name, keyText(t, rows, row))
}

func keyText(t *schema.Table, rows *schema.Batch, row int) string {
	var parts []string
	for _, column := range t.Key {
		value := rows.Column(column).At(row).AppendText(nil)
		parts = append(parts, fmt.Sprintf("%s = %s", t.Columns[column].Name, refusal.Excerpt(value)))
	}
	return strings.Join(parts, " and ")
}

// addOwn has a fetch see the transaction's rows, if they have any of its keys.
// To pass over them for each statement would make a transaction of many take their square.
func (tx *Transaction) addOwn(ctx context.Context, f *storage.Fetch) (err error) {
	if tx.upload == nil || tx.upload.appenders[f.Table.ID] == nil {
		return nil
	}
	a := tx.upload.appenders[f.Table.ID]
	if a.keys == nil {
		a.keys = &storage.KeySet{}
		for rows, err := range tx.upload.body.Batches(a.table, 0) {
			if err != nil {
				return storage.Unwritable(err)
			}
			a.noteKeys(rows)
		}
	}
	if slices.ContainsFunc(f.Wanted, func(row int32) bool { return a.keys.Has(f.Table, f.Rows, int(row)) }) {
		f.Own, err = tx.uncommitted(ctx).Body()
	}
	return err
}

func (a *Appender) noteKeys(rows *schema.Batch) {
	for row := 0; a.keys != nil && row < rows.Len(); row++ {
		a.keys.Add(a.table, rows, row)
	}
}
