package pgwire

import (
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"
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
			if said, _ := io.ReadAll(dial()); !strings.Contains(string(said), "have not finished starting") || time.Since(began) > 0 {
				t.Errorf("one too many got %q after %s", said, time.Since(began))
			}
			if said, _ := io.ReadAll(silent); len(said) > 0 || time.Since(began) != startupTime {
				t.Errorf("a silent one got %q after %s", said, time.Since(began))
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
