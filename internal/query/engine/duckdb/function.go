package duckdb

// #include <stdlib.h>
import "C"

import (
	"errors"
	"runtime/cgo"
	"unsafe"

	capi "github.com/duckdb/duckdb-go-bindings"
)

// defineFunction gives SQL a scalar function. The engine calls back for a vector of rows at a time.
func (c *connection) defineFunction(
	name string, callback unsafe.Pointer, returns capi.Type, parameters ...capi.Type,
) error {
	var types []capi.LogicalType
	for _, id := range parameters {
		types = append(types, capi.CreateLogicalType(id))
	}
	return c.register(capi.CreateScalarFunction(), name, callback, capi.CreateLogicalType(returns), types)
}

// register takes over f and the types.
func (c *connection) register(f capi.ScalarFunction, name string, callback unsafe.Pointer,
	result capi.LogicalType, parameters []capi.LogicalType,
) error {
	defer capi.DestroyScalarFunction(&f)
	defer capi.DestroyLogicalType(&result)
	capi.ScalarFunctionSetName(f, name)
	capi.ScalarFunctionSetReturnType(f, result)
	for _, t := range parameters {
		capi.ScalarFunctionAddParameter(f, t)
		capi.DestroyLogicalType(&t)
	}
	capi.ScalarFunctionSetFunction(f, callback)
	if capi.RegisterScalarFunction(c.handle, f) == capi.StateError {
		return errors.New("cannot define " + name)
	}
	return nil
}

// newHandle returns C memory that stands for a Go value, until DuckDB passes it to hithertoForget.
func newHandle[T any](value *T) unsafe.Pointer {
	handle := C.malloc(C.size_t(unsafe.Sizeof(cgo.Handle(0))))
	*(*cgo.Handle)(handle) = cgo.NewHandle(value)
	return handle
}

func valueOf[T any](handle unsafe.Pointer) *T { return (*cgo.Handle)(handle).Value().(*T) }

//export hithertoForget
func hithertoForget(handle unsafe.Pointer) {
	(*cgo.Handle)(handle).Delete()
	C.free(handle)
}
