package agent

import (
	"net/http"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/sender"
	"github.com/hitherto-db/hitherto/internal/base/watchdog"
)

// sqlPatience is for a query or a statement, which may have much to do before it answers.
const sqlPatience = 2 * time.Minute

func newClient(c *config.Config, transport http.RoundTripper) *client.Client {
	if transport == nil {
		transport = http.DefaultTransport.(*http.Transport).Clone()
	}
	return &client.Client{Server: c.Server, Token: c.Token, HTTP: &http.Client{
		Transport: &watchdog.Transport{Next: transport, Patience: patienceFor, SlowestLink: 16 << 10},
		// A redirect would turn an upload into a GET, whose 200 stores nothing.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func patienceFor(r *http.Request) time.Duration {
	path := r.URL.Path
	if r.Method == http.MethodGet && !strings.HasSuffix(path, "/rows") || strings.HasSuffix(path, "/upload") {
		return sender.Patience
	}
	return sqlPatience
}
