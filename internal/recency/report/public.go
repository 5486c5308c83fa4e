package report

import (
	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/recency"
)

// Public returns the report as clients get it, or nil if it is nil.
func (r *Report) Public() *client.Report {
	if r == nil {
		return nil
	}
	out := &client.Report{
		Final: r.Final, Pending: PublicGroup(r.Pending), Bound: r.Shown().OrNil(), Unbounded: r.Unbounded,
		Mode: string(r.Mode), Exact: r.Exact, Open: r.Open, Relevant: r.Relevant(), Known: r.Known,
		Others: r.Others, Ended: r.Ended, Rejected: r.Rejected, Basis: string(r.Basis),
		CompleteThrough: r.Stalest.Recency.OrNil(),
		Normal:          PublicGroup(r.Normal), Exceptional: PublicGroup(r.Exceptional),
		NeverReported: PublicGroup(r.NeverReported),
	}
	if r.Normal.Count > 0 {
		out.LeastRecent, out.MostRecent = new(publicEntry(r.LeastRecent)), new(publicEntry(r.MostRecent))
		out.InconsistencySeconds = new(float64(r.MostRecent.Recency-r.LeastRecent.Recency) / 1e6)
	}
	return out
}

// PublicGroup returns a group as clients get it.
func PublicGroup(g recency.Group) client.Group {
	out := client.Group{Count: g.Count, Sources: make([]client.Recency, len(g.Sources))}
	for i, e := range g.Sources {
		out.Sources[i] = publicEntry(e)
	}
	return out
}

func publicEntry(e recency.Entry) client.Recency {
	return client.Recency{Source: e.Source, Recency: e.Recency.OrNil()}
}
