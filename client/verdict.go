package client

import (
	"fmt"
	"strings"
	"time"
)

// namedSources is how many sources a sentence names.
const namedSources = 3

// String returns the Verdict, with times as in RFC 3339.
func (r *Report) String() string {
	return r.Verdict(func(t time.Time) string { return t.Format(time.RFC3339Nano) })
}

// Verdict says in one sentence whether the answer is final, and if not, why.
func (r *Report) Verdict(clock func(time.Time) string) string {
	if r.Ended == 0 {
		return r.verdict(clock)
	}
	return strings.TrimSuffix(r.verdict(clock), ".") + "; not counting " + sources(r.Ended) + " that ended."
}

func (r *Report) verdict(clock func(time.Time) string) string {
	switch {
	case r.Final && r.Relevant == 0 && r.Ended > 0:
		return "Final: no source is left to wait for."
	case r.Final && r.Bound == nil:
		return "Final: no source could change this answer."
	case r.Final:
		who, basis := fmt.Sprintf("all %d sources have", r.Relevant), ""
		if r.Mode == "single" { // which lists fewer than the verdict goes by
			who = "all its sources have"
		} else if r.Relevant == 1 {
			who = "its one source has"
		}
		if r.Basis == "assumed" {
			basis = ", as assumed from the times of rows"
		}
		return fmt.Sprintf("Final: %s reported past %s%s.", who, clock(*r.Bound), basis)
	case r.Mode == "all":
		return fmt.Sprintf("Not known to be final: the report covers every source: %d.", r.Relevant)
	case r.Pending.Count == 0 && r.Rejected > 0:
		return "Not final: rows that it needs may have been rejected."
	case r.Pending.Count == 0:
		return "Not final: no known source could change this answer, but a new one could."
	case r.Bound != nil:
		return "Not final: waiting for " + r.Pending.Names(clock) + "."
	}
	return fmt.Sprintf("Not final: %s could change this answer, as %s.", r.Counted(), r.Unbounded)
}

// Counted says how many sources could change the answer.
func (r *Report) Counted() string {
	count := r.Relevant
	if r.Mode == "single" && r.Unbounded != "" {
		count = r.Pending.Count
	}
	who := fmt.Sprintf("%d of %s", count, sources(r.Known))
	if count > r.Known { // names that the query brings up count as relevant without being known
		who = sources(count)
	}
	if !r.Exact {
		return "up to " + who
	}
	return who
}

func sources(count int) string {
	if count == 1 {
		return "1 source"
	}
	return fmt.Sprintf("%d sources", count)
}

// Names lists the first few of a group's sources, with how far each has got.
func (g Group) Names(clock func(time.Time) string) string {
	var names []string
	for _, s := range g.Sources[:min(namedSources, len(g.Sources))] {
		if s.Recency == nil {
			names = append(names, s.Source+" (never reported)")
		} else {
			names = append(names, s.Source+" (through "+clock(*s.Recency)+")")
		}
	}
	switch more := g.Count - len(names); {
	case len(names) == 0:
		return sources(g.Count)
	case more > 0:
		names = append(names, fmt.Sprintf("%d more", more))
	case len(names) == 1:
		return names[0]
	}
	return strings.Join(names[:len(names)-1], ", ") + " and " + names[len(names)-1]
}
