package recency

import (
	"cmp"
	"slices"
)

// Where sources come and go, the stalest are those that are no longer there, and to name them first would hide the one
// that is stuck. Nothing tells the two apart for sure. So this changes only the order, and never who is waited for.

// stray is how far behind the front a source is when its place is in question.
const stray = 5 * oneMinute

// straggler is a source that is so far behind.
type straggler struct {
	id      ID
	recency Instant
	// concern is the part of its lag that is likely to be a fault.
	concern Instant
}

func (f Fleet) straggler(id ID, recency, front Instant) straggler {
	p, i := f.sourceAt(id)
	lag, life := front-recency, recency-earlier(p.first.get(i), recency)
	grace := p.grace.get(i)
	switch {
	case grace != forever && p.contact.get(i)+grace >= f.Now: // it is there
		return straggler{id, recency, lag}
	case lag > min(max(life, day), 7*day): // it has probably gone
		return straggler{id, recency, -lag}
	}
	// The longer it had been there, the less likely it is to have just run its course. A week counts for an hour.
	return straggler{id, recency, min(lag, life/(7*24))}
}

func worstFirst(a, b straggler) int {
	return cmp.Or(cmp.Compare(b.concern, a.concern), cmp.Compare(a.recency, b.recency), cmp.Compare(a.id, b.id))
}

// worst gathers the first so many stragglers.
type worst struct {
	wanted int
	found  []straggler
	// sorted is set once the first of those are in order, and more than are wanted.
	sorted bool
}

func (w *worst) offer(s straggler) {
	if w.sorted && worstFirst(s, w.found[w.wanted]) > 0 {
		return
	}
	if w.found = append(w.found, s); len(w.found) > 2*w.wanted+1 {
		slices.SortFunc(w.found, worstFirst)
		w.found, w.sorted = w.found[:w.wanted+1], true
	}
}

// lead puts them in the place of a group's stalest, which follow those that have never reported.
func (w *worst) lead(f Fleet, g *Group) {
	slices.SortFunc(w.found, worstFirst)
	if len(w.found) > 0 && g.Stalest.Recency != Never {
		g.Stalest = Entry{f.Name(w.found[0].id), w.found[0].recency}
	}
	for i, e := range g.Sources {
		if e.Recency != Never && len(w.found) > 0 {
			g.Sources[i], w.found = Entry{f.Name(w.found[0].id), w.found[0].recency}, w.found[1:]
		}
	}
}

// crowd returns the latest recency of the surveyed sources if they come and go, given how many more have ended.
// Otherwise it returns Never.
func (v *survey) crowd(ended int) (front Instant) {
	stoppedBefore := func(limit Instant) (count int) {
		for _, page := range v.pages {
			for i := 0; page.stalest < limit && i < pageSize; i++ {
				if has(page.listed, i) && page.recencies[i] != Never && page.recencies[i] < limit {
					count++
				}
			}
		}
		return count
	}
	// The survey's own latest may be too late, but spares most reports the search.
	if v.count == 0 || !isCrowd(ended+stoppedBefore(v.latest-day), ended+v.count) {
		return Never
	}
	front = Never
	for _, page := range v.pages {
		for i := range eachBit(page.listed) {
			front = max(front, page.recencies[i])
		}
	}
	if !isCrowd(ended+stoppedBefore(front-day), ended+v.count) {
		return Never
	}
	return front
}

// triage reorders the lists of a report on a crowd. Those before limit are exceptional.
func (f Fleet) triage(r *Report, sheets *sheets, v *survey, front, limit, asOf Instant) {
	pending, exceptional := worst{wanted: len(r.Pending.Sources)}, worst{wanted: len(r.Exceptional.Sources)}
	for _, page := range v.pages {
		if page.stalest >= front-stray {
			continue
		}
		s := sheets.at(page.number)
		for i := range eachBit(page.listed) {
			recency := page.recencies[i]
			if recency == Never || recency >= front-stray {
				continue
			}
			one := f.straggler(ID(page.number*pageSize+i), recency, front)
			if recency < limit || s.overdue(i, asOf) {
				exceptional.offer(one)
			}
			if one.recency = s.pendingAt(i); one.recency < front-stray {
				pending.offer(one)
			}
		}
	}
	pending.lead(f, &r.Pending)
	exceptional.lead(f, &r.Exceptional)
}

// pendingAt returns a source's least recency in the parts that wait for it, or forever.
func (s *sheet) pendingAt(i int) Instant {
	least := forever
	for _, p := range s.parts {
		recency := believed(p.recency.get(i), s.now)
		if has(p.sources, i) && recency <= p.last {
			least = min(least, recency)
		}
	}
	return least
}

// Ranked returns every source, in the order of a report. Those that have ended follow, and the retired ones are last.
func (f Fleet) Ranked() []Source {
	stage := map[State]int{Ended: 1, Retired: 2}
	all := slices.SortedFunc(f.All(), func(a, b Source) int {
		if a.State != b.State && stage[a.State] != stage[b.State] {
			return stage[a.State] - stage[b.State]
		}
		return stalestFirst(Entry{a.Name, a.Recency}, Entry{b.Name, b.Recency})
	})
	front, stopped := Never, 0
	for _, s := range all[:f.Known()] {
		front = max(front, s.Recency)
	}
	var places []int
	var stragglers []straggler
	for i, s := range all[:f.Known()] {
		if s.State == Ended || s.Recency != Never && s.Recency < front-day {
			stopped++
		}
		if s.State != Ended && s.Recency != Never && s.Recency < front-stray {
			places = append(places, i)
			stragglers = append(stragglers, f.straggler(f.names.find(s.Name), s.Recency, front))
		}
	}
	if isCrowd(stopped, f.Known()) {
		slices.SortFunc(stragglers, worstFirst)
		describe := f.Describe(f.Now)
		for k, i := range places {
			all[i], _ = describe(stragglers[k].id)
		}
	}
	return all
}
