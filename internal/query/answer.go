package query

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/query/series"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/relevance"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

// Answer is a running query. Read its rows, and close it.
type Answer struct {
	Rows
	Columns  []engine.Column
	Snapshot Snapshot
	// Report is nil if the request turned it off.
	Report *report.Report
	// Warning is nil unless the request asked, and a relevant source is exceptional, has never reported or has rejects.
	// It lists none.
	Warning *report.Report
	// Relevant is the sources that it describes.
	Relevant relevance.Result
	// Missed is that of the IncompleteError which AllowIncomplete has kept back, or nil.
	Missed []string
	Stats  Stats

	request  Request
	snapshot snapshot
	timing   timing
	// claim is nil unless it has been tried as a series query.
	claim *series.Claim
}

// Snapshot says which uploads an answer includes.
type Snapshot struct {
	Seq schema.Seq
	// AsOf is when the first upload left out was acknowledged, or the query's start if none is.
	AsOf      time.Time
	Staleness time.Duration
	// Past is set if the request had an AsOf, which is then the time.
	Past bool
}

// Stats says what an answer cost.
type Stats struct {
	Predicted, Reporting time.Duration
	// Files counts the snapshot's files of each stage, for the tables that were read.
	Files FileCounts
	// Skipped counts those of them that the conditions have ruled out.
	Skipped int64
	// Series is set if that package gave the rows.
	Series bool
	// Indexed is set if a text index narrowed a scan, and LookedUp if the engine had no part in the answer.
	Indexed, LookedUp bool
	// Paths is set if JSON paths were read from columns of their own.
	Paths bool
	// Rollups names the materialized views whose groups were read in the place of rows.
	Rollups []string
}

// FileCounts has a number for each stage.
type FileCounts struct{ Unsorted, Sorted, Merged, Authority int }

func (c *FileCounts) add(stage manifest.Stage, n int) {
	switch stage {
	case manifest.Unsorted:
		c.Unsorted += n
	case manifest.Sorted:
		c.Sorted += n
	case manifest.Merged:
		c.Merged += n
	case manifest.Authority:
		c.Authority += n
	}
}

// start makes the report while the engine works towards the first rows.
func (a *Answer) start(ctx context.Context, request Request, execute func() error) (err error) {
	if request.Waits() {
		if err := a.checkComplete(ctx, request); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	reported := make(chan error)
	go func() {
		// Outside the request's goroutine, a fault over one query would end the server.
		defer func() {
			if fault := recover(); fault != nil {
				reported <- fmt.Errorf("the recency report failed: %v", fault)
			}
		}()
		a.warn(ctx, request)
		reported <- a.report(ctx, request)
	}()
	if err = execute(); err != nil {
		cancel()
	} else if request.warns() {
		grace := time.AfterFunc(max(warningGrace, time.Since(a.timing.began)), cancel)
		defer grace.Stop()
	}
	return cmp.Or(err, <-reported)
}

// Tables returns the tables that the query reads.
func (a *Answer) Tables() []*schema.Table { return a.snapshot.tables }

// ReadsStored reports whether any of those is not a Local one.
func (a *Answer) ReadsStored() bool { return a.snapshot.readsStored() }

// ReadsLocal reports whether any is.
func (a *Answer) ReadsLocal() bool { return len(a.snapshot.locals) > 0 }

// Clocks returns those of the query's zone.
func (a *Answer) Clocks() schema.Clocks { return a.snapshot.zone.Clocks() }

// Sources returns what was known of the sources in the answer's snapshot.
func (a *Answer) Sources() recency.Fleet { return a.snapshot.fleet() }

// Close ends the query and lets go of its snapshot.
func (a *Answer) Close() {
	a.timing.end(false, nil)
	if a.Rows != nil {
		a.Rows.Close()
	}
	if a.claim != nil {
		a.claim.Release()
	}
	if !a.Stats.LookedUp {
		a.snapshot.close()
	}
}
