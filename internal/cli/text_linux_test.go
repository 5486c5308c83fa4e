package cli

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

func TestNoCommandLetsTextSteerTheTerminal(t *testing.T) {
	// A name cannot hold a control character, but it can turn the writing around.
	const name, escapes, steering = "n\u202e", "\x1b[2J\u009b2J\x7f", "\u202e\x1b\u009b\x7f"
	s := newWatchedServer(t)
	c := &client.Client{Server: s.url}
	s.exec(fmt.Sprintf(`CREATE TABLE "%s" (host TEXT PRIMARY KEY, "%[1]s" TEXT) WITH (source = 'host')`, name))
	s.exec(fmt.Sprintf(`INSERT INTO "%s" VALUES ('%[1]s', '%s')`, name, escapes))
	_, err := c.Upload(t.Context(), client.Upload{Source: name, Stream: "agent", Interval: time.Hour, Problem: escapes})
	s.must(err)
	sql := fmt.Sprintf(`SELECT *, 1 AS "%s" FROM "%s"`, escapes, name)

	commands := [][]string{
		{"goal", "add", name, sql, "--target-latency", "1ns"}, {"view", "add", "v" + name, sql},
		{"query", sql, "--output", "csv"}, {"query", fmt.Sprintf(`SELECT error("%s") FROM "%[1]s"`, name)},
		{"view", "list"}, {"view", "show", "v" + name}, {"pipeline"},
	}
	for _, output := range []string{"table", "json"} {
		for _, args := range [][]string{
			{"query", sql, "--list", "-1"}, {"query", sql, "--wait-through", "2100-01-01T00:00:00Z", "--timeout", "2s"},
			{"explain", sql, "--tolerance", "1"}, {"watch", sql}, {"sources"}, {"status"}, {"goal", "list"},
		} {
			commands = append(commands, append(args, "--output", output))
		}
	}
	for _, args := range append(commands, []string{"goal", "remove", name}, []string{"view", "remove", "v" + name}) {
		window, tty := s.openTerminal()
		cmd := exec.CommandContext(t.Context(), "hitherto", append(args, "--server", s.url)...)
		// On a dumb terminal a watch sends no escapes of its own.
		cmd.Stdout, cmd.Stderr, cmd.Env = tty, tty, append(os.Environ(), "TERM=dumb")
		s.must(cmd.Start())
		s.must(tty.Close())
		var shown strings.Builder
		screen := io.TeeReader(window, &shown)
		if args[0] == "watch" {
			s.must(window.SetReadDeadline(time.Now().Add(time.Minute)))
			(&output{t: t, from: screen}).until(`2J`)
			s.must(cmd.Process.Signal(os.Interrupt))
		}
		_, _ = io.Copy(io.Discard, screen) // a terminal ends in an error
		_ = cmd.Wait()                     // some are meant to fail
		text := shown.String()
		if strings.ContainsAny(text, steering) ||
			!strings.Contains(text, `\u202e`) && !strings.Contains(text, `\u009b`) {
			t.Errorf("%q showed %q", args, text)
		}
	}
}
