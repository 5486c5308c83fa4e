package duckdb

// // The bindings leave out the part of the C API that defines aggregates.
// #include <stdint.h>
// #include <stdlib.h>
// void *duckdb_create_aggregate_function(void);
// void duckdb_destroy_aggregate_function(void **f);
// void duckdb_aggregate_function_set_name(void *f, const char *name);
// void duckdb_aggregate_function_add_parameter(void *f, void *type);
// void duckdb_aggregate_function_set_return_type(void *f, void *type);
// void duckdb_aggregate_function_set_functions(void *f, void *size, void *init, void *update, void *join, void *end);
// void duckdb_aggregate_function_set_destructor(void *f, void *destroy);
// void duckdb_aggregate_function_set_extra_info(void *f, void *extra, void *destroy);
// void *duckdb_aggregate_function_get_extra_info(void *info);
// void duckdb_aggregate_function_set_error(void *info, const char *error);
// int duckdb_register_aggregate_function(void *connection, void *f);
// void hithertoForget(void *handle);
// uint64_t hithertoSketchSize(void *info);
// void hithertoSketchInit(void *info, void *state);
// void hithertoSketchUpdate(void *info, void *input, void *states);
// void hithertoSketchJoin(void *info, void *sources, void *targets, uint64_t count);
// void hithertoSketchEnd(void *info, void *states, void *output, uint64_t count, uint64_t offset);
// void hithertoSketchForget(void *states, uint64_t count);
import "C"

import (
	"errors"
	"runtime/cgo"
	"unsafe"

	capi "github.com/duckdb/duckdb-go-bindings"

	"github.com/hitherto-db/hitherto/internal/query/engine/sketch"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// sketcher is an aggregate that makes a sketch of values, or with merges a value of sketches.
type sketcher struct {
	name   string
	empty  func() sketch.Sketch
	merges bool
	takes  []capi.Type
}

// sketchState is the engine's memory for one group. The argument is a merge's second, for the sketch's Value.
type sketchState struct {
	handle   cgo.Handle
	argument float64
}

// defineSketches defines the aggregates that sqltree's rollups call.
func (c *connection) defineSketches() (err error) {
	encoded := []capi.Type{capi.TypeBlob, capi.TypeDouble}
	for _, s := range []sketcher{
		{"hitherto_sketch_distinct", sketch.Distinct, false, []capi.Type{capi.TypeUBigInt}},
		{"hitherto_sketch_quantiles", sketch.Quantiles, false, []capi.Type{capi.TypeDouble}},
		{"hitherto_sketch_moments", sketch.Moments, false, []capi.Type{capi.TypeDouble}},
		{"hitherto_sketched_distinct", sketch.Distinct, true, encoded},
		{"hitherto_sketched_quantile", sketch.Quantiles, true, encoded},
		{"hitherto_sketched_variance", sketch.Moments, true, encoded},
	} {
		err = errors.Join(err, c.defineSketcher(&s))
	}
	return err
}

func (s *sketcher) gives() schema.Type {
	if s.merges {
		return schema.Double
	}
	return schema.Bytea
}

func (c *connection) defineSketcher(s *sketcher) error {
	f, name, result := C.duckdb_create_aggregate_function(), C.CString(s.name), columnType(s.gives())
	defer C.duckdb_destroy_aggregate_function(&f) //nolint:gocritic // it is in cgo's own code
	defer C.free(unsafe.Pointer(name))
	defer capi.DestroyLogicalType(&result)
	C.duckdb_aggregate_function_set_name(f, name)
	C.duckdb_aggregate_function_set_return_type(f, result.Ptr)
	for _, id := range s.takes {
		t := capi.CreateLogicalType(id)
		C.duckdb_aggregate_function_add_parameter(f, t.Ptr)
		capi.DestroyLogicalType(&t)
	}
	C.duckdb_aggregate_function_set_functions(f,
		C.hithertoSketchSize, C.hithertoSketchInit, C.hithertoSketchUpdate, C.hithertoSketchJoin, C.hithertoSketchEnd)
	C.duckdb_aggregate_function_set_destructor(f, C.hithertoSketchForget)
	C.duckdb_aggregate_function_set_extra_info(f, newHandle(s), C.hithertoForget)
	if C.duckdb_register_aggregate_function(c.handle.Ptr, f) != 0 {
		return errors.New("cannot define " + s.name)
	}
	return nil
}

func sketcherOf(info unsafe.Pointer) *sketcher {
	return valueOf[sketcher](C.duckdb_aggregate_function_get_extra_info(info))
}

// sketchIn makes a state's sketch at its first value.
func (s *sketcher) sketchIn(state *sketchState) sketch.Sketch {
	if state.handle == 0 {
		state.handle = cgo.NewHandle(s.empty())
	}
	return state.handle.Value().(sketch.Sketch)
}

func statesAt(list unsafe.Pointer, count C.uint64_t) []*sketchState {
	return unsafe.Slice((**sketchState)(list), count)
}

//export hithertoSketchSize
func hithertoSketchSize(unsafe.Pointer) C.uint64_t { return C.uint64_t(unsafe.Sizeof(sketchState{})) }

//export hithertoSketchInit
func hithertoSketchInit(_, state unsafe.Pointer) { *(*sketchState)(state) = sketchState{} }

//export hithertoSketchUpdate
func hithertoSketchUpdate(info, input, states unsafe.Pointer) {
	s, chunk := sketcherOf(info), capi.DataChunk{Ptr: input}
	var values, arguments cells
	values.load(capi.DataChunkGetVector(chunk, 0))
	arguments.load(capi.DataChunkGetVector(chunk, capi.IdxT(len(s.takes)-1)))
	var last *sketchState
	var into sketch.Sketch
	for row, state := range statesAt(states, C.uint64_t(capi.DataChunkGetSize(chunk))) {
		if values.isNull(row) {
			continue
		}
		if state != last {
			last, into = state, s.sketchIn(state)
		}
		if !s.merges {
			into.Add(*at[uint64](values.data, row))
			continue
		}
		state.argument = *at[float64](arguments.data, row)
		if err := into.Merge(values.bytes(row)); err != nil {
			message := C.CString(err.Error())
			C.duckdb_aggregate_function_set_error(info, message)
			C.free(unsafe.Pointer(message))
			return
		}
	}
}

//export hithertoSketchJoin
func hithertoSketchJoin(info, sources, targets unsafe.Pointer, count C.uint64_t) {
	s, into := sketcherOf(info), statesAt(targets, count)
	var encoded []byte
	for i, source := range statesAt(sources, count) {
		if source.handle != 0 {
			encoded, into[i].argument = s.sketchIn(source).Append(encoded[:0]), source.argument
			_ = s.sketchIn(into[i]).Merge(encoded) // it was just written
		}
	}
}

//export hithertoSketchEnd
func hithertoSketchEnd(info, states, output unsafe.Pointer, count, offset C.uint64_t) {
	s := sketcherOf(info)
	out := newOutputVector(capi.Vector{Ptr: output}, s.gives())
	for i, state := range statesAt(states, count) {
		var value schema.Value
		switch {
		case state.handle == 0:
		case !s.merges:
			value = schema.Value{Type: schema.Bytea, Bytes: s.sketchIn(state).Append(nil)}
		default:
			if number, ok := s.sketchIn(state).Value(state.argument); ok {
				value = schema.FloatValue(number)
			}
		}
		out.put(int(offset)+i, value)
	}
}

//export hithertoSketchForget
func hithertoSketchForget(states unsafe.Pointer, count C.uint64_t) {
	for _, state := range statesAt(states, count) {
		if state.handle != 0 {
			state.handle.Delete()
			state.handle = 0
		}
	}
}
