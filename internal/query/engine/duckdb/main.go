// Package duckdb is the program of the engine's process, and the only package that calls DuckDB.
//
// It uses DuckDB's C bindings and not its database/sql driver, which computes a
// whole answer before it returns the first row.
package duckdb

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/rpc"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"

	capi "github.com/duckdb/duckdb-go-bindings"

	"github.com/hitherto-db/hitherto/internal/base/ballast"
	"github.com/hitherto-db/hitherto/internal/query/engine/protocol"
	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
)

// garbageBytes may gather. Functions in Go make much garbage and keep little, and each collection stops them all.
const garbageBytes = 48 << 20

const spareProcessors = 4

// server takes the calls for what it has lent.
var server *rpc.Client

// Main returns at once, unless the process was started as an engine. Then it serves, and exits.
// Every program that opens an engine calls it first.
// An init function could not, since DuckDB's threads cannot call Go until all of those have returned.
func Main() {
	if len(os.Args) != 2 || os.Args[1] != protocol.Flag {
		return
	}
	if err := run(); !errors.Is(err, io.EOF) {
		fmt.Fprintln(os.Stderr, err)
	}
	// Unlike os.Exit, this runs no hook that might wait.
	syscall.Exit(protocol.ExitFailed)
}

func run() error {
	// A supervisor signals all of a service's processes, and the server still needs this one while it drains.
	signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	introduce()
	// A call to DuckDB holds one of Go's processors until the monitor thread, which is slow here, takes it back.
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + spareProcessors)
	control, err := protocol.Socket(os.NewFile(protocol.ControlFD, "control"))
	if err != nil {
		return fmt.Errorf("only a server can start it: %w", err)
	}
	loans, err := protocol.Socket(os.NewFile(protocol.LoansFD, "loans"))
	if err != nil {
		return err
	}
	server = rpc.NewClient(loans)
	var setup protocol.Setup
	if err := json.NewDecoder(os.Stdin).Decode(&setup); err != nil {
		return err
	}
	d, err := open(setup)
	if err != nil {
		return err
	}
	defer runtime.KeepAlive(ballast.New(garbageBytes))
	d.checkMemory()
	go d.watchMemory()
	for err == nil {
		err = d.accept(control)
	}
	return err
}

type database struct {
	protocol.Setup
	handle capi.Database
	// own is for what no request asks.
	own *connection
	// busy is shared by the requests that are being served, each of which has woken the watch on memory.
	busy  sync.RWMutex
	woken chan struct{}
}

func open(setup protocol.Setup) (_ *database, err error) {
	d := &database{Setup: setup, woken: make(chan struct{}, 1)}
	var atStart capi.Config
	capi.CreateConfig(&atStart)
	defer capi.DestroyConfig(&atStart)
	// One query that trips an internal error must not take down all later ones.
	capi.SetConfig(atStart, "disable_database_invalidation", "true")
	capi.SetConfig(atStart, "threads", "1") // until the setup says how many
	var problem string
	if capi.OpenExt("", &d.handle, atStart, &problem) == capi.StateError {
		return nil, errors.New(problem)
	}
	if d.own, err = d.connect(); err != nil {
		return nil, err
	}
	return d, errors.Join(d.own.defineMaskFunction(), d.own.defineMatches(), d.own.defineRowsFunction(),
		d.own.defineSketches(), d.own.defineFunctions(pgfunc.Functions), d.own.exec(setup.SQL))
}

// accept serves the next socket that the server passes.
func (d *database) accept(control *net.UnixConn) error {
	passed := make([]byte, syscall.CmsgSpace(4))
	_, n, _, _, err := control.ReadMsgUnix(make([]byte, 1), passed)
	if err != nil {
		return err
	}
	messages, err := syscall.ParseSocketControlMessage(passed[:n])
	if err != nil || len(messages) != 1 {
		return errors.Join(errors.New("no socket came; too many files may be open"), err)
	}
	fds, err := syscall.ParseUnixRights(&messages[0])
	if err != nil {
		return err
	}
	socket, err := protocol.Socket(os.NewFile(uintptr(fds[0]), "connection"))
	if err != nil {
		return err
	}
	c, err := d.connect()
	if err == nil {
		c.Conn = protocol.NewConn(socket)
		go d.serve(c)
	}
	return err
}
