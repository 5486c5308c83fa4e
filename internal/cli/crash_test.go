package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

var kills = flag.Int("kills", 9, "how many times TestKilledServerLosesNothing kills the server")

// sender uploads numbered batches. Each appends to a log, replaces the sender's row
// in another table, and moves its recency: all of that must be there, or none.
type sender struct {
	name         string
	acknowledged int64
	// padding makes uploads large enough to be spooled.
	padding int
}

const rowsPerBatch = 20

func (s *sender) send(ctx context.Context, c *client.Client, batch int64) (client.Receipt, error) {
	row := fmt.Sprintf("%d,%s\n", batch, strings.Repeat("p", s.padding))
	return c.Upload(ctx, client.Upload{
		Source: s.name, Stream: "test", Batch: batch, Through: time.Unix(batch, 0), State: fmt.Sprint(batch),
		Parts: []client.Part{
			{Table: "log", Body: strings.NewReader("batch,padding\n" + strings.Repeat(row, rowsPerBatch))},
			{Table: "latest", Body: strings.NewReader(fmt.Sprintf(`{"batch": %d}`, batch))},
		},
	})
}

// check returns the sender's last batch in a snapshot, which must show it in every place.
func (s *sender) check(ctx context.Context, c *client.Client, maxStaleness time.Duration) (int64, error) {
	rows, err := c.Query(ctx, client.Query{MaxStaleness: maxStaleness, Params: []any{s.name}, SQL: `
		SELECT count(*), coalesce(sum(batch), 0), coalesce((SELECT batch FROM latest WHERE source = $1), 0),
			coalesce((SELECT epoch(recency) FROM hitherto.sources WHERE source = $1), 0)::BIGINT
		FROM log WHERE source = $1`})
	if err != nil {
		return 0, err
	}
	var count, sum, batch, recency int64
	if rows.Next() {
		err = rows.Scan(&count, &sum, &batch, &recency)
	}
	_, broken := rows.Summary()
	if err != nil || broken != nil {
		return 0, errors.Join(err, broken)
	}
	if count != batch*rowsPerBatch || sum != rowsPerBatch*batch*(batch+1)/2 || recency != batch {
		return 0, &client.Error{
			Message: fmt.Sprintf("%s is at batch %d, with %d rows that sum to %d, and recency %d",
				s.name, batch, count, sum, recency),
		}
	}
	return batch, nil
}

// resume checks what a restarted server has of the sender, and repeats the batch that was in doubt.
func (s *sender) resume(ctx context.Context, c *client.Client) error {
	stored, err := s.check(ctx, c, 0)
	if err != nil {
		return err
	}
	stream, err := c.Stream(ctx, s.name, "test")
	if err != nil || stored < s.acknowledged || stored > s.acknowledged+1 || stream.Batch != stored ||
		stored > 0 && stream.State != fmt.Sprint(stored) {
		return fmt.Errorf("%s had %d acknowledged; the tables have %d, and the stream %+v: %w",
			s.name, s.acknowledged, stored, stream, err)
	}
	s.acknowledged++
	receipt, err := s.send(ctx, c, s.acknowledged)
	if err == nil && receipt.Duplicate != (stored == s.acknowledged) {
		return fmt.Errorf("%s sent batch %d when %d was stored, and got %+v", s.name, s.acknowledged, stored, receipt)
	}
	return err
}

func TestKilledServerLosesNothing(t *testing.T) {
	t.Parallel()
	ctx, dir, r := t.Context(), t.TempDir(), rand.New(rand.NewPCG(1, 0))
	senders := []*sender{
		{name: "a"}, {name: "b"}, {name: "c"}, {name: "d", padding: 100}, {name: "large", padding: 300_000},
	}
	var edited editor
	for round := range *kills + 1 {
		server, err := startServer(ctx, dir)
		if err != nil {
			t.Fatal(err)
		}
		c := &client.Client{Server: server.url}
		_, logErr := c.Exec(ctx,
			"CREATE TABLE IF NOT EXISTS log (source TEXT, batch BIGINT, padding TEXT) WITH (source = 'source')")
		_, err = c.Exec(ctx,
			"CREATE TABLE IF NOT EXISTS latest (source TEXT PRIMARY KEY, batch BIGINT) WITH (source = 'source')")
		for _, s := range senders {
			err = errors.Join(logErr, err, s.resume(ctx, c))
		}
		if err == nil {
			err = edited.resume(ctx, c)
		}
		if err != nil {
			server.kill()
			t.Fatalf("after %d kills: %v", round, err)
		}

		// Each of these goes on until it loses the server. A reply that is an error is a fault.
		var load sync.WaitGroup
		untilKilled := func(work func(n int) error) {
			load.Go(func() {
				var err error
				for n := 0; err == nil; n++ {
					err = work(n)
				}
				if _, replied := errors.AsType[*client.Error](err); replied {
					t.Error(err)
				}
			})
		}
		for _, s := range senders {
			untilKilled(func(int) error {
				_, err := s.send(ctx, c, s.acknowledged+1)
				if err == nil {
					s.acknowledged++
				}
				return err
			})
		}
		untilKilled(func(n int) error {
			return c.Flush(ctx, []client.Stage{client.Sorted, client.Merged, client.Authority}[(round+n)%3])
		})
		untilKilled(func(n int) error {
			_, err := senders[n%len(senders)].check(ctx, c, time.Duration(n%2)*time.Hour)
			return err
		})
		untilKilled(func(n int) error { return edited.next(ctx, c, n) })
		time.Sleep(time.Duration(r.IntN(400)) * time.Millisecond)
		server.kill()
		load.Wait()
		if round%3 == 0 {
			tearLog(t, dir)
		}
	}
	for _, s := range senders {
		t.Logf("%s: %d uploads acknowledged", s.name, s.acknowledged)
	}
	t.Logf("%d statements acknowledged", edited.acknowledged)
}

// tearLog adds what a power cut might leave of a write that had begun.
func tearLog(t *testing.T, dir string) {
	segments, _ := filepath.Glob(filepath.Join(dir, "log", "*.log"))
	if len(segments) == 0 {
		return
	}
	last := segments[len(segments)-1]
	data, err := os.ReadFile(last)
	// A segment gets no frame until its own header is on disk.
	if len(data) > 0 {
		err = errors.Join(err, os.WriteFile(last, append(data, "\xf1UPL\x40\x00\x00 and no more"...), 0o600))
	}
	if err != nil {
		t.Fatal(err)
	}
}
