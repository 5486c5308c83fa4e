package agentcmd

import (
	"errors"
	"net/http/httptest"
	"os/exec"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestMain puts this binary on the PATH as hitherto-agent.
func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"hitherto-agent": Main}) }

// TestCommand runs the scripts in testdata, which need no server: theirs is an address on which nothing listens.
// They also have
//
//	exits N ARGS...    run hitherto-agent, which must end with this status
func TestCommand(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			closed := httptest.NewServer(nil)
			closed.Close()
			env.Setenv("HITHERTO_SERVER", closed.URL)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				err := ts.Exec("hitherto-agent", args[1:]...)
				exit, ok := errors.AsType[*exec.ExitError](err)
				if !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
					ts.Fatalf("got %v, want exit status %s", err, args[0])
				}
			},
		},
	})
}
