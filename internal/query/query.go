// Package query answers a query from a snapshot of the store, with its recency report.
//
// It chooses the snapshot, binds each table's name to that snapshot's files, and runs
// the user's SQL as it was typed. Rows and report come from the same snapshot.
package query

import (
	"cmp"
	"context"
	"path/filepath"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/store"
	"github.com/hitherto-db/hitherto/internal/store/catalog"
)

const (
	defaultMemoryBytes = 1 << 30
	spillBytes         = 32 << 30
)

// Request is a query and its options.
type Request struct {
	SQL    string
	Params []schema.Value
	// The snapshot has every upload older than MaxStaleness, and every one up to After.
	MaxStaleness time.Duration
	After        schema.Seq

	Report   ReportMode
	Outliers recency.OutlierRule
	// List caps each list of sources in the report. If it is negative, there is no cap.
	List int
}

// Answer is a running query. Read its rows, and close it.
type Answer struct {
	*engine.Rows
	Snapshot Snapshot
	// Report is nil if the request turned it off.
	Report *Report
	Stats  Stats

	snapshot snapshot
}

// Snapshot says which uploads an answer includes.
type Snapshot struct {
	Seq schema.Seq
	// AsOf is when the first upload left out was acknowledged, or the query's start if none is.
	AsOf      time.Time
	Staleness time.Duration
}

// Stats says what an answer cost.
type Stats struct {
	Predicted, Reporting time.Duration
	// Files counts the snapshot's files of each stage, for the tables that were read.
	Files map[catalog.Stage]int
	// Marked is set if superseded rows were known beforehand.
	Marked bool
}

// Runner runs queries on a store.
type Runner struct {
	store  *store.Store
	engine *engine.Engine
	parsed parseCache
	marker marker
	leeway time.Duration

	stop       context.CancelFunc
	goroutines sync.WaitGroup
}

// Options configure a runner. The zero value of each gives its default.
type Options struct {
	// MemoryBytes is shared by all running queries. An eighth as much again may hold marks of superseded rows.
	MemoryBytes int64
	// MarkRows is the size of an authority from which its superseded rows are marked.
	MarkRows int64
	// A fresher snapshot is preferred if it costs at most a tenth more, or at most Leeway more.
	Leeway time.Duration
}

// NewRunner starts a runner.
func NewRunner(s *store.Store, options Options) (*Runner, error) {
	memoryBytes := cmp.Or(options.MemoryBytes, defaultMemoryBytes)
	e, err := engine.Open(engine.Config{
		MemoryBytes: memoryBytes,
		SpillDir:    filepath.Join(s.ScratchDir(), "spill"),
		SpillBytes:  spillBytes,
		ReadDirs:    []string{s.TablesDir(), s.ScratchDir()},
		Qualified:   []string{schema.Rejects.Name, sourcesTable.Name, storageTable.Name},
	})
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	r := &Runner{store: s, engine: e, stop: stop, leeway: cmp.Or(options.Leeway, defaultLeeway)}
	r.marker = marker{
		runner: r, minRows: cmp.Or(options.MarkRows, defaultMarkRows), maxRows: memoryBytes,
		wanted: make(chan schema.TableID, 4), byTable: map[schema.TableID]*superseded{},
	}
	r.goroutines.Go(func() { r.marker.run(ctx) })
	return r, nil
}

// Close waits until every Answer is closed, and stops the engine.
func (r *Runner) Close() {
	r.stop()
	r.goroutines.Wait()
	r.engine.Close()
}

// Run starts a query, which is cancelled when ctx ends.
func (r *Runner) Run(ctx context.Context, request Request) (*Answer, error) {
	session, err := r.engine.Session(ctx)
	if err != nil {
		return nil, err
	}
	// The time is read first, so that the view has every upload acknowledged by then.
	now := r.store.Now()
	a := &Answer{snapshot: snapshot{view: r.store.View(), session: session, marker: &r.marker}}
	if err := r.start(ctx, a, request, now); err != nil {
		a.Close()
		return nil, err
	}
	return a, nil
}

func (r *Runner) start(ctx context.Context, a *Answer, request Request, now time.Time) error {
	s := &a.snapshot
	p, err := r.parsed.get(s.session, request.SQL)
	if err != nil {
		return err
	}
	if s.tables, err = s.resolve(p.tree.Tables); err != nil {
		return err
	}
	if head := s.view.Head().Seq; request.After > head {
		return refusal.Errorf(refusal.BadRequest, "there is no upload %d: the latest is %d", request.After, head)
	}
	s.cut, a.Stats.Predicted = s.choose(request, now, r.leeway)
	a.Snapshot = Snapshot{Seq: s.cut.Seq, AsOf: now}
	if !s.cut.LeftOut.IsZero() {
		a.Snapshot.AsOf, a.Snapshot.Staleness = s.cut.LeftOut, now.Sub(s.cut.LeftOut)
	}
	s.asOf = recency.At(a.Snapshot.AsOf)

	if err := s.bind(ctx, p.tree.UsesSeq, &a.Stats); err != nil {
		return err
	}
	// A session runs one statement at a time, so the report comes before the rows start to stream.
	began := time.Now()
	if a.Report, err = s.report(p.tree, request); err != nil {
		return err
	}
	a.Stats.Reporting = time.Since(began)
	a.Rows, err = s.session.Query(p.sql, request.Params)
	return err
}

// Close ends the query and lets go of its snapshot.
func (a *Answer) Close() {
	if a.Rows != nil {
		a.Rows.Close()
	}
	a.snapshot.close()
}
