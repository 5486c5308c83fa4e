package storage

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// AcceptLoss takes some files out of the database for good. No client may use the store, which must be paused,
// and closed afterwards: what it has derived from those files is not worked out again.
//
// Each leaves a gap among the rejects first, so that no answer that it could have changed is final.
// The tokens are suspended if a revocation may be lost, as it is if logCut says that uploads were.
func (s *Store) AcceptLoss(ctx context.Context, files []tablefile.File, logCut bool, say func(string, ...any)) error {
	if err := s.pipeline.runner.TakeLead(ctx); err != nil {
		return err
	}
	suspend := logCut
	// The sources come last, since they are looked for in the tables.
	for _, ofSources := range []bool{false, true} {
		for _, f := range files {
			h, listed := s.replica.State().Manifest.Find(f.Name)
			if !listed || ofSources != (h.Table == schema.Streams) {
				continue
			}
			seq, err := s.recordLoss(ctx, h)
			if err != nil {
				return err
			}
			change := manifest.Change{Remove: []manifest.Run{h.Run}, Add: []manifest.Run{h.Run.Without(f, seq)}}
			if err := s.pipeline.stepper.commit(change, nil); err != nil {
				return err
			}
			suspend = suspend || h.Table == schema.Tokens && h.Overrides()
			say("Gave up table file %s. It held %s.", f.Name, h)
		}
	}
	if !suspend {
		return nil
	}
	count, err := s.SuspendTokens(ctx)
	if err == nil && count > 0 {
		say("Suspended the tokens, since one may have been revoked. See to that, and run hitherto token resume --all.")
	}
	return err
}

// recordLoss returns the upload that tells of it.
func (s *Store) recordLoss(ctx context.Context, h manifest.Holding) (schema.Seq, error) {
	var unheard map[string][]string
	if h.Table == schema.Streams && h.File.Traits.Past == nil {
		var err error
		if unheard, err = s.unheardSources(ctx); err != nil {
			return 0, err
		}
	}
	receipt, err := s.sequencer.submit(ctx, s.NewBody(), func(g *group, next *wal.Upload) (schema.Seq, error) {
		for table, names := range unheard {
			g.sources.Expect(names, []string{table})
		}
		g.audit([]AuditEntry{{Action: "ACCEPT LOSS", Name: h.Table.Name, Definition: h.Uploads().String()}}, next)
		if table, period, matters := gapOf(h, g.tables); matters {
			row := make([]schema.Value, len(schema.Rejects.Columns))
			row[schema.RejectTime] = schema.TimeValue(next.Acknowledged)
			row[schema.RejectError] = schema.TextValue("gap: a damaged file was given up; it held " + h.Brief())
			if table != "" {
				row[schema.RejectTable] = schema.TextValue(table)
			}
			g.add(schema.Rejects).Append(row, false)
			g.deliver(recency.Delivery{Rejects: recency.Rejects{{Table: table}: {Count: 1, Period: period}}}, nil, next)
		}
		return 0, nil
	})
	return receipt.Seq, err
}

// gapOf returns the table whose answers a lost file may have changed, or "" for all, and the times of its rows.
func gapOf(h manifest.Holding, tables schema.Tables) (table string, _ recency.Period, matters bool) {
	t, times := tables.ByID(h.Table.ID), h.File.TimesOf(h.Table.Time)
	switch {
	case t == nil || h.File.Traits.Past != nil:
		return "", recency.Always, false
	case t.IsSystem():
		return "", recency.Always, t == schema.Streams || t == schema.Rejects || t == schema.Deletes
	case t.Keyed() || t.Time != h.Table.Time || times.Nulls || times.Least == math.MinInt64:
		return t.Name, recency.Always, true
	}
	return t.Name, recency.Period{First: recency.Instant(times.Least), Last: recency.Instant(times.Greatest)}, true
}

// unheardSources returns, for each table, those that have rows in it and no recency. Reports would leave them out.
func (s *Store) unheardSources(ctx context.Context) (map[string][]string, error) {
	v := s.Snapshot()
	defer v.Release()
	unheard := map[string][]string{}
	for _, t := range v.Head().Tables.Sourced() {
		seen := map[string]bool{}
		for b, err := range v.Rows(ctx, t) {
			if err != nil {
				return nil, err
			}
			for i := range b.Len() {
				if name := b.Column(t.Source).Bytes(i); !seen[string(name)] {
					seen[string(name)] = true
				}
			}
		}
		unheard[t.Name] = slices.DeleteFunc(slices.Sorted(maps.Keys(seen)), func(name string) bool {
			return v.Head().Sources.Highest(name, t.Name).Recency != recency.Never
		})
	}
	return unheard, nil
}

// SuspendTokens is for a store that may have lost revocations. It returns how many tokens there are.
func (s *Store) SuspendTokens(ctx context.Context) (int, error) {
	tokens, seq, err := s.NamedRows(schema.Tokens)
	if len(tokens) == 0 {
		return 0, err
	}
	var audit []AuditEntry
	for _, row := range tokens {
		row[schema.Tokens.Find("suspended")] = schema.BoolValue(true)
		audit = append(audit, AuditEntry{Action: "SUSPEND TOKEN", Name: row.Name()})
	}
	_, err = s.EditNamedRows(ctx, schema.Tokens, seq, tokens, nil, audit...)
	return len(tokens), err
}
