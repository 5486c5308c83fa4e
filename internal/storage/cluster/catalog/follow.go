package catalog

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

// Status is the cluster at one time, as one member sees it.
type Status struct {
	Now     time.Time
	Head    schema.Seq
	Commits int64
	// Stamp is that of the frame which the member has had last, if the catalog still keeps one in its place.
	Stamp Stamp
	// Halted is set once any member has called Halt.
	Halted bool
	// Expelled is set if the member is one no more.
	Expelled bool
	// Leader schedules the steps, and WantedBy would like to. Each is 0 unless it is live.
	Leader, WantedBy MemberID
	Paused           bool
	// Slots and Capacity add up those of the live members.
	Slots    int
	Capacity float64
	// Gates lists the tables for which others ask that uploads wait.
	Gates []schema.TableID
}

// Change is a manifest.Change without its definitions, which the frames have.
type Change struct {
	Commits     int64 `json:"-"`
	Sorted      schema.Seq
	Remove, Add []manifest.Run
}

// Follower says how far a member has got, and takes the frames after that.
type Follower struct {
	ID      MemberID
	After   schema.Seq
	Commits int64
	// Check, if it is set, sees the status first, and can refuse the rest.
	Check func(Status) error
	Visit func(Frame) error
}

// Follow returns the status and the later changes, and visits the later frames.
// It passes on none that a failover could undo.
// It reads in that order, so the frames reach at least as far as the changes and the status.
func (c *Catalog) Follow(ctx context.Context, by Follower) (s Status, changes []Change, err error) {
	limited, cancel := context.WithCancel(ctx)
	defer cancel()
	patience := time.AfterFunc(quick, cancel)
	defer patience.Stop()
	var hasStandby bool
	var refused error
	confirm := sync.OnceValue(func() error {
		if !hasStandby {
			return nil
		}
		return c.Confirm(ctx)
	})
	var batch pgx.Batch
	batch.Queue(statusSQL, by.ID, by.After).QueryRow(func(row pgx.Row) error {
		patience.Reset(slow)
		var stamp []byte
		err := row.Scan(&s.Now, &s.Head, &s.Commits, &stamp, &s.Halted, &hasStandby,
			&s.Expelled, &s.Leader, &s.WantedBy, &s.Paused, &s.Slots, &s.Capacity, &s.Gates)
		s.Stamp = Stamp(stamp)
		if err != nil || by.Check == nil {
			return err
		}
		refused = by.Check(s)
		return refused
	})
	batch.Queue("SELECT commits, change FROM changes WHERE commits > $1 ORDER BY commits", by.Commits).
		Query(func(rows pgx.Rows) (err error) {
			changes, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (change Change, err error) {
				var text []byte
				if err = row.Scan(&change.Commits, &text); err == nil {
					err = json.Unmarshal(text, &change)
				}
				return change, err
			})
			return err
		})
	batch.Queue("SELECT last_seq, cut, objects, content FROM frames WHERE last_seq > $1 ORDER BY last_seq", by.After).
		Query(func(rows pgx.Rows) error {
			var f Frame
			_, err := pgx.ForEachRow(rows, []any{&f.Last, &f.Cut, &f.Objects, &f.Content}, func() error {
				patience.Reset(slow)
				if refused = confirm(); refused == nil {
					refused = by.Visit(f)
				}
				return refused
			})
			return err
		})
	err = c.pool.SendBatch(limited, &batch).Close()
	if err == nil && len(changes) > 0 {
		refused = confirm()
	}
	if refused != nil {
		return s, nil, refused
	}
	return s, changes, c.unavailable(ctx, err)
}

const statusSQL = `
	SELECT clock_timestamp(), seq, commits, (SELECT ` + stampSQL +
	` FROM frames WHERE last_seq = $2), turn_until = 'infinity',
		current_setting('synchronous_standby_names') <> '', NOT EXISTS (SELECT FROM members WHERE id = $1),
		coalesce((SELECT id FROM live_members WHERE id = leader), 0),
			coalesce((SELECT id FROM live_members WHERE id = wanted_by), 0), paused,
		live.*, ARRAY(SELECT unnest(gates) FROM live_members WHERE id <> $1)
	FROM tip, pipeline, (SELECT coalesce(sum(slots), 0)::BIGINT,
		coalesce(sum(capacity), 0) FROM live_members) AS live`
