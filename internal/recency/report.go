package recency

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"strings"
	"sync"
)

// Entry is a source in a report.
type Entry struct {
	Source  string
	Recency Instant
}

func stalestFirst(a, b Entry) int {
	if a.Recency != b.Recency {
		return cmp.Compare(a.Recency, b.Recency)
	}
	return strings.Compare(a.Source, b.Source)
}

// Group counts sources, and lists the stalest of them, or where they come and go the likeliest to be stuck.
type Group struct {
	Count   int
	Sources []Entry
	// Stalest is the first, even if none is listed.
	Stalest Entry
}

// Report says how far behind the relevant sources are.
type Report struct {
	Verdict
	// Others counts the known sources that would be relevant, had they ever written or vouched for the tables.
	Known, Others                      int
	Normal, Exceptional, NeverReported Group
	// Ended counts those that would be relevant through some table, and are assumed to send no more for it.
	Ended int
	// EndedThrough is the time up to which a row of theirs would be late.
	EndedThrough Instant
	// Stalest is the least recent of all relevant sources, or has no name if none is relevant.
	// The answer is complete through its recency.
	Stalest Entry
	// LeastRecent and MostRecent are among the normal sources, if there are any.
	LeastRecent, MostRecent Entry
	// Basis is the weakest of the recencies', or "" if there are none.
	Basis Basis
	// Rejected counts the rows of hitherto.rejects that may be missing from the answer.
	Rejected int64
}

// Relevant counts the sources in the report.
func (r Report) Relevant() int { return r.Normal.Count + r.Exceptional.Count + r.NeverReported.Count }

// Worst returns the source to name first, if some are exceptional or have never reported.
func (r Report) Worst() Entry {
	if r.NeverReported.Count > 0 {
		return r.NeverReported.Stalest
	}
	return r.Exceptional.Stalest
}

// Report describes the relevant sources of a scope at the snapshot's time asOf.
// Each group lists at most list sources, or all if list is negative.
//
// It makes a few passes over the recencies, and sorts only what it lists.
func (f Fleet) Report(scope Scope, rule OutlierRule, list int, asOf Instant) Report {
	report := Report{Known: f.Known(), Stalest: Entry{Recency: Never}}
	for _, rejects := range f.rejects(scope) {
		report.Rejected += rejects.Count
	}
	sheets, survey, jury := f.sheets(scope), surveys.Get().(*survey), f.newJury(scope, list)
	defer survey.release()
	survey.take(sheets, jury, &report)
	limit := survey.limit(rule)
	front := survey.crowd(report.Ended)
	if front != Never && rule != ZScore {
		limit = max(limit, front-hour) // the median may be one that has gone
	}
	if rule == ZScore {
		asOf = Never // the paper's rule knows no intervals
	}
	normal, exceptional, never := newShortlist(list), newShortlist(list), newShortlist(list)
	latest := Entry{Recency: Never}
	for _, page := range survey.pages {
		b := page.bounds
		if b.stalest >= limit && b.stalest > normal.bar.Recency && b.latest < latest.Recency && b.due >= asOf {
			normal.count += bits.OnesCount64(page.listed)
			continue
		}
		var s *sheet
		if b.due < asOf {
			s = sheets.at(page.number)
		}
		for word := page.listed; word != 0; word &= word - 1 {
			i := bits.TrailingZeros64(word) % pageSize
			id, recency, group := ID(page.number*pageSize+i), page.recencies[i], normal
			switch {
			case recency == Never:
				group = never
			case recency < limit || s != nil && s.overdue(i, asOf):
				group = exceptional
			case recency > latest.Recency || recency == latest.Recency && f.Name(id) > latest.Source:
				latest = Entry{f.Name(id), recency}
			}
			if group.count++; recency <= group.bar.Recency {
				group.offer(Entry{f.Name(id), recency})
			}
		}
	}
	never.addStrangers(scope.Set)
	report.Normal, report.Exceptional, report.NeverReported = normal.group(), exceptional.group(), never.group()
	if normal.count > 0 {
		report.LeastRecent, report.MostRecent = normal.entries[0], latest
	}
	for _, group := range []*shortlist{normal, exceptional, never} {
		if group.count > 0 && (report.Stalest.Source == "" || stalestFirst(group.entries[0], report.Stalest) < 0) {
			report.Stalest = group.entries[0]
		}
	}
	if report.Verdict = jury.verdict(&report, list); front != Never {
		f.triage(&report, sheets, survey, front, limit, asOf)
	}
	return report
}

// Stalest returns the relevant sources of a scope as one group, which lists at most list sources,
// or all if list is negative.
func (f Fleet) Stalest(scope Scope, list int) Group {
	report := f.Report(scope, ZScore, list, Never)
	return report.stalest(list)
}

func (r *Report) stalest(list int) Group {
	entries := slices.Concat(r.NeverReported.Sources, r.Exceptional.Sources, r.Normal.Sources)
	if slices.SortFunc(entries, stalestFirst); list >= 0 {
		entries = entries[:min(list, len(entries))]
	}
	if r.Relevant() == 0 {
		return Group{}
	}
	return Group{r.Relevant(), entries, r.Stalest}
}

// survey is the first pass of a report. A pool spares one on a million sources from allocating megabytes.
type survey struct {
	pages []surveyed
	// spares hold the recencies of the pages that have them in no one place. The first so many are in use.
	spares []*[pageSize]Instant
	used   int
	// recencies has those that are not Never, but for the pages that are whole.
	// Together they are count, and none is after latest.
	recencies []Instant
	count     int
	latest    Instant
}

type surveyed struct {
	number    int
	listed    uint64
	recencies *[pageSize]Instant
	bounds
}

// whole reports whether all of a page's sources are listed, and have reported.
func (p *surveyed) whole() bool { return p.listed == math.MaxUint64 && p.stalest != Never }

var surveys = sync.Pool{New: func() any { return new(survey) }}

// release lets go of the registry's pages.
func (v *survey) release() {
	clear(v.pages)
	*v = survey{pages: v.pages[:0], spares: v.spares, recencies: v.recencies[:0]}
	surveys.Put(v)
}

// recenciesOf returns a sheet's, which last as long as the survey.
func (v *survey) recenciesOf(s *sheet) *[pageSize]Instant {
	if v.used == len(v.spares) {
		v.spares = append(v.spares, new([pageSize]Instant))
	}
	all := s.recencies(v.spares[v.used])
	if all == v.spares[v.used] {
		v.used++
	}
	return all
}

// take also fills in a report's Basis and Others, and lets the jury hear each sheet.
func (v *survey) take(sheets *sheets, jury *jury, report *Report) {
	v.latest = Never
	var assumed uint64
	for number, word := range sheets.scope.Set.words {
		if word == 0 {
			continue
		}
		s := sheets.at(number)
		report.Ended += bits.OnesCount64(s.ended)
		if report.Others += bits.OnesCount64(s.others); s.listed == 0 {
			continue
		}
		jury.hear(s)
		for _, p := range s.parts {
			assumed |= p.assumed & p.sources
		}
		page := surveyed{number, s.listed, v.recenciesOf(s), s.bounds()}
		if v.pages, v.latest = append(v.pages, page), max(v.latest, page.latest); page.whole() {
			v.count += pageSize
			continue
		}
		for i := range eachBit(s.listed) {
			if page.recencies[i] != Never {
				v.recencies = append(v.recencies, page.recencies[i])
			}
		}
	}
	if v.count += len(v.recencies); v.count > 0 {
		if report.Basis = Promised; assumed != 0 {
			report.Basis = Assumed
		}
	}
	if report.Ended > 0 {
		report.Basis, report.EndedThrough = Assumed, sheets.Now
	}
}

// limit returns the recency before which a source is exceptional.
func (v *survey) limit(rule OutlierRule) Instant {
	switch {
	case v.count == 0:
		return Never
	case rule != ZScore && v.clearCut():
		return v.latest - leastMargin
	}
	// Copying these in a loop of their own lets the processor wait for several at once.
	v.recencies = slices.Grow(v.recencies, v.count-len(v.recencies))
	for _, page := range v.pages {
		if page.whole() {
			v.recencies = append(v.recencies, page.recencies[:]...)
		}
	}
	return rule.limit(v.recencies)
}

// clearCut reports whether most sources are within a minute of the latest, and all others far behind.
// The median and its deviation are then under a minute too, so the robust rule's limit lies in the gap,
// and a healthy fleet is spared finding them.
func (v *survey) clearCut() bool {
	near, far := v.latest-leastMargin, v.latest-7*leastMargin
	var behind int
	outsideGap := func(recencies []Instant) bool {
		for _, recency := range recencies {
			if recency < far {
				behind++
			} else if recency < near {
				return false
			}
		}
		return true
	}
	for _, page := range v.pages {
		if page.whole() && page.stalest < near && !outsideGap(page.recencies[:]) {
			return false
		}
	}
	return outsideGap(v.recencies) && 2*behind < v.count
}

// shortlist gathers the stalest of a group's sources: as many as are listed, and at least one.
type shortlist struct {
	count, listed int
	entries       []Entry
	// bar is an entry that is known not to be wanted.
	bar Entry
}

func newShortlist(listed int) *shortlist {
	if listed < 0 || listed > math.MaxInt32 {
		listed = math.MaxInt32
	}
	return &shortlist{listed: listed, bar: Entry{Recency: math.MaxInt64}}
}

func (s *shortlist) offer(e Entry) {
	if stalestFirst(e, s.bar) >= 0 {
		return
	}
	if s.entries = append(s.entries, e); len(s.entries) > 2*s.listed+1 {
		slices.SortFunc(s.entries, stalestFirst)
		s.entries, s.bar = s.entries[:s.listed+1], s.entries[s.listed+1]
	}
}

func (s *shortlist) addStrangers(set Set) {
	for name := range set.strangers {
		s.count++
		s.offer(Entry{name, Never})
	}
}

func (s *shortlist) group() Group {
	slices.SortFunc(s.entries, stalestFirst)
	g := Group{Count: s.count, Sources: s.entries[:min(s.listed, len(s.entries))]}
	if s.count > 0 {
		g.Stalest = s.entries[0]
	}
	return g
}
