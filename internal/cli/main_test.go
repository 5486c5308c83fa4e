package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
	"github.com/hitherto-db/hitherto/internal/testutil/enginetest"
	"github.com/hitherto-db/hitherto/internal/testutil/programtest"
)

var hitherto, hithertoAgent programtest.Program

func TestMain(m *testing.M) {
	hitherto, hithertoAgent = programtest.Build("cmd/hitherto"), programtest.Build("cmd/hitherto-agent")
	enginetest.Use()
	dbtest.MostlyWaiting()
	m.Run()
}

// TestCommands runs the scripts in testdata. Besides testscript's own commands they have
//
//	serve DIR          start a server, and point HITHERTO_SERVER at it
//	exits N ARGS...    run hitherto, which must end with this status
func TestCommands(t *testing.T) {
	t.Parallel()
	shared, err := filepath.Abs("../../../shared/data")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("TZ", "America/Chicago")
			env.Setenv("SHARED", shared)
			return nil
		},
		Condition: func(string) (bool, error) { // [shared]
			_, err := os.Stat(shared)
			return err == nil, nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"serve": func(ts *testscript.TestScript, _ bool, args []string) {
				s, err := startServer(t.Context(), ts.MkAbs(args[0]))
				ts.Check(err)
				ts.Defer(s.kill)
				ts.Setenv("HITHERTO_SERVER", s.url)
			},
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				err := ts.Exec("hitherto", args[1:]...)
				exit, ok := errors.AsType[*exec.ExitError](err)
				if !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
					ts.Fatalf("got %v, want exit status %s", err, args[0])
				}
			},
		},
	})
}

// process is a running server, or an agent.
type process struct {
	cmd *exec.Cmd
	url string
}

func startServer(ctx context.Context, dir string) (*process, error) {
	return startServerAt(ctx, dir, "127.0.0.1:0")
}

func startServerAt(ctx context.Context, dir, url string) (*process, error) {
	return startListening(ctx, "serve", "--data", dir, "--http", strings.TrimPrefix(url, "http://"))
}

// startListening runs a command until it has logged its URL.
func startListening(ctx context.Context, args ...string) (*process, error) {
	return startUntil(ctx, `http://\S+`, args...)
}

func startUntil(ctx context.Context, logged string, args ...string) (*process, error) {
	p := &process{cmd: exec.CommandContext(ctx, hitherto.Path(), args...)}
	pipe, err := p.cmd.StderrPipe()
	if err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	log, said := bufio.NewReader(pipe), ""
	for {
		line, err := log.ReadString('\n')
		if said += line; err != nil {
			return nil, fmt.Errorf("the server did not start: %w\n%s", p.cmd.Wait(), said)
		}
		if p.url = regexp.MustCompile(logged).FindString(line); p.url != "" {
			go io.Copy(os.Stderr, log) //nolint:errcheck // it ends with the process
			return p, nil
		}
	}
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // Wait reports only that it was killed
	_ = p.cmd.Wait()
}
