package httpapi

import (
	"net/http"
	"strings"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/recency/report"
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
	out := client.Explanation{
		Snapshot: snapshot(e.Snapshot), Report: e.Report.Public(),
		Tables: []client.TableRead{}, Reasons: []client.Reason{}, Doubts: []string{},
	}
	for _, t := range e.Tables {
		out.Tables = append(out.Tables, client.TableRead{
			Name: t.Table.Name, Stages: stages(t.Stages), Skipped: client.StageSize(t.Skipped), RowsRead: t.RowsRead,
		})
	}
	for _, p := range e.Curve {
		out.Curve = append(out.Curve, client.Prediction{
			Seq: int64(p.Seq), StalenessSeconds: p.Staleness.Seconds(), PredictedMS: milliseconds(p.Time),
		})
	}
	for _, reason := range e.Reasons {
		out.Reasons = append(out.Reasons, client.Reason{
			Table: reason.Table.Name, Alias: reason.Alias, SQL: reason.SQL, Group: report.PublicGroup(reason.Sources),
		})
	}
	for _, doubt := range e.Doubts {
		out.Doubts = append(out.Doubts, string(doubt))
	}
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
