// Package syslog takes syslog over TCP or TLS into the table syslog.
//
// The protocol has no acknowledgement, so nothing that is read is dropped: while it cannot be stored, reading stops.
package syslog

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/ingest/logs"
)

const (
	maxConnections = 10_000
	handshakeTime  = 10 * time.Second
	// At a shutdown, senders have drainTime to finish, and what they sent has as long again to be stored.
	drainTime = 10 * time.Second
)

// Options say who may send. Syslog has no place for a token. So a sender needs a certificate if TLS has ClientCAs,
// and an address in From if that is set. With neither, it must be local to a server that has no tokens.
type Options struct {
	// TLS is nil for none.
	TLS  *tls.Config
	From []netip.Prefix
	Log  *slog.Logger
}

// Guarded reports whether senders are told from strangers.
func (o Options) Guarded() bool { return o.From != nil || o.TLS != nil && o.TLS.ClientCAs != nil }

// ErrUnguarded is for Options that are not Guarded, where that is needed.
var ErrUnguarded = errors.New("syslog cannot carry a token, so say who may send it: " +
	"with --syslog-ca by their certificates, or with --syslog-from by their addresses")

type server struct {
	Options
	db    *db.DB
	queue *queue
}

// Serve returns once ctx has ended, and what was received is stored.
func Serve(ctx context.Context, listener net.Listener, database *db.DB, options Options) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	serving, windDown := context.WithCancel(life)
	defer windDown()
	context.AfterFunc(ctx, func() {
		_ = bell.Sleep(life, linger) // for those who have connected and sent, but are not accepted yet
		windDown()
		_ = listener.Close() // Accept then fails
		_ = bell.Sleep(life, 2*drainTime)
		end()
	})
	if options.TLS != nil {
		// A sender that closes with a ticket unread resets the connection, and may lose what it sent last.
		options.TLS = options.TLS.Clone()
		options.TLS.SessionTicketsDisabled = true
	}
	s := &server{options, database, newQueue()}
	stored := make(chan error)
	go func() { stored <- s.queue.store(life, database, options.Log) }()
	err := s.accept(serving, life, listener, stop)
	close(s.queue.messages)
	return errors.Join(err, <-stored)
}

// accept returns once all its connections have ended. It calls stop if the listener fails.
func (s *server) accept(ctx, life context.Context, listener net.Listener, stop func()) error {
	var connections sync.WaitGroup
	defer connections.Wait()
	defer stop()
	for places := semaphore.NewWeighted(maxConnections); places.Acquire(ctx, 1) == nil; {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			connections.Go(func() {
				defer places.Release(1)
				err := s.serve(ctx, life, conn)
				if err != nil && !errors.Is(err, io.EOF) { // as from a check of the port
					s.Log.Warn("a sender of syslog was turned away", "from", conn.RemoteAddr().String(), "error", err)
				}
			})
			continue
		case ctx.Err() != nil:
		case errors.Is(err, net.ErrClosed):
			return err
		default: // such as too many open files
			s.Log.Warn("a connection could not be accepted", "error", err)
			time.Sleep(100 * time.Millisecond)
		}
		places.Release(1)
	}
	return nil
}

// admit returns a context that ends when a sender must be cut off.
func (s *server) admit(ctx context.Context, peer netip.Addr) (context.Context, error) {
	if s.From != nil && !slices.ContainsFunc(s.From, func(p netip.Prefix) bool { return p.Contains(peer) }) {
		return nil, errors.New("its address is not in --syslog-from")
	}
	if s.Guarded() {
		return context.Background(), nil
	}
	pass, err := s.db.Admit(ctx, "", peer.IsLoopback())
	if err != nil {
		return nil, ErrUnguarded
	}
	return pass.Life, nil
}

func (s *server) serve(serving, life context.Context, raw net.Conn) error {
	hangUp := func() { _ = raw.Close() } // nothing is ever said
	defer hangUp()
	defer context.AfterFunc(life, hangUp)()
	address, _ := netip.ParseAddrPort(raw.RemoteAddr().String()) // any other is in no network
	peer := address.Addr().Unmap().WithZone("")
	admitted, err := s.admit(serving, peer)
	if err != nil {
		return err
	}
	defer context.AfterFunc(admitted, hangUp)()
	link := &link{Conn: raw}
	defer context.AfterFunc(serving, link.windDown)()
	var conn net.Conn = link
	if s.TLS != nil {
		secure := tls.Server(link, s.TLS)
		ctx, cancel := context.WithTimeout(life, handshakeTime)
		defer cancel()
		if err := secure.HandshakeContext(ctx); err != nil {
			return err
		}
		conn = secure
	}
	return s.read(serving, life, bufio.NewReader(conn), peer.String())
}

// Any web page can have a browser post to a local port.
var httpRequest = regexp.MustCompile(`^[A-Z]+ /`)

func (s *server) read(serving, life context.Context, r *bufio.Reader, peer string) error {
	if start, _ := r.Peek(2); bytes.Equal(start, []byte{22, 3}) {
		return errors.New("it speaks TLS, and the server has no --tls-cert")
	}
	for first := true; ; first = false {
		frame, err := logs.ReadFrame(r)
		switch {
		case errors.Is(err, errStillSending):
			return err
		case err != nil:
			return nil //nolint:nilerr // to hang up is how a sender ends, and it does so in many ways
		case first && httpRequest.Match(frame.Text):
			return errors.New("it speaks HTTP")
		case frame.Unended && serving.Err() != nil:
			frame.Problem = logs.ErrCutFrame
		}
		if len(bytes.TrimSpace(frame.Text)) > 0 {
			if err := s.queue.add(life, message{frame, peer, s.db.Now()}); err != nil {
				return err
			}
		}
	}
}
