// Package porttest gives out TCP ports on loopback that stay free while their server is yet to start, or is down.
//
// They are below the ephemeral range, so the system gives them to nobody. Against other users of this package,
// a process holds the UDP port of the same number until it ends.
package porttest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"
)

// Address returns that of one port.
func Address(t testing.TB) string {
	t.Helper()
	port, err := Reserve(1)
	if err != nil {
		t.Fatal(err)
	}
	return Loopback(port)
}

// Loopback returns a port's address.
func Loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }

// Reserve returns the first of n ports in a row. With them come those that are higher by some offsets up to 10,000.
func Reserve(n int, offsets ...int) (first int, err error) {
	for range 20 {
		first, err = 12000+rand.IntN(10000), nil
		for _, offset := range append(offsets, 0) {
			for i := 0; i < n && err == nil; i++ {
				err = reserve(first + offset + i)
			}
		}
		if err == nil {
			return first, nil
		}
	}
	return 0, fmt.Errorf("find free ports: %w", err)
}

func reserve(port int) error {
	if _, err := bind(syscall.SOCK_DGRAM, port); err != nil {
		return err
	}
	// The trial does not listen: a child that is being started has a copy of each socket, and would keep the port.
	trial, err := bind(syscall.SOCK_STREAM, port)
	if err != nil {
		return err
	}
	return syscall.Close(trial)
}

func bind(kind, port int) (socket int, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if socket, err = syscall.Socket(syscall.AF_INET, kind, 0); err != nil {
		return 0, err
	}
	if syscall.CloseOnExec(socket); kind == syscall.SOCK_STREAM {
		err = syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	}
	if err == nil {
		err = syscall.Bind(socket, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}})
	}
	if err != nil {
		return 0, errors.Join(fmt.Errorf("port %d: %w", port, err), syscall.Close(socket))
	}
	return socket, nil
}
