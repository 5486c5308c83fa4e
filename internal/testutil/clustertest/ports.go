package clustertest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
)

// FreeRange returns the first of n ports in a row that are free,
// as are those that are higher by each of some offsets up to 10,000.
// All are below the ephemeral range, where no outgoing connection can take a port while its server is down.
func FreeRange(ctx context.Context, n int, offsets ...int) (first int, err error) {
	for range 20 {
		first, err = 12000+rand.IntN(10000), nil
		for _, offset := range append(offsets, 0) {
			for i := range n {
				err = errors.Join(err, tryPort(ctx, first+offset+i))
			}
		}
		if err == nil {
			return first, nil
		}
	}
	return 0, fmt.Errorf("find free ports: %w", err)
}

func tryPort(ctx context.Context, port int) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", loopback(port))
	if err != nil {
		return err
	}
	return listener.Close()
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }
