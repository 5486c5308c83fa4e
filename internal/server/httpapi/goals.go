package httpapi

import (
	"net/http"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
)

func goalStatuses(verdicts []schedule.Verdict) []client.GoalStatus {
	goals := make([]client.GoalStatus, len(verdicts))
	for i, v := range verdicts {
		goals[i] = client.GoalStatus{
			Name: v.Name, SQL: v.SQL, MaxStalenessSeconds: v.MaxStaleness.Seconds(),
			TargetLatencyMS: milliseconds(v.TargetLatency),
			Priority:        v.Priority, Automatic: v.Automatic, State: string(v.Standing), Why: v.Why,
			PredictedMS: milliseconds(v.Predicted),
		}
	}
	return goals
}

func (a *api) goals(_ http.ResponseWriter, r *http.Request) (any, error) {
	return map[string][]client.GoalStatus{"goals": goalStatuses(a.dbFor(r).Goals())}, nil
}

type goalRequest struct {
	SQL           string        `json:"sql"`
	MaxStaleness  durationField `json:"max_staleness"`
	TargetLatency durationField `json:"target_latency"`
	Priority      int           `json:"priority"`
}

func (a *api) addGoal(_ http.ResponseWriter, r *http.Request, sent goalRequest) (_ any, err error) {
	if sent.SQL == "" {
		return nil, errNoSQL
	}
	g := db.Goal{Name: r.PathValue("name"), SQL: sent.SQL, Priority: sent.Priority}
	if g.MaxStaleness, err = sent.MaxStaleness.parseOr("max_staleness", query.AnyStaleness); err != nil {
		return nil, err
	}
	if g.TargetLatency, err = sent.TargetLatency.parse("target_latency"); err != nil {
		return nil, err
	}
	receipt, err := a.db.AddGoal(r.Context(), g)
	return map[string]schema.Seq{"seq": receipt.Seq}, err
}

func (a *api) removeGoal(_ http.ResponseWriter, r *http.Request) (any, error) {
	receipt, err := a.db.RemoveGoal(r.Context(), r.PathValue("name"))
	return map[string]schema.Seq{"seq": receipt.Seq}, err
}
