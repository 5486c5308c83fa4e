// Package pgwire serves a database over PostgreSQL's protocol, as docs/postgres.md describes.
// It keeps what belongs to a session, and leaves every query and write to package db.
package pgwire

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/internal/db"
)

const (
	maxSessions = 1024
	// maxStarting limits the connections that have not been let in yet.
	// They need no token, and each takes a descriptor.
	maxStarting = 1024
	// drainTime is how long statements get to finish at a shutdown, and a client to take the last of an answer.
	drainTime = 5 * time.Second
)

// Options configure a server. The zero value of each gives its default.
type Options struct {
	// TLS, unless it is nil, is required of every session.
	TLS *tls.Config
	// SnapshotLife is how long a transaction may keep its snapshot.
	SnapshotLife time.Duration
	// KeptBytes limits the prepared statements and portals of all sessions together.
	KeptBytes int64
	Log       *slog.Logger
}

type server struct {
	Options
	db *db.DB
	// stopping is closed when a shutdown begins.
	stopping <-chan struct{}
	// waiting holds a token for each answer that waits for its client.
	waiting chan struct{}
	// starting holds one for each connection that has not been let in yet.
	starting chan struct{}
	// warned has the names of the tokens that were logged as being in the way of SCRAM.
	warned sync.Map
	// kept is what the sessions have of KeptBytes.
	kept atomic.Int64

	mu struct {
		sync.Mutex
		sessions map[uint32]*session
		lastID   uint32
	}
}

// Serve serves until ctx ends. It then lets statements finish for a short while, and cancels the rest.
func Serve(ctx context.Context, listener net.Listener, database *db.DB, options Options) error {
	ctx, stop := context.WithCancel(ctx)
	options.KeptBytes = cmp.Or(options.KeptBytes, defaultKeptBytes)
	s := &server{
		Options: options, db: database, stopping: ctx.Done(), waiting: make(chan struct{}, maxWaiting),
		starting: make(chan struct{}, maxStarting),
	}
	s.mu.sessions = map[uint32]*session{}
	life, end := context.WithCancelCause(context.WithoutCancel(ctx))
	var sessions sync.WaitGroup
	defer func() {
		stop()
		defer time.AfterFunc(drainTime, func() { end(errShutdown) }).Stop()
		sessions.Wait()
		end(nil)
	}()
	context.AfterFunc(ctx, func() { _ = listener.Close() }) // Accept then fails
	for {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			sessions.Go(func() { s.serve(ctx, life, conn) })
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default: // such as too many open files
			s.Log.Warn("a connection could not be accepted", "error", err)
			time.Sleep(100 * time.Millisecond)
		}
	}
}

// serve reads from a connection until serving ends, and closes it when life does.
func (s *server) serve(serving, life context.Context, raw net.Conn) {
	closeRaw := func() { _ = raw.Close() } // nothing is left to say
	defer closeRaw()
	defer context.AfterFunc(life, closeRaw)()
	stopReading := func() {
		if tcp, ok := raw.(*net.TCPConn); ok {
			_ = tcp.CloseRead() // or it is closed a little later
		}
	}
	defer context.AfterFunc(serving, stopReading)()
	defer func() {
		if fault := recover(); fault != nil {
			s.Log.Error("a session failed", "error", fault, "stack", string(debug.Stack()))
		}
	}()
	c := newConn(raw)
	parameters, err := s.greet(life, c)
	if parameters != nil && err == nil {
		revocable, revoke := context.WithCancelCause(life)
		defer revoke(nil)
		defer context.AfterFunc(c.pass.Life, func() {
			revoke(errRevoked)
			time.AfterFunc(drainTime, closeRaw)
			stopReading()
		})()
		if err = s.run(revocable, c, parameters); c.pass.Life.Err() != nil {
			err = errRevoked
		}
	}
	if s.isStopping() {
		err = errShutdown
	}
	if refused, ok := errors.AsType[*pgError](err); ok {
		c.send(refused.response("FATAL"))
		_ = c.flush() // the connection ends either way
	}
}

func (s *server) isStopping() bool {
	select {
	case <-s.stopping:
		return true
	default:
		return false
	}
}

// admit gives a session the key by which it is cancelled.
func (s *server) admit(session *session) (leave func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.mu.sessions) >= maxSessions {
		return nil, errorf(tooManyConnections, "there are %d sessions, which is the limit", maxSessions)
	}
	for session.id == 0 || s.mu.sessions[session.id] != nil {
		s.mu.lastID = (s.mu.lastID + 1) % (1 << 31)
		session.id = s.mu.lastID
	}
	_, _ = rand.Read(session.secret[:]) // never fails
	s.mu.sessions[session.id] = session
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.mu.sessions, session.id)
	}, nil
}

func (s *server) cancel(id uint32, secret []byte) {
	s.mu.Lock()
	session := s.mu.sessions[id]
	s.mu.Unlock()
	if session != nil && subtle.ConstantTimeCompare(secret, session.secret[:]) == 1 {
		session.interrupt()
	}
}
