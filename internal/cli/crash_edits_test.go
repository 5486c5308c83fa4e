package cli

import (
	"context"
	"fmt"

	"github.com/hitherto-db/hitherto/client"
)

// editor runs statements in a circle, each of which leaves a state that tells it from the one before.
type editor struct{ acknowledged int }

const editedState = `SELECT string_agg(concat(k, ':', n), ' ' ORDER BY k, n) FROM edited AS e(k, n)`

var editedCircle = []struct{ sql, state string }{
	{"CREATE TABLE edited (k BIGINT, n BIGINT, spare TEXT)", ""},
	{"INSERT INTO edited (k, n) VALUES (1, 1), (1, 1), (2, 1) RETURNING *", "1:1 1:1 2:1"},
	{"UPDATE edited SET n = n + k", "1:2 1:2 2:3"},
	{"ALTER TABLE edited ALTER n TYPE TEXT USING n + 1", "1:3 1:3 2:4"},
	{"DELETE FROM edited WHERE k = 1", "2:4"},
	{"DROP TABLE edited", "none"},
	{"CREATE TABLE edited (k BIGINT PRIMARY KEY, n BIGINT DEFAULT 5)", ""},
	{"INSERT INTO edited (k) VALUES (1), (2)", "1:5 2:5"},
	{"INSERT INTO edited (k) VALUES (2), (3) ON CONFLICT DO UPDATE SET n = edited.n + 1", "1:5 2:6 3:5"},
	{"UPDATE edited SET k = k + 1", "2:5 3:6 4:5"},
	{"TRUNCATE edited", ""},
	{"DROP TABLE edited", "none"},
}

func (e *editor) next(ctx context.Context, c *client.Client, n int) error {
	if n%5 == 4 {
		_, err := c.Purge(ctx, "latest", false)
		return err
	}
	_, err := c.Exec(ctx, editedCircle[e.acknowledged%len(editedCircle)].sql)
	if err == nil {
		e.acknowledged++
	}
	return err
}

// resume finds each statement whole that was acknowledged, and the next one whole or not at all.
func (e *editor) resume(ctx context.Context, c *client.Client) error {
	state := "none"
	if _, err := c.Table(ctx, "edited"); err == nil {
		rows, err := c.Query(ctx, client.Query{SQL: "SELECT coalesce((" + editedState + "), '')"})
		if err != nil {
			return err
		}
		defer rows.Close()
		if !rows.Next() {
			_, err := rows.Summary()
			return err
		} else if err := rows.Scan(&state); err != nil {
			return err
		}
	}
	for done := e.acknowledged; done <= e.acknowledged+1; done++ {
		if editedCircle[(done+len(editedCircle)-1)%len(editedCircle)].state == state {
			e.acknowledged = done
			return nil
		}
	}
	return fmt.Errorf("after %d statements the table has %q", e.acknowledged, state)
}
