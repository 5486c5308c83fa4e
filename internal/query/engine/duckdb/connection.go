package duckdb

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	capi "github.com/duckdb/duckdb-go-bindings"

	"github.com/hitherto-db/hitherto/internal/query/engine/protocol"
)

// connection serves one of the server's sockets.
type connection struct {
	*protocol.Conn
	handle capi.Connection
	number int64
	// slots is past the last that has a mask.
	slots int64
	// kept has the statements of the requests that were Kept, by those names.
	kept map[string]capi.PreparedStatement
}

// numbers has those in use. They are used again, since a mask has few bits for one.
var numbers sync.Map

func (d *database) connect() (*connection, error) {
	c := &connection{kept: map[string]capi.PreparedStatement{}}
	if capi.Connect(d.handle, &c.handle) == capi.StateError {
		return nil, errors.New("cannot connect to DuckDB")
	}
	for ; ; c.number++ {
		if _, taken := numbers.LoadOrStore(c.number, nil); !taken {
			return c, nil
		}
	}
}

// close hangs up last, which tells the server that all work has stopped.
func (c *connection) close() {
	c.dropKept()
	capi.Disconnect(&c.handle)
	c.dropMasks()
	numbers.Delete(c.number)
	_ = c.Close() // the server has hung up already
}

// maxKept is how many statements a connection keeps before it starts again.
const maxKept = 64

func (c *connection) dropKept() {
	for _, statement := range c.kept {
		capi.DestroyPrepare(&statement)
	}
	clear(c.kept)
}

// job is a request, and a context that ends if the server wants no more of it.
type job struct {
	*protocol.Request
	ctx context.Context
}

// receive goes on reading while a request is served, since only so is a Stop or a hang-up seen.
func (c *connection) receive(jobs chan<- job) {
	defer close(jobs)
	stop := func() {}
	for {
		request, err := c.Request()
		if err != nil || request.Op == protocol.Stop {
			stop()
		} else {
			ctx, cancel := context.WithCancel(context.Background())
			stop = cancel
			jobs <- job{request, ctx}
		}
		if err != nil {
			return
		}
	}
}

func (d *database) serve(c *connection) {
	defer c.close()
	jobs := make(chan job)
	go c.receive(jobs)
	_ = c.Answer(&protocol.Reply{Number: c.number}, nil) // if the server has hung up, receive sees that
	for j := range jobs {
		done := d.work()
		var r result
		_ = c.Answer(c.do(j, &r), nil)
		r.close() // only now, so that nobody waits for it
		done()
	}
}

// maxMessage is in characters. A message can quote a value of any size.
const maxMessage = 16 << 10

// do returns the last reply.
func (c *connection) do(j job, r *result) *protocol.Reply {
	defer c.interruptAtEnd(j.ctx)()
	c.setMasks(j.Masks)
	reply := &protocol.Reply{}
	var err error
	switch j.Op {
	case protocol.Exec:
		err = c.exec(j.SQL)
	case protocol.Prepare:
		err = r.prepare(c, j.SQL, "")
		reply.Columns, reply.Params, reply.ParamTypes = r.columns, r.params, r.paramTypes()
	default:
		err = c.query(j.ctx, r, j.Request, reply)
	}
	if reply.Last = true; err != nil {
		r.close() // it may have all the memory
		reply.Failure = fmt.Sprintf("%.*s", maxMessage, err)
	}
	return reply
}

// interruptAtEnd interrupts the connection from the end of ctx until stop is called.
func (c *connection) interruptAtEnd(ctx context.Context) (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	disarm := context.AfterFunc(ctx, func() {
		defer close(stopped)
		// An interrupt that comes just before a statement starts is forgotten.
		for {
			capi.Interrupt(c.handle)
			select {
			case <-stopping:
				return
			case <-time.After(10 * time.Millisecond):
			}
		}
	})
	return func() {
		if !disarm() {
			close(stopping)
			<-stopped
		}
	}
}

func (c *connection) exec(sql string) error {
	var result capi.Result
	defer capi.DestroyResult(&result)
	if capi.Query(c.handle, sql, &result) == capi.StateError {
		// This SQL is ours, and is of no use to the reader.
		message, _, _ := strings.Cut(capi.ResultError(&result), "\n\nLINE ")
		return errors.New(message)
	}
	return nil
}
