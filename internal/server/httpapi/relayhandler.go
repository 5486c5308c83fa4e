package httpapi

import (
	"log/slog"
	"net/http"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
	"github.com/hitherto-db/hitherto/internal/relay"
	"github.com/hitherto-db/hitherto/internal/watch"
)

type relayAPI struct{ relay *relay.Relay }

// RelayHandler returns the handler for all routes of a relay.
func RelayHandler(r *relay.Relay, log *slog.Logger) http.Handler {
	a := &api{log: log, metrics: newMetrics(r.Collectors()...)}
	a.advice = ": this is a relay, which only serves watches and shows views by name; for anything else, ask its server"
	a.admit = relayAPI{r}.admit
	return a.handler([]route{
		{http.MethodPost, "/v1/watch", readers, nil, withBody(relayAPI{r}.watch)},
		{http.MethodGet, "/v1/views/{name}", readers, nil, relayAPI{r}.view},
		{http.MethodGet, "/healthz", public, nil, health},
		{http.MethodGet, "/metrics", unlimitedReaders, nil, a.serveMetrics},
		{http.MethodPost, wire.FeedPath, unlimitedReaders, nil, feeding(r.Feed, relayAPI{r}.revoked)},
	})
}

// admit leaves it to the server. Every route of a relay is for readers.
func (a relayAPI) admit(r *http.Request, route route) (*http.Request, func(), error) {
	stranger := checkLocal(r)
	if !a.relay.Guarded() && (stranger != nil || route.path == "/metrics") {
		return r, func() {}, stranger
	}
	if route.audience.limited {
		return r, func() {}, a.relay.CheckToken(r.Context(), bearer(r), stranger != nil)
	}
	return r, func() {}, a.relay.CheckAccess(r.Context(), bearer(r), stranger != nil)
}

func (a relayAPI) revoked(r *http.Request) bool { return a.relay.Revoked(r.Context(), bearer(r)) }

func (a relayAPI) watch(w http.ResponseWriter, r *http.Request, sent watchRequest) (any, error) {
	request, err := sent.parse()
	if err != nil {
		return nil, err
	}
	onward := client.Watch{SQL: sent.SQL}
	for _, param := range sent.Params {
		onward.Params = append(onward.Params, param)
	}
	onward.Tolerance, onward.MaxDelay = boundsOf(request)
	reader, err := a.relay.Watch(r.Context(), bearer(r), onward)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	for out := startEvents(w); err == nil; {
		var s wire.State
		switch s, err = reader.Next(r.Context()); {
		case err != nil:
			_ = out.Send(watch.Event{Degraded: err.Error()}) // it is the last either way
		case s.Value != nil:
			err = out.sendJSON(string(client.EventValue), s.Value)
		default:
			err = out.Send(watch.Event{Degraded: s.Degraded})
		}
	}
	return nil, nil // a stream ends when either side goes
}

func (a relayAPI) view(w http.ResponseWriter, r *http.Request) (any, error) {
	s, err := a.relay.View(r.Context(), bearer(r), r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	return nil, serveView(w, r, s)
}
