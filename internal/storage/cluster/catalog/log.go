package catalog

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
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

// Stamp tells a frame from any other with the same Last, as there can be if the catalog has gone back.
// It is "" for none.
type Stamp string

// Stamp returns the checksum with which the frame's content ends.
func (f Frame) Stamp() Stamp { return Stamp(f.Content[max(0, len(f.Content)-4):]) }

const stampSQL = "substring(content FROM octet_length(content) - 3)"

// ErrLost means that the head was not where a frame was to follow it, or that the member may not write now.
var ErrLost = errors.New("another commit came first")

// Append commits a frame after the head, whose own frame has a stamp, and may set its Cut.
// oldest is the least number among its objects.
// After another error than ErrLost, the frame may have been committed or not.
//
// A sequence would not do for the numbers: they must become visible in order.
func (c *Catalog) Append(
	ctx context.Context, by MemberID, after schema.Seq, stamp Stamp, oldest int64, f *Frame,
) error {
	err := c.run(ctx, quick+time.Duration(len(f.Content))*time.Second/1e6, func(ctx context.Context) error {
		return c.pool.QueryRow(ctx, `
			WITH allowed AS (
				SELECT $5 OR sort_target = $1 AS cut, turn_until > '-infinity' AS claimed FROM locked_tip()
				WHERE seq = $1 AND (stamp = $8) IS NOT FALSE AND (turn = $3 OR turn_until < statement_timestamp())
					AND EXISTS (SELECT FROM members WHERE id = $3 AND settled <= $4 FOR SHARE)),
				turn_over AS (UPDATE head SET turn_until = '-infinity' FROM allowed WHERE claimed)
			INSERT INTO frames SELECT $2, cut, coalesce($6::TEXT[], '{}'), $7 FROM allowed RETURNING cut, pg_notify('`+
			Uploads+`', '')`,
			after, f.Last, by, oldest, f.Cut, f.Objects, f.Content, []byte(stamp)).Scan(&f.Cut, nil)
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return ErrLost
	}
	return err
}

// ClaimTurn keeps the others from committing until the member has, or some time has passed.
// It does nothing in another's turn.
func (c *Catalog) ClaimTurn(ctx context.Context, by MemberID, long time.Duration) error {
	_, err := c.exec(ctx,
		"UPDATE head SET turn = $1, turn_until = statement_timestamp() + $2 WHERE turn_until < statement_timestamp()",
		by, long)
	return err
}

// MarkCut returns the head, and has the next frame leave a cut there.
func (c *Catalog) MarkCut(ctx context.Context) (head schema.Seq, err error) {
	err = c.row(ctx, "UPDATE head SET sort_target = (SELECT seq FROM locked_tip()) RETURNING sort_target", nil, &head)
	return head, err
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
func (c *Catalog) CommitStep(
	ctx context.Context, base *manifest.Manifest, change manifest.Change, freed []tablefile.File, jobs []JobID,
) error {
	told := Change{Sorted: change.Sorted, Add: change.Add}
	for _, r := range change.Remove {
		told.Remove = append(told.Remove, manifest.Run{Table: r.Table, After: r.After, Through: r.Through})
	}
	text, err := json.Marshal(told)
	if err != nil {
		return err
	}
	return c.run(ctx, slow, func(ctx context.Context) error {
		return c.CommitWith(ctx, base, change, func(tx *sql.Tx) error {
			var ended int
			err := tx.QueryRowContext(ctx, `
				WITH ended AS (DELETE FROM jobs WHERE id = ANY($4) RETURNING id),
					told AS (INSERT INTO changes VALUES ($1, $2, $3))
				SELECT (SELECT count(*) FROM ended) FROM pg_notify('`+Steps+`', '')`, base.Commits+1, string(text),
				TableObjects(freed), jobs).Scan(&ended)
			if err == nil && ended != len(jobs) {
				return storage.ErrGivenUp
			}
			return err
		})
	})
}

// Import gives a cluster that has had no upload the sorted state of another database.
func (c *Catalog) Import(ctx context.Context, m *manifest.Manifest) error {
	err := c.CommitWith(ctx, &manifest.Manifest{}, m.FromNothing(), func(tx *sql.Tx) error {
		err := tx.QueryRowContext(ctx, "SELECT seq FROM locked_tip() WHERE seq = 0").Scan(new(int64))
		if errors.Is(err, sql.ErrNoRows) {
			return ErrNotEmpty
		}
		return err
	})
	if err != nil {
		return err
	}
	return c.Confirm(ctx)
}

// ErrNotEmpty refuses an Import.
var ErrNotEmpty = errors.New("the cluster has had uploads already; a data directory can only move into a new one")
