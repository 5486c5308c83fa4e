//go:build unix

package cli

import (
	"compress/gzip"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"sort"
	"sync"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/testutil/porttest"
)

var (
	agentLines = flag.Int("lines", 1_000_000, "how many lines TestKilledAgentLosesNothing writes; a tenth with -short")
	agentSeed  = flag.Uint64("agent-seed", 1, "its seed")
)

// logWriter writes numbered lines, and rotates them both ways.
type logWriter struct {
	path   string
	random *rand.Rand
	file   *os.File
	// rotations counts the rotated files, by whether they were made by a copytruncate.
	rotations map[bool]int

	mu sync.Mutex
	// marks say how many lines were whole at some instants.
	marks []writtenMark
}

type writtenMark struct {
	at    time.Time
	lines int
}

func (w *logWriter) open() (err error) {
	w.file, err = os.OpenFile(w.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	return err
}

// write writes lines in two parts, with a pause in mid-line.
func (w *logWriter) write(first, count int) error {
	var text []byte
	for n := first; n < first+count; n++ {
		text = fmt.Appendf(text, "{\"n\": %d, \"message\": \"request %x was served\"}\n", n, w.random.Uint32())
	}
	cut := w.random.IntN(len(text))
	_, err := w.file.Write(text[:cut])
	time.Sleep(time.Duration(w.random.IntN(20)) * time.Millisecond)
	_, rest := w.file.Write(text[cut:])
	w.mu.Lock()
	defer w.mu.Unlock()
	w.marks = append(w.marks, writtenMark{time.Now(), first + count - 1})
	return errors.Join(err, rest)
}

// before returns how many lines were certainly written before an instant.
func (w *logWriter) before(at time.Time) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	if i := sort.Search(len(w.marks), func(i int) bool { return !w.marks[i].at.Before(at) }); i > 0 {
		return w.marks[i-1].lines
	}
	return 0
}

func copyFile(from, to string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	out, err := os.Create(to)
	if err != nil {
		return errors.Join(err, in.Close())
	}
	if filepath.Ext(to) != ".gz" {
		_, err = io.Copy(out, in)
		return errors.Join(err, in.Close(), out.Close())
	}
	packed, _ := gzip.NewWriterLevel(out, gzip.BestSpeed)
	_, err = io.Copy(packed, in)
	return errors.Join(err, packed.Close(), in.Close(), out.Close())
}

// rotate shifts the older files, compresses some, and reports whether the writer has yet to open the new file.
func (w *logWriter) rotate() (renamed bool, err error) {
	numbered := func(n int) string { return fmt.Sprint(w.path, ".", n) }
	for n := w.rotations[true] + w.rotations[false]; n > 0; n-- {
		if os.Rename(numbered(n), numbered(n+1)) != nil {
			err = errors.Join(err, os.Rename(numbered(n)+".gz", numbered(n+1)+".gz"))
		}
	}
	_, missing := os.Stat(numbered(2))
	if missing == nil && w.random.IntN(2) == 0 {
		err = errors.Join(err, copyFile(numbered(2), numbered(2)+".gz"), os.Remove(numbered(2)))
	}
	renamed = w.random.IntN(2) == 0
	if w.rotations[!renamed]++; renamed {
		return true, errors.Join(err, os.Rename(w.path, numbered(1)))
	}
	return false, errors.Join(err, copyFile(w.path, numbered(1)), os.Truncate(w.path, 0))
}

func (w *logWriter) run(lines int) error {
	for n, renamed := 1, false; n <= lines; {
		count := min(1+w.random.IntN(1500), lines-n+1)
		err := w.write(n, count)
		switch n += count; {
		case renamed:
			renamed, err = false, errors.Join(err, w.file.Close(), w.open())
		case w.random.IntN(25) == 0 && err == nil:
			renamed, err = w.rotate()
		}
		if err != nil {
			return err
		}
	}
	return w.file.Close()
}

// delivered is what one snapshot has of the lines.
type delivered struct {
	// unbroken is the last line up to which none is missing.
	count, distinct, unbroken, rejects int
	recency                            time.Time
}

func askDelivered(ctx context.Context, c *client.Client) (d delivered, err error) {
	rows, err := c.Query(ctx, client.Query{SQL: `
		SELECT sum(copies)::BIGINT, count(*), coalesce(max(n) FILTER (n = place), 0),
			(SELECT count(*) FROM hitherto.rejects), (SELECT recency FROM hitherto.sources WHERE source = 'm1')
		FROM (SELECT n, count(*) AS copies, row_number() OVER (ORDER BY n) AS place FROM app GROUP BY n)`})
	if err != nil {
		return d, err
	}
	if rows.Next() {
		err = rows.Scan(&d.count, &d.distinct, &d.unbroken, &d.rejects, &d.recency)
	}
	_, broken := rows.Summary()
	return d, errors.Join(err, broken)
}

// TestKilledAgentLosesNothing kills the agent and the server at random, while the files rotate.
func TestKilledAgentLosesNothing(t *testing.T) {
	t.Parallel()
	ctx, dir, lines := t.Context(), t.TempDir(), *agentLines
	if testing.Short() {
		lines /= 10
	}
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	binary := hithertoAgent.Path()
	server, err := startServerAt(ctx, filepath.Join(dir, "data"), porttest.Address(t))
	must(err)
	defer func() { server.kill() }()
	c := &client.Client{Server: server.url}
	_, err = c.Exec(ctx, "CREATE TABLE app (source TEXT, n BIGINT, message TEXT) WITH (source = 'source')")
	must(err)

	w := &logWriter{
		path: filepath.Join(dir, "app.log"), random: rand.New(rand.NewPCG(*agentSeed, 1)), rotations: map[bool]int{},
	}
	must(w.open())
	agentCommand := func(more ...string) *exec.Cmd {
		return exec.CommandContext(ctx, binary, append(more, "--server", c.Server, "--source", "m1", "--state",
			filepath.Join(dir, "state"),
			"--tail", w.path, "--format", "json", "--table", "app", "--interval", "100ms", "--spool", "4MB")...)
	}
	// Files that were rotated before an agent's first look are not its business.
	must(agentCommand("--once").Run())
	agent := &process{cmd: agentCommand()}
	must(agent.cmd.Start())
	defer func() { agent.kill() }()

	written := make(chan error, 1)
	go func() { written <- w.run(lines) }()
	random, checks, agentKills, serverKills := rand.New(rand.NewPCG(*agentSeed, 2)), 0, 0, 0
	pause := func(limit int) { time.Sleep(time.Duration(random.IntN(limit)) * time.Millisecond) }
	check := func() delivered {
		d, err := askDelivered(ctx, c)
		must(err)
		checks++
		if d.count != d.distinct || d.rejects > 0 || d.unbroken < w.before(d.recency) {
			t.Fatalf("the server has %+v, and %d lines were written before its recency", d, w.before(d.recency))
		}
		return d
	}
	for len(written) == 0 {
		switch pause(250); random.IntN(5) {
		case 0:
			server.kill()
			pause(200)
			server, err = startServerAt(ctx, filepath.Join(dir, "data"), c.Server)
			must(err)
			serverKills++
		case 1, 2:
			agent.kill()
			if pause(300); random.IntN(6) == 0 {
				must(os.RemoveAll(filepath.Join(dir, "state")))
			}
			agent = &process{cmd: agentCommand()}
			must(agent.cmd.Start())
			agentKills++
		}
		check()
	}
	must(<-written)
	rows, err := c.Query(ctx, client.Query{
		SQL: "SELECT count(*) FROM app", WaitThrough: "now", Timeout: 2 * time.Minute,
	})
	must(err)
	rows.Close()
	d := check()
	if d.count != lines || d.unbroken != lines {
		t.Fatalf("of %d lines, the server has %+v", lines, d)
	}
	t.Logf("%d lines; %d renames, %d copytruncates; %d kills of the agent, %d of the server; %d snapshots checked",
		lines, w.rotations[false], w.rotations[true], agentKills, serverKills, checks)
}
