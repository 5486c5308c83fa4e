package catalog

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/hitherto-db/hitherto/internal/storage"
)

// JobID names a piece of a step, from its being queued until it is committed or given up.
type JobID int64

// Job is one to be queued.
type Job struct {
	Task []byte
	// An Urgent job goes first, and need not wait for a slot. A Preferred member, unless it is 0, has the first chance.
	Urgent    bool
	Preferred MemberID
}

// Queue adds a leader's jobs, and returns their ids in the same order.
func (c *Catalog) Queue(ctx context.Context, leader MemberID, jobs []Job) ([]JobID, error) {
	tasks, urgent, preferred := make([]string, len(jobs)), make([]bool, len(jobs)), make([]MemberID, len(jobs))
	for i, j := range jobs {
		tasks[i], urgent[i], preferred[i] = string(j.Task), j.Urgent, j.Preferred
	}
	ids, err := collect(ctx, c, pgx.RowTo[JobID], `WITH queued AS (
			INSERT INTO jobs (leader, task, urgent, preferred)
			SELECT $1, task, urgent, preferred
				FROM unnest($2::TEXT[], $3::BOOLEAN[], $4::BIGINT[]) WITH ORDINALITY AS j(task,
					urgent, preferred, place) ORDER BY place
			RETURNING id)
		SELECT id FROM queued, pg_notify('`+Jobs+`', '')`, leader, tasks, urgent, preferred)
	slices.Sort(ids)
	return ids, err
}

// Attempt is a member's try at a job.
type Attempt struct {
	Job    JobID
	Number int64
	Urgent bool
	Task   []byte
}

// Claim gives a member the next job, or nil.
// It first puts back those that the member has, but not in running: the reply to a claim can get lost.
func (c *Catalog) Claim(ctx context.Context, by MemberID, running []JobID, urgentOnly bool) (*Attempt, error) {
	var a Attempt
	err := c.row(ctx, `
		UPDATE jobs SET worker = $1, attempt = attempt + 1, objects = '{}' WHERE id = (
			SELECT id FROM jobs AS j
			WHERE result IS NULL AND id <> ALL(coalesce($2::BIGINT[], '{}'))
				AND (urgent OR NOT $3) AND (worker = $1 OR worker IS NULL AND (
				preferred = $1 OR queued < statement_timestamp() - INTERVAL '1 second' OR NOT EXISTS (
					SELECT FROM live_members AS m WHERE m.id = j.preferred
						AND slots > (SELECT count(*) FROM jobs WHERE worker = m.id AND result IS NULL))))
			ORDER BY urgent DESC, preferred = $1 DESC, id LIMIT 1 FOR UPDATE SKIP LOCKED)
		RETURNING id, attempt, urgent, task, pg_notify('`+Jobs+`', '')`, []any{by, running, urgentOnly}, &a.Job,
		&a.Number, &a.Urgent, &a.Task, nil)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return &a, nil
}

const ofAttempt = " WHERE id = $1 AND attempt = $2 AND worker IS NOT NULL"

func givenUpUnless(changed bool, err error) error {
	if err == nil && !changed {
		return storage.ErrGivenUp
	}
	return err
}

// Announce must come before an attempt stores an object, which is then safe for as long as the attempt counts.
func (c *Catalog) Announce(ctx context.Context, a *Attempt, object string) error {
	return givenUpUnless(c.exec(ctx, "UPDATE jobs SET objects = objects || $3::TEXT"+ofAttempt, a.Job,
		a.Number, object))
}

// Wanted returns storage.ErrGivenUp if an attempt no longer counts.
func (c *Catalog) Wanted(ctx context.Context, a *Attempt) error {
	return givenUpUnless(c.exec(ctx, "SELECT FROM jobs"+ofAttempt, a.Job, a.Number))
}

// Finish ends an attempt, well or not.
func (c *Catalog) Finish(ctx context.Context, a *Attempt, result []byte) error {
	return givenUpUnless(c.exec(ctx, "UPDATE jobs SET result = $3"+ofAttempt+" RETURNING pg_notify('"+Jobs+"', '')",
		a.Job, a.Number, string(result)))
}

// Outcome has no Result while its job is not finished.
type Outcome struct {
	Worker MemberID
	Result []byte
}

// Outcomes returns those of some jobs, by their ids.
func (c *Catalog) Outcomes(ctx context.Context, jobs []JobID) ([]Outcome, error) {
	outcomes, err := collect(ctx, c, pgx.RowToStructByPos[Outcome],
		"SELECT coalesce(worker, 0), result FROM jobs WHERE id = ANY($1) ORDER BY id", jobs)
	return outcomes, givenUpUnless(len(outcomes) == len(jobs), err)
}

// GiveUp removes jobs. Their objects are then orphans.
func (c *Catalog) GiveUp(ctx context.Context, jobs []JobID) error {
	_, err := c.exec(ctx, "DELETE FROM jobs WHERE id = ANY($1)", jobs)
	return err
}

// Tidy is for the leader. It gives up all jobs but those that it awaits,
// and with requeue puts back those whose workers have fallen silent.
func (c *Catalog) Tidy(ctx context.Context, leader MemberID, awaited []JobID, requeue bool) error {
	_, err := c.exec(ctx, `WITH
		unwanted AS (DELETE FROM jobs WHERE id <> ALL(coalesce($2::BIGINT[], '{}'))
			AND (SELECT leader FROM pipeline) = $1)
		UPDATE jobs SET worker = NULL WHERE id = ANY($2) AND result IS NULL AND worker IS NOT NULL
			AND (worker NOT IN (SELECT id FROM members) OR $3 AND worker NOT IN (SELECT id FROM live_members))
		RETURNING pg_notify('`+Jobs+`', '')`, leader, awaited, requeue)
	return err
}
