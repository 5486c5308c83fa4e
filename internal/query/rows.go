package query

import (
	"math"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Rows are an answer's: the engine's, whose methods say what each of these does, or those that a lookup found.
type Rows interface {
	Next() bool
	Err() error
	IsNull(column int) bool
	Bytes(column int) []byte
	Int(column int) int64
	Time(column int) (_ time.Time, infinity int)
	Value(column int, t schema.Type) schema.Value
	AppendJSON(dst []byte, column int) []byte
	Close()
}

type foundRows struct {
	foundRow
	columns []int
	left    []foundRow
}

type foundRow struct {
	batch *schema.Batch
	row   int
}

func (r *foundRows) Next() bool {
	if len(r.left) == 0 {
		return false
	}
	r.foundRow, r.left = r.left[0], r.left[1:]
	return true
}

func (r *foundRows) vector(column int) *schema.Vector { return r.batch.Column(r.columns[column]) }
func (r *foundRows) at(column int) schema.Value       { return r.vector(column).At(r.row) }

func (r *foundRows) Err() error                       { return nil }
func (r *foundRows) IsNull(column int) bool           { return r.vector(column).IsNull(r.row) }
func (r *foundRows) Int(column int) int64             { return r.at(column).Word }
func (r *foundRows) Time(column int) (time.Time, int) { return r.at(column).Time(), 0 }
func (r *foundRows) Close()                           {}

// AppendJSON makes no Value of a text or a float, which took a fifth of the time of a long answer.
func (r *foundRows) AppendJSON(dst []byte, column int) []byte {
	switch v := r.vector(column); {
	case v.IsNull(r.row):
	case v.Type == schema.Text:
		return schema.AppendJSONString(dst, v.Bytes(r.row))
	case v.Type == schema.Double:
		return schema.AppendJSONFloat(dst, math.Float64frombits(uint64(v.Words[r.row])), 64)
	}
	return r.at(column).AppendJSON(dst)
}

func (r *foundRows) Bytes(column int) []byte { return r.vector(column).BytesOrNil(r.row) }

func (r *foundRows) Value(column int, _ schema.Type) schema.Value {
	v := r.at(column)
	v.Bytes = slices.Clone(v.Bytes)
	return v
}
