package cluster

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/store/catalog"
	"github.com/hitherto-db/hitherto/internal/store/tablefile"
)

// Frame is one group commit.
type Frame struct {
	Last schema.Seq
	// Cut is set if every member is to keep a cut before it, at which a sort may stop.
	Cut bool
	// Objects have the rows of its uploads.
	Objects []string
	Content []byte
}

// ErrLost means that the head was not where a frame was to follow it, or that the member may not write now.
var ErrLost = errors.New("another commit came first")

// Append commits a frame after the head, and may set its Cut. oldest is the least number among its objects.
// After another error than ErrLost, the frame may have been committed or not.
//
// A sequence would not do for the numbers: they must become visible in order.
func (c *Catalog) Append(ctx context.Context, by MemberID, after schema.Seq, oldest int64, f *Frame) error {
	limited, cancel := context.WithTimeout(ctx, quick+time.Duration(len(f.Content))*time.Second/1e6)
	defer cancel()
	err := c.pool.QueryRow(limited, `
		WITH moved AS (
			UPDATE head SET seq = $2, turn_until = '-infinity'
			WHERE seq = $1 AND (turn = $3 OR turn_until < statement_timestamp())
				AND EXISTS (SELECT FROM members WHERE id = $3 AND settled <= $4 FOR SHARE)
			RETURNING $5 OR sort_target = $1 AS cut)
		INSERT INTO frames SELECT $2, cut, coalesce($6::TEXT[], '{}'), $7 FROM moved RETURNING cut, pg_notify('`+Uploads+`', '')`,
		after, f.Last, by, oldest, f.Cut, f.Objects, f.Content).Scan(&f.Cut, nil)
	if errors.Is(err, pgx.ErrNoRows) {
		return ErrLost
	}
	return c.unavailable(ctx, err)
}

// ClaimTurn keeps the others from committing until the member has, or some time has passed. It does nothing in another's turn.
func (c *Catalog) ClaimTurn(ctx context.Context, by MemberID, long time.Duration) error {
	_, err := c.exec(ctx, "UPDATE head SET turn = $1, turn_until = statement_timestamp() + $2 WHERE turn_until < statement_timestamp()", by, long)
	return err
}

// MarkCut returns the head, and has the next frame leave a cut there.
func (c *Catalog) MarkCut(ctx context.Context) (head schema.Seq, err error) {
	err = c.row(ctx, "UPDATE head SET sort_target = seq RETURNING seq", nil, &head)
	return head, err
}

// Status is the cluster at one time, as one member sees it.
type Status struct {
	Now     time.Time
	Head    schema.Seq
	Commits int64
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

// Change is a catalog.Change without its definitions, which the frames have.
type Change struct {
	Commits     int64 `json:"-"`
	Sorted      schema.Seq
	Remove, Add []catalog.Run
}

// Follow returns the status and the changes after so many commits, and visits the frames after an upload.
// It reads in that order, so the frames reach at least as far as the changes and the status.
func (c *Catalog) Follow(ctx context.Context, by MemberID, after schema.Seq, commits int64, visit func(Frame) error) (s Status, changes []Change, err error) {
	limited, cancel := context.WithCancel(ctx)
	defer cancel()
	patience := time.AfterFunc(quick, cancel)
	defer patience.Stop()
	var batch pgx.Batch
	batch.Queue(`SELECT clock_timestamp(), seq, progress.commits, NOT EXISTS (SELECT FROM members WHERE id = $1),
			coalesce((SELECT id FROM live_members WHERE id = leader), 0), coalesce((SELECT id FROM live_members WHERE id = wanted_by), 0), paused,
			live.*, ARRAY(SELECT unnest(gates) FROM live_members WHERE id <> $1)
		FROM head, progress, pipeline, (SELECT coalesce(sum(slots), 0)::BIGINT, coalesce(sum(capacity), 0) FROM live_members) AS live`, by).QueryRow(func(row pgx.Row) error {
		patience.Reset(slow)
		return row.Scan(&s.Now, &s.Head, &s.Commits, &s.Expelled, &s.Leader, &s.WantedBy, &s.Paused, &s.Slots, &s.Capacity, &s.Gates)
	})
	batch.Queue("SELECT commits, change FROM changes WHERE commits > $1 ORDER BY commits", commits).Query(func(rows pgx.Rows) (err error) {
		changes, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (change Change, err error) {
			var text []byte
			if err = row.Scan(&change.Commits, &text); err == nil {
				err = json.Unmarshal(text, &change)
			}
			return change, err
		})
		return err
	})
	var refused error
	batch.Queue("SELECT last_seq, cut, objects, content FROM frames WHERE last_seq > $1 ORDER BY last_seq", after).Query(func(rows pgx.Rows) error {
		var f Frame
		_, err := pgx.ForEachRow(rows, []any{&f.Last, &f.Cut, &f.Objects, &f.Content}, func() error {
			patience.Reset(slow)
			refused = visit(f)
			return refused
		})
		return err
	})
	if err = c.pool.SendBatch(limited, &batch).Close(); refused != nil {
		return s, nil, refused
	}
	return s, changes, c.unavailable(ctx, err)
}

// TableObject returns the name that a file has in the store.
func TableObject(f tablefile.File) string { return tablesPrefix + f.Name }

// TableObjects is TableObject for many.
func TableObjects(files []tablefile.File) []string {
	names := make([]string, len(files))
	for i, f := range files {
		names[i] = TableObject(f)
	}
	return names
}

// CommitStep stores a change that base.Apply has accepted, whose files are those of some jobs.
// It is refused if any of those has been given up, since its files may then be gone.
func (c *Catalog) CommitStep(ctx context.Context, base *catalog.Manifest, change catalog.Change, freed []tablefile.File, jobs []JobID) error {
	told := Change{Sorted: change.Sorted, Add: change.Add}
	for _, r := range change.Remove {
		told.Remove = append(told.Remove, catalog.Run{Table: r.Table, After: r.After, Through: r.Through})
	}
	text, err := json.Marshal(told)
	if err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, slow)
	defer cancel()
	return c.unavailable(ctx, c.CommitWith(limited, base, change, func(tx *sql.Tx) error {
		var ended int
		err := tx.QueryRowContext(limited, `
			WITH ended AS (DELETE FROM jobs WHERE id = ANY($4) RETURNING id), told AS (INSERT INTO changes VALUES ($1, $2, $3))
			SELECT (SELECT count(*) FROM ended) FROM pg_notify('`+Steps+`', '')`, base.Commits+1, string(text), TableObjects(freed), jobs).Scan(&ended)
		if err == nil && ended != len(jobs) {
			return ErrGivenUp
		}
		return err
	}))
}

// Import gives a cluster that has had no upload the sorted state of another database.
func (c *Catalog) Import(ctx context.Context, m *catalog.Manifest) error {
	return c.CommitWith(ctx, &catalog.Manifest{}, m.FromNothing(), func(tx *sql.Tx) error {
		err := tx.QueryRowContext(ctx, "UPDATE head SET seq = $1 WHERE seq = 0 RETURNING seq", m.Sorted).Scan(new(int64))
		if errors.Is(err, sql.ErrNoRows) {
			return ErrNotEmpty
		}
		return err
	})
}

// ErrNotEmpty refuses an Import.
var ErrNotEmpty = errors.New("the cluster has had uploads already; a data directory can only move into a new one")
