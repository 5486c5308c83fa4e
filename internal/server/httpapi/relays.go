package httpapi

import (
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/relay/feed"
	"github.com/hitherto-db/hitherto/internal/relay/origin"
	"github.com/hitherto-db/hitherto/internal/watch"
)

// relayRoutes are those by which relays, clients that follow plans, and the console use the server.
// They are not public.
func (a *api) relayRoutes() []route {
	outOfTouch := func(*http.Request) bool { return a.db.Watches().OutOfTouch() }
	return []route{
		{http.MethodPost, wire.FeedPath, unlimitedReaders, nil, feeding(a.db.Relays().Feed, outOfTouch)},
		// A relay is sent its clients' tokens, and can tell them what it likes.
		{http.MethodPost, wire.PollPath, admins, nil, withBody(a.poll)},
		// A relay serves its feeds to whoever gets past this.
		{http.MethodGet, wire.AccessPath, unlimitedReaders, []string{wire.ExposedParam}, checkAccess},
		{http.MethodGet, wire.ViewPath + "{name}", readers, nil, a.followView},
		{http.MethodGet, "/v1/relay/trees", readers, nil, a.relayTrees},
	}
}

// relayTrees has none for a token with a limit, whose watches use none.
func (a *api) relayTrees(_ http.ResponseWriter, r *http.Request) (any, error) {
	if a.dbFor(r).Limited() {
		return origin.Survey{Relays: []origin.SurveyedRelay{}, Trees: []origin.SurveyedTree{}}, nil
	}
	return a.db.Relays().Survey(), nil
}

func feeding(open func(wire.FeedRequest) (*feed.Feed, error), cutOff func(*http.Request) bool) handler {
	return withBody(func(w http.ResponseWriter, r *http.Request, sent wire.FeedRequest) (any, error) {
		f, err := open(sent)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		out := startEvents(w)
		f.Stream(r.Context(), func(u wire.Update) error {
			if cutOff(r) {
				return io.EOF // a keep-alive would say that the values are current
			}
			return out.sendJSON(wire.UpdateEvent, u)
		})
		return nil, nil
	})
}

// checkAccess keeps a relay from opening to the network a server that needs no token.
func checkAccess(_ http.ResponseWriter, r *http.Request) (any, error) {
	if r.URL.Query().Has(wire.ExposedParam) && grantOf(r).Role == "" {
		return nil, refusal.Errorf(refusal.Unauthorized,
			"this relay can be reached from other machines, and its server has no token")
	}
	return struct{}{}, nil
}

func (a *api) poll(_ http.ResponseWriter, r *http.Request, p wire.Poll) (any, error) {
	address, err := url.Parse(p.URL)
	if err != nil || wire.CheckURL(p.URL) != nil {
		return nil, badRequest("url: a relay needs one that others can reach it at")
	}
	if r.TLS != nil && address.Scheme != "https" {
		return nil, badRequest("this server uses TLS, and so must its relays, to which clients send their tokens; " +
			"give the relay tls_cert and tls_key")
	}
	host, _, err := net.SplitHostPort(r.RemoteAddr)
	if err == nil && net.ParseIP(address.Hostname()).IsUnspecified() {
		address.Host = net.JoinHostPort(host, address.Port())
		p.URL = address.String()
	}
	return a.db.Relays().Poll(r.Context(), p)
}

func (a *api) followView(w http.ResponseWriter, r *http.Request) (any, error) {
	v, err := a.dbFor(r).View(r.Context(), r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	latest, changed, err := v.Latest(r.Context())
	if err != nil {
		return nil, err
	}
	out := startEvents(w)
	for err = out.sendJSON(wire.StateEvent, viewState(latest)); err == nil; {
		select {
		case <-changed:
			if latest, changed, err = v.Latest(r.Context()); err == nil {
				err = out.sendJSON(wire.StateEvent, viewState(latest))
			}
		case <-time.After(wire.WatchBeat):
			if a.db.Watches().OutOfTouch() {
				return nil, nil
			}
			err = out.Send(watch.Event{})
		case <-v.Done():
			return nil, nil
		case <-r.Context().Done():
			return nil, nil
		}
	}
	return nil, nil // a stream ends when either side goes
}

func (e *events) sendJSON(name string, data any) error {
	return e.send(name, func(dst []byte) []byte { return appendJSON(dst, data) })
}

func (e *events) SendPlan(p wire.Plan, v *watch.Value) error {
	p.Value = appendValue(nil, v)
	return e.sendJSON(wire.PlanEvent, p)
}

func (e *events) SendVoid() error { return e.sendJSON(wire.VoidEvent, struct{}{}) }

func (e *events) SendReport(r *report.Report) error {
	return e.sendJSON(wire.ReportEvent, r.Public())
}
