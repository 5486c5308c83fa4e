package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
)

// A server that has kept a request for probeAfter is asked whether it is alive, and has probePatience to say so.
// A limit on the request itself would cut off long queries.
const (
	probeAfter    = 2 * time.Second
	probePatience = 3 * time.Second
)

// SplitServers returns the BaseURL of each address in a list that has commas between them.
func SplitServers(list string) []string {
	servers := strings.Split(list, ",")
	for i, address := range servers {
		servers[i] = BaseURL(strings.TrimSpace(address))
	}
	return servers
}

// CheckServers is CheckURL for such a list.
func CheckServers(list string) error {
	for _, server := range SplitServers(list) {
		if err := CheckURL(server); err != nil {
			return err
		}
	}
	return nil
}

// Failover stays with one of a cluster's servers until that fails. Its zero value
// starts at a random one, so that clients with the same list spread over it.
type Failover struct {
	// place is 0 until the first request.
	place atomic.Int64
}

// Attempt is a request that any server can take.
type Attempt struct {
	// Open makes it of one.
	Open func(ctx context.Context, server string) (io.ReadCloser, error)
	// Away reports whether an error of Open is the server's, so that another might do better.
	Away func(error) bool
	// Repeatable reports whether it may be made again when a server may have carried it out.
	Repeatable func() bool
}

// Open tries each server at most once, and returns the first answer or the last error.
func (f *Failover) Open(
	ctx context.Context, web *http.Client, servers []string, a Attempt,
) (body io.ReadCloser, err error) {
	if len(servers) == 1 {
		return a.Open(ctx, servers[0])
	}
	f.place.CompareAndSwap(0, 1+rand.Int64N(int64(len(servers))))
	first := f.place.Load()
	for place := first; place < first+int64(len(servers)); place++ {
		body, err = openWhileAlive(ctx, web, servers[place%int64(len(servers))], a)
		if err == nil || !a.Away(err) || errors.Is(ctx.Err(), context.Canceled) {
			break
		}
		// Requests that fail together move it only once.
		f.place.CompareAndSwap(place, place+1)
		if ctx.Err() != nil || !unsent(err) && !a.Repeatable() {
			break
		}
	}
	return body, err
}

func unsent(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Op == "dial"
}

// openWhileAlive gives up on a server that is frozen, or whose machine is gone, since neither closes its connections.
func openWhileAlive(ctx context.Context, web *http.Client, server string, a Attempt) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	waiting, answered := context.WithCancel(ctx)
	defer answered()
	probing := time.AfterFunc(probeAfter, func() {
		for alive(waiting, web, server) {
			_ = bell.Sleep(waiting, probeAfter) // the next probe then fails
		}
		if waiting.Err() == nil {
			cancel(fmt.Errorf("%s has stopped answering", server))
		}
	})
	defer probing.Stop()
	body, err := a.Open(ctx, server)
	if err != nil {
		cancel(nil)
		return nil, err
	}
	return cancelling{body, cancel}, nil
}

func alive(ctx context.Context, web *http.Client, server string) bool {
	ctx, cancel := context.WithTimeout(ctx, probePatience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server+"/healthz", nil)
	if err != nil {
		return false
	}
	response, err := web.Do(request)
	if err != nil {
		// One that is shutting down takes no new connection, but finishes its requests.
		return ctx.Err() == nil && !errors.Is(err, syscall.EHOSTUNREACH) && !errors.Is(err, syscall.ENETUNREACH)
	}
	return response.Body.Close() == nil
}

type cancelling struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (c cancelling) Close() error {
	defer c.cancel(nil)
	return c.ReadCloser.Close()
}
