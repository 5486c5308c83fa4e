package recency

import (
	"math/bits"
	"slices"
)

// Verdict says whether an answer can be used as it is, and if not, whom to wait for.
type Verdict struct {
	// Final promises that no upload without late rows, from any source of the tables, changes the answer.
	Final bool
	// Pending has the sources that have not passed the last time that matters, in some table.
	// Each has its least recency in those.
	Pending Group
	// Bound is the last time that matters, or Never if there is none.
	Bound Instant
	// Unbounded says why there is none, unless no source could ever matter.
	Unbounded string
}

// waiting returns a part's sources that could still send a row that matters, and is not late.
func (p part) waiting(now Instant) (sources uint64) {
	switch {
	case p.last == forever || p.latest <= p.last:
		return p.sources
	case p.stalest > p.last && p.latest <= now:
		return 0
	}
	var spare [pageSize]Instant
	for i, recency := range p.recency.values(&spare) {
		var bit uint64 // is set with no branch, which would often be mispredicted
		if believed(recency, now) <= p.last {
			bit = 1
		}
		sources |= bit << (i % pageSize)
	}
	return sources & p.sources
}

// jury gathers a verdict, a sheet at a time.
type jury struct {
	Fleet
	scope Scope
	// listing has the reaches that list a source.
	listing []bool
	// pending is nil if no reach has a bound: all are pending then, and the report has the stalest anyway.
	pending *shortlist
}

func (f Fleet) newJury(scope Scope, list int) *jury {
	j := &jury{Fleet: f, scope: scope, listing: make([]bool, len(scope.reaches))}
	if slices.ContainsFunc(scope.reaches, func(r reach) bool { return r.Last != forever }) {
		j.pending = newShortlist(list)
	}
	return j
}

func (j *jury) hear(s *sheet) {
	var waiting, wanted uint64
	var least [pageSize]Instant
	for _, p := range s.parts {
		if j.listing[p.reach] = true; j.pending == nil {
			continue
		}
		own := p.waiting(s.now)
		waiting |= own
		if p.stalest > j.pending.bar.Recency && p.latest <= s.now {
			continue
		}
		for i := range eachBit(own) {
			recency := believed(p.recency.get(i), s.now)
			if !has(wanted, i) || recency < least[i] {
				least[i], wanted = recency, wanted|1<<i
			}
		}
	}
	if waiting == 0 {
		return
	}
	j.pending.count += bits.OnesCount64(waiting)
	for i := range eachBit(wanted) {
		if least[i] <= j.pending.bar.Recency {
			j.pending.offer(Entry{j.Name(ID(s.number*pageSize + i)), least[i]})
		}
	}
}

// verdict takes a report that lacks only that.
func (j *jury) verdict(r *Report, list int) Verdict {
	v := Verdict{Bound: Never}
	if j.pending == nil {
		v.Pending = r.stalest(list)
	} else {
		j.pending.addStrangers(j.scope.Set)
		v.Pending = j.pending.group()
	}
	// With no source at all, nobody has said that there are no rows.
	unspoken := r.Relevant() == 0 && j.scope.Open()
	if r.Ended > 0 { // those are taken to have had nothing so far, but may come back
		ahead := func(r reach) bool { return r.Last >= j.Now }
		unspoken = r.Relevant() == 0 && slices.ContainsFunc(j.scope.reaches, ahead)
	}
	v.Final = v.Pending.Count == 0 && r.Rejected == 0 && !unspoken
	for k, reach := range j.scope.reaches {
		switch {
		case !j.listing[k] && reach.named.Strangers() == 0 && (!unspoken || !reach.open && r.Ended == 0):
		case reach.Last != forever:
			v.Bound = max(v.Bound, reach.Last)
		case j.Contested(reach.Table):
			v.Unbounded = "rows of " + reach.Table.Name + " can always be replaced"
		case v.Unbounded == "" || reach.Table != nil:
			v.Unbounded = reach.whyUnbounded()
		}
	}
	if v.Unbounded != "" {
		v.Bound = Never
	}
	return v
}

// Shown returns the bound for people, who write "before 14:00" and do not care to read 13:59:59.999999.
func (v Verdict) Shown() Instant {
	if v.Bound != Never && (v.Bound+1)%1000 == 0 {
		return v.Bound + 1
	}
	return v.Bound
}

// Awaits reports whether a source of a scope is sure to be pending.
func (f Fleet) Awaits(scope Scope, name string) bool {
	id := f.names.find(name)
	phase := f.phase(id)
	if phase == unknown || phase == retired {
		return phase == unknown
	}
	number, i := place(id)
	return slices.ContainsFunc(f.sheets(scope).at(number).parts, func(p part) bool { return has(p.waiting(f.Now), i) })
}
