package storage

import (
	"time"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// deliver moves the sources by an upload that is accepted, and records what it has shown to be late or lost.
// It counts the late rows.
func (g *group) deliver(d recency.Delivery, revisions []recency.Revision, next *wal.Upload) (late int64) {
	now := recency.At(next.Acknowledged)
	if len(revisions) > 0 {
		rows := g.add(schema.Revisions)
		for _, r := range revisions {
			source := schema.TextValue(r.Source)
			if r.Basis != recency.Statement {
				d.Late += r.Rows
			} else if r.Source == "" {
				source = schema.Value{}
			}
			rows.Append([]schema.Value{
				schema.IntValue(int64(next.Seq)), source, schema.TextValue(r.Table),
				schema.IntValue(r.Rows),
				r.Earliest.Value(), r.Latest.Value(), schema.TextValue(string(r.Basis)),
			}, false)
		}
	}
	if gaps := g.sources.Deliver(d, next.Seq, now, g.restored); len(gaps) > 0 {
		rows, problem := g.add(schema.Rejects), restoreGap(g.restored)
		for _, source := range gaps {
			row := make([]schema.Value, len(schema.Rejects.Columns))
			row[schema.RejectTime], row[schema.RejectSource], row[schema.RejectError] =
				now.Value(), schema.TextValue(source), schema.TextValue(problem)
			rows.Append(row, false)
		}
	}
	g.sources.Revise(revisions, now)
	if d.Replaces != nil {
		next.Expiry = &wal.Expiry{
			Table: schema.Rejects.ID, Expiry: schema.Expiry{Seq: next.Seq, Before: schema.Everything},
		}
	}
	return d.Late
}

func (g *group) add(t *schema.Table) *schema.Batch {
	rows := schema.NewBatch(t)
	g.added = append(g.added, wal.Rows{Table: t.ID, Batch: rows})
	return rows
}

// restoredAt reads the time of the last restore from its seq, which is the clock's.
func restoredAt(m *manifest.Manifest) recency.Instant {
	if len(m.Gaps) == 0 {
		return recency.Never
	}
	return recency.Instant(m.Gaps[len(m.Gaps)-1].Restore)
}

func restoreGap(at recency.Instant) string {
	return "possible gap: the database was restored from a backup at " + at.Time().Format(time.RFC3339) +
		", and this source has gone on without batch numbers, or on a new stream; " +
		"what it had sent since the backup is lost unless it is sent again"
}
