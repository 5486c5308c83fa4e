// Package engine runs SQL on DuckDB, in a child process that package duckdb is the program of.
//
// So no query can take the server with it. The process has a hard cap on its memory.
// If it ends, the queries in it fail, and the next one starts another. It keeps nothing but caches.
//
// The engine can read only the directories that it is given, loads no extensions,
// and has its configuration locked, but for the time zone. That is the second line of
// defence: package sqltree decides what a user's query may contain.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/hitherto-db/hitherto/internal/base/cache"
	"github.com/hitherto-db/hitherto/internal/base/cpus"
	"github.com/hitherto-db/hitherto/internal/query/engine/protocol"
	"github.com/hitherto-db/hitherto/internal/schema"
)

const (
	maxSessions = 64
	// threadBytes is the least memory with which one more thread is of use, and no cause of failure.
	threadBytes = 64 << 20
	// DuckDB does not count single values, plans or its own code, so the cap is half as much again, and this.
	capMargin = 256 << 20
	// defaultStopWithin is far more than any query needs to stop that heeds an interrupt at all.
	defaultStopWithin  = 30 * time.Second
	defaultForgetEvery = 30 * time.Second
)

// Config configures an engine.
type Config struct {
	// MemoryBytes is shared by all the queries that are running.
	MemoryBytes int64
	// ScratchDir takes what sorts and joins cannot hold in memory, up to SpillBytes.
	ScratchDir string
	SpillBytes int64
	// ReadDirs are absolute.
	ReadDirs []string
	// Qualified lists the names of the form schema.table that sessions will bind.
	Qualified []string
	// Macros are of the form name(parameters) AS expression.
	Macros []string
	// StopWithin is how long a cancelled query may go on before the process is killed.
	StopWithin time.Duration
	Log        *slog.Logger
	// forgetEvery is protocol.Setup's.
	forgetEvery time.Duration
}

func (c Config) capBytes() int64 { return c.MemoryBytes + c.MemoryBytes/2 + capMargin }

// Engine is an in-memory DuckDB with no tables of its own.
type Engine struct {
	config Config
	// scratch is held open, so that nothing is ever spilled into another directory at its path.
	scratch *os.Root
	// slots counts the sessions in use, and largePages the bytes of those pages that are being read.
	slots, largePages *semaphore.Weighted
	loans             loans
	zones             cache.LRU[string, *Zone]
	goroutines        sync.WaitGroup

	mu      sync.Mutex
	process *process
}

// Open returns an engine that is ready.
func Open(config Config) (*Engine, error) {
	scratch, err := os.OpenRoot(config.ScratchDir)
	if err != nil {
		return nil, err
	}
	config.StopWithin, config.Log = cmp.Or(config.StopWithin, defaultStopWithin), cmp.Or(config.Log, slog.Default())
	e := &Engine{
		config: config, scratch: scratch, zones: cache.New[string, *Zone](maxZones),
		slots: semaphore.NewWeighted(maxSessions), largePages: semaphore.NewWeighted(config.largePageBytes()),
	}
	if _, err := e.running(); err != nil {
		return nil, errors.Join(err, scratch.Close())
	}
	s, err := e.Session(context.Background())
	if err != nil {
		e.Close()
		return nil, err
	}
	s.Close()
	return e, nil
}

// running returns the process, and starts one if the last has ended.
func (e *Engine) running() (*process, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.process == nil || e.process.hasEnded() {
		p, err := e.start()
		if err != nil {
			return nil, fmt.Errorf("start the SQL engine: %w", err)
		}
		e.process = p
	}
	return e.process, nil
}

// PID returns that of the latest process.
func (e *Engine) PID() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.process.pid
}

// scratchPath leads the process into the scratch directory by its descriptor, where the system allows that.
func (c Config) scratchPath() string {
	if runtime.GOOS == "linux" {
		return fmt.Sprint("/proc/self/fd/", protocol.ScratchFD)
	}
	return c.ScratchDir
}

func (c Config) setup(spillDir string) protocol.Setup {
	var dirs []string
	for _, dir := range c.ReadDirs {
		dirs = append(dirs, schema.QuoteText(dir+"/"), pathLiteral(dir+"/"))
	}
	var statements []string
	for _, macro := range c.Macros {
		statements = append(statements, "CREATE MACRO "+macro)
	}
	for _, name := range c.Qualified {
		// Temporary views cannot be in a schema, so a lasting view points at each session's own.
		space, table, _ := strings.Cut(name, ".")
		space, table, name = schema.QuoteName(space), schema.QuoteName(table), schema.QuoteName(name)
		statements = append(statements,
			"CREATE TEMP VIEW "+name+" AS SELECT 1",
			"CREATE SCHEMA IF NOT EXISTS "+space,
			fmt.Sprintf("CREATE VIEW %s.%s AS FROM temp.main.%s", space, table, name))
	}
	for _, setting := range []string{
		"autoinstall_known_extensions = false",
		"autoload_known_extensions = false",
		"TimeZone = 'UTC'",
		"Calendar = 'gregorian'",
		fmt.Sprintf("memory_limit = '%dB'", c.MemoryBytes),
		fmt.Sprint("threads = ", min(int64(cpus.Count()), max(1, c.MemoryBytes/threadBytes))),
		// What is freed but not given back counts against the cap.
		fmt.Sprintf("allocator_bulk_deallocation_flush_threshold = '%dB'", c.MemoryBytes/4),
		"temp_directory = " + schema.QuoteText(c.scratchPath()+"/"+spillDir),
		fmt.Sprintf("max_temp_directory_size = '%dB'", c.SpillBytes),
		// The kernel caches the files already.
		"enable_external_file_cache = false",
		"parquet_metadata_cache = true",
		// Otherwise a thread stays with one query's scan to its end.
		"scheduler_process_partial = true",
		// With ORDER BY and LIMIT, this one can give strlen(x) in the place of x.
		"disabled_optimizers = 'scalar_fn_pushdown'",
		"allowed_directories = [" + strings.Join(dirs, ", ") + "]",
		"enable_external_access = false",
		"allowed_configs = ['TimeZone', 'memory_limit']",
		"lock_configuration = true",
	} {
		statements = append(statements, "SET GLOBAL "+setting)
	}
	return protocol.Setup{
		MemoryBytes: c.MemoryBytes, CapBytes: c.capBytes(),
		ForgetEvery: cmp.Or(c.forgetEvery, defaultForgetEvery), SQL: strings.Join(statements, ";\n"),
	}
}

// Close stops the engine, once all its sessions are closed.
func (e *Engine) Close() {
	_ = e.slots.Acquire(context.Background(), maxSessions) // only its context could make it fail
	e.process.kill(errClosed)
	e.goroutines.Wait()
	_ = e.scratch.Close() // it has only been read
}

// The engine takes every path for a pattern.
var globEscaper = strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]")

func pathLiteral(path string) string { return schema.QuoteText(globEscaper.Replace(path)) }

// The hidden columns of ReadFiles: the place of a row's file in the list, and of the row in its file.
const (
	FileNumber = "file_index"
	RowNumber  = "file_row_number"
)

// ReadFiles returns a FROM item for the rows of Parquet files that have the same columns.
func ReadFiles(paths []string) string {
	literals := make([]string, len(paths))
	for i, path := range paths {
		literals[i] = pathLiteral(path)
	}
	// Parquet's statistics leave NaN out, though the engine ranks it above every number.
	return "read_parquet([" + strings.Join(literals, ", ") + "], can_have_nan = true, hive_partitioning = false)"
}
