package httpapi

import (
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
)

func arrivedLocally(r *http.Request) bool {
	address, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	return wire.IsLocal(address)
}

// checkLocal refuses a request that arrived on loopback, but may have begun on another machine.
// With no token, nothing else keeps that out.
func checkLocal(r *http.Request) error {
	if sign := signOfProxy(r); sign != "" {
		return refusal.Errorf(refusal.Denied,
			"without a token, this server refuses what a proxy has forwarded, and this request has %s; "+
				"make one with 'hitherto token create'", sign)
	}
	// A page's own name can be pointed at loopback.
	host, _, err := net.SplitHostPort(r.Host)
	if err != nil {
		host = strings.Trim(r.Host, "[]")
	}
	ip := net.ParseIP(host)
	if strings.EqualFold(host, "localhost") || ip.IsLoopback() || ip.IsUnspecified() {
		return nil
	}
	return refusal.Errorf(refusal.Denied,
		"without a token, this server answers only as localhost or 127.0.0.1, and not as %s", refusal.Excerpt(host))
}

// proxyWords are in the names of the headers that proxies, tunnels and CDNs add,
// such as X-Forwarded-For and CF-Connecting-IP.
var proxyWords = []string{"forwarded", "via", "ip", "clientip", "original", "envoy", "cdn", "tailscale"}

// signOfProxy returns what shows that a request was forwarded, or "".
func signOfProxy(r *http.Request) string {
	for name := range r.Header {
		for word := range strings.SplitSeq(name, "-") {
			if slices.ContainsFunc(proxyWords, func(sign string) bool { return strings.EqualFold(word, sign) }) {
				return "the header " + refusal.Excerpt(name)
			}
		}
	}
	// A bare proxy_pass of nginx adds no header, but speaks the old protocol.
	if !r.ProtoAtLeast(1, 1) {
		return "the protocol HTTP/1.0"
	}
	return ""
}
