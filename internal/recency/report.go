package recency

import (
	"cmp"
	"slices"
	"strings"
)

// Set describes the sources that are relevant to an answer: the union of its fields.
type Set struct {
	// All takes every known source.
	All bool
	// Tests take the known sources whose names pass any of them.
	Tests []func(name string) bool
	// Names takes these, known or not.
	Names []string
}

// Open reports whether a source that is neither known nor named could be in the set.
func (s Set) Open() bool { return s.All || len(s.Tests) > 0 }

func (s Set) admits(name string) bool {
	return s.All || slices.ContainsFunc(s.Tests, func(test func(string) bool) bool { return test(name) })
}

// Entry is a source in a report.
type Entry struct {
	Source  string
	Recency Instant
	overdue bool
}

func stalestFirst(a, b Entry) int {
	if a.Recency != b.Recency {
		return cmp.Compare(a.Recency, b.Recency)
	}
	return strings.Compare(a.Source, b.Source)
}

// Group counts sources, and lists the stalest of them.
type Group struct {
	Count   int
	Sources []Entry
}

// Report says how far behind the relevant sources are.
type Report struct {
	Known                              int
	Normal, Exceptional, NeverReported Group
	// CompleteThrough is the least recency of all relevant sources; Never if one has none, or none is relevant.
	CompleteThrough Instant
	// LeastRecent and MostRecent are among the normal sources, if there are any.
	LeastRecent, MostRecent Entry
}

// Relevant counts the sources in the report.
func (r Report) Relevant() int { return r.Normal.Count + r.Exceptional.Count + r.NeverReported.Count }

// Report describes a set of sources at the snapshot's time asOf. Each group
// lists at most list sources, or all if list is negative.
func (r *Registry) Report(set Set, rule OutlierRule, list int, asOf Instant) Report {
	reported, never := r.entries(set, asOf)
	report := Report{Known: r.known, CompleteThrough: Never, NeverReported: group(never, list)}
	if len(reported) == 0 {
		return report
	}
	if len(never) == 0 {
		report.CompleteThrough = slices.MinFunc(reported, stalestFirst).Recency
	}
	isExceptional := rule.judge(reported)
	normal, exceptional := reported[:0], []Entry(nil)
	for _, e := range reported {
		if isExceptional(e) {
			exceptional = append(exceptional, e)
		} else {
			normal = append(normal, e)
		}
	}
	if len(normal) > 0 {
		report.LeastRecent, report.MostRecent = slices.MinFunc(normal, stalestFirst), slices.MaxFunc(normal, stalestFirst)
	}
	report.Normal, report.Exceptional = group(normal, list), group(exceptional, list)
	return report
}

func (r *Registry) entries(set Set, asOf Instant) (reported, never []Entry) {
	add := func(name string, s *Source) {
		if e := (Entry{name, s.Recency, s.overdue(asOf)}); e.Recency == Never {
			never = append(never, e)
		} else {
			reported = append(reported, e)
		}
	}
	if set.All {
		reported = make([]Entry, 0, r.known)
	}
	if set.Open() {
		for name, s := range r.sources.all() {
			if s.listable() && set.admits(name) {
				add(name, s)
			}
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(set.Names))) {
		if s := r.sources.get(name); s.standing == unknown || s.listable() && !set.admits(name) {
			add(name, &s)
		}
	}
	return reported, never
}

func group(entries []Entry, list int) Group {
	g := Group{Count: len(entries), Sources: entries}
	if list >= 0 && list < len(entries) {
		selectNth(entries, list, stalestFirst)
		g.Sources = slices.Clone(entries[:list])
	}
	slices.SortFunc(g.Sources, stalestFirst)
	return g
}
