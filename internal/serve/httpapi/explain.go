package httpapi

import (
	"net/http"

	"github.com/hitherto-db/hitherto/client"
)

func (a *api) explain(w http.ResponseWriter, r *http.Request) (any, error) {
	request, timeout, err := a.readQuery(w, r)
	if err != nil {
		return nil, err
	}
	e, err := a.db.Explain(r.Context(), request, timeout)
	if err != nil {
		return nil, err
	}
	out := client.Explanation{
		Snapshot: snapshot(e.Snapshot), Report: recencyReport(e.Report),
		Tables: []client.TableRead{}, Reasons: []client.Reason{}, Doubts: []string{},
	}
	for _, t := range e.Tables {
		out.Tables = append(out.Tables, client.TableRead{Name: t.Table.Name, Stages: stages(t.Stages)})
	}
	for _, reason := range e.Reasons {
		out.Reasons = append(out.Reasons, client.Reason{Table: reason.Table.Name, Alias: reason.Alias, SQL: reason.SQL, Group: group(reason.Sources)})
	}
	for _, doubt := range e.Doubts {
		out.Doubts = append(out.Doubts, string(doubt))
	}
	return out, nil
}
