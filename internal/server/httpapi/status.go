package httpapi

import (
	"net/http"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/storage"
)

func (a *api) status(_ http.ResponseWriter, r *http.Request) (any, error) {
	s := a.dbFor(r).Status()
	out := client.Status{
		Version: a.version, Seq: int64(s.Seq), Sources: map[string]int{}, Paused: s.Paused,
		Tables: []client.TableStatus{},
		Goals:  goalStatuses(s.Goals), Refusing: s.Refusing,
		Done: steps(s, s.Recent), Running: steps(s, s.Running), Next: steps(s, s.Next),
	}
	if s.Failure != nil {
		out.PipelineError = s.Failure.Error()
	}
	for _, err := range s.Damage {
		out.Damaged = append(out.Damaged, err.Error())
	}
	for state, count := range s.Sources {
		out.Sources[string(state)] = count
	}
	for _, t := range s.Tables {
		out.Tables = append(out.Tables, client.TableStatus{
			Table: describeTable(t.Table), Stages: query.PublicStages(t.Stages), UnfoldedSeconds: t.Unfolded.Seconds(),
			BacklogSeconds: t.Backlog.Seconds(),
			Terms: client.Terms{
				UpdateFiles: t.Terms.UpdateRuns, SortSeconds: t.Terms.SortWithin.Seconds(),
				MergeSeconds: t.Terms.MergeWithin.Seconds(), FoldSeconds: t.Terms.FoldWithin.Seconds(),
			},
		})
	}
	members, err := a.db.Pipeline().Members(r.Context())
	for _, m := range members {
		out.Members = append(out.Members, client.Member{Name: m.Name, Workers: m.Slots, Schedules: m.Leads})
	}
	return out, err
}

func steps(s db.Status, all []storage.Progress) []client.Step {
	out := make([]client.Step, len(all))
	for i, p := range all {
		out[i] = client.Step{
			Kind: string(p.Kind), Workers: max(1, p.Workers), Start: recency.At(p.Start).Time(), Why: p.Why,
			PredictedMS: milliseconds(p.Predicted), ElapsedMS: milliseconds(p.Took),
		}
		if t := s.Definitions.ByID(p.Table); t != nil {
			out[i].Table = t.Name
		}
	}
	return out
}

func (a *api) health(w http.ResponseWriter, r *http.Request) (any, error) {
	if err := a.db.Health(); err != nil {
		return nil, err
	}
	return health(w, r)
}
