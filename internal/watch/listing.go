package watch

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/query/series"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// Past so many rows, or ranges of keys for one, the engine is quicker than lookups.
const maxLookedUp, maxRanges = 2048, 256

var errNotFound = errors.New("its terms cannot be looked up")

// listing is the terms of an Arithmetic at one snapshot.
type listing struct {
	seq   schema.Seq
	terms []listed
}

// listed is a term.
type listed struct {
	// static has the JSON of each static column, and then a 0.
	static string
	// rows has one for each occurrence.
	rows   []rowKey
	inputs []float64
}

// list has the engine list the terms.
func (w *watch) list(ctx context.Context, a *sqltree.Arithmetic) (_ *listing, err error) {
	// The query itself has just run, so it is the listing that is at fault:
	// it casts text to a number, say, or lacks an alias.
	defer func() {
		code := refusal.CodeOf(err)
		if err != nil && (code == refusal.BadSQL || code == refusal.BadRequest) {
			err = lastingError{errors.New("its terms cannot be listed as numbers")}
		}
	}()
	request := query.Request{SQL: a.Listing, Params: w.params, Derived: true, Report: report.Options{Mode: report.Off}}
	answer, err := w.queries().Run(ctx, request)
	if err != nil {
		return nil, err
	}
	defer answer.Close()
	l := &listing{seq: answer.Snapshot.Seq}
	for answer.Next() {
		if l.terms = append(l.terms, readListed(answer, a)); len(l.terms) > MaxTerms {
			return nil, errTerms
		}
	}
	return l, answer.Err()
}

func readListed(answer *query.Answer, a *sqltree.Arithmetic) (l listed) {
	var text []byte
	at := 0
	for _, e := range a.Cells {
		if e == nil {
			text, at = append(answer.AppendJSON(text, at), 0), at+1
		}
	}
	l.static = string(text)
	for _, o := range a.Occurrences {
		l.rows = append(l.rows, keyOf(o.Table, func(column int) schema.Value {
			return answer.Value(at+slices.Index(o.Table.Key, column), o.Table.Columns[column].Type)
		}))
		at += len(o.Table.Key)
	}
	for i, input := range a.Inputs {
		t := schema.Double
		if !input.Constant {
			t = a.Occurrences[input.Occurrence].Table.Columns[input.Column].Type
		}
		l.inputs = append(l.inputs, numberOf(answer.Value(at+i, t)))
	}
	return l
}

// find looks the terms up in the store, which spares the engine two queries.
func (w *watch) find(ctx context.Context, nature *query.Nature) (*listing, result, error) {
	j := joiner{Arithmetic: nature.Arithmetic, term: make([]schema.Value, slices.Max(nature.Arithmetic.Finding.Starts))}
	r, err := w.analyse(ctx, nature, time.Time{}, func(snapshot *storage.Snapshot, cut storage.Cut) error {
		j.snapshot, j.cut, j.seq = snapshot, cut, cut.Seq
		for _, values := range j.Finding.Values {
			copy(j.term, values)
			if !j.holds(0, len(values)) {
				continue
			}
			if err := j.join(0); err != nil {
				return err
			}
		}
		return nil
	})
	return &j.listing, r, err
}

// joiner makes a listing by nested loops.
type joiner struct {
	*sqltree.Arithmetic
	listing
	snapshot *storage.Snapshot
	cut      storage.Cut
	// term is filled up to the occurrence that is being joined. read counts the rows so far.
	term []schema.Value
	read int
}

// holds reports whether the equalities do whose later columns are from one up to another.
func (j *joiner) holds(from, to int) bool {
	return !slices.ContainsFunc(j.Finding.Equal, func(pair [2]int) bool {
		a, b := j.term[pair[0]], j.term[pair[1]]
		return from <= pair[1] && pair[1] < to && (a.IsNull() || schema.Compare(a, b) != 0)
	})
}

func (j *joiner) join(occurrence int) error {
	if occurrence == len(j.Occurrences) {
		return j.add()
	}
	o, from, to := &j.Occurrences[occurrence], j.Finding.Starts[occurrence], j.Finding.Starts[occurrence+1]
	if j.cut.Tables.ByID(o.Table.ID) != o.Table {
		return errRedefined
	}
	var tests []schema.Predicate
	for _, pair := range j.Finding.Equal {
		if pair[0] < from && from <= pair[1] && pair[1] < to {
			if j.term[pair[0]].IsNull() {
				return nil
			}
			tests = append(tests, schema.Against(schema.Ref{Column: pair[1] - from}, schema.Eq, j.term[pair[0]]))
		}
	}
	order, l := o.Table.SortOrder(), storage.Lookup{Table: o.Table}
	for column := range o.Table.Columns {
		l.Vectors = append(l.Vectors, column)
	}
	ranges := make([]schema.KeyRange, 1)
	if ranges[0], _ = order.RangeOf(tests); !ranges[0].IsPoint(order) {
		ranges = order.Ranges(schema.AllOf(append(tests, o.Filter)...), maxRanges)
	}
	for _, l.Keys = range ranges {
		j.read++
		l.Most = maxLookedUp - j.read
		b, rows, err := j.snapshot.Lookup(l, j.cut)
		if err != nil {
			return err
		} else if b == nil || l.Most < 0 {
			return errNotFound
		}
		j.read += len(rows)
		for _, row := range rows {
			if o.Filter.Eval(b.Row(row, j.term[from:to])) != schema.True || !j.holds(from, to) {
				continue
			}
			if err := j.join(occurrence + 1); err != nil {
				return err
			}
		}
	}
	return nil
}

func (j *joiner) add() error {
	var static []byte
	for _, column := range j.Finding.Statics {
		static = append(j.term[column].AppendJSON(static), 0)
	}
	l, x, constants := listed{static: string(static)}, series.Evaluator{Inputs: j.term}, j.Finding.Constants
	for i, o := range j.Occurrences {
		own := j.term[j.Finding.Starts[i]:]
		l.rows = append(l.rows, keyOf(o.Table, func(column int) schema.Value { return own[column] }))
	}
	for _, input := range j.Inputs {
		if input.Constant {
			l.inputs, constants = append(l.inputs, numberOf(x.Eval(constants[0]))), constants[1:]
		} else {
			l.inputs = append(l.inputs, numberOf(j.term[j.Finding.Starts[input.Occurrence]+input.Column]))
		}
	}
	if j.terms = append(j.terms, l); x.Declined {
		return errNotFound
	}
	return nil
}
