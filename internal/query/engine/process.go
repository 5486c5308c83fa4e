package engine

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query/engine/protocol"
)

// spillPrefix starts the name of each process's own directory.
const spillPrefix = "spill-"

var errClosed = errors.New("the SQL engine is closed")

// process is one life of the engine.
type process struct {
	engine  *Engine
	pid     int
	control *net.UnixConn
	kill    context.CancelCauseFunc
	// ended is closed once it is gone. Its queries then fail with cause.
	ended chan struct{}
	cause error

	mu   sync.Mutex
	idle []*connection
}

// socketPair returns our end of a new one, and the other to be passed on and closed.
func socketPair() (ours *net.UnixConn, theirs *os.File, _ error) {
	syscall.ForkLock.RLock() // so that no process that is being started gets them
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	theirs = os.NewFile(uintptr(fds[1]), "engine")
	if ours, err = protocol.Socket(os.NewFile(uintptr(fds[0]), "engine")); err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return ours, theirs, nil
}

// Program returns the running one, even if an upgrade has put another at its path. Only tests replace it.
var Program = func() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil
	}
	return os.Executable()
}

func (e *Engine) start() (_ *process, err error) {
	var ours []*net.UnixConn
	var theirs []*os.File
	defer func() {
		for _, file := range theirs {
			_ = file.Close() // nothing was written to it
		}
		for i := 0; err != nil && i < len(ours); i++ {
			_ = ours[i].Close()
		}
	}()
	for range []int{protocol.ControlFD, protocol.LoansFD} {
		socket, file, err := socketPair()
		if err != nil {
			return nil, err
		}
		ours, theirs = append(ours, socket), append(theirs, file)
	}
	scratch, err := e.scratch.Open(".")
	if err != nil {
		return nil, err
	}
	theirs = append(theirs, scratch)
	spillDir := spillPrefix + rand.Text()
	setup, _ := json.Marshal(e.config.setup(spillDir)) // of numbers and a string
	path, err := Program()
	if err != nil {
		return nil, err
	}

	life, kill := context.WithCancelCause(context.Background())
	cmd, said := exec.CommandContext(life, path, protocol.Flag), &lastWords{}
	cmd.Args[0], cmd.Stdin, cmd.Stderr, cmd.ExtraFiles = os.Args[0], bytes.NewReader(setup), said, theirs
	// In a group of its own it misses a Ctrl-C, and serves the requests that get to finish.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := startWithSlack(cmd); err != nil {
		kill(err)
		return nil, err
	}
	p := &process{engine: e, pid: cmd.Process.Pid, control: ours[0], kill: kill, ended: make(chan struct{})}
	e.goroutines.Go(func() {
		server := rpc.NewServer()
		_ = server.RegisterName("Loans", &e.loans) // it fails only for a type with no methods
		server.ServeConn(ours[1])
	})
	e.goroutines.Go(func() {
		_ = cmd.Wait() // its state says more
		p.cause = context.Cause(life)
		if p.cause == nil || errors.Is(p.cause, errHungUp) {
			p.cause = e.config.explainEnd(cmd.ProcessState, said.String())
		}
		if !errors.Is(p.cause, errClosed) {
			e.config.Log.Error("the SQL engine has ended; the next query starts another",
				"pid", p.pid, "cause", p.cause, "output", said.String())
		}
		kill(nil)
		close(p.ended)
		p.cleanUp(spillDir)
	})
	return p, nil
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

func (p *process) cleanUp(spillDir string) {
	_ = p.control.Close()                    // its peer is gone
	_ = p.engine.scratch.RemoveAll(spillDir) // or else the next start does
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.idle {
		_ = c.Close()
	}
	p.idle = nil
}

// lastWords keeps the start of what the process writes, which is nothing until it fails.
type lastWords struct{ kept []byte }

func (w *lastWords) Write(text []byte) (int, error) {
	const most = 2 << 10
	w.kept = append(w.kept, text[:min(len(text), most-len(w.kept))]...)
	return len(text), nil
}

func (w *lastWords) String() string { return string(w.kept) }

func (c Config) explainEnd(state *os.ProcessState, said string) error {
	switch state.ExitCode() {
	case protocol.ExitFailed:
		return fmt.Errorf("the SQL engine failed: %s", strings.TrimSpace(said))
	case protocol.ExitAtCap:
		return refusal.Errorf(refusal.OutOfMemory, "the SQL engine reached its cap of %d MiB, through this query or "+
			"another, and was ended; narrow the query, or raise the server's --query-memory", c.capBytes()>>20)
	}
	return fmt.Errorf("the SQL engine ended while the query ran (%s); a query that nests JSON very deeply "+
		"can do that. Nothing stored is lost, and the next query starts the engine again", state)
}

func (c Config) errMemory() error {
	return refusal.Errorf(refusal.OutOfMemory, "the query needs more than the %d MiB that all queries share; "+
		"narrow it, or raise the server's --query-memory", c.MemoryBytes>>20)
}
