package engine

import (
	"regexp"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Functions tells the engine's functions apart, by their folded names. A macro is what the functions in it are.
type Functions struct {
	Aggregates, Volatile map[string]bool
	// Version is that of the engine, on which the values of some may depend.
	Version string
}

var callPattern = regexp.MustCompile(`(\w+)"?\(`)

// Functions takes some tens of milliseconds.
func (s *Session) Functions() (Functions, error) {
	f, calls := Functions{Aggregates: map[string]bool{}, Volatile: map[string]bool{}}, map[string][]string{}
	// error() gives no value at all.
	const sql = `SELECT DISTINCT lower(function_name), function_type = 'aggregate',
		coalesce(stability = 'VOLATILE' AND function_name <> 'error', false), lower(macro_definition), version()
		FROM duckdb_functions() WHERE database_name <> 'temp'`
	err := s.Scan(sql, nil, func(page []schema.Vector) bool {
		for row := range page[0].Len() {
			name := string(page[0].Bytes(row))
			f.Aggregates[name] = f.Aggregates[name] || page[1].Words[row] != 0
			f.Volatile[name] = f.Volatile[name] || page[2].Words[row] != 0
			for _, call := range callPattern.FindAllSubmatch(page[3].Bytes(row), -1) {
				calls[name] = append(calls[name], string(call[1]))
			}
			f.Version = string(page[4].Bytes(row))
		}
		return true
	})
	for _, kind := range []map[string]bool{f.Aggregates, f.Volatile} {
		for grown := true; grown; {
			grown = false
			for name, called := range calls {
				if !kind[name] && slices.ContainsFunc(called, func(other string) bool { return kind[other] }) {
					kind[name], grown = true, true
				}
			}
		}
	}
	return f, err
}
