package pgwire

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
)

func TestConnectionsThatNeverStartAreLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{starting: make(chan struct{}, 1)}
		dial := func() net.Conn {
			near, far := net.Pipe()
			go s.serve(t.Context(), t.Context(), far)
			synctest.Wait()
			return near
		}
		for range 2 { // the room comes back
			began, silent := time.Now(), dial()
			said, _ := io.ReadAll(dial())
			if !strings.Contains(string(said), "have not finished starting") || time.Since(began) > 0 {
				t.Errorf("one too many got %q after %s", said, time.Since(began))
			}
			heard, _ := io.ReadAll(silent)
			if len(heard) > 0 || time.Since(began) != startupTime {
				t.Errorf("a silent one got %q after %s", heard, time.Since(began))
			}
			synctest.Wait()
		}
	})
}

func TestSessionsAreLimited(t *testing.T) {
	var s server
	s.mu.sessions = map[uint32]*session{}
	var leave func()
	for range maxSessions {
		leave, _ = s.admit(&session{}) // a refusal would leave nil to call
	}
	if _, err := s.admit(&session{}); err == nil {
		t.Error("one too many was let in")
	}
	leave()
	if _, err := s.admit(&session{}); err != nil {
		t.Errorf("after one left: %v", err)
	}
}

func TestClientsThatStallAreCutOff(t *testing.T) {
	for name, wait := range map[string]func(*conn) error{
		"inside a message": func(c *conn) error {
			_, size, err := c.header()
			if err == nil {
				_, err = c.body(size)
			}
			return err
		},
		"taking nothing": func(c *conn) error {
			c.send(&pgproto3.EmptyQueryResponse{})
			return c.flush()
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			near, far := net.Pipe()
			defer near.Close()                            //nolint:errcheck // never fails
			go io.WriteString(near, "Q\x00\x00\x00\x10S") //nolint:errcheck // the server's side shows any failure
			began := time.Now()
			err := wait(newConn(far))
			if !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(began) != patience {
				t.Errorf("%s: got %v after %s", name, err, time.Since(began))
			}
		})
	}
}
