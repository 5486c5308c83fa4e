package duckdb

// void hithertoCall(void *info, void *input, void *output);
// void hithertoForget(void *handle);
import "C"

import (
	"unicode/utf8"
	"unsafe"

	capi "github.com/duckdb/duckdb-go-bindings"

	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
)

var (
	errNoRoom  = pgfunc.Errorf("54000", "there is no room for a function's results")
	errNotUTF8 = pgfunc.Errorf("22021", "a function's result is not valid UTF-8")
)

var kindTypes = map[pgfunc.Kind]capi.Type{
	pgfunc.BoolKind: capi.TypeBoolean, pgfunc.IntKind: capi.TypeBigInt, pgfunc.FloatKind: capi.TypeDouble,
	pgfunc.TextKind: capi.TypeVarchar, pgfunc.DateKind: capi.TypeDate, pgfunc.TimeKind: capi.TypeTime,
	pgfunc.TimestampKind: capi.TypeTimestamp, pgfunc.TimestamptzKind: capi.TypeTimestampTZ,
	pgfunc.IntervalKind: capi.TypeInterval,
}

func logicalType(t pgfunc.Type) capi.LogicalType {
	item := capi.CreateLogicalType(kindTypes[t.Kind])
	if !t.List {
		return item
	}
	defer capi.DestroyLogicalType(&item)
	return capi.CreateListType(item)
}

func (c *connection) defineFunctions(functions []*pgfunc.Function) error {
	for _, function := range functions {
		f := capi.CreateScalarFunction()
		capi.ScalarFunctionSetExtraInfo(f, newHandle(function), C.hithertoForget)
		var parameters []capi.LogicalType
		for _, t := range function.Params {
			parameters = append(parameters, logicalType(t))
		}
		if err := c.register(f, function.Name, C.hithertoCall, logicalType(function.Result), parameters); err != nil {
			return err
		}
	}
	return nil
}

//export hithertoCall
func hithertoCall(info, input, output unsafe.Pointer) {
	call := capi.FunctionInfo{Ptr: info}
	f := valueOf[pgfunc.Function](capi.ScalarFunctionGetExtraInfo(call))
	if err := callRows(f, capi.DataChunk{Ptr: input}, capi.Vector{Ptr: output}); err != nil {
		capi.ScalarFunctionSetError(call, pgfunc.Spell(err))
	}
}

func callRows(f *pgfunc.Function, chunk capi.DataChunk, output capi.Vector) error {
	columns, args := make([]cells, len(f.Params)), make([]pgfunc.Value, len(f.Params))
	for i, t := range f.Params {
		if columns[i].id = kindTypes[t.Kind]; t.List {
			columns[i] = cells{id: capi.TypeList, children: []*cells{{id: kindTypes[t.Kind]}}}
		}
		columns[i].load(capi.DataChunkGetVector(chunk, capi.IdxT(i)))
	}
	out := newResults(output, f.Result)
	if f.OnWords != nil {
		return callOnWords(f, columns, int(capi.DataChunkGetSize(chunk)), out)
	}
	for row := range int(capi.DataChunkGetSize(chunk)) {
		var result pgfunc.Value
		for i := range args {
			columns[i].read(row, &args[i])
			result.Null = result.Null || args[i].Null
		}
		if !result.Null {
			var err error
			if result, err = f.Call(args); err != nil {
				return err
			}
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

// read replaces v. A function may keep a text, so it is copied, unless v has it already.
func (c *cells) read(row int, v *pgfunc.Value) {
	if v.Null = c.isNull(row); v.Null {
		v.Text = ""
		return
	}
	switch c.id {
	case capi.TypeBoolean:
		v.Word = int64(*at[byte](c.data, row))
	case capi.TypeDate:
		v.Word = int64(*at[int32](c.data, row))
	case capi.TypeInterval:
		i := at[engineInterval](c.data, row)
		v.Months, v.Days, v.Word = i.months, i.days, i.micros
	case capi.TypeVarchar:
		if text := c.bytes(row); v.Text != string(text) {
			v.Text = string(text)
		}
	case capi.TypeList:
		entry := at[[2]int](c.data, row)
		if len(v.Items) != entry[1] {
			v.Items = make([]pgfunc.Value, entry[1])
		}
		for i := range v.Items {
			c.children[0].read(entry[0]+i, &v.Items[i])
		}
	default:
		v.Word = *at[int64](c.data, row)
	}
}

// results fills a vector.
type results struct {
	vector         capi.Vector
	t              pgfunc.Type
	data, validity unsafe.Pointer
	// A list's items are in one vector, of which so many are used.
	items          *results
	used, reserved int
}

func newResults(v capi.Vector, t pgfunc.Type) *results {
	capi.VectorEnsureValidityWritable(v)
	return &results{vector: v, t: t, data: capi.VectorGetData(v), validity: capi.VectorGetValidity(v)}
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
		capi.UnsafeVectorAssignStringElementLen(r.vector, capi.IdxT(row),
			unsafe.Slice(unsafe.StringData(text), len(text)))
	}
	return nil
}

func (r *results) writeList(row int, items []pgfunc.Value) error {
	first := r.used
	if r.used += len(items); r.used > r.reserved {
		r.reserved = max(r.used, 2*r.reserved)
		if capi.ListVectorReserve(r.vector, capi.IdxT(r.reserved)) == capi.StateError {
			return errNoRoom
		}
		r.items = newResults(capi.ListVectorGetChild(r.vector), pgfunc.Type{Kind: r.t.Kind})
	}
	capi.ListVectorSetSize(r.vector, capi.IdxT(r.used))
	*at[[2]int](r.data, row) = [2]int{first, len(items)}
	for i := range items {
		if err := r.items.write(first+i, &items[i]); err != nil {
			return err
		}
	}
	return nil
}
