//go:build unix

package cli

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

var timed = flag.Bool("timed", false,
	"require that a watch notices a failed relay within 2s, and holds its bound again within 5s")

const (
	watchedSum = "SELECT sum(price) FROM prices"
	watchedTo  = 10
)

// market uploads two prices as fast as it can. They swing widely, but always add up to level.
type market struct{ level atomic.Int64 }

func (m *market) run(ctx context.Context, t *testing.T, c *client.Client) {
	for i := 0.0; ctx.Err() == nil; i++ {
		level := float64(m.level.Load())
		_, err := c.Exec(ctx,
			fmt.Sprintf("INSERT INTO prices VALUES ('a', %v), ('b', %v)", level+20*math.Sin(i), -20*math.Sin(i)))
		if err != nil && ctx.Err() == nil {
			t.Error(err)
			return
		}
	}
}

func TestWatchOutlivesItsRelay(t *testing.T) {
	t.Parallel()
	server, err := startServer(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer server.kill()
	c := &client.Client{Server: server.url}
	if _, err := c.Exec(t.Context(), "CREATE TABLE prices (symbol TEXT PRIMARY KEY, price DOUBLE)"); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var load sync.WaitGroup
	defer load.Wait()
	defer cancel()
	var prices market
	load.Go(func() { prices.run(ctx, t, c) })

	var relays []*process
	for _, tolerance := range []float64{0.25, 1, 2} {
		path := filepath.Join(t.TempDir(), "relay.yaml")
		config := fmt.Sprintf("server: %s\nlisten: 127.0.0.1:0\nhold:\n"+
			"  - {table: prices, column: price, tolerance: %v}\n", server.url, tolerance)
		if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
			t.Fatal(err)
		}
		relay, err := startListening(t.Context(), "relay", "--config", path)
		if err != nil {
			t.Fatal(err)
		}
		defer relay.kill()
		relays = append(relays, relay)
	}
	w, err := c.Watch(ctx, client.Watch{SQL: watchedSum, Tolerance: client.Tolerance{Amount: watchedTo}})
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()

	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		victim := soleServing(ctx, t, relays)
		relays = slices.DeleteFunc(relays, func(p *process) bool { return p == victim })
		awaitLevel(t, w, prices.level.Add(1000), time.Now())

		if err := victim.cmd.Process.Signal(signal); err != nil {
			t.Fatal(err)
		}
		// From here on, the value that the client has is out of its bound.
		noticed, held := awaitLevel(t, w, prices.level.Add(1000), time.Now())
		t.Logf("%v: degraded or switched after %v, within the bound after %v", signal, noticed, held)
		if *timed && (noticed > 2*time.Second || held > 5*time.Second) {
			t.Error("that is too slow")
		}
	}
	soleServing(ctx, t, relays)
	awaitLevel(t, w, prices.level.Add(1000), time.Now())
}

// awaitLevel returns how long it takes until a watch is degraded or has reached a level, and until it has reached it.
func awaitLevel(t *testing.T, w *client.Watcher, level int64, since time.Time) (noticed, held time.Duration) {
	t.Helper()
	for {
		e, err := w.Next()
		var sum float64
		if e.Value != nil {
			err = json.Unmarshal(e.Value.Rows[0][0], &sum)
		}
		if err != nil {
			t.Fatal(err)
		}
		if e.Value != nil && math.Abs(math.Remainder(sum, 1000)) > watchedTo {
			t.Fatalf("the watch gave %v, which was never within its bound", sum)
		}
		reached := e.Value != nil && math.Abs(sum-float64(level)) <= watchedTo
		held = time.Since(since)
		if noticed == 0 && (reached || e.Kind == client.EventDegraded) {
			noticed = held
		}
		if reached {
			return noticed, held
		}
	}
}

// soleServing waits until the one client has had a feed from the same relay for a while.
// The relays are all children of the server, and have no other feeds.
func soleServing(ctx context.Context, t *testing.T, relays []*process) *process {
	t.Helper()
	var last *process
	for steady := 0; steady < 8; time.Sleep(100 * time.Millisecond) {
		i := slices.IndexFunc(relays, func(p *process) bool { return hasMetric(ctx, t, p, "hitherto_feeds 1") })
		if steady++; i < 0 {
			steady = 0
		} else if relays[i] != last {
			last, steady = relays[i], 0
		}
	}
	return last
}

func hasMetric(ctx context.Context, t *testing.T, p *process, line string) bool {
	t.Helper()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.url+"/metrics", nil)
	if err != nil {
		t.Fatal(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close() //nolint:errcheck // nothing was written
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Contains(string(text), "\n"+line+"\n")
}
