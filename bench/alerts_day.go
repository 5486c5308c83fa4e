package main

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// The simulated day counts in seconds from its start. A window is five minutes long, and one ends each minute.
const (
	dayStep, requestGap         = 10, 20
	windowLength, windowSpacing = 300, 60
	// Faults and incidents begin after the first whole window, and end in time for their pages.
	dayLeadIn, dayLeadOut = 6 * 60, 8 * 60
	partitionHosts        = 20
)

// dayRule is a rule in SQL, and the same in Go.
type dayRule struct {
	name, having string
	holds        func(requests, errors, ms int) bool
}

var dayRules = []dayRule{
	{"errors", "count(*) FILTER (status = 500) > 5", func(_, errors, _ int) bool { return errors > 5 }},
	{"traffic", "count(*) < 8", func(requests, _, _ int) bool { return requests < 8 }},
	{"slow", "avg(ms) > 400", func(requests, _, ms int) bool { return ms > 400*requests }},
}

func (r dayRule) sql() string {
	return "SELECT host " + inAlertWindow + " GROUP BY host HAVING " + r.having
}

// spell is a stretch of the day.
type spell struct{ from, to int }

func (s spell) has(t int) bool { return s.from <= t && t < s.to }

// dayHost has at most one incident, of the kind that a rule is for. It may lag, be cut off, and die.
type dayHost struct {
	number, rule      int
	incident, lagging spell
	lag               int
	cutOff            []spell
	// death is 0 for one that lives.
	death int
	// through is how far it has delivered, and contact when it last did.
	through, contact int
}

// request returns the one that the host serves at a time, if it does.
func (h *dayHost) request(t int) (status, ms int, exists bool) {
	n, ill := (t+windowLength)/requestGap, h.incident.has(t)
	if (t+windowLength-h.number%requestGap)%requestGap != 0 || ill && dayRules[h.rule].name == "traffic" && n%3 != 0 {
		return 0, 0, false
	}
	status, ms = 200, 100
	switch {
	case ill && dayRules[h.rule].name == "errors":
		status = 500
	case ill && dayRules[h.rule].name == "slow":
		ms = 1200
	case !ill && (n+h.number)%45 == 0: // now and then one is slow, which is no incident
		ms = 1500
	}
	return status, ms, true
}

func (h *dayHost) isAway(t int) bool {
	return h.death > 0 && t >= h.death || slices.ContainsFunc(h.cutOff, func(s spell) bool { return s.has(t) })
}

// reach returns how far it delivers at a time.
func (h *dayHost) reach(t int) int {
	if h.lagging.has(t) {
		return max(h.through, t-h.lag)
	}
	return max(h.through, t-h.number%dayStep)
}

// holds reports whether a rule has a row for the host, once all is delivered.
func (h *dayHost) holds(rule dayRule, end int) bool { return h.holdsThrough(rule, end, end) }

// holdsThrough is that for the rows from before a time.
func (h *dayHost) holdsThrough(rule dayRule, end, through int) bool {
	var requests, errors, total int
	for t := end - windowLength + h.number%requestGap; t < min(end, through); t += requestGap {
		if status, ms, exists := h.request(t); exists {
			requests, errors, total = requests+1, errors+status/500, total+ms
		}
	}
	return requests > 0 && rule.holds(requests, errors, total)
}

// newDay returns the hosts of a day of some length. A third of the incidents happen while their hosts are behind.
func newDay(random *rand.Rand, count, length int) []*dayHost {
	hosts := make([]*dayHost, count)
	for i := range hosts {
		hosts[i] = &dayHost{number: i, through: -windowLength}
	}
	within := func(least, most int) spell {
		long := min(60*(least+random.IntN(most-least+1)), (length-dayLeadIn-dayLeadOut)/2)
		from := dayLeadIn + random.IntN(length-dayLeadIn-dayLeadOut-long)
		return spell{from, from + long}
	}
	perDay := func(n int) int { return max(1, n*length/86400) }
	order := random.Perm(count)
	next := func() *dayHost {
		h := hosts[order[0]]
		order = order[1:]
		return h
	}
	for range perDay(10) {
		next().death = within(1, 1).from
	}
	var behind []*dayHost
	for range min(perDay(100), count/4) {
		h := next()
		h.lagging, h.lag, behind = within(15, 45), 60*(1+random.IntN(8)), append(behind, h)
	}
	for range perDay(12) {
		cut, first := within(2, 30), random.IntN(count/partitionHosts)*partitionHosts
		for _, h := range hosts[first : first+partitionHosts] {
			h.cutOff, behind = append(h.cutOff, cut), append(behind, h)
		}
	}
	outage := within(4, 4)
	for _, h := range hosts[:count*7/10] {
		h.cutOff = append(h.cutOff, outage)
	}
	for i := range min(max(6, perDay(300)), count/3) {
		h, incident := next(), within(4, 12)
		if i%3 == 0 {
			h = behind[random.IntN(len(behind))]
			shift := min(cmp.Or(h.lagging, slices.Concat(h.cutOff, []spell{incident})[0]).from-incident.from,
				length-dayLeadOut-incident.to)
			incident = spell{incident.from + shift, incident.to + shift}
		}
		if h.death == 0 {
			h.incident, h.rule = incident, random.IntN(len(dayRules))
		}
	}
	return hosts
}
