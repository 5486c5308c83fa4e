package query

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/query/trino"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/cost"
	"github.com/hitherto-db/hitherto/internal/storage/iceberg"
)

// Other engines cannot resolve versions, so they read a cut at which the tables are all authority,
// published as Iceberg.

// Engine says what runs a query. The zero Engine is the local one.
type Engine string

// The engines.
const (
	LocalEngine Engine = "local"
	Trino       Engine = "trino"
)

const (
	// maxFolds is how often tables are folded for one reader.
	// The scheduler may move on before the reader has its snapshot.
	maxFolds = 3
	// leastGrace is how long a publication can be read after the next.
	leastGrace = 10 * time.Minute
)

// errSessionsOwn leaves a query to the local engine.
// A session that has chosen Trino still reads its catalog and its reports.
var errSessionsOwn = errors.New("the query reads no stored table")

// takeFolded gives a snapshot the freshest such cut that a request allows, folding its tables if there is none.
func (r *Runner) takeFolded(ctx context.Context, s *snapshot, request Request, now time.Time) (Snapshot, error) {
	// A cut that reaches the head of now is as fresh as can be asked, however long the fold takes.
	head := s.stored.Head().Seq
	if err := s.stored.Require(request.After); err != nil {
		return Snapshot{}, err
	}
	for folds := 0; ; folds++ {
		for _, c := range slices.Backward(s.stored.Cuts(s.tables)) {
			age := now.Sub(c.LeftOut)
			if (c.Seq >= head || c.Seq >= request.After && age >= 0 && age < request.MaxStaleness) &&
				!slices.ContainsFunc(s.tables, func(t *schema.Table) bool { return !s.stored.Publishable(t, c) }) {
				if s.cut = c; c.Seq >= head {
					age = s.lag
				}
				return Snapshot{Seq: c.Seq, AsOf: now.Add(-age), Staleness: age}, nil
			}
		}
		if folds == maxFolds {
			return Snapshot{}, refusal.Errorf(refusal.Unavailable,
				"the tables were not all folded at one time; send this again")
		}
		if err := r.store.Pipeline().Fold(ctx, s.tables); err != nil {
			return Snapshot{}, err
		}
		s.stored.Leave()
		s.stored = r.store.Snapshot()
		if slices.ContainsFunc(s.tables, func(t *schema.Table) bool { return s.stored.Head().Tables.ByID(t.ID) != t }) {
			return Snapshot{}, storage.ErrRedefined
		}
	}
}

func (r *Runner) runOnTrino(ctx context.Context, request Request) (_ *Answer, err error) {
	a, now, err := r.begin(ctx, request)
	if err != nil {
		return nil, err
	}
	a.timing.began = request.Asked
	defer func() {
		if err != nil {
			a.Close()
		}
	}()
	s := &a.snapshot
	if err := r.parseAll(s, request.SQL); err != nil {
		return nil, err
	}
	switch {
	case request.Local != nil && !s.readsStored():
		return nil, errSessionsOwn
	case r.limit.Any(): // it reads the query in its own way, and can reach all that is published
		return nil, refusal.Errorf(refusal.Denied, "a token with a limit cannot use Trino; leave out the engine option")
	case len(s.outliving) > 0:
		return nil, refusal.Errorf(refusal.BadRequest,
			"Trino cannot add the totals of expired rows to view %s; leave out the engine option", s.outliving[0].view)
	case r.trino == nil:
		return nil, refusal.Errorf(refusal.BadRequest,
			"this server has no Trino; it needs a cluster, and serve --trino URL")
	case s.zone != nil:
		return nil, refusal.Errorf(refusal.BadRequest,
			"Trino would count the days of stored times in UTC, and not in %s; run the query in UTC, with AT TIME ZONE",
			s.zone)
	case request.Pin != nil || request.Uncommitted != nil:
		return nil, refusal.Errorf(refusal.InTransaction, "Trino sees neither a transaction's snapshot nor its rows; "+
			"use autocommit, or READ COMMITTED with no writes")
	case len(s.query.views)+len(s.reported)+len(s.locals)+len(s.changed) > 0 || s.metrics != nil ||
		s.query.tree.UsesSeq || slices.ContainsFunc(s.tables, (*schema.Table).IsSystem):
		return nil, refusal.Errorf(refusal.BadSQL,
			"Trino has only your own tables: no views, system tables, _seq, recency() or changes(); "+
				"leave out the engine option")
	}
	if _, faults := iceberg.Unambiguous(s.tables); faults != nil {
		return nil, refusal.Errorf(refusal.BadSQL, "%w, or leave out the engine option", faults[0])
	}
	if a.Snapshot, err = r.takeFolded(ctx, s, request, now); err != nil {
		return nil, err
	}
	var reading cost.Reading
	for _, t := range s.tables {
		layout := cost.Layout{Table: t}
		for _, run := range s.stored.Runs(t, s.cut) {
			layout.Add(run)
			a.Stats.Files.add(run.Stage, len(run.Files))
		}
		reading = reading.Plus(layout.Reading())
	}
	// The files come to this server only if the report has to read rows.
	s.reporter = r.reporter(a, cost.Guess().Extra(reading))
	s.reporter.Connect = s.gatherBeside
	if err := a.start(ctx, request, func() error { return a.executeOn(ctx, r.trino) }); err != nil {
		return nil, err
	}
	return a, nil
}

func (a *Answer) executeOn(ctx context.Context, client *trino.Client) error {
	s := &a.snapshot
	publisher, tables, err := s.stored.Publication(s.cut, a.Snapshot.AsOf, s.tables)
	if err != nil {
		return err
	}
	namespace, withdraw, err := publisher.PublishBriefly(ctx, tables)
	if err != nil {
		return err
	}
	rows, err := client.Query(ctx, namespace, a.request.SQL, a.request.Params)
	if err != nil {
		withdraw()
		return err
	}
	for _, c := range rows.Columns {
		a.Columns = append(a.Columns, engine.Column{Name: c.Name, Type: c.Type})
	}
	a.Rows = publishedRows{rows, withdraw}
	return nil
}

type publishedRows struct {
	*trino.Rows
	withdraw func()
}

func (r publishedRows) Close() {
	r.Rows.Close()
	r.withdraw()
}

// Publish makes all the users' tables, and the sources, the cluster's Iceberg tables:
// at one cut, which is at most half a period stale.
func (r *Runner) Publish(ctx context.Context, period time.Duration) error {
	request := Request{MaxStaleness: period / 2}
	now, lag, err := r.reach(ctx, request)
	if err != nil {
		return err
	}
	s := &snapshot{stored: r.store.Snapshot(), lag: lag}
	defer func() { s.stored.Release() }()
	var faults []error
	s.tables, faults = iceberg.Unambiguous(slices.DeleteFunc(s.stored.Head().Tables.All(), (*schema.Table).IsSystem))
	for _, fault := range faults {
		r.log.Warn("a table is not published", "error", fault)
	}
	at, err := r.takeFolded(ctx, s, request, now)
	if err != nil {
		return err
	}
	publisher, tables, err := s.stored.Publication(s.cut, at.AsOf, s.tables)
	if err != nil {
		return err
	}
	if err := s.cut.Sources.Missing(); err != nil {
		return err
	}
	sources := *sourcesTable
	_, sources.Name, _ = strings.Cut(sources.Name, ".")
	all := sourceRows(s.fleet(), recency.At(at.AsOf))
	return publisher.Publish(ctx, tables, &sources, func(yield func(*schema.Batch, error) bool) {
		b, row := schema.NewBatch(&sources), make([]schema.Value, len(sources.Columns))
		for i := range all.Len {
			if all.Row(i, row) {
				b.Append(row, false)
			}
			if b.Len() == 4096 || i == all.Len-1 && b.Len() > 0 {
				if !yield(b, nil) {
					return
				}
				b.Reset()
			}
		}
	}, max(period, leastGrace))
}
