package query

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/query/series"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/partials"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

const (
	// Partials that are more than half of their file's rows save nothing, unless both are few.
	fewPartials     = 1 << 16
	maxPartialBytes = 64 << 20
)

// maker returns what makes the partials of one of a snapshot's files.
func (r *Runner) maker(ctx context.Context, v *storage.Snapshot, of *rollup, f tablefile.File) partials.Maker {
	return func() (*schema.Batch, error) {
		v := v.Again() // this may be called beside the query's other work
		defer v.Release()
		local, err := v.Lend(ctx, []tablefile.File{f})
		if err != nil {
			return nil, err
		}
		b, err := (*schema.Batch)(nil), series.ErrDeclined
		most := max(fewPartials, f.Rows/2)
		if q := (series.Query{Series: of.Series()}); q.Series != nil {
			b, err = q.MakePartials(ctx, v, local[0], of.stored.Layout, most)
		}
		if errors.Is(err, series.ErrDeclined) && !errors.Is(err, series.ErrTooMany) {
			b, err = r.makeOnEngine(ctx, of, local[0], most)
		}
		if errors.Is(err, series.ErrTooMany) || err == nil && (int64(b.Len()) > most || b.Size() > maxPartialBytes) {
			return nil, partials.ErrUseless
		}
		return b, err
	}
}

// makeOnEngine stops once the partials are too many or too large.
func (r *Runner) makeOnEngine(ctx context.Context, of *rollup, f storage.LocalFile, most int64) (*schema.Batch, error) {
	session, err := r.engine.Session(engine.OutOfTurn(ctx))
	if err != nil {
		return nil, err
	}
	defer session.Close()
	file := reading{scan: noRows(of.Table)}
	from := engine.ReadFiles([]string{f.Path}) + file.alias(f.File)
	rows := selecting(append(file.columns(f.File), engine.RowNumber), from, nil)
	group := fmt.Sprint(engine.RowNumber, " // ", tablefile.GroupRows)
	b := schema.NewBatch(of.stored.Layout)
	sql := of.aggregating(append(of.storing(), group), rows) + fmt.Sprint(" ORDER BY ", len(of.Parts)+1)
	for key := range of.Keys {
		sql += fmt.Sprint(", ", key+1)
	}
	err = session.Scan(sql, nil, func(page []schema.Vector) bool {
		appendPage(b, page)
		return int64(b.Len()) <= most && b.Size() <= maxPartialBytes
	})
	// A row on which an expression fails may be dead, or of no concern to a query.
	if refusal.CodeOf(err) == refusal.BadSQL {
		return nil, partials.ErrUseless
	}
	return b, err
}

func appendPage(b *schema.Batch, page []schema.Vector) {
	rows := page[0].Len()
	for i := range page {
		b.Vectors[i].AppendRange(&page[i], 0, rows)
	}
	b.Seqs().AppendRepeated(schema.IntValue(0), rows)
	b.Deletes().AppendRepeated(schema.BoolValue(false), rows)
}

// atHead returns a snapshot of the present with no query. Its session does not wait its turn.
func (r *Runner) atHead(ctx context.Context) (*snapshot, error) {
	session, err := r.engine.Session(engine.OutOfTurn(ctx))
	if err != nil {
		return nil, err
	}
	s := r.newSnapshot(session, Private{})
	s.cut = s.stored.Head()
	return &s, nil
}

// Materialize makes the partials that settled files lack, so that no query has to.
// It removes those of the views that are gone.
func (r *Runner) Materialize(ctx context.Context) error {
	wanted := map[string]bool{}
	for _, view := range *r.rollups.views.Load() {
		for more := true; more; {
			var err error
			if more, err = r.materialize(ctx, view, wanted); err != nil {
				return fmt.Errorf("view %s: %w", view, err)
			}
		}
	}
	if dir := r.store.Partials(); dir.HasOthers(wanted) {
		names := r.rollups.views.Load()
		r.store.AfterSnapshots(func() error {
			if r.rollups.views.Load() != names {
				return nil
			}
			return dir.RemoveOthers(wanted)
		})
	}
	return nil
}

// materialize does a few files, since its snapshot keeps others from being removed.
func (r *Runner) materialize(ctx context.Context, view string, wanted map[string]bool) (more bool, _ error) {
	const filesAtOnce = 16
	s, err := r.atHead(ctx)
	if err != nil {
		return false, err
	}
	defer s.close()
	sql, there := s.views[view]
	if !there {
		return false, nil
	}
	of, err := r.rollupOf(ctx, s, sql, s.expiredTable(view) != nil)
	if err != nil {
		return false, err
	}
	wanted[of.stored.ID] = true
	made := 0
	for _, f := range slices.Backward(s.stored.Settled(of.Table)) {
		maker := r.maker(ctx, s.stored, of, f)
		tried := false
		found, _, err := r.store.Partials().Get(ctx, f, of.stored, func() (*schema.Batch, error) {
			tried = true
			return maker()
		})
		if tried && found != nil {
			made++
		}
		if err != nil || made == filesAtOnce {
			return err == nil, err
		}
	}
	return false, nil
}

// Totals is what an expiry would take from the rollups whose totals outlive their rows.
type Totals struct {
	storage.Expiring
	mark rowsMark
}

// Close frees their rows.
func (t *Totals) Close() {
	if t.Totals != nil {
		_ = t.Totals.Close() // the next start removes a spool that is left
	}
}

// rowsMark differs between two snapshots unless they have the same rows: a new one has a later seq.
type rowsMark struct{ count, lastSeq int64 }

// expiring returns the SQL of the rows that an expiry would remove from a snapshot.
func (s *snapshot) expiring(ctx context.Context, t *schema.Table, e schema.Expiry) (string, error) {
	e.Seq = math.MaxInt64
	before := e.Before
	for _, c := range e.Cases {
		before = max(before, c.Before)
	}
	old := schema.Against(schema.Ref{Column: t.Time}, schema.Lt, schema.Value{Type: schema.Timestamp, Word: before})
	planned, err := s.scan(ctx, storage.Want{Table: t, Where: old}, &Stats{})
	if err != nil {
		return "", err
	}
	rows := reading{scan: scan{Scan: planned, table: t}, session: s.session, withSeq: true}.sql()
	spared := schema.Expiries{e}.SpareSQL(t, len(t.Columns))
	return selecting([]string{"*"}, "("+rows+")", []string{t.CheckSQL(old), "NOT " + spared}), nil
}

func (s *snapshot) markOfRows(rows string) (mark rowsMark, _ error) {
	sql := "SELECT count(*), coalesce(max(" + schema.SeqName + "), 0) FROM (" + rows + ")"
	err := s.session.Scan(sql, nil, func(page []schema.Vector) bool {
		mark = rowsMark{page[0].Words[0], page[1].Words[0]}
		return true
	})
	return mark, err
}

// Total fills in the totals as of now, unless those that it has filled in before still hold.
func (r *Runner) Total(ctx context.Context, totals *Totals) error {
	s, err := r.atHead(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	t := totals.Table
	if s.stored.Head().Tables.ByID(t.ID) != t {
		return storage.ErrRedefined
	}
	rows, err := s.expiring(ctx, t, totals.Expiry)
	if err != nil {
		return err
	}
	mark, err := s.markOfRows(rows)
	totals.Read = s.cut.Seq
	if err != nil || totals.Totals != nil && mark == totals.mark {
		return err
	}
	totals.Close()
	totals.mark, totals.Totals, totals.Outliving = mark, r.store.NewBody(), s.stored.Head().Tables.Outliving(t)
	for _, expired := range totals.Outliving {
		if err := r.total(ctx, s, rows, expired, totals); err != nil {
			return fmt.Errorf("table %s keeps its old rows, as their totals for %s are needed first: %w",
				t.Name, expired.Name, err)
		}
	}
	return nil
}

func (r *Runner) total(ctx context.Context, s *snapshot, rows string, expired *schema.Table, totals *Totals) error {
	i := slices.IndexFunc(s.materialized, func(view string) bool { return s.expiredTable(view) == expired })
	if i < 0 {
		return refusal.Errorf(refusal.Conflict, "that has no materialized view; create it, or drop the table")
	}
	of, err := r.rollupOf(ctx, s, s.views[s.materialized[i]], true)
	if err == nil {
		err = of.checkExpired(expired)
	}
	if err != nil {
		return err
	}
	b := schema.NewBatch(expired)
	var failure error
	err = s.session.Scan(of.aggregating(of.storing(), rows), nil, func(page []schema.Vector) bool {
		b.Reset()
		appendPage(b, page)
		failure = totals.Totals.Add(expired.ID, b)
		return failure == nil
	})
	if failure != nil {
		return storage.Unwritable(failure)
	}
	return err
}
