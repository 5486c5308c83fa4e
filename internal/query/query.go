// Package query answers a query from a snapshot of the store, with its recency report.
//
// It chooses the snapshot, binds each table's name to that snapshot's files, and runs
// the user's SQL as it was typed. Rows and report come from the same snapshot.
package query

import (
	"cmp"
	"context"
	"path/filepath"
	"time"

	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/store"
)

const (
	// DefaultMemoryBytes is the memory that all running queries share.
	DefaultMemoryBytes = 1 << 30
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

	view    *store.View
	session *engine.Session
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
	Files                FileCounts
}

// Runner runs queries on a store.
type Runner struct {
	store  *store.Store
	engine *engine.Engine
	parsed parseCache
}

// NewRunner starts a runner whose queries share memoryBytes, or the default if that is 0.
func NewRunner(s *store.Store, memoryBytes int64) (*Runner, error) {
	e, err := engine.Open(engine.Config{
		MemoryBytes: cmp.Or(memoryBytes, DefaultMemoryBytes),
		SpillDir:    filepath.Join(s.ScratchDir(), "spill"),
		SpillBytes:  spillBytes,
		ReadDirs:    []string{s.TablesDir(), s.ScratchDir()},
		Qualified:   []string{schema.Rejects.Name, sourcesTable.Name, storageTable.Name},
	})
	if err != nil {
		return nil, err
	}
	return &Runner{store: s, engine: e}, nil
}

// Close waits until every Answer is closed, and stops the engine.
func (r *Runner) Close() { r.engine.Close() }

// Run starts a query, which is cancelled when ctx ends.
func (r *Runner) Run(ctx context.Context, request Request) (*Answer, error) {
	session, err := r.engine.Session(ctx)
	if err != nil {
		return nil, err
	}
	// The time is read first, so that the view has every upload acknowledged by then.
	now := r.store.Now()
	a := &Answer{view: r.store.View(), session: session}
	if err := r.start(ctx, a, request, now); err != nil {
		a.Close()
		return nil, err
	}
	return a, nil
}

func (r *Runner) start(ctx context.Context, a *Answer, request Request, now time.Time) error {
	p, err := r.parsed.get(a.session, request.SQL)
	if err != nil {
		return err
	}
	s := snapshot{view: a.view, session: a.session}
	if s.tables, err = s.resolve(p.tree.Tables); err != nil {
		return err
	}
	if head := a.view.Head().Seq; request.After > head {
		return refusal.Errorf(refusal.BadRequest, "there is no upload %d: the latest is %d", request.After, head)
	}
	s.cut, a.Stats.Predicted = s.choose(request, now)
	a.Snapshot = Snapshot{Seq: s.cut.Seq, AsOf: now}
	if !s.cut.LeftOut.IsZero() {
		a.Snapshot.AsOf, a.Snapshot.Staleness = s.cut.LeftOut, now.Sub(s.cut.LeftOut)
	}
	s.asOf = recency.At(a.Snapshot.AsOf)

	if a.Stats.Files, err = s.bind(ctx, p.tree.UsesSeq); err != nil {
		return err
	}
	// A session runs one statement at a time, so the report comes before the rows start to stream.
	began := time.Now()
	if a.Report, err = s.report(p.tree, request); err != nil {
		return err
	}
	a.Stats.Reporting = time.Since(began)
	a.Rows, err = a.session.Query(p.sql, request.Params)
	return err
}

// Close ends the query and lets go of its snapshot.
func (a *Answer) Close() {
	if a.Rows != nil {
		a.Rows.Close()
	}
	a.session.Close()
	a.view.Release()
}
