package cli

import (
	"context"
	"io"
	"os"
	"os/exec"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/testutil/porttest"
)

// output is what a running command prints, to be read by and by.
type output struct {
	t      *testing.T
	from   io.Reader
	unread []byte
}

// until reads through the first match of a pattern, and returns what came before it.
func (o *output) until(pattern string) string {
	o.t.Helper()
	re, buf := regexp.MustCompile(pattern), make([]byte, 4096)
	for {
		if at := re.FindIndex(o.unread); at != nil {
			before := string(o.unread[:at[0]])
			o.unread = o.unread[at[1]:]
			return before
		}
		n, err := o.from.Read(buf)
		o.unread = append(o.unread, buf[:n]...)
		if err != nil && n == 0 {
			o.t.Fatalf("%v before %q, after %q", err, pattern, o.unread)
		}
	}
}

// next is until, for a pattern that nothing may come before.
func (o *output) next(pattern string) {
	o.t.Helper()
	if before := o.until(pattern); before != "" {
		o.t.Fatalf("got %q before %q", before, pattern)
	}
}

// watchedServer has a table of prices.
type watchedServer struct {
	*process
	t   *testing.T
	dir string
}

func newWatchedServer(t *testing.T) *watchedServer {
	t.Parallel()
	s := &watchedServer{process: &process{url: porttest.Address(t)}, t: t, dir: t.TempDir()}
	s.start()
	s.exec("CREATE TABLE prices (symbol TEXT PRIMARY KEY, price BIGINT)")
	s.exec("INSERT INTO prices VALUES ('a', 100)")
	return s
}

func (s *watchedServer) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *watchedServer) start() {
	p, err := startServerAt(s.t.Context(), s.dir, s.url)
	s.must(err)
	s.process = p
	s.t.Cleanup(p.kill)
}

func (s *watchedServer) exec(sql string) {
	s.t.Helper()
	_, err := (&client.Client{Server: s.url}).Exec(s.t.Context(), sql)
	s.must(err)
}

// watch returns a command that is killed in the end, so that a test which waits in vain fails.
func (s *watchedServer) watch(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	s.t.Cleanup(cancel)
	return exec.CommandContext(ctx, "hitherto", append([]string{"watch", "--server", s.url}, args...)...)
}

func (s *watchedServer) pipe(cmd *exec.Cmd) (stdout, stderr *output) {
	out, err := cmd.StdoutPipe()
	s.must(err)
	errs, err := cmd.StderrPipe()
	s.must(err)
	s.must(cmd.Start())
	return &output{t: s.t, from: out}, &output{t: s.t, from: errs}
}

// end signals a watch, which must exit with 0 and print no more rows.
func (s *watchedServer) end(cmd *exec.Cmd, signal os.Signal, stdout *output) {
	s.t.Helper()
	s.must(cmd.Process.Signal(signal))
	rest, err := io.ReadAll(stdout.from)
	s.must(err)
	if rest = append(stdout.unread, rest...); len(rest) > 0 {
		s.t.Errorf("it also printed %q", rest)
	}
	s.must(cmd.Wait())
}

func TestPipedWatchPrintsEachValueOnce(t *testing.T) {
	s := newWatchedServer(t)
	cmd := s.watch("SELECT sum(price) AS total FROM prices", "--tolerance", "10")
	stdout, stderr := s.pipe(cmd)
	stdout.next(` total\n +100\n`)
	stderr.next(`1 row, pushed at [\d:]+, kept within 10\.\nFinal: no source could change this answer\.\n`)

	s.exec("INSERT INTO prices VALUES ('a', 105)")
	s.exec("INSERT INTO prices VALUES ('a', 120)")
	stdout.next(` total\n +120\n`)

	s.kill()
	stderr.until(`DEGRADED since [\d:]+, so the last answer may be out of date: lost the server`)
	s.start()
	stdout.next(` total\n +120\n`)
	stderr.until(`kept within 10\.\n`)
	s.end(cmd, os.Interrupt, stdout)
}

func TestNoChangeWaitsUnderAToleranceOfZero(t *testing.T) {
	s := newWatchedServer(t)
	cmd := s.watch("SELECT sum(price) AS total FROM prices", "--tolerance", "0", "--max-delay", "1h")
	stdout, _ := s.pipe(cmd)
	stdout.next(` total\n +100\n`)
	s.exec("INSERT INTO prices VALUES ('a', 101)")
	stdout.next(` total\n +101\n`)
	s.end(cmd, os.Interrupt, stdout)
}

func TestWatchPrintsLinesOfJSON(t *testing.T) {
	s := newWatchedServer(t)
	cmd := s.watch("SELECT '<' || chr(155) AS text, price FROM prices", "--tolerance", "1%", "--output", "json")
	stdout, stderr := s.pipe(cmd)
	const columns = `\{"columns":\[\{"name":"text","type":"TEXT"\},\{"name":"price","type":"BIGINT"\}\],`
	stdout.next(columns + `"rows":\[\["<\\u009b",100\]\],"bound":1,"seq":\d+,"report":\{.*\}\}\n`)
	s.exec("INSERT INTO prices VALUES ('a', 200)")
	stdout.next(columns + `"rows":\[\["<\\u009b",200\]\],"bound":2,.*\n`)
	s.kill()
	stderr.next(`DEGRADED`)
	s.end(cmd, syscall.SIGTERM, stdout)
}
