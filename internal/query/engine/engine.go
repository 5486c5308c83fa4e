// Package engine runs SQL on DuckDB, and is the only package that knows of it.
//
// The engine can read only the directories that it is given, loads no extensions,
// and has its configuration locked, but for the time zone. That is the second line of
// defence: package sqltree decides what a user's query may contain.
//
// It uses DuckDB's C bindings and not its database/sql driver, which computes a
// whole answer before it returns the first row.
package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	duckdb "github.com/duckdb/duckdb-go-bindings"
	"golang.org/x/sync/semaphore"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
)

const (
	maxSessions = 64
	maxIdle     = 8
)

// Config configures an engine.
type Config struct {
	// MemoryBytes is shared by all the queries that are running.
	MemoryBytes int64
	// SpillDir takes what sorts and joins cannot hold in memory, up to SpillBytes.
	SpillDir   string
	SpillBytes int64
	// ReadDirs are absolute.
	ReadDirs []string
	// Qualified lists the names of the form schema.table that sessions will bind.
	Qualified []string
	// Macros are of the form name(parameters) AS expression.
	Macros    []string
	Functions []*pgfunc.Function
}

// Engine is an in-memory DuckDB with no tables of its own.
type Engine struct {
	config Config
	// slots counts the sessions in use. Only a holder of all may change db.
	slots        *semaphore.Weighted
	db           duckdb.Database
	stopRenewing func()

	mu   sync.Mutex
	idle []*connection

	zones struct {
		sync.RWMutex
		byName map[string]*Zone
	}
}

// Open starts an engine.
func Open(config Config) (*Engine, error) {
	e, err := open(config)
	if err == nil {
		e.stopRenewing = e.keepRenewing()
	}
	return e, err
}

func open(config Config) (*Engine, error) {
	e := &Engine{config: config, slots: semaphore.NewWeighted(maxSessions)}
	var atStart duckdb.Config
	duckdb.CreateConfig(&atStart)
	defer duckdb.DestroyConfig(&atStart)
	// One query that trips an internal error must not take down all later ones.
	duckdb.SetConfig(atStart, "disable_database_invalidation", "true")
	var problem string
	if duckdb.OpenExt("", &e.db, atStart, &problem) == duckdb.StateError {
		return nil, fmt.Errorf("start the SQL engine: %s", problem)
	}
	if err := e.configure(); err != nil {
		e.closeDatabase()
		return nil, fmt.Errorf("configure the SQL engine: %w", err)
	}
	return e, nil
}

func (e *Engine) configure() error {
	var dirs []string
	for _, dir := range e.config.ReadDirs {
		dirs = append(dirs, schema.QuoteText(dir+"/"), pathLiteral(dir+"/"))
	}
	var statements []string
	for _, macro := range append([]string{shallowContains}, e.config.Macros...) {
		statements = append(statements, "CREATE MACRO "+macro)
	}
	for _, name := range e.config.Qualified {
		// Temporary views cannot be in a schema, so a lasting view points at each session's own.
		space, table, _ := strings.Cut(name, ".")
		statements = append(statements,
			"CREATE TEMP VIEW "+schema.QuoteName(name)+" AS SELECT 1",
			"CREATE SCHEMA IF NOT EXISTS "+schema.QuoteName(space),
			fmt.Sprintf("CREATE VIEW %s.%s AS FROM temp.main.%s", schema.QuoteName(space), schema.QuoteName(table), schema.QuoteName(name)))
	}
	for _, setting := range []string{
		"autoinstall_known_extensions = false",
		"autoload_known_extensions = false",
		"TimeZone = 'UTC'",
		"Calendar = 'gregorian'",
		fmt.Sprintf("memory_limit = '%dB'", e.config.MemoryBytes),
		"temp_directory = " + schema.QuoteText(e.config.SpillDir),
		fmt.Sprintf("max_temp_directory_size = '%dB'", e.config.SpillBytes),
		// The kernel caches the files already.
		"enable_external_file_cache = false",
		"parquet_metadata_cache = true",
		// Otherwise a thread stays with one query's scan to its end.
		"scheduler_process_partial = true",
		// With ORDER BY and LIMIT, this one can give strlen(x) in the place of x.
		"disabled_optimizers = 'scalar_fn_pushdown'",
		"allowed_directories = [" + strings.Join(dirs, ", ") + "]",
		"enable_external_access = false",
		"allowed_configs = ['TimeZone']",
		"lock_configuration = true",
	} {
		statements = append(statements, "SET GLOBAL "+setting)
	}
	s, err := e.Session(context.Background())
	if err != nil {
		return err
	}
	defer s.Close()
	return errors.Join(s.defineMaskFunction(), s.defineMatches(), s.defineShallow(), s.defineRowsFunction(),
		s.defineFunctions(e.config.Functions), s.exec(strings.Join(statements, ";\n")))
}

// Close stops the engine, once all its sessions are closed.
func (e *Engine) Close() {
	e.stopRenewing()
	_ = e.slots.Acquire(context.Background(), maxSessions) // only its context could make it fail
	e.closeDatabase()
}

func (e *Engine) closeDatabase() {
	for _, c := range e.idle {
		c.close()
	}
	duckdb.Close(&e.db)
}

// The engine takes every path for a pattern.
var globEscaper = strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]")

func pathLiteral(path string) string { return schema.QuoteText(globEscaper.Replace(path)) }

// RowNumber is a hidden column of ReadFiles: the place of a row in its file.
const RowNumber = "file_row_number"

// ReadFiles returns a FROM item for the rows of Parquet files that have the same columns.
func ReadFiles(paths []string) string {
	literals := make([]string, len(paths))
	for i, path := range paths {
		literals[i] = pathLiteral(path)
	}
	// Parquet's statistics leave NaN out, though the engine ranks it above every number.
	return "read_parquet([" + strings.Join(literals, ", ") + "], can_have_nan = true, hive_partitioning = false)"
}
