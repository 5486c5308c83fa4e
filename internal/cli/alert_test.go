//go:build unix

package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/testutil/clustertest"
	"github.com/hitherto-db/hitherto/internal/testutil/porttest"
)

// pager is a webhook that notes what it is sent, as "path status host".
type pager struct {
	*testing.T
	url, last string
	pages     chan string
}

func newPager(t *testing.T) *pager {
	p := &pager{T: t, pages: make(chan string, 100)}
	server := httptest.NewServer(p)
	t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

func (p *pager) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	var sent struct {
		Alerts []struct {
			Status string
			Labels struct{ Alertname, Host string }
		}
	}
	if err := json.NewDecoder(r.Body).Decode(&sent); err != nil {
		p.Error(err)
	}
	for _, a := range sent.Alerts {
		p.pages <- fmt.Sprint(r.URL.Path, " ", a.Status, " ", a.Labels.Host)
	}
}

// await returns when a page has come, before any other that is new.
// The last may come again, from whoever follows a sender that was stopped before it had noted the delivery.
func (p *pager) await(want string) {
	p.Helper()
	for {
		select {
		case got := <-p.pages:
			_, news, _ := strings.Cut(got, " ")
			if got == want {
				p.last = news
				return
			}
			if news != p.last {
				p.Fatalf("got %q, want %q", got, want)
			}
		case <-time.After(time.Minute):
			p.Fatalf("got no %q", want)
		}
	}
}

func (p *pager) must(_ any, err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

// addRule adds one that fires for a row of the last second.
func (p *pager) addRule(c *client.Client) {
	p.must(c.Exec(p.Context(),
		"CREATE TABLE errors (time TIMESTAMPTZ, host TEXT) WITH (source = 'host', time = 'time')"))
	p.must(nil, c.AddAlert(p.Context(), client.AlertRule{
		Name: "errors", SQL: "SELECT host FROM errors WHERE time >= $from AND time < $to",
		Window: time.Second, Every: 200 * time.Millisecond,
	}))
}

func (p *pager) sendError(c *client.Client, host string) {
	p.must(c.Exec(p.Context(), fmt.Sprintf("INSERT INTO errors VALUES (now(), '%s')", host)))
}

// keepReporting sends heartbeats until the test ends.
func (p *pager) keepReporting(c *client.Client, host string) {
	var beating sync.WaitGroup
	p.Cleanup(beating.Wait)
	beating.Go(func() {
		for ; p.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
			_, _ = c.Upload(p.Context(), client.Upload{Source: host}) // the server may be gone
		}
	})
}

// startAlertmanager returns the URL of one that passes every change on to a webhook.
func startAlertmanager(t *testing.T, webhook string) string {
	program, err := exec.LookPath("prometheus-alertmanager")
	if err != nil && os.Getenv("HITHERTO_TEST_CLIENTS") != "1" {
		t.Skip(err)
	}
	dir, address := t.TempDir(), porttest.Address(t)
	config := "route: {receiver: r, group_by: ['...'], group_wait: 0s, group_interval: 100ms}\n" +
		"receivers: [{name: r, webhook_configs: [{url: '" + webhook + "'}]}]\n"
	if err := os.WriteFile(filepath.Join(dir, "config"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	cmd := exec.CommandContext(ctx, program, "--config.file="+filepath.Join(dir, "config"), "--storage.path="+dir,
		"--web.listen-address="+address, "--cluster.listen-address=", "--log.level=error")
	cmd.Stderr = os.Stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		stop()
		_ = cmd.Wait() // it was killed
	})
	return "http://" + address
}

func TestAlertmanagerHearsOfBothEndsAcrossAKill(t *testing.T) {
	t.Parallel()
	p, address := newPager(t), porttest.Address(t)
	args := []string{"serve", "--data", t.TempDir(), "--http", address, "--alertmanager", startAlertmanager(t, p.url)}
	server, err := startListening(t.Context(), args...)
	p.must(nil, err)
	defer func() { server.kill() }()
	c := &client.Client{Server: address}
	p.addRule(c)
	p.sendError(c, "a")
	p.await("/ firing a")

	server.kill()
	server, err = startListening(t.Context(), args...)
	p.must(nil, err)
	rule, err := c.Alert(t.Context(), "errors")
	if err != nil || rule.State != client.Firing {
		t.Errorf("got %+v, %v", rule, err)
	}
	p.keepReporting(c, "a")
	p.await("/ resolved a")
}

func TestClusterHasOneSenderOfAlerts(t *testing.T) {
	backends, p := clustertest.For(t), newPager(t)
	catalog, store, err := backends.NewCluster(t.Context())
	p.must(nil, err)
	start := func(flags ...string) (*process, *client.Client) {
		server, err := startListening(t.Context(), append(flags, "serve", "--catalog", catalog, "--store", store,
			"--data", t.TempDir(), "--lease", "3s", "--http", "127.0.0.1:0")...)
		p.must(nil, err)
		t.Cleanup(server.kill)
		return server, &client.Client{Server: server.url}
	}
	// One with no receiver gives way to one that has.
	_, c := start()
	first, _ := start("--alert-webhook=" + p.url + "/first")
	p.addRule(c)
	p.sendError(c, "a")
	p.await("/first firing a")
	second, _ := start("--alert-webhook=" + p.url + "/second")
	p.sendError(c, "b")
	p.await("/first firing b")

	p.must(nil, first.cmd.Process.Signal(syscall.SIGSTOP))
	p.keepReporting(c, "b")
	p.await("/second resolved b")
	p.must(nil, first.cmd.Process.Signal(syscall.SIGCONT))
	p.sendError(c, "c")
	p.await("/second firing c")
	second.kill()
	p.keepReporting(c, "a")
	p.await("/first resolved a")
}
