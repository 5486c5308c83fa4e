package engine

// #include <stdint.h>
// #include <stdlib.h>
// void hithertoBindRows(void *info);
// void hithertoInitRows(void *info);
// void hithertoReadRows(void *info, void *output);
import "C"

import (
	"errors"
	"fmt"
	"sync/atomic"
	"unsafe"

	duckdb "github.com/duckdb/duckdb-go-bindings"

	"github.com/hitherto-db/hitherto/internal/schema"
)

const rowsFunction = "hitherto_rows"

// Rowset is rows that the engine reads straight from Go, with no file between.
type Rowset struct {
	Columns []schema.Column
	Len     int
	Row     RowFunc
	// Page takes the place of Row for rows that have to be read first. It returns one for row i and those after it, up to end.
	Page func(i int) (row RowFunc, end int, err error)
}

// RowFunc fills in row i, for each i below a rowset's Len, or reports false to leave it out.
// It may reuse the cells' bytes, and is called from several threads.
type RowFunc func(i int, cells []schema.Value) bool

var (
	lentRowsets  loans[Rowset]
	lastRowsetID atomic.Int64
)

// ReadRows returns a FROM item for a rowset, which holds for this session.
func (s *Session) ReadRows(rows *Rowset) string {
	return fmt.Sprintf("%s(%d)", rowsFunction, s.lendRows(rows))
}

func (s *Session) lendRows(rows *Rowset) int64 {
	id := lastRowsetID.Add(1)
	lentRowsets.lend(s, id, rows)
	return id
}

var typeIDs = map[schema.Type]duckdb.Type{
	schema.Boolean: duckdb.TypeBoolean, schema.BigInt: duckdb.TypeBigInt, schema.Double: duckdb.TypeDouble,
	schema.Text: duckdb.TypeVarchar, schema.JSON: duckdb.TypeVarchar, schema.Timestamp: duckdb.TypeTimestampTZ,
}

func (s *Session) defineRowsFunction() error {
	f, id := duckdb.CreateTableFunction(), duckdb.CreateLogicalType(duckdb.TypeBigInt)
	defer duckdb.DestroyTableFunction(&f)
	defer duckdb.DestroyLogicalType(&id)
	duckdb.TableFunctionSetName(f, rowsFunction)
	duckdb.TableFunctionAddParameter(f, id)
	duckdb.TableFunctionSetBind(f, C.hithertoBindRows)
	duckdb.TableFunctionSetInit(f, C.hithertoInitRows)
	duckdb.TableFunctionSetFunction(f, C.hithertoReadRows)
	if duckdb.RegisterTableFunction(s.handle, f) == duckdb.StateError {
		return errors.New("cannot define " + rowsFunction)
	}
	return nil
}

// newNumber returns a number in C's memory, where the engine may keep it.
func newNumber(n int64) unsafe.Pointer {
	p := C.malloc(C.sizeof_int64_t)
	*(*int64)(p) = n
	return p
}

const (
	notLent = "the rows are no longer available"
	// unreadRows marks a fault of the server, which the engine takes for one of the query.
	unreadRows = "cannot read stored rows: "
)

//export hithertoBindRows
func hithertoBindRows(pointer unsafe.Pointer) {
	info := duckdb.BindInfo{Ptr: pointer}
	argument := duckdb.BindGetParameter(info, 0)
	defer duckdb.DestroyValue(&argument)
	id := duckdb.GetInt64(argument)
	rows := lentRowsets.get(id)
	if rows == nil {
		duckdb.BindSetError(info, notLent)
		return
	}
	for _, c := range rows.Columns {
		t := duckdb.CreateLogicalType(typeIDs[c.Type])
		duckdb.BindAddResultColumn(info, c.Name, t)
		duckdb.DestroyLogicalType(&t)
	}
	duckdb.BindSetCardinality(info, duckdb.IdxT(rows.Len), false)
	duckdb.BindSetBindData(info, newNumber(id), C.free)
}

// hithertoInitRows starts a scan, whose state is the number of its next row.
//
//export hithertoInitRows
func hithertoInitRows(pointer unsafe.Pointer) {
	duckdb.InitSetInitData(duckdb.InitInfo{Ptr: pointer}, newNumber(0), C.free)
}

//export hithertoReadRows
func hithertoReadRows(pointer, output unsafe.Pointer) {
	info, chunk := duckdb.FunctionInfo{Ptr: pointer}, duckdb.DataChunk{Ptr: output}
	rows, next := lentRowsets.get(*(*int64)(duckdb.FunctionGetBindData(info))), (*int64)(duckdb.FunctionGetInitData(info))
	if rows == nil {
		duckdb.FunctionSetError(info, notLent)
		return
	}
	vectors, cells := make([]outputVector, len(rows.Columns)), make([]schema.Value, len(rows.Columns))
	for i := range vectors {
		v := duckdb.DataChunkGetVector(chunk, duckdb.IdxT(i))
		duckdb.VectorEnsureValidityWritable(v)
		vectors[i] = outputVector{v, duckdb.VectorGetData(v), duckdb.VectorGetValidity(v)}
	}
	size, row, end := 0, rows.Row, rows.Len
	if rows.Page != nil {
		end = 0
	}
	for capacity := int(duckdb.VectorSize()); size < capacity && int(*next) < rows.Len; *next++ {
		if int(*next) >= end {
			var err error
			if row, end, err = rows.Page(int(*next)); err != nil {
				duckdb.FunctionSetError(info, unreadRows+err.Error())
				return
			}
		}
		if row(int(*next), cells) {
			for i := range cells {
				vectors[i].put(size, &cells[i])
			}
			size++
		}
	}
	duckdb.DataChunkSetSize(chunk, duckdb.IdxT(size))
}

type outputVector struct {
	duckdb.Vector
	data, validity unsafe.Pointer
}

func (o *outputVector) put(row int, v *schema.Value) {
	switch {
	case v.IsNull():
		*at[uint64](o.validity, row/64) &^= 1 << (row % 64)
	case v.Type == schema.Boolean:
		*at[byte](o.data, row) = byte(v.Word)
	case !v.Type.HasBytes():
		*at[int64](o.data, row) = v.Word
	case len(v.Bytes) > inlineBytes:
		duckdb.UnsafeVectorAssignStringElementLen(o.Vector, duckdb.IdxT(row), v.Bytes)
	default:
		s := at[[16]byte](o.data, row)
		*s = [16]byte{}
		*at[uint32](unsafe.Pointer(s), 0) = uint32(copy(s[4:], v.Bytes))
	}
}
