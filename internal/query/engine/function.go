package engine

import (
	"errors"
	"unsafe"

	duckdb "github.com/duckdb/duckdb-go-bindings"
)

// defineFunction gives SQL a scalar function. The engine calls back for a vector of rows at a time.
func (s *Session) defineFunction(name string, callback unsafe.Pointer, returns duckdb.Type, parameters ...duckdb.Type) error {
	var types []duckdb.LogicalType
	for _, id := range parameters {
		types = append(types, duckdb.CreateLogicalType(id))
	}
	return s.register(duckdb.CreateScalarFunction(), name, callback, duckdb.CreateLogicalType(returns), types)
}

// register takes over f and the types.
func (s *Session) register(f duckdb.ScalarFunction, name string, callback unsafe.Pointer,
	result duckdb.LogicalType, parameters []duckdb.LogicalType,
) error {
	defer duckdb.DestroyScalarFunction(&f)
	defer duckdb.DestroyLogicalType(&result)
	duckdb.ScalarFunctionSetName(f, name)
	duckdb.ScalarFunctionSetReturnType(f, result)
	for _, t := range parameters {
		duckdb.ScalarFunctionAddParameter(f, t)
		duckdb.DestroyLogicalType(&t)
	}
	duckdb.ScalarFunctionSetFunction(f, callback)
	if duckdb.RegisterScalarFunction(s.handle, f) == duckdb.StateError {
		return errors.New("cannot define " + name)
	}
	return nil
}
