package httpapi_test

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/relay"
	"github.com/hitherto-db/hitherto/internal/server/httpapi"
)

// wantForwarded checks the status of a request from loopback, with each sign of a proxy in turn.
func (s server) wantForwarded(handler http.Handler, want int) {
	s.t.Helper()
	ctx := context.WithValue(s.t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv6loopback})
	for _, sign := range []string{
		"", "HTTP/1.0", "Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-IP",
		"X-Client-IP", "True-Client-IP",
		"CF-Connecting-IP", "Fastly-Client-IP", "X-Azure-ClientIP", "X-Original-URI",
		"X-Envoy-External-Address", "CDN-Loop",
	} {
		request, reply := httptest.NewRequestWithContext(ctx, http.MethodGet, "http://localhost/metrics", nil),
			httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+s.Token)
		want := want
		switch sign {
		case "": // it comes first, so that a relay has a local request to remember
			want = http.StatusOK
		case "HTTP/1.0":
			request.ProtoMinor = 0
		default:
			request.Header.Set(sign, "")
		}
		if handler.ServeHTTP(reply, request); reply.Code != want {
			s.t.Errorf("with %q the status is %d, want %d", sign, reply.Code, want)
		}
	}
}

func (s server) relay(token string) http.Handler {
	quiet := slog.New(slog.DiscardHandler)
	r := relay.Start(s.t.Context(), relay.Config{Server: s.Server, Token: token, Fanout: 4}, s.Server, quiet)
	s.t.Cleanup(r.Close)
	return httpapi.RelayHandler(r, quiet)
}

func TestForwardedRequestNeedsAToken(t *testing.T) {
	s := start(t)
	s.want("refuses what a proxy has forwarded", "POST /v1/query", `{"sql": "FROM jobs"}`, "X-Forwarded-For",
		"192.0.2.1")
	s.want("200", "GET /healthz", "", "X-Forwarded-For", "192.0.2.1")
	s.wantForwarded(s.handler, http.StatusForbidden)
	s.wantForwarded(s.relay(""), http.StatusForbidden)
	s.wantForwarded(s.relay("one that its server has no use for"), http.StatusUnauthorized)

	admin := s.as(client.Token{Name: "root", Role: "admin"})
	admin.wantForwarded(s.handler, http.StatusOK)
	admin.wantForwarded(s.relay(admin.Token), http.StatusOK)
}
