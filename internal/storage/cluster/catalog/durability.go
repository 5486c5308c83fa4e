package catalog

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// PostgreSQL commits first, and then waits for its synchronous standbys.
// If that wait is cut short, by a cancel, a timeout or a restart, the commit is there for all to read,
// though a failover would undo it. Its sender gets at most a warning.

var errNoStandby = errors.New("a commit was cancelled while it waited for PostgreSQL's standby")

func (c *Catalog) insistOnDurability(config *pgxpool.Config) {
	config.ConnConfig.RuntimeParams["client_min_messages"] = "warning"
	config.ConnConfig.OnNotice = func(_ *pgconn.PgConn, notice *pgconn.Notice) {
		if notice.Routine == "SyncRepWaitForLSN" { // the message would be in the server's language
			c.cancelled.Add(1)
		}
	}
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		// As the session's own, it holds through a reload of the server's settings.
		var level string
		err := conn.QueryRow(ctx,
			"SELECT set_config('synchronous_commit', current_setting('synchronous_commit'), false)").Scan(&level)
		if err == nil && level != "on" && level != "remote_apply" {
			err = fmt.Errorf("it has synchronous_commit = %s, and so could lose acknowledged uploads; "+
				"set that to on, or add synchronous_commit=on to the catalog's URL", level)
		}
		return err
	}
}

// Confirm returns once the synchronous standbys have all that has been read so far.
// They get commits in order, so it makes one more.
func (c *Catalog) Confirm(ctx context.Context) error { return c.Hold(ctx, rand.Text(), nil, 0) }

// Halt makes it nobody's turn to commit, for good.
func (c *Catalog) Halt(ctx context.Context) error {
	_, err := c.exec(ctx, "UPDATE head SET turn = NULL, turn_until = 'infinity' RETURNING pg_notify('"+Steps+"', '')")
	return err
}
