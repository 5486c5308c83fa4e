package db

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/ingest/influx"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
)

// The points of one series and time make one row, in which the last value of each field wins.
// Most points fill every column, and so just replace that row. The others wait until the body has been read,
// and are then added to the stored row, together with all the body's points that have their key.

// unknownSource is that of the points which name none. Their sender's address will not do: it is no part of a series.
const unknownSource = "unknown"

// points adds those of a body to an upload.
type points struct {
	upload              *Upload
	reader              *influx.Reader
	sourceTag, nameless string
	byMeasurement       map[string]*pointTable
	tables              []*pointTable
}

type pointTable struct {
	*Appender
	// unmade is set if there is no such table, nor can be.
	unmade error
	rows   *influx.Rows
	merges bool
	// stored is the table as it was before the upload, or nil.
	stored *schema.Table
	// read has all its points, if it merges.
	read []keyedPoint
	// waiting numbers the keys of those that are not whole, and keys has them.
	waiting map[pointKey]int
	keys    *schema.Batch
}

type pointKey struct{ series, nanos int64 }

type keyedPoint struct {
	pointKey
	influx.Place
}

// AddPoints adds line protocol, to a table for each measurement. sourceTag and nameless may be "".
func (u *Upload) AddPoints(ctx context.Context, reader *influx.Reader, sourceTag, nameless string) error {
	all := points{
		upload: u, reader: reader, sourceTag: sourceTag, nameless: cmp.Or(nameless, u.options.Source, unknownSource),
		byMeasurement: map[string]*pointTable{},
	}
	for p := reader.Next(); p != nil; p = reader.Next() {
		if err := all.add(p); err != nil {
			return err
		}
	}
	for _, t := range all.tables {
		if err := all.merge(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

func (all *points) add(p *influx.Point) error {
	if p.Problem != nil {
		return all.reject(p, p.Problem)
	}
	t, err := all.tableOf(p.Measurement)
	if err != nil {
		return err
	} else if t.unmade != nil {
		return all.reject(p, t.unmade)
	}
	t.rows.Begin(nil)
	if err := t.rows.Add(p); err != nil {
		return err
	}
	key := pointKey{p.Series, p.Nanos}
	if !t.merges || all.upload.options.By.SpeakFor(t.rows.Values[t.table.Source].Bytes) != nil {
		return all.append(t, p)
	}
	if t.read = append(t.read, keyedPoint{key, p.Place}); t.rows.Whole() {
		return all.append(t, p)
	}
	if t.waiting == nil {
		t.waiting, t.keys = map[pointKey]int{}, schema.NewBatch(compact.Keys(t.table))
	}
	if _, waits := t.waiting[key]; !waits {
		var values [4]schema.Value
		for i, column := range t.table.SortOrder() {
			values[i] = t.rows.Values[column]
		}
		t.waiting[key] = t.keys.Len()
		t.keys.Append(values[:], false)
	}
	return nil
}

func (all *points) tableOf(measurement []byte) (*pointTable, error) {
	if t := all.byMeasurement[string(measurement)]; t != nil {
		return t, nil
	}
	u, t := all.upload, &pointTable{}
	a, err := u.Make(influx.NewTable(TableName(string(measurement)), cmp.Or(all.sourceTag, influx.HostTag)))
	if u.costsOnlyItsRows(err) {
		return &pointTable{unmade: err}, nil
	} else if err != nil {
		return nil, err
	}
	// Several measurements may have one table.
	if i := slices.IndexFunc(all.tables, func(other *pointTable) bool { return other.Appender == a }); i >= 0 {
		t = all.tables[i]
	} else {
		t.Appender, t.rows = a, influx.NewRows(a, all.sourceTag, all.nameless)
		if t.merges, all.tables = t.rows.Merges(), append(all.tables, t); !a.table.ID.Provisional() {
			t.stored = a.table
		}
	}
	all.byMeasurement[string(measurement)] = t
	return t, nil
}

// append adds the table's row, whose last point is p.
func (all *points) append(t *pointTable, p *influx.Point) error {
	switch ok, err := t.rows.Finish(); {
	case err != nil:
		return err
	case !ok:
		return all.reject(p, fmt.Errorf("a value has no column, and %s %w", schema.ExtraName, ErrUnmade))
	}
	t.appended = int64(p.Line) - 1
	t.decoder.FillNulls(t.rows.Values)
	return t.Append(t.rows.Values, false)
}

func (all *points) reject(p *influx.Point, cause error) error {
	source := cmp.Or(string(p.Tag(cmp.Or(all.sourceTag, influx.HostTag))), all.nameless)
	return all.upload.Reject(TableName(string(p.Measurement)), source, int64(p.Line), p.Raw, cause)
}

// merge adds the rows of the points that have waited.
func (all *points) merge(ctx context.Context, t *pointTable) error {
	if t.keys == nil {
		return nil
	}
	stored, err := t.recall(ctx)
	if err != nil {
		return err
	}
	places := make([][]influx.Place, len(stored))
	for _, p := range t.read {
		if i, waits := t.waiting[p.pointKey]; waits {
			places[i] = append(places[i], p.Place)
		}
	}
	for i := range places {
		t.rows.Begin(stored[i])
		var p *influx.Point
		for n, place := range places[i] {
			if n > 0 {
				ownBytes(t.rows.Values) // the reader uses the last point's again
			}
			all.reader.Seek(place)
			p = all.reader.Next()
			if err := t.rows.Add(p); err != nil {
				return err
			}
		}
		if err := all.append(t, p); err != nil {
			return err
		}
	}
	return nil
}

// recall returns the stored row of each key that waits, or nil.
func (t *pointTable) recall(ctx context.Context) ([][]schema.Value, error) {
	u, stored := t.upload, make([][]schema.Value, t.keys.Len())
	if t.stored == nil {
		return stored, nil
	}
	var crowded error
	recall, err := u.db.store.Recall(ctx, t.stored, t.keys, func(key int, row []schema.Value) {
		if crowded = cmp.Or(crowded, u.share.add(int64(format.SizeOf(row)+valueBytes*len(row)))); crowded == nil {
			stored[key] = ownBytes(slices.Clone(row))
		}
	})
	u.recalls = append(u.recalls, recall)
	return stored, cmp.Or(err, crowded)
}

// valueBytes is the size of a schema.Value.
const valueBytes = 40

func ownBytes(row []schema.Value) []schema.Value {
	for i := range row {
		row[i].Bytes = bytes.Clone(row[i].Bytes)
	}
	return row
}
