package series

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// Load fills a new Summary from the head of a snapshot. giveWay is called between pages, and can hold it up.
func (s *Summary) Load(ctx context.Context, snapshot *storage.Snapshot, giveWay func()) error {
	where := s.Where
	if s.Sliding != nil {
		from := schema.Value{Type: schema.Timestamp, Word: s.from}
		where = schema.AllOf(where, schema.Against(schema.Ref{Column: s.Sliding.Column}, schema.Ge, from))
	}
	if p, ok := s.ledger.(*panes); ok {
		p.copied = schema.NewBatch(s.Stored)
		defer func() {
			b := p.copied
			p.copied, p.bytes = nil, p.bytes-b.Size()
			p.addLot(lot{Shared: Unshared(b), rows: All(b, s.Sliding.Column), bytes: b.Size()})
		}()
	}
	return Selection{s.Stored, where, s.columns, math.MaxInt64}.scan(ctx, snapshot, func(page storage.Page) error {
		giveWay()
		s.add(Unshared(page.Batch), page.Live)
		return s.Err()
	})
}

// Selection is some columns of the rows of a table that satisfy a condition, whose columns are among those.
type Selection struct {
	Table   *schema.Table
	Where   schema.Predicate
	Columns []int
	// Most is how many rows may be gone through for them.
	Most int64
}

// scan shows pages that have those rows, and perhaps others.
func (s Selection) scan(ctx context.Context, snapshot *storage.Snapshot, take func(storage.Page) error) error {
	scan, err := snapshot.Scan(ctx, storage.Want{Table: s.Table, Cut: snapshot.Head(), Where: s.Where})
	if err != nil {
		return err
	}
	if rows, err := scan.RowsRead(); err != nil {
		return err
	} else if rows > s.Most {
		return ErrTooMany
	}
	pieces, err := scan.Pieces(s.Columns, nil)
	for i := 0; i < len(pieces) && err == nil; i++ {
		err = readPiece(ctx, pieces[i], false, take)
	}
	return err
}

// Read returns the rows at the head of a snapshot, in a batch that has only those vectors, and a list of them all.
func (s Selection) Read(ctx context.Context, snapshot *storage.Snapshot) (*schema.Batch, []int32, error) {
	b, f, count := schema.NewBatch(s.Table), filter{table: s.Table}, 0
	err := s.scan(ctx, snapshot, func(page storage.Page) error {
		rows := f.apply(&s.Where, page)
		for _, column := range s.Columns {
			b.Vectors[column].AppendRows(&page.Vectors[column], rows)
		}
		if count += len(rows); b.Size() > maxSummaryBytes {
			return errBytes
		}
		return nil
	})
	return b, ascending(count), err
}

// ReadByTime is Read with the rows in the order of the table's time, which spares each Summary sorting its own.
func (s Selection) ReadByTime(ctx context.Context, snapshot *storage.Snapshot) (*schema.Batch, error) {
	b, rows, err := s.Read(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	times, sorted := b.Vectors[s.Table.Time].Words, schema.NewBatch(s.Table)
	slices.SortFunc(rows, func(i, j int32) int { return cmp.Compare(times[i], times[j]) })
	for _, column := range s.Columns {
		sorted.Vectors[column].AppendRows(&b.Vectors[column], rows)
	}
	return sorted, nil
}
