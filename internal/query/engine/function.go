package engine

import (
	"errors"
	"unsafe"

	duckdb "github.com/duckdb/duckdb-go-bindings"
)

// defineFunction gives SQL a scalar function. The engine calls back for a vector of rows at a time.
func (s *Session) defineFunction(name string, callback unsafe.Pointer, returns duckdb.Type, parameters ...duckdb.Type) error {
	f, result := duckdb.CreateScalarFunction(), duckdb.CreateLogicalType(returns)
	defer duckdb.DestroyScalarFunction(&f)
	defer duckdb.DestroyLogicalType(&result)
	duckdb.ScalarFunctionSetName(f, name)
	duckdb.ScalarFunctionSetReturnType(f, result)
	for _, id := range parameters {
		t := duckdb.CreateLogicalType(id)
		duckdb.ScalarFunctionAddParameter(f, t)
		duckdb.DestroyLogicalType(&t)
	}
	duckdb.ScalarFunctionSetFunction(f, callback)
	if duckdb.RegisterScalarFunction(s.handle, f) == duckdb.StateError {
		return errors.New("cannot define " + name)
	}
	return nil
}
