package db

import (
	"context"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// AppendAbout is Append for a row that is about its source and not from it, such as one that says it is down.
// That is neither contact nor recency, but keeps the source among the table's.
func (a *Appender) AppendAbout(values []schema.Value) error {
	a.appended++
	row, problem := a.decoder.DecodeValues(values, false, a.appended)
	if problem != nil {
		return a.reject(a.decoder.RecordOf(values, false), problem)
	}
	tc, err := a.overhear(row.Values[max(a.table.Source, 0)].Bytes)
	if err != nil {
		return err
	}
	tc.about = max(tc.about, instantOf(row.Values[a.table.Time]))
	defer func(copied bool) { a.copied = copied }(a.copied)
	a.copied = true
	return a.add(row)
}

// End says that a source has no rows for the table after a time. Reports wait for it a little longer, since earlier
// rows may be on their way. A later row undoes it, whether that comes before or after.
func (a *Appender) End(source []byte, at recency.Instant) error {
	if err := a.upload.options.By.SpeakFor(source); err != nil {
		return err
	}
	tc, err := a.overhear(source)
	if err == nil {
		tc.end = max(tc.end, at)
	}
	return err
}

func (a *Appender) overhear(source []byte) (*tableClaim, error) {
	if a.table.Source == schema.None || a.table.Time == schema.None {
		return nil, refusal.Errorf(refusal.BadRequest, "table %s needs a source and a time", a.table.Name)
	}
	c, err := a.upload.vouches.claim(source)
	if err != nil {
		return nil, err
	}
	c.overheard = true
	return c.of(a.table), nil
}

func (tc *tableClaim) isOverheard() bool { return max(tc.about, tc.end) != recency.Never }

func (v *vouches) hearsay() (all []recency.Hearsay) {
	for _, c := range v.claims {
		for i := 0; c.overheard && i < len(c.tables); i++ {
			if tc := &c.tables[i]; tc.isOverheard() {
				all = append(all, recency.Hearsay{
					Pair:   recency.Pair{Source: c.source, Table: tc.name},
					Latest: tc.about.Less(v.ahead), End: tc.end.Less(v.ahead),
				})
			}
		}
	}
	return all
}

// EndSources takes the sources that have ended out of the reports. A server does so by itself.
func (db *DB) EndSources(ctx context.Context) error {
	const (
		atOnce = 10_000 // so that uploads do not wait long
		// When the first is back from an outage of all, the others have a while to follow.
		outage, comeback = 5 * time.Minute, 2 * time.Minute
	)
	now := db.Now()
	fleet := db.store.Head().Fleet(now)
	if fleet.Missing() != nil {
		return nil
	}
	if fleet.LastHeard() < recency.At(now.Add(-outage)) {
		db.cutOff.Store(now.UnixMicro())
	} else if now.Sub(time.UnixMicro(db.cutOff.Load())).Abs() < comeback {
		return nil
	}
	for some := range slices.Chunk(fleet.Leavers(recency.At(db.opened)), atOnce) {
		_, err := db.store.EditSources(ctx, func(e *recency.Edit, _ schema.Tables) error {
			e.End(some)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (db *DB) keepEndingSources(ctx context.Context) {
	for bell.Sleep(ctx, 10*time.Second) == nil {
		err := db.EndSources(ctx)
		if err != nil && ctx.Err() == nil {
			db.watches.Log.Warn("sources that have ended are still waited for", "error", err)
		}
	}
}
