package series

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/internal/base/cpus"
	"github.com/hitherto-db/hitherto/internal/base/decimal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// MakePartials answers the Series of a rollup for each row group of a file, in the types of a layout. That has a column
// for each item, and then one for the number of the row group. It gives ErrTooMany for more than so many in all.
func (q Query) MakePartials(
	ctx context.Context, v *storage.Snapshot, f storage.LocalFile, layout *schema.Table, most int64,
) (*schema.Batch, error) {
	pieces, even, err := v.RowGroups(q.Table, f, q.columns(schema.AllOf()))
	if err != nil {
		return nil, err
	} else if !even {
		return nil, ErrDeclined
	}
	answers := make([]*schema.Batch, len(pieces))
	var count atomic.Int64
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(cpus.Count())
	for i, piece := range pieces {
		readers.Go(func() error {
			g := q.newGroups()
			err := readPiece(ctx, piece, true, func(page storage.Page) error {
				before := g.count
				if g.add(page); count.Add(int64(g.count-before)) > most {
					return ErrTooMany
				}
				return context.Cause(ctx)
			})
			if err == nil {
				answers[i], err = g.finish()
			}
			return err
		})
	}
	if err := readers.Wait(); err != nil {
		return nil, err
	}
	b := schema.NewBatch(layout)
	for number, answer := range answers {
		rows := answer.Vectors[0].Len()
		for i := range answer.Vectors {
			appendWidened(&b.Vectors[i], &answer.Vectors[i])
		}
		b.Vectors[len(q.Items)].AppendRepeated(schema.IntValue(int64(number)), rows)
		b.Seqs().AppendRepeated(schema.IntValue(0), rows)
		b.Deletes().AppendRepeated(schema.BoolValue(false), rows)
	}
	return b, nil
}

// appendWidened makes DECIMALs of the sums of integers, as which they are stored.
func appendWidened(to, from *schema.Vector) {
	for row := range from.Len() {
		value := from.At(row)
		if !value.IsNull() && to.Type != from.Type {
			value.SetInt128(to.Type, decimal.Int128{High: value.Word >> 63, Low: uint64(value.Word)})
		}
		to.Append(value)
	}
}
