package storage

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"math"
	"slices"
	"strconv"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
)

// A fold leaves no trace of a delete, so those that have to keep older rows out are also rows of schema.Deletes.

// The columns of schema.Deletes.
const (
	deleteTable = iota
	deleteKey
	deleteTime
	deleteLatest
	deleteStream
)

// deletedFrom names the time column too, since the times of one say nothing of another's.
func deletedFrom(t *schema.Table) schema.Value {
	return schema.TextValue(t.DeletesTag() + "\n" + strconv.Itoa(t.Time))
}

func deletesFrom(t *schema.Table) schema.KeyRange {
	return schema.KeyRange{Low: schema.Key{deletedFrom(t)}, High: schema.Key{deletedFrom(t)}}
}

// deletedKey is a digest, so that a purge leaves nothing of a key.
// It has the columns in the order of the table's key, which unlike its sort order never changes.
func (r *ruling) deletedKey(slice *schema.Batch, row int32) schema.Value {
	var key []byte
	for _, column := range r.table.Key {
		key = appendKey(key, slice, []int{slices.Index(r.table.SortOrder(), column)}, int(row))
	}
	digest := sha256.Sum256(key)
	return schema.Value{Type: schema.Text, Bytes: hex.AppendEncode(nil, digest[:sha256.Size/2])}
}

// rememberDeletes adds a row for each key of a slice that ends up deleted.
func (r *ruling) rememberDeletes(slice *schema.Batch) error {
	var rows *schema.Batch
	var row [deleteStream + 1]schema.Value
	for i := range r.contenders {
		c := &r.contenders[i]
		if c.winner < 0 || !c.deleted {
			continue
		}
		if rows == nil {
			rows, row[deleteTable] = schema.NewBatch(schema.Deletes), deletedFrom(r.table)
			row[deleteStream] = schema.TextValue(r.terms.Stream)
		}
		row[deleteKey], row[deleteTime] = r.deletedKey(slice, c.winner), slice.Column(r.timeColumn()).At(int(c.winner))
		row[deleteLatest] = schema.Value{Type: schema.Timestamp, Word: max(c.time, r.now)}
		rows.Append(row[:], false)
	}
	if rows == nil {
		return nil
	}
	if err := r.verdict.ownBody().Add(schema.Deletes.ID, rows); err != nil {
		return Unwritable(err)
	}
	return nil
}

// recallDeletes returns the times of the deletes that are remembered for some contenders, and that count for them.
// It may leave out those that are not after their first rows.
func (r *ruling) recallDeletes(ctx context.Context, slice *schema.Batch, contenders []int32) (map[int32]int64, error) {
	latest, err := r.snapshot.latestDelete(r.table)
	if latest == noTime || err != nil {
		return nil, err
	}
	s := rivalSearch{
		Snapshot: r.snapshot, table: schema.Deletes, keys: schema.NewBatch(compact.Keys(schema.Deletes)),
		vectors: []int{deleteTime, deleteLatest, deleteStream},
	}
	table := deletedFrom(r.table)
	contenders = slices.DeleteFunc(contenders, func(i int32) bool { return r.contenders[i].time >= latest })
	for key, i := range contenders {
		c := &r.contenders[i]
		s.wanted, s.from = append(s.wanted, int32(key)), append(s.from, c.time+1)
		s.keys.Append([]schema.Value{table, r.deletedKey(slice, c.first)}, false)
	}
	times := map[int32]int64{}
	s.found = func(key int32, b *schema.Batch, row int) {
		i := contenders[key]
		if times[i] = r.timeOfDelete(b, row); times[i] == noTime {
			delete(times, i)
		}
	}
	return times, s.run(ctx, r.snapshot.Head().Seq)
}

// timeOfDelete returns noTime for one that does not count.
func (r *ruling) timeOfDelete(b *schema.Batch, row int) int64 {
	latest := b.Column(deleteLatest).Words[row]
	switch {
	case latest < r.now-schema.Deletes.Retain.Microseconds():
	case !b.Column(deleteTime).IsNull(row):
		return b.Column(deleteTime).Words[row]
	case r.terms.Undelete:
	case r.terms.Stream == "" || r.terms.Stream != string(b.Column(deleteStream).Bytes(row)):
		return latest
	}
	return noTime
}

// latestDelete returns a time that none which is remembered of a table is after.
func (v *Snapshot) latestDelete(t *schema.Table) (int64, error) {
	latest := v.latestInFiles(schema.Deletes, deletesFrom(t))
	if v.replica.Changed(schema.Deletes) <= v.state.Manifest.Sorted {
		return latest, nil
	}
	known, err := v.withMemtable(schema.Deletes, v.Head(), 0, func(mem *memtable) bool {
		latest = max(latest, mem.times.Greatest)
		return true
	})
	if !known {
		return math.MaxInt64, err
	}
	return latest, nil
}
