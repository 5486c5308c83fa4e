package db

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/storage"
)

func (tx *Transaction) update(ctx context.Context, s statement.Update, request query.Request, r *Result) error {
	c, err := tx.toUpdate(ctx, s, request)
	if err != nil {
		return err
	}
	return tx.choose(ctx, c, s.Target, request, r)
}

func (tx *Transaction) delete(ctx context.Context, s statement.Delete, request query.Request, r *Result) error {
	c, err := tx.toDelete(ctx, s, request)
	if err != nil {
		return err
	}
	if c.table == schema.Rejects {
		r.Receipt, err = tx.deleteRejects(ctx, c, request)
		return err
	}
	return tx.choose(ctx, c, s.Target, request, r)
}

func (tx *Transaction) toUpdate(ctx context.Context, s statement.Update, request query.Request) (choice, error) {
	t, err := tx.writable(s.Table)
	if err != nil {
		return choice{}, err
	}
	c := tx.newChoice(t, s.Target, s.Where)
	c.whole = true
	c.set, err = assignmentsTo(t, s.Set, tx.db.Now())
	if err != nil || s.Using == "" {
		return c, err
	}
	return c.joined(s.Using), tx.checkNames(ctx, c, s.Using, request)
}

func (tx *Transaction) toDelete(ctx context.Context, s statement.Delete, request query.Request) (_ choice, err error) {
	t := schema.Rejects
	if schema.FoldCase(s.Table) == t.Name && s.Returning == "" {
		err = tx.by.Need("clearing rejects")
	} else {
		t, err = tx.writable(s.Table)
	}
	if err != nil {
		return choice{}, err
	}
	c := tx.newChoice(t, s.Target, s.Where)
	c.whole = !t.Keyed() || s.Returning != ""
	if s.Using != "" {
		err = tx.checkNames(ctx, c, s.Using, request)
		c.where = fmt.Sprintf("EXISTS (SELECT 1 FROM %s WHERE (%s))", s.Using, s.Where)
	}
	return c, err
}

func (tx *Transaction) newChoice(t *schema.Table, target statement.Target, where string) choice {
	c := choice{table: t, from: target.From(), alias: target.Alias, where: where, place: "0"}
	// A key's row is known to be stored unless it may be the transaction's own. _seq would rule out a NATURAL JOIN.
	c.seq = c.column(schema.SeqName)
	if t.Keyed() && tx.upload == nil {
		c.seq = "1"
	}
	return c
}

// checkNames refuses a name that could be the target's or that of some other tables.
// Those are read in a subquery, where it would silently be theirs.
func (tx *Transaction) checkNames(ctx context.Context, c choice, tables string, request query.Request) error {
	sql := fmt.Sprintf("SELECT 1 FROM %s, %s WHERE false AND (%s)", c.from, tables, c.where)
	for _, a := range c.set {
		sql += fmt.Sprintf(" AND (%s) IS NULL", a.value)
	}
	return drain(tx.runMade(ctx, part(sql, request)))
}

// choose ends an UPDATE or a DELETE.
func (tx *Transaction) choose(
	ctx context.Context, c choice, target statement.Target, request query.Request, r *Result,
) error {
	e := tx.db.newEdits(c.table, c.set == nil)
	e.moves = c.set.moves(c.table)
	e.reread = func(ctx context.Context, next, stale *edits, lost bitset.Set) error {
		if err := next.addKept(stale, lost); err != nil {
			return err
		}
		since := c
		since.where = fmt.Sprintf("(%s) AND %s > %d", c.where, c.column(schema.SeqName), stale.seen)
		_, err := tx.readChoice(ctx, next, since, request)
		return err
	}
	var err error
	if e.seen, err = tx.readChoice(ctx, e, c, request); err != nil {
		e.close()
		return err
	}
	return tx.edit(ctx, e, target, request, r)
}

// choice is a query for the rows that a statement changes, and for their new values.
type choice struct {
	table *schema.Table
	// The table's columns are those of an alias in from.
	from, alias, where string
	set                assignments
	// whole is set if more is needed of a row than its key, source and time.
	whole bool
	// These are the expressions for the first columns of the edits.
	place, seq string
}

// assignments are those of SET.
type assignments []assignment

type assignment struct {
	column int
	value  string
}

func assignmentsTo(t *schema.Table, given []statement.Assignment, now time.Time) (set assignments, _ error) {
	for _, a := range given {
		column := t.Find(a.Column)
		switch {
		case column == schema.None:
			return nil, errNoColumn(t, a.Column)
		case slices.ContainsFunc(set, func(earlier assignment) bool { return earlier.column == column }):
			return nil, refusal.Errorf(refusal.Syntax, "column %q is set twice", a.Column)
		case isDefault(a.Value):
			a.Value = defaultSQL(t, column, now)
		}
		set = append(set, assignment{column, a.Value})
	}
	return set, nil
}

func (set assignments) columns() (columns []int) {
	for _, a := range set {
		columns = append(columns, a.column)
	}
	return columns
}

func (set assignments) moves(t *schema.Table) bool {
	return slices.ContainsFunc(set, func(a assignment) bool { return slices.Contains(t.Key, a.column) })
}

// joined gives each row the values from one of the rows of some tables that it meets, as UPDATE … FROM does.
func (c choice) joined(tables string) choice {
	const alias = "_joined"
	items, set := make([]string, len(c.set)), slices.Clone(c.set)
	for i, a := range c.set {
		items[i], set[i].value = fmt.Sprintf("(%s) AS %s", a.value, formName(i)), alias+"."+formName(i)
	}
	c.from += fmt.Sprintf(", LATERAL (SELECT %s FROM %s WHERE %s LIMIT 1) AS %s",
		strings.Join(items, ", "), tables, c.condition(), alias)
	c.set, c.where = set, "true"
	return c
}

// condition has the engine refuse a value that would make more rows or fewer, as it does in any WHERE.
func (c choice) condition() string {
	sql := "(" + c.where + ")"
	for _, a := range c.set {
		if strings.Contains(a.value, "(") {
			sql += fmt.Sprintf(" AND (true OR (%s) IS NULL)", a.value)
		}
	}
	return sql
}

func (c choice) column(name string) string {
	return schema.QuoteName(c.alias) + "." + schema.QuoteName(name)
}

// query selects the new values, the first columns of the edits, and then the table's columns that it lists.
func (c choice) query() (sql string, read []int) {
	var items []string
	for _, a := range c.set {
		items = append(items, "("+a.value+")")
	}
	items = append(items, c.place+"::BIGINT", c.seq+"::BIGINT")
	for i, column := range c.table.Visible() {
		if c.whole || c.table.Identifies(i) || i == c.table.Time {
			items, read = append(items, asValue(c.column(column.Name), column.Type)), append(read, i)
		}
	}
	return fmt.Sprintf("SELECT %s FROM %s WHERE %s", strings.Join(items, ", "), c.from, c.condition()), read
}

// readChoice adds to some edits, and returns the upload as of which it has read.
func (tx *Transaction) readChoice(
	ctx context.Context, e *edits, c choice, request query.Request,
) (schema.Seq, error) {
	t := c.table
	sql, read := c.query()
	answer, err := tx.runMade(ctx, part(sql, request))
	if err != nil {
		return 0, err
	}
	defer answer.Close()
	// A snapshot that the transaction keeps may have another table under the name, whose rows are not these.
	if slices.ContainsFunc(answer.Tables(), func(read *schema.Table) bool {
		return read != t && schema.FoldCase(read.Name) == schema.FoldCase(t.Name)
	}) {
		return 0, storage.ErrRedefined
	}
	if len(answer.Columns) != len(c.set)+beforeColumn+len(read) {
		return 0, refusal.Errorf(refusal.Syntax, "SET needs one value for each column")
	}
	before, after := make([]schema.Value, len(t.Columns)), make([]schema.Value, len(t.Columns))
	for values, err := range convertedRows(t, c.set.columns(), answer) {
		if err != nil {
			return 0, err
		}
		for i, column := range read {
			before[column] = answer.Value(len(c.set)+beforeColumn+i, t.Columns[column].Type)
		}
		copy(after, before)
		for i, a := range c.set {
			after[a.column] = values[i]
		}
		seq := schema.Seq(answer.Int(len(c.set) + seqColumn))
		if seq > answer.Snapshot.Seq {
			seq = ownRow
		}
		if err := e.add(answer.Int(len(c.set)+placeColumn), seq, before, after); err != nil {
			return 0, err
		}
	}
	return answer.Snapshot.Seq, e.flush()
}

// convertedRows moves through an answer, and yields its first values as those of some of a table's columns.
// Like an INSERT, it refuses what the engine's casts would have rounded.
func convertedRows(whole *schema.Table, columns []int, answer *query.Answer) iter.Seq2[[]schema.Value, error] {
	t := schema.NewTable(whole.Name)
	for _, i := range columns {
		t.Columns = append(t.Columns, schema.Column{Name: whole.Columns[i].Name, Type: whole.Columns[i].Type})
	}
	return func(yield func([]schema.Value, error) bool) {
		names := namesOrAll(t, nil)
		if len(names) == 0 || sameTypes(t, names, answer) != nil {
			for values := make([]schema.Value, len(names)); answer.Next(); {
				for i, c := range t.Columns {
					values[i] = answer.Value(i, c.Type)
				}
				if !yield(values, nil) {
					return
				}
			}
			if err := answer.Err(); err != nil {
				yield(nil, err)
			}
			return
		}
		records, decoder := answerRecords{answer: answer, table: t, names: names}, format.NewDecoder(t, "")
		for decoder.Begin(answer.Clocks()); ; {
			record, err := records.next()
			if record == nil {
				if err != nil {
					yield(nil, err)
				}
				return
			}
			row, problem := decoder.Decode(record)
			if problem != nil {
				yield(nil, inputError(t.Name, problem))
				return
			}
			if !yield(row.Values, nil) {
				return
			}
		}
	}
}
