package engine

// #include <stdlib.h>
// void hithertoCall(void *info, void *input, void *output);
// void hithertoForget(void *handle);
import "C"

import (
	"runtime/cgo"
	"unicode/utf8"
	"unsafe"

	duckdb "github.com/duckdb/duckdb-go-bindings"

	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
)

// maxGrowthBytes is how much larger than its arguments a vector of results may be. The engine's memory limit does not cover it.
const maxGrowthBytes = 4 * pgfunc.MaxResultBytes

var (
	errGrowth  = pgfunc.Errorf("54000", "a function's results for one batch of rows are larger than %d MiB", maxGrowthBytes>>20)
	errNotUTF8 = pgfunc.Errorf("22021", "a function's result is not valid UTF-8")
)

var kindTypes = map[pgfunc.Kind]duckdb.Type{
	pgfunc.BoolKind: duckdb.TypeBoolean, pgfunc.IntKind: duckdb.TypeBigInt, pgfunc.FloatKind: duckdb.TypeDouble,
	pgfunc.TextKind: duckdb.TypeVarchar, pgfunc.DateKind: duckdb.TypeDate, pgfunc.TimeKind: duckdb.TypeTime,
	pgfunc.TimestampKind: duckdb.TypeTimestamp, pgfunc.TimestamptzKind: duckdb.TypeTimestampTZ, pgfunc.IntervalKind: duckdb.TypeInterval,
}

func logicalType(t pgfunc.Type) duckdb.LogicalType {
	item := duckdb.CreateLogicalType(kindTypes[t.Kind])
	if !t.List {
		return item
	}
	defer duckdb.DestroyLogicalType(&item)
	return duckdb.CreateListType(item)
}

func (s *Session) defineFunctions(functions []*pgfunc.Function) error {
	for _, function := range functions {
		f, handle := duckdb.CreateScalarFunction(), C.malloc(C.size_t(unsafe.Sizeof(cgo.Handle(0))))
		*(*cgo.Handle)(handle) = cgo.NewHandle(function)
		duckdb.ScalarFunctionSetExtraInfo(f, handle, C.hithertoForget)
		var parameters []duckdb.LogicalType
		for _, t := range function.Params {
			parameters = append(parameters, logicalType(t))
		}
		if err := s.register(f, function.Name, C.hithertoCall, logicalType(function.Result), parameters); err != nil {
			return err
		}
	}
	return nil
}

//export hithertoForget
func hithertoForget(handle unsafe.Pointer) {
	(*cgo.Handle)(handle).Delete()
	C.free(handle)
}

//export hithertoCall
func hithertoCall(info, input, output unsafe.Pointer) {
	call := duckdb.FunctionInfo{Ptr: info}
	f := (*cgo.Handle)(duckdb.ScalarFunctionGetExtraInfo(call)).Value().(*pgfunc.Function)
	if err := callRows(f, duckdb.DataChunk{Ptr: input}, duckdb.Vector{Ptr: output}); err != nil {
		duckdb.ScalarFunctionSetError(call, pgfunc.Spell(err))
	}
}

func callRows(f *pgfunc.Function, chunk duckdb.DataChunk, output duckdb.Vector) error {
	columns, args := make([]cells, len(f.Params)), make([]pgfunc.Value, len(f.Params))
	for i, t := range f.Params {
		if columns[i].id = kindTypes[t.Kind]; t.List {
			columns[i] = cells{id: duckdb.TypeList, children: []*cells{{id: kindTypes[t.Kind]}}}
		}
		columns[i].load(duckdb.DataChunkGetVector(chunk, duckdb.IdxT(i)))
	}
	out, growth := newResults(output, f.Result), 0
	if f.OnWords != nil {
		return callOnWords(f, columns, int(duckdb.DataChunkGetSize(chunk)), out)
	}
	for row := range int(duckdb.DataChunkGetSize(chunk)) {
		var result pgfunc.Value
		for i := range args {
			growth -= columns[i].read(row, &args[i])
			result.Null = result.Null || args[i].Null
		}
		if !result.Null {
			var err error
			if result, err = f.Call(args); err != nil {
				return err
			}
		}
		if growth += result.Size(); growth > maxGrowthBytes {
			return errGrowth
		}
		if err := out.write(row, &result); err != nil {
			return err
		}
	}
	return nil
}

func callOnWords(f *pgfunc.Function, columns []cells, rows int, out *results) (err error) {
	defer f.Recover(&err)
	for row := 0; row < rows && err == nil; row++ {
		var words [3]int64
		null := false
		for i := range columns {
			words[i], null = *at[int64](columns[i].data, row), null || columns[i].isNull(row)
		}
		if null {
			err = out.write(row, &pgfunc.Value{Null: true})
		} else {
			*at[int64](out.data, row), err = f.OnWords(words[0], words[1], words[2])
		}
	}
	return err
}

type engineInterval struct {
	months, days int32
	micros       int64
}

// read replaces v, and counts the bytes that it copies. A function may keep a text, so it is copied, unless v has it already.
func (c *cells) read(row int, v *pgfunc.Value) (copied int) {
	if v.Null = c.isNull(row); v.Null {
		v.Text = ""
		return 0
	}
	switch c.id {
	case duckdb.TypeBoolean:
		v.Word = int64(*at[byte](c.data, row))
	case duckdb.TypeDate:
		v.Word = int64(*at[int32](c.data, row))
	case duckdb.TypeInterval:
		i := at[engineInterval](c.data, row)
		v.Months, v.Days, v.Word = i.months, i.days, i.micros
	case duckdb.TypeVarchar:
		if text := c.bytes(row); v.Text != string(text) {
			v.Text, copied = string(text), len(text)
		}
	case duckdb.TypeList:
		entry := at[[2]int](c.data, row)
		if len(v.Items) != entry[1] {
			v.Items = make([]pgfunc.Value, entry[1])
		}
		for i := range v.Items {
			copied += c.children[0].read(entry[0]+i, &v.Items[i])
		}
	default:
		v.Word = *at[int64](c.data, row)
	}
	return copied
}

// results fills a vector.
type results struct {
	vector         duckdb.Vector
	t              pgfunc.Type
	data, validity unsafe.Pointer
	// A list's items are in one vector, of which so many are used.
	items          *results
	used, reserved int
}

func newResults(v duckdb.Vector, t pgfunc.Type) *results {
	duckdb.VectorEnsureValidityWritable(v)
	return &results{vector: v, t: t, data: duckdb.VectorGetData(v), validity: duckdb.VectorGetValidity(v)}
}

func (r *results) write(row int, v *pgfunc.Value) error {
	switch {
	case v.Null:
		*at[uint64](r.validity, row/64) &^= 1 << (row % 64)
	case r.t.List:
		return r.writeList(row, v.Items)
	case r.t.Kind == pgfunc.TextKind:
		return r.writeText(row, v.Text)
	case r.t.Kind == pgfunc.BoolKind:
		*at[bool](r.data, row) = v.Word != 0
	case r.t.Kind == pgfunc.DateKind:
		*at[int32](r.data, row) = int32(v.Word)
	case r.t.Kind == pgfunc.IntervalKind:
		*at[engineInterval](r.data, row) = engineInterval{v.Months, v.Days, v.Word}
	default:
		*at[int64](r.data, row) = v.Word
	}
	return nil
}

func (r *results) writeText(row int, text string) error {
	type inlineText struct {
		length uint32
		bytes  [inlineBytes]byte
	}
	switch {
	case !utf8.ValidString(text):
		return errNotUTF8
	case len(text) <= inlineBytes: // which spares a call to C
		inline := inlineText{length: uint32(len(text))}
		copy(inline.bytes[:], text)
		*at[inlineText](r.data, row) = inline
	default:
		duckdb.UnsafeVectorAssignStringElementLen(r.vector, duckdb.IdxT(row), unsafe.Slice(unsafe.StringData(text), len(text)))
	}
	return nil
}

func (r *results) writeList(row int, items []pgfunc.Value) error {
	first := r.used
	if r.used += len(items); r.used > r.reserved {
		r.reserved = max(r.used, 2*r.reserved)
		if duckdb.ListVectorReserve(r.vector, duckdb.IdxT(r.reserved)) == duckdb.StateError {
			return errGrowth
		}
		r.items = newResults(duckdb.ListVectorGetChild(r.vector), pgfunc.Type{Kind: r.t.Kind})
	}
	duckdb.ListVectorSetSize(r.vector, duckdb.IdxT(r.used))
	*at[[2]int](r.data, row) = [2]int{first, len(items)}
	for i := range items {
		if err := r.items.write(first+i, &items[i]); err != nil {
			return err
		}
	}
	return nil
}
