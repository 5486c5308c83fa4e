package clustertest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hitherto-db/hitherto/internal/testutil/porttest"
)

// FlakyS3 has a share of the calls fail that a test's later clients make, and counts those. Some are refused, and
// others are carried out, but lose their answer or the end of it.
func (b *Backends) FlakyS3(t *testing.T, share float64, seed uint64) (failed *atomic.Int64) {
	failed = new(atomic.Int64)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: b.s3.address})
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	var drawing sync.Mutex
	chance := rand.New(rand.NewPCG(seed, 0))
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		drawing.Lock()
		sound, kind := chance.Float64() >= share, chance.IntN(4)
		drawing.Unlock()
		if sound {
			proxy.ServeHTTP(w, r)
			return
		}
		failed.Add(1)
		if kind < 2 {
			w.WriteHeader([]int{http.StatusServiceUnavailable, http.StatusInternalServerError}[kind])
			_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", []string{"SlowDown", "InternalError"}[kind])
			return
		}
		answer := httptest.NewRecorder()
		proxy.ServeHTTP(answer, r)
		if kind == 3 && answer.Body.Len() > 0 {
			maps.Copy(w.Header(), answer.Header())
			w.WriteHeader(answer.Code)
			_, _ = io.CopyN(w, answer.Body, int64(answer.Body.Len()/2))
			_ = http.NewResponseController(w).Flush()
		}
		panic(http.ErrAbortHandler)
	}))
	t.Cleanup(front.Close)
	t.Setenv("AWS_ENDPOINT_URL", front.URL)
	t.Setenv("AWS_ENDPOINT_URL_S3", front.URL)
	return failed
}

// Standby is a second PostgreSQL, for which each commit of the first waits.
type Standby struct {
	*postgres
	of *Backends
}

// AddStandby starts one, which lasts as long as the test.
func (b *Backends) AddStandby(ctx context.Context, t *testing.T) (*Standby, error) {
	port, err := porttest.Reserve(1)
	if err != nil {
		return nil, err
	}
	p, err := newPostgres(filepath.Join(b.dir, "standby"), port, "--cluster_name=standby")
	if err != nil {
		return nil, err
	}
	copying := p.program("pg_basebackup", "--write-recovery-conf", "--checkpoint=fast", "--no-sync",
		"--dbname="+b.postgres.url("postgres"))
	if out, err := copying.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("pg_basebackup: %w\n%s", err, out)
	}
	p.serves = func(ctx context.Context) error {
		return errors.Join(p.exec(ctx, "SELECT"),
			b.postgres.exec(ctx, "SELECT 1 / count(*) FROM pg_stat_replication WHERE sync_state = 'sync'"))
	}
	t.Cleanup(func() { _ = p.kill() })
	err = errors.Join(b.postgres.exec(ctx, "ALTER SYSTEM SET synchronous_standby_names = 'standby'"),
		b.postgres.exec(ctx, "SELECT pg_reload_conf()"))
	if err == nil {
		err = p.start(ctx)
	}
	return &Standby{p, b}, err
}

// Before returns a catalog's URL with the standby as the first of two hosts.
func (s *Standby) Before(catalogURL string) string {
	return strings.Replace(catalogURL, "@", "@"+porttest.Loopback(s.port)+",", 1)
}

// TakeOver kills the primary, and promotes the standby.
func (s *Standby) TakeOver(ctx context.Context) error {
	if err := s.of.KillPostgres(); err != nil {
		return err
	}
	return s.exec(ctx, "SELECT pg_promote()")
}
