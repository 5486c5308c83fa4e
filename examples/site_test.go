// Package examples_test runs the examples' own files and commands, with the real programs.
package examples_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/testutil/programtest"
)

var hitherto, hithertoAgent programtest.Program

func TestMain(m *testing.M) {
	hitherto, hithertoAgent = programtest.Build("cmd/hitherto"), programtest.Build("cmd/hitherto-agent")
	m.Run()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually fails the test if a condition does not come true.
func eventually(t *testing.T, condition func() error) {
	t.Helper()
	err := condition()
	for deadline := time.Now().Add(20 * time.Second); err != nil && time.Now().Before(deadline); err = condition() {
		time.Sleep(50 * time.Millisecond)
	}
	check(t, err)
}

// site is a server, and the machines that report to it.
type site struct {
	t *testing.T
	// machines has a directory for each machine, which stands for its root.
	machines string
	server   string
}

func newSite(t *testing.T) *site {
	t.Parallel()
	machines, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	serve := exec.CommandContext(t.Context(), hitherto.Path(), "serve", "--data", t.TempDir(), "--http", "127.0.0.1:0")
	log, err := serve.StderrPipe()
	check(t, err)
	start(t, serve)
	var said string
	for lines := bufio.NewScanner(log); lines.Scan(); said += lines.Text() + "\n" {
		if url := regexp.MustCompile(`http://\S+`).FindString(lines.Text()); url != "" {
			return &site{t, machines, url}
		}
	}
	t.Fatalf("the server did not start:\n%s", said)
	return nil
}

// start runs a command, which must have the test's context, until the test ends.
func start(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // it reports only that it was killed
}

// command returns a command that finds the site's server.
func (s *site) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), program, args...)
	cmd.Env = append(os.Environ(), "HITHERTO_SERVER="+s.server, "no_proxy=127.0.0.1")
	return cmd
}

// run returns all that a command prints. It must succeed.
func (s *site) run(cmd *exec.Cmd) string {
	s.t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

// answers returns an error unless a query's rows, as CSV, are those wanted.
func (s *site) answers(sql, want string) error {
	out, err := s.command(hitherto.Path(), "query", "--output", "csv", sql).Output()
	_, got, _ := strings.Cut(strings.TrimSpace(string(out)), "\n")
	if err == nil && got != want {
		return fmt.Errorf("%s: got %q, want %q", sql, got, want)
	}
	return err
}

type machine struct {
	*site
	name string
	// interval is so long by default that no slow test makes a machine look behind.
	interval string
}

func (s *site) machine(name string) *machine { return &machine{s, name, "1h"} }

func (m *machine) path(absolute string) string { return filepath.Join(m.machines, m.name, absolute) }

// write replaces a file, and returns its real path.
func (m *machine) write(path, text string) string {
	m.t.Helper()
	path = m.path(path)
	check(m.t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(m.t, os.WriteFile(path, []byte(text), 0o700))
	return path
}

var systemPath = regexp.MustCompile(`/(home|srv|var)/`)

// install copies a file to the machine, with its paths moved below the machine's root.
// Each pair is another replacement.
func (m *machine) install(file string, pairs ...string) string {
	m.t.Helper()
	raw, err := os.ReadFile(file)
	check(m.t, err)
	text := systemPath.ReplaceAllStringFunc(string(raw), func(dir string) string { return m.path(dir) + "/" })
	for pair := range slices.Chunk(pairs, 2) {
		// If an address were missed, the test would use it.
		if !strings.Contains(text, pair[0]) {
			m.t.Fatalf("%s lacks %s", file, pair[0])
		}
		text = strings.ReplaceAll(text, pair[0], pair[1])
	}
	return m.write("/etc/"+filepath.Base(file), text)
}

// report has the machine's agent send what there is. Its commands find those in the machine's /bin first.
func (m *machine) report(config string) {
	m.t.Helper()
	cmd := m.command(hithertoAgent.Path(), "--config", m.install(config), "--once",
		"--server", m.server, "--source", m.name, "--state", m.path("/state"), "--interval", m.interval)
	cmd.Env = append(cmd.Env, "PATH="+m.path("/bin")+":"+os.Getenv("PATH"))
	if log := m.run(cmd); !strings.Contains(log, "rejected=0") {
		m.t.Fatalf("%s did not send everything:\n%s", m.name, log)
	}
}
