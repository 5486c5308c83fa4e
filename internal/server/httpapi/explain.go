package httpapi

import (
	"net/http"
	"strings"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/watch"
)

type explainRequest struct {
	queryRequest
	Tolerance toleranceField `json:"tolerance"`
}

func (a *api) explain(w http.ResponseWriter, r *http.Request) (any, error) {
	var sent explainRequest
	sent.List = defaultList
	if err := readJSON(w, r, &sent); err != nil {
		return nil, err
	}
	request, timeout, err := sent.parse(a.db.Now())
	if err != nil {
		return nil, err
	}
	tolerance, err := sent.Tolerance.parse()
	if err != nil {
		return nil, err
	}
	if tolerance != nil && request.TimeZone != "" && !strings.EqualFold(request.TimeZone, "UTC") {
		return nil, badRequest("a watch is in UTC, so tolerance does not go with timezone")
	}
	e, err := a.dbFor(r).Explain(r.Context(), request, timeout)
	if err != nil {
		return nil, err
	}
	out := e.Public()
	if tolerance != nil {
		out.Watch, err = a.explainWatch(r, watch.Request{
			SQL: request.SQL, Params: request.Params, Tolerance: tolerance,
		})
	}
	return out, err
}

func (a *api) explainWatch(r *http.Request, request watch.Request) (*client.WatchPlan, error) {
	s, err := a.dbFor(r).Watch(r.Context(), request)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	return a.db.Relays().Explain(s)
}
