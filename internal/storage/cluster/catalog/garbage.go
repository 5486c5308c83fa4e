package catalog

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/hitherto-db/hitherto/internal/storage/iceberg"
)

const logPrefix, tablesPrefix = "log/", "tables/"

// Prefixes lists those under which a store has objects that come and go.
var Prefixes = []string{logPrefix, tablesPrefix, "iceberg/"}

// LogObject returns the name of one of a member's objects of uploads, which it numbers.
func LogObject(by MemberID, number int64) string {
	return fmt.Sprintf("%s%d-%d", logPrefix, by, number)
}

const held = "SELECT unnest(objects) FROM holds WHERE until > statement_timestamp()"

// Release forgets the frames and changes that no member needs, and returns the objects that can go with them.
// Any that are held, or that the caller fails to remove, become orphans.
func (c *Catalog) Release(ctx context.Context) ([]string, error) {
	return collect(ctx, c, pgx.RowTo[string], `WITH
		freed AS (DELETE FROM changes WHERE commits <= (SELECT min(commits) FROM members) RETURNING freed),
		sorted AS (DELETE FROM frames WHERE last_seq <= (SELECT min(sorted) FROM members) RETURNING objects),
		lapsed AS (DELETE FROM holds WHERE until <= statement_timestamp() RETURNING holder),
		withdrawn AS (DELETE FROM iceberg_tables WHERE catalog_name = '`+iceberg.CatalogName+
		`' AND table_namespace IN (SELECT namespace FROM publications JOIN lapsed USING (holder)))
		SELECT unnest(freed) FROM freed UNION SELECT unnest(objects) FROM sorted EXCEPT `+held)
}

// Needing names the members that may still read what so many commits have freed.
func (c *Catalog) Needing(ctx context.Context, commits int64) ([]string, error) {
	return collect(ctx, c, pgx.RowTo[string], "SELECT name FROM members WHERE commits < $1 ORDER BY id", commits)
}

// Orphans returns those of some objects, which are known to exist, that nothing refers to or ever can.
// It goes by no clock: an object is announced before it is written, by a job, a hold or a member's numbers,
// and a commit checks that this still stands.
func (c *Catalog) Orphans(ctx context.Context, objects []string) ([]string, error) {
	return collect(ctx, c, pgx.RowTo[string], `
		SELECT name FROM (
			SELECT unnest($1::TEXT[])
			EXCEPT SELECT '`+tablesPrefix+`' || name FROM files
			EXCEPT SELECT unnest(freed) FROM changes
			EXCEPT SELECT unnest(objects) FROM frames
			EXCEPT SELECT unnest(objects) FROM jobs
			EXCEPT `+held+`
		) AS unlisted(name), regexp_match(name, '^`+logPrefix+`(\d{1,18})-(\d{1,18})$') AS part
		WHERE NOT EXISTS (SELECT FROM members WHERE id = part[1]::BIGINT AND settled <= part[2]::BIGINT)`, objects)
}

// Hold keeps objects for some time, in the name of a holder that has no others. They need not exist yet.
func (c *Catalog) Hold(ctx context.Context, holder string, objects []string, long time.Duration) error {
	_, err := c.exec(ctx, "INSERT INTO holds VALUES ($1, coalesce($2::TEXT[], '{}'), statement_timestamp() + $3)",
		holder, objects, long)
	return err
}
