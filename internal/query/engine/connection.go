package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/query/engine/protocol"
)

const (
	maxIdle = 8
	// An idle connection keeps so many views and numbers of loans for the next query.
	maxViews, maxLoans = 32, 128
	// dyingTime is how long a process that has hung up may take to end by itself, and so to tell why.
	dyingTime = time.Second
)

var errHungUp = errors.New("the SQL engine has hung up")

// connection is one of DuckDB's, and what it is known to have. Sessions that follow one another mostly need the same.
type connection struct {
	*protocol.Conn
	process *process
	number  int64
	// views maps the folded name of each temporary view to its SQL.
	views map[string]string
	// loans has the numbers under which its sessions have lent rowsets.
	loans map[loanKey]int64
	masks []bitset.Set
	zone  *Zone
	// audience is that of all its sessions, or "" if any had none.
	audience string
	// changes counts the statements that may have changed what a query means. DuckDB itself overlooks a new view.
	changes int
	// owed counts the replies to statements that nobody has waited for.
	owed int
	// spoiled is set if nobody knows what state it is in.
	spoiled bool
}

// connect prefers an idle connection, and one that is in the zone already. A new one has yet to read its number.
// A session with an audience gets none that has served another.
func (p *process) connect(zone *Zone, audience string) (_ *connection, isNew bool, _ error) {
	p.mu.Lock()
	for i, c := range slices.Backward(p.idle) {
		if c.audience == audience && c.zone.String() == zone.String() || i == 0 && audience == "" {
			p.idle, c.audience = slices.Delete(p.idle, i, i+1), audience
			p.mu.Unlock()
			return c, false, nil
		}
	}
	p.mu.Unlock()
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, false, fmt.Errorf("connect to the SQL engine: %w", err)
	}
	defer theirs.Close() //nolint:errcheck // it has only been passed on
	if _, _, err := p.control.WriteMsgUnix([]byte{0}, syscall.UnixRights(int(theirs.Fd())), nil); err != nil {
		return nil, false, errors.Join(p.lost(), ours.Close())
	}
	c := &connection{Conn: protocol.NewConn(ours), process: p, views: map[string]string{}, loans: map[loanKey]int64{}}
	c.audience = audience
	return c, true, nil
}

// lost is called when a socket has failed. It returns once the next query would start another process.
func (p *process) lost() error {
	select {
	case <-p.ended:
	case <-time.After(dyingTime):
		p.kill(errHungUp)
		<-p.ended
	}
	return p.cause
}

// abandon ends what is waiting for the connection, and has the engine interrupt its work.
func (c *connection) abandon() {
	_ = errors.Join(c.SetDeadline(time.Now()), c.CloseWrite()) // they fail only if it has ended already
}

// release keeps the connection for another session, if it is fit for one.
func (c *connection) release() {
	if len(c.loans) > maxLoans {
		clear(c.loans)
	}
	p := c.process
	p.mu.Lock()
	defer p.mu.Unlock()
	if !c.spoiled && len(p.idle) < maxIdle && len(c.views) <= maxViews && !p.hasEnded() {
		p.idle = append(p.idle, c)
	} else {
		p.engine.goroutines.Go(c.hangUp)
	}
}

// hangUp waits for the engine to do so too. Some of its work heeds no interrupt, and only ends with the process.
func (c *connection) hangUp() {
	within := c.process.engine.config.StopWithin
	_ = errors.Join(c.CloseWrite(), c.SetDeadline(time.Now().Add(within))) // then so would the read
	if _, err := io.Copy(io.Discard, c); errors.Is(err, os.ErrDeadlineExceeded) {
		c.process.kill(fmt.Errorf("the SQL engine was ended, since another query would not stop within %v; "+
			"send this one again", within))
	}
	_ = c.Close()
}

// fail explains an error of the socket, which is of no more use.
func (c *connection) fail(ctx context.Context) error {
	if c.spoiled = true; ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return c.process.lost()
}
