package main

import (
	"slices"
	"sort"
	"time"
)

// A timeline runs events in simulated time. Those of one moment run in the
// order in which they were scheduled, so a link of fixed delay keeps its order.
type timeline struct {
	now time.Duration
	// events are in the order in which they will run.
	events []event
}

func (t *timeline) after(d time.Duration, do func()) {
	later := sort.Search(len(t.events), func(i int) bool { return t.events[i].at > t.now+d })
	t.events = slices.Insert(t.events, later, event{t.now + d, do})
}

// advance runs what is due in the next d.
func (t *timeline) advance(d time.Duration) {
	end := t.now + d
	for len(t.events) > 0 && t.events[0].at <= end {
		e := t.events[0]
		t.now, t.events = e.at, t.events[1:]
		e.do()
	}
	t.now = end
}

type event struct {
	at time.Duration
	do func()
}
