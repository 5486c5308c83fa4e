package origin_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
	"github.com/hitherto-db/hitherto/internal/relay"
	"github.com/hitherto-db/hitherto/internal/server/httpapi"
)

func TestRelayServesViewsAndSharesWatches(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	relay := server.startRelay(4)
	viewers := []*viewer{view(t, relay.Client, total, "1"), view(t, relay.Client, total, "1")}
	server.awaitMetric("watch_subscriptions", 1)
	must(0, server.AddView(t.Context(), client.View{Name: "total", SQL: "SELECT '<&>', sum(price) FROM prices"}))
	const get = "GET /v1/views/total"
	var tag string
	for _, price := range []int{100, 200} {
		server.exec("INSERT INTO prices (symbol, price) VALUES ('S1', %d)", price-50)
		server.awaitBounds(viewers...)
		eventually(t, func() error {
			_, wantHeader, want := server.do(get, "")
			_, header, got := relay.do(get, "", "If-None-Match", tag)
			return unless(got == want && header.Get("ETag") == wantHeader.Get("ETag"), "the relay has %s%v\nwant %s%v",
				got, header, want, wantHeader)
		})
		_, header, _ := server.do(get, "")
		tag = header.Get("ETag")
		if status, _, _ := relay.do(get, "", "If-None-Match", tag); status != http.StatusNotModified {
			t.Errorf("a value that the client has gave %d", status)
		}
	}
	for _, body := range []string{
		`{"sql": "SELECT * FROM nowhere"}`, `{"sql": "SELECT 1", "tolerance": -1}`, `{"sql": "SELECT 1", "bound": 1}`,
	} {
		wantStatus, _, want := server.do("POST /v1/watch", body)
		status, _, got := relay.do("POST /v1/watch", body)
		if status != wantStatus || got != want {
			t.Errorf("%s gave %d %s, want %d %s", body, status, got, wantStatus, want)
		}
	}
	awaitStatus := func(want int) {
		t.Helper()
		eventually(t, func() error {
			status, _, body := relay.do(get, "")
			return unless(status == want, "got %d %s", status, body)
		})
	}
	must(0, server.DropView(t.Context(), "total"))
	awaitStatus(http.StatusNotFound)
	must(0, server.AddView(t.Context(), client.View{Name: "total", SQL: total}))
	awaitStatus(http.StatusOK)
	server.kill()
	awaitStatus(http.StatusServiceUnavailable)
}

func TestRelayHasTheServerCheckTokens(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	must(0, server.AddView(t.Context(), client.View{Name: "total", SQL: total}))
	front := startNode(t, "127.0.0.1:0", func(_ string, log *slog.Logger) (http.Handler, func()) {
		proxy := &httputil.ReverseProxy{
			Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(must(url.Parse(server.Server))) },
		}
		proxy.Transport, proxy.ErrorLog = server.HTTP.Transport, slog.NewLogLogger(log.Handler(), slog.LevelWarn)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != "Bearer bad" {
				proxy.ServeHTTP(w, r)
				return
			}
			w.WriteHeader(http.StatusUnauthorized)
			_, _ = io.WriteString(w, `{"error": {"code": "unauthorized", "message": "no such token"}}`)
		}), func() {}
	})
	relay := front.startRelay(4, prices("", 1))
	server.awaitLeast(total, 3)
	good := &client.Client{Server: relay.Server, Token: "good", HTTP: relay.HTTP}
	must(good.View(t.Context(), "total"))
	server.awaitBounds(view(t, good, total, "5"))
	for request, body := range map[string]string{
		"GET /v1/views/total": "", "POST /v1/watch": `{"sql": "` + total + `", "tolerance": 5}`,
		"POST " + wire.FeedPath: "{}",
	} {
		status, _, reply := relay.do(request, body, "Authorization", "Bearer bad")
		if status != http.StatusUnauthorized || !strings.Contains(reply, "no such token") {
			t.Errorf("%s gave %d %s", request, status, reply)
		}
	}
}

func TestRelaySendsOtherRequestsToItsServer(t *testing.T) {
	t.Parallel()
	relay := startServer(t).startRelay(4)
	for request, want := range map[string]int{
		"GET /v1/views": http.StatusNotFound, "POST /v1/query": http.StatusNotFound,
		"PUT /v1/views/total": http.StatusMethodNotAllowed,
	} {
		status, _, reply := relay.do(request, "")
		if status != want || !strings.Contains(reply, "this is a relay") || !strings.Contains(reply, "ask its server") {
			t.Errorf("%s gave %d %s", request, status, reply)
		}
	}
}

func TestRelayGuardsItsOwnPort(t *testing.T) {
	t.Parallel()
	ctx, server := t.Context(), startServer(t)
	var r *relay.Relay
	start := func(token string) *node {
		return startNode(t, "127.0.0.1:0", func(address string, log *slog.Logger) (http.Handler, func()) {
			r = relay.Start(context.Background(), relay.Config{
				Server: server.Server, Token: token, Exposed: true, Fanout: 4, Holds: []wire.Hold{prices("", 1)},
			}, address, log)
			return httpapi.RelayHandler(r, log), r.Close
		})
	}
	early := start("any")
	status, _, reply := early.do("GET /metrics", "")
	if status != http.StatusUnauthorized || !strings.Contains(reply, "its server has no token") {
		t.Errorf("a relay opened a server with no token to the network: %d %s", status, reply)
	}
	early.kill()

	server.Token = must(server.CreateToken(ctx, client.Token{Name: "root", Role: "admin"}))
	secret := must(server.CreateToken(ctx, client.Token{Name: "viewer", Role: "read"}))
	guarded := start(server.Token)
	server.awaitLeast(total, 3)
	server.awaitBounds(view(t, &client.Client{Server: guarded.Server, Token: secret, HTTP: guarded.HTTP}, total, "5"))
	metrics, _, _ := guarded.do("GET /metrics", "")
	if metrics != http.StatusUnauthorized || r.Revoked(ctx, secret) {
		t.Errorf("its metrics gave %d, or a good token counts as revoked", metrics)
	}
	must(0, server.RevokeToken(ctx, "viewer"))
	eventually(t, func() error { return unless(r.Revoked(ctx, secret), "its feeds would go on") })
}
