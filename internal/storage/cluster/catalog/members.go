package catalog

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// MemberID names a process from its joining until it leaves or is expelled. None is used twice.
type MemberID int64

// Member is what a process offers.
type Member struct {
	Name string
	// Slots is how many jobs it does at once, and Capacity how many on average.
	Slots    int
	Capacity float64
	// After Patience without a word from it, others take over its work. After Lease, they stop keeping files for it.
	Patience, Lease time.Duration
}

// Needs says what must be kept for a member.
type Needs struct {
	// It reads nothing that so many commits have freed, and no upload up to Sorted.
	Commits int64
	Sorted  schema.Seq
	// It will commit none of its objects that have a number below FirstPending.
	FirstPending int64
}

// Join adds a member, which needs everything until it says otherwise.
func (c *Catalog) Join(ctx context.Context, m Member) (id MemberID, err error) {
	err = c.row(ctx, `INSERT INTO members (name, slots, capacity, live_until, held_until)
		VALUES ($1, $2, $3, statement_timestamp() + $4, statement_timestamp() + $5) RETURNING id`,
		[]any{m.Name, m.Slots, m.Capacity, m.Patience, m.Lease}, &id)
	return id, err
}

// Renew reports false if the member has been expelled.
func (c *Catalog) Renew(ctx context.Context, id MemberID, m Member, n Needs) (bool, error) {
	return c.exec(ctx,
		`UPDATE members SET live_until = statement_timestamp() + $2, held_until = statement_timestamp() + $3,
		commits = $4, sorted = $5, settled = greatest(settled, $6) WHERE id = $1`,
		id, m.Patience, m.Lease, n.Commits, n.Sorted, n.FirstPending)
}

// Leave ends a membership.
func (c *Catalog) Leave(ctx context.Context, id MemberID) error {
	_, err := c.exec(ctx, "WITH gone AS (DELETE FROM members WHERE id = $1) SELECT pg_notify('"+Steps+"', '')", id)
	return err
}

// Expel ends those whose leases have run out, and returns their names.
func (c *Catalog) Expel(ctx context.Context) ([]string, error) {
	return collect(ctx, c, pgx.RowTo[string],
		"DELETE FROM members WHERE held_until < statement_timestamp() RETURNING name")
}

// Members lists them in the order of their joining.
func (c *Catalog) Members(ctx context.Context, self MemberID) ([]storage.Member, error) {
	return collect(ctx, c, pgx.RowToStructByPos[storage.Member],
		"SELECT name, slots, id IS NOT DISTINCT FROM leader, id, id = $1 FROM live_members, pipeline ORDER BY id",
		self)
}

// SetGates asks the others to delay their uploads to some tables.
func (c *Catalog) SetGates(ctx context.Context, id MemberID, tables []schema.TableID) error {
	_, err := c.exec(ctx, "UPDATE members SET gates = wanted FROM coalesce($2::BIGINT[], "+
		"'{}') AS wanted WHERE id = $1 AND gates <> wanted", id, tables)
	return err
}

// News is what a member has to tell the others.
type News struct {
	From MemberID
	Text []byte
}

// Exchange replaces a member's news, and returns that of the other live ones.
func (c *Catalog) Exchange(ctx context.Context, own News) ([]News, error) {
	return collect(ctx, c, pgx.RowToStructByPos[News],
		`WITH told AS (UPDATE members SET news = $2 WHERE id = $1 AND news IS DISTINCT FROM $2)
		SELECT id, news FROM live_members WHERE id <> $1 AND news IS NOT NULL ORDER BY id`, own.From, string(own.Text))
}

// Lead makes a member the leader if no live one is, and else asks the leader to give way.
func (c *Catalog) Lead(ctx context.Context, id MemberID, ask bool) error {
	_, err := c.exec(ctx, `WITH changed AS (
			UPDATE pipeline SET leader = coalesce((SELECT id FROM live_members WHERE id = leader), $1),
				wanted_by = CASE WHEN $2 THEN $1 ELSE wanted_by END)
		SELECT pg_notify('`+Steps+`', '')`, id, ask)
	return err
}

// Unask takes back a member's asking for the lead.
func (c *Catalog) Unask(ctx context.Context, id MemberID) error {
	_, err := c.exec(ctx, "UPDATE pipeline SET wanted_by = NULL WHERE wanted_by = $1", id)
	return err
}

// GiveWay passes the lead to whoever has asked for it.
func (c *Catalog) GiveWay(ctx context.Context, id MemberID) error {
	_, err := c.exec(ctx, "UPDATE pipeline SET leader = wanted_by, wanted_by = NULL WHERE leader = $1 AND wanted_by "+
		"IS NOT NULL RETURNING pg_notify('"+Steps+"', '')", id)
	return err
}

// SetPaused stops or starts the leader's own policy.
func (c *Catalog) SetPaused(ctx context.Context, paused bool) error {
	_, err := c.exec(ctx, "UPDATE pipeline SET paused = $1 RETURNING pg_notify('"+Steps+"', '')", paused)
	return err
}

// The channels say that there may be something new: a frame; a change or another leader; a job, or the result of one.
const (
	Uploads = "hitherto_uploads"
	Steps   = "hitherto_steps"
	Jobs    = "hitherto_jobs"
)

// Listen calls wake for each notice on some channels, until it fails.
// Notices get lost, so whoever waits for one must also poll.
func (c *Catalog) Listen(ctx context.Context, channels []string, wake func(channel string)) error {
	conn, err := pgx.ConnectConfig(ctx, c.pool.Config().ConnConfig)
	if err != nil {
		return err
	}
	defer conn.Close(ctx) //nolint:errcheck // nothing was written
	for _, channel := range channels {
		if _, err := conn.Exec(ctx, "LISTEN "+channel); err != nil {
			return err
		}
		wake(channel)
	}
	for {
		notice, err := conn.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		wake(notice.Channel)
	}
}
