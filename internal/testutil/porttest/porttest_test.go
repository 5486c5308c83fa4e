package porttest

import (
	"errors"
	"net"
	"syscall"
	"testing"
)

func TestPortIsGivenOutOnce(t *testing.T) {
	first, err := Reserve(2, 10000)
	if err != nil {
		t.Fatal(err)
	}
	for _, port := range []int{first, first + 1, first + 10000, first + 10001} {
		if err := reserve(port); !errors.Is(err, syscall.EADDRINUSE) {
			t.Errorf("reserving port %d again gave %v", port, err)
		}
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", Loopback(port))
		if err == nil {
			err = listener.Close()
		}
		if err != nil {
			t.Error(err)
		}
	}
}
