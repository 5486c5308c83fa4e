package httpapi

import (
	"bytes"
	"net/http"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/watch"
)

func (a *api) views(_ http.ResponseWriter, r *http.Request) (any, error) {
	return map[string][]client.View{"views": a.dbFor(r).Views()}, nil
}

func (a *api) addView(_ http.ResponseWriter, r *http.Request, sent watchRequest) (any, error) {
	request, err := sent.parse()
	if err != nil {
		return nil, err
	}
	if len(request.Params) > 0 {
		return nil, badRequest("a view takes no params")
	}
	v := client.View{Name: r.PathValue("name"), SQL: request.SQL}
	v.Tolerance, v.MaxDelay = boundsOf(request)
	receipt, err := a.db.AddView(r.Context(), v)
	return map[string]schema.Seq{"seq": receipt.Seq}, err
}

func (a *api) removeView(_ http.ResponseWriter, r *http.Request) (any, error) {
	receipt, err := a.db.RemoveView(r.Context(), r.PathValue("name"))
	return map[string]schema.Seq{"seq": receipt.Seq}, err
}

func (a *api) view(w http.ResponseWriter, r *http.Request) (any, error) {
	v, err := a.dbFor(r).View(r.Context(), r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	var latest watch.Latest
	if latest, _, err = v.Latest(r.Context()); err != nil {
		return nil, err
	}
	return nil, serveView(w, r, viewState(latest))
}

func viewState(latest watch.Latest) wire.State {
	s := wire.State{Degraded: latest.Degraded, Tag: latest.Tag}
	if latest.Value != nil {
		s.Value = appendValue(nil, latest.Value)
	}
	return s
}

func serveView(w http.ResponseWriter, r *http.Request, s wire.State) error {
	if s.Value == nil {
		return refusal.Errorf(refusal.Unavailable, "the view is degraded: %s", s.Degraded)
	}
	w.Header().Set("ETag", `"`+s.Tag+`"`)
	w.Header().Set("Cache-Control", "no-cache")
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(append(slices.Clip(s.Value), '\n')))
	return nil
}
