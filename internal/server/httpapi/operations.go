package httpapi

import (
	"cmp"
	"net/http"
	"path"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/server/console"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

func health(http.ResponseWriter, *http.Request) (any, error) {
	return map[string]string{"status": "ok"}, nil
}

func consoleFile(w http.ResponseWriter, r *http.Request) (any, error) {
	return nil, console.Serve(w, r, cmp.Or(path.Join(r.PathValue("dir"), r.PathValue("file")), console.Page))
}

func describeTable(t *schema.Table) client.Table {
	described := client.Table{Name: t.Name, ID: int64(t.FirstID()), Kind: string(t.Kind()), Definition: t.SQL()}
	if len(t.VisibleColumns()) < len(t.Columns) || t.FirstName != "" {
		described.Stored = t.StoredSQL()
	}
	return described
}

func (a *api) table(_ http.ResponseWriter, r *http.Request) (any, error) {
	t, err := a.dbFor(r).Table(r.PathValue("table"))
	if err != nil {
		return nil, err
	}
	described := describeTable(t)
	described.EditedSeq = int64(a.dbFor(r).Edited(t))
	return described, nil
}

func (a *api) sources(_ http.ResponseWriter, r *http.Request) (any, error) {
	if err := a.db.MissingSources(); err != nil {
		return nil, err
	}
	all := a.dbFor(r).Sources()
	sources := make([]client.Source, len(all))
	for i, s := range all {
		sources[i] = client.Source{
			Source: s.Name, Recency: s.Recency.OrNil(), LastContact: s.LastContact.OrNil(),
			State: string(s.State), Problem: s.Problem,
		}
	}
	return map[string][]client.Source{"sources": sources}, nil
}

type sourceNames struct {
	Sources []string `json:"sources"`
	Tables  []string `json:"tables"`
}

func (a *api) expect(_ http.ResponseWriter, r *http.Request, sent sourceNames) (any, error) {
	receipt, err := a.db.Expect(r.Context(), sent.Sources, sent.Tables...)
	return map[string]schema.Seq{"seq": receipt.Seq}, err
}

type retirement struct {
	sourceNames
	SilentFor string `json:"silent_for"`
}

func (a *api) retire(_ http.ResponseWriter, r *http.Request, sent retirement) (_ any, err error) {
	var silentFor time.Duration
	if sent.SilentFor != "" {
		silentFor, err = duration.Parse(sent.SilentFor)
		if err != nil || silentFor <= 0 {
			return nil, refusal.Errorf(refusal.BadRequest, "silent_for is a time such as 12h, and not %s",
				refusal.Excerpt(sent.SilentFor))
		}
	}
	receipt, retired, err := a.db.RetireSilent(r.Context(), silentFor, sent.Sources, sent.Tables...)
	return map[string]int64{"seq": int64(receipt.Seq), "retired": int64(retired)}, err
}

func (a *api) retryRejects(_ http.ResponseWriter, r *http.Request) (any, error) {
	retried, err := a.db.RetryRejects(r.Context(), r.URL.Query().Get("table"), r.URL.Query().Get("source"))
	return client.Retried{
		Seq: int64(retried.Seq), Rows: retried.Rows, Late: retried.Late, Superseded: retried.Superseded,
		Left: retried.Left,
	}, err
}

func (a *api) pipelineState() any { return map[string]bool{"paused": a.db.Pipeline().Paused()} }

func (a *api) pause(_ http.ResponseWriter, r *http.Request) (any, error) {
	err := a.db.Pipeline().Pause(r.Context())
	return a.pipelineState(), err
}

func (a *api) resume(_ http.ResponseWriter, r *http.Request) (any, error) {
	err := a.db.Pipeline().Resume(r.Context())
	return a.pipelineState(), err
}

func (a *api) flush(_ http.ResponseWriter, r *http.Request) (any, error) {
	to := cmp.Or(manifest.Stage(r.URL.Query().Get("to")), manifest.Authority)
	if to != manifest.Sorted && to != manifest.Merged && to != manifest.Authority {
		return nil, badRequest("to: %s is not sorted, merged or authority", refusal.Excerpt(string(to)))
	}
	return a.pipelineState(), a.db.Pipeline().Flush(r.Context(), to)
}
