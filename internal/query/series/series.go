// Package series answers the commonest queries on a fleet without the engine: those that filter one table,
// and aggregate it by source and by buckets of time.
//
// Files are sorted by just those, so a group is a stretch of rows, and costs one search of a table where the engine
// would hash each row. Other groups are quick too, unless by a text.
// Whatever is not that plain, by its form or by its values, it declines.
//
// A Query answers once. A Summary keeps its groups up to date for watches, and a Rest makes their answers from those.
package series

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/hitherto-db/hitherto/internal/base/cpus"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

var (
	// ErrDeclined means that the engine has to answer.
	ErrDeclined = errors.New("the query is left to the engine")
	// ErrTooMany declines a query only once it has gathered too many groups or rows.
	ErrTooMany = fmt.Errorf("%w, which can spill", ErrDeclined)
)

const (
	// maxBytes limits the groups or rows that a query has on one core.
	maxBytes = 16 << 20
	// From manyRows in files, the engine is quicker unless the query suits their order.
	manyRows = 1 << 16
)

// cores is shared by the reads of files, so that queries beyond their number wait.
var cores = semaphore.NewWeighted(int64(cpus.Count()))

// Query is one run of a sqltree.Series.
type Query struct {
	*sqltree.Series
	Where schema.Predicate
	Now   time.Time
	// Claim gets the memory of the groups or rows.
	Claim *Claim
	// Scan plans a read of the rows that satisfy a condition.
	Scan func(where schema.Predicate) (*storage.Scan, error)
	// GiveWay, if it is set, is called between row groups, and can hold the query up.
	GiveWay func(context.Context)
}

// Claim is one query's part of the bytes that all share. One that gets too few is declined.
type Claim struct {
	Shared *semaphore.Weighted
	held   atomic.Int64
}

func (c *Claim) add(bytes int) error {
	if bytes > 0 && !c.Shared.TryAcquire(int64(bytes)) {
		return ErrDeclined
	}
	c.held.Add(int64(bytes))
	return nil
}

// Release is for when the answer has been read.
func (c *Claim) Release() { c.Shared.Release(c.held.Swap(0)) }

// Answer is the rows of a query, in their order.
type Answer struct {
	// Batch has only a vector for each item.
	Batch *schema.Batch
	Rows  []int32
}

// Run returns the whole answer.
func (q Query) Run(ctx context.Context) (Answer, error) {
	if newest, ok := q.newest(); ok {
		a, err := q.run(ctx, schema.AllOf(q.Where, newest))
		if err != nil || len(a.Rows) == q.Limit {
			return a, err
		}
	}
	return q.run(ctx, q.Where)
}

// newest returns a condition that has the last buckets of the query's range, if it asks for only so many.
// They are its answer, unless some are empty.
func (q Query) newest() (_ schema.Predicate, ok bool) {
	const mostBuckets = 10_000
	if q.Limit <= 0 || q.Limit > mostBuckets || len(q.Order) == 0 || !q.Order[0].Descending || q.Order[0].NullsFirst {
		return schema.Predicate{}, false
	}
	item := q.Items[q.Order[0].Item]
	if item.Function != sqltree.Bucket || item.Width > math.MaxInt64/2/mostBuckets {
		return schema.Predicate{}, false
	}
	end := schema.TimeValue(q.Now)
	times := q.Where.Domain(item.Column).Intervals
	if len(times) > 0 && !times[len(times)-1].High.IsNull() {
		end = times[len(times)-1].High
	}
	end.Word = bucketOf(item, end.Word) - int64(q.Limit)*item.Width
	return schema.Against(schema.Ref{Column: item.Column}, schema.Ge, end), true
}

// sink is what one core makes of its pages.
type sink interface {
	add(page storage.Page)
	size() int
}

func (q Query) run(ctx context.Context, where schema.Predicate) (a Answer, err error) {
	scan, err := q.Scan(where)
	if err != nil {
		return a, err
	}
	pieces, err := q.pieces(scan, where)
	if err != nil {
		return a, err
	}
	if q.Grouped {
		a.Batch, err = q.aggregate(ctx, where, pieces)
	} else {
		a.Batch, err = q.pick(ctx, where, pieces)
	}
	if err != nil {
		return a, err
	}
	return q.ordered(a.Batch), nil
}

// pieces declines a scan on which the engine is quicker.
func (q Query) pieces(scan *storage.Scan, where schema.Predicate) ([]storage.Piece, error) {
	var inFiles int64
	for _, f := range scan.Files {
		inFiles += f.Rows
	}
	columns, paths := q.columns(where), q.paths()
	if inFiles > manyRows && !q.suitsFiles(where) || scan.Unextracted(columns, paths) > manyRows {
		return nil, ErrDeclined
	}
	return scan.Pieces(columns, paths)
}

func (q Query) ordered(b *schema.Batch) Answer {
	a := Answer{b, q.sorted(b)}
	if !q.HasRest {
		q.widen(b)
	}
	return a
}

// groupsInOrder reports whether they are stretches of the table's order.
func (q Query) groupsInOrder() bool {
	order := q.Table.SortOrder()
	return !slices.ContainsFunc(q.Items, func(item sqltree.Item) bool {
		return item.Function == sqltree.Itself && item.Column != order[0] ||
			item.Function == sqltree.Bucket && !slices.Contains(order[:min(2, len(order))], item.Column)
	})
}

// suitsFiles reports whether the groups and the filter are quick on any row.
func (q Query) suitsFiles(where schema.Predicate) bool {
	order, inOrder := q.Table.SortOrder(), q.groupsInOrder()
	return q.Grouped && isQuick(where, q.Table) && !slices.ContainsFunc(q.Items, func(item sqltree.Item) bool {
		// A column that is the whole order has a group for each row.
		return item.Function == sqltree.Itself && (slices.Equal(order, schema.Order{item.Column}) ||
			!inOrder && q.Table.Columns[item.Column].Type == schema.Text)
	})
}

func (q Query) paths() (paths []tablefile.PathColumn) {
	for _, p := range q.Paths {
		paths = append(paths, tablefile.PathColumn{Column: p.Column, Keys: p.Keys, Type: p.Wanted.Type()})
	}
	return paths
}

// columns lists those that the query reads.
func (q Query) columns(where schema.Predicate) (columns []int) {
	for _, item := range q.Items {
		if item.Column != schema.None {
			columns = append(columns, item.Column)
		}
	}
	for _, ref := range where.Refs() {
		columns = append(columns, ref.Column)
	}
	slices.Sort(columns)
	return slices.Compact(columns)
}

// read gives the rows of some pieces that satisfy a condition to sinks, one for each core that it uses.
func read[S sink](
	ctx context.Context, q Query, where schema.Predicate, pieces []storage.Piece, newSink func() S,
) ([]S, error) {
	sinks := make([]S, max(1, min(len(pieces), cpus.Count())))
	var next atomic.Int64
	var turn sync.Mutex
	work := func(ctx context.Context, s S) error {
		f := filter{table: q.Table}
		for i := next.Add(1) - 1; i < int64(len(pieces)); i = next.Add(1) - 1 {
			if q.GiveWay != nil {
				turn.Lock()
				q.GiveWay(ctx)
				turn.Unlock()
			}
			if err := readPiece(ctx, pieces[i], len(pieces) > 1, func(page storage.Page) error {
				before := s.size()
				page.Live = f.apply(&where, page)
				s.add(page)
				if s.size() > maxBytes {
					return ErrTooMany
				}
				return q.Claim.add(s.size() - before)
			}); err != nil {
				return err
			}
		}
		return nil
	}
	for i := range sinks {
		sinks[i] = newSink()
	}
	if len(sinks) == 1 {
		return sinks, work(ctx, sinks[0])
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, s := range sinks {
		group.Go(func() error { return work(ctx, s) })
	}
	return sinks, group.Wait()
}

func readPiece(ctx context.Context, piece storage.Piece, large bool, take func(storage.Page) error) (err error) {
	// Outside the request's goroutine, a fault over one query would end the server.
	defer func() {
		if recover() != nil {
			err = ErrDeclined
		}
	}()
	if large {
		if cores.Acquire(ctx, 1) != nil {
			return context.Cause(ctx)
		}
		defer cores.Release(1)
	}
	for page, err := range piece {
		if err == nil {
			err = take(page)
		}
		if errors.Is(err, tablefile.ErrIrregular) {
			return ErrDeclined
		} else if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// picked is the rows of a query that has no groups.
type picked struct {
	schema.Batch
	query Query
	// most is the greatest size that it has had.
	most int
}

func (p *picked) size() int { return p.most }

// add keeps only the first rows in the query's order, once there are enough others to be worth dropping.
func (p *picked) add(page storage.Page) {
	const keptBytes = 1 << 20
	q := p.query
	for i, item := range q.Items {
		p.Vectors[i].AppendRows(&page.Vectors[item.Column], page.Live)
	}
	size := p.Size()
	p.most = max(p.most, size)
	if size < keptBytes || q.Limit < 0 || p.Vectors[0].Len()/2 <= q.Limit {
		return
	}
	first := q.sorted(&p.Batch)
	for i := range p.Vectors {
		kept := schema.Vector{Type: p.Vectors[i].Type}
		kept.AppendRows(&p.Vectors[i], first)
		p.Vectors[i].Reset()
		p.Vectors[i].AppendRows(&kept, ascending(len(first)))
	}
}

func (q Query) pick(ctx context.Context, where schema.Predicate, pieces []storage.Piece) (*schema.Batch, error) {
	p := &picked{Batch: schema.Batch{Vectors: make([]schema.Vector, len(q.Items))}, query: q}
	for i, item := range q.Items {
		p.Vectors[i].Type = q.Table.Columns[item.Column].Type
	}
	// One piece after another, so that rows with no order asked for come as they are stored.
	whole := func(yield func(storage.Page, error) bool) {
		for _, piece := range pieces {
			for page, err := range piece {
				if !yield(page, err) || len(q.Order) == 0 && q.Limit >= 0 && p.Vectors[0].Len() >= q.Limit {
					return
				}
			}
		}
	}
	_, err := read(ctx, q, where, []storage.Piece{whole}, func() *picked { return p })
	return &p.Batch, err
}

func ascending(n int) []int32 {
	rows := make([]int32, n)
	for i := range rows {
		rows[i] = int32(i)
	}
	return rows
}

// sorted returns the rows of an answer in the query's order, up to its limit.
func (q Query) sorted(b *schema.Batch) []int32 {
	rows := ascending(b.Vectors[0].Len())
	order := func(i, j int32) int {
		for _, by := range q.Order {
			v := &b.Vectors[by.Item]
			if c := compare(v.At(int(i)), v.At(int(j)), by); c != 0 {
				return c
			}
		}
		return int(i - j)
	}
	if q.Limit < 0 || q.Limit >= len(rows) {
		slices.SortFunc(rows, order)
		return rows
	}
	// Most rows come after all those that are kept so far, and cost one comparison.
	kept, trimmed := rows[:0], false
	for _, row := range rows {
		if !trimmed || order(row, kept[q.Limit]) < 0 {
			kept = append(kept, row)
		}
		if len(kept) > 2*q.Limit+1 {
			slices.SortFunc(kept, order)
			kept, trimmed = kept[:q.Limit+1], true
		}
	}
	slices.SortFunc(kept, order)
	return kept[:q.Limit]
}

func compare(a, b schema.Value, by sqltree.Ordering) int {
	reversed := by.Descending
	if a.IsNull() || b.IsNull() {
		reversed = !by.NullsFirst
	}
	if reversed {
		return schema.Compare(b, a)
	}
	return schema.Compare(a, b)
}
