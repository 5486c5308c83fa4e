package main

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/coherency"
)

// An overlay is the server and the relays of one item.
type overlay struct {
	topology
	timeline
	*outcome
	r        *rand.Rand
	tree     *coherency.Tree
	nodes    []*station // by ID
	failedAt time.Duration
	err      error
}

// A station is the server or a relay.
type station struct {
	coherency.Node
	running          bool
	value, bound     float64
	primary, standby intake
	out              []*link
	accounted        time.Duration
}

// An intake keeps its link until the next has delivered a value.
type intake struct{ link, next *link }

type link struct {
	from, to *station
	intake   *intake
	delay    time.Duration
	closed   bool
	// The sender was asked for a bound, and last promised one.
	asked, promised float64
	filter          coherency.Filter
	// What the receiver has.
	value, bound float64
}

func (in *intake) close() {
	in.link.close()
	in.next.close()
	*in = intake{}
}

func (l *link) close() {
	if l != nil {
		l.closed = true
	}
}

func (n *overlay) join(relay *station) {
	n.err = errors.Join(n.err, n.tree.Insert(relay.Node))
	relay.bound = math.Inf(1)
}

// anyParent picks a relay that has children, each as likely as the next.
func (n *overlay) anyParent(r *rand.Rand) *station {
	var parents []coherency.NodeID
	for _, relay := range n.tree.Relays() {
		parent, _ := n.tree.Parent(relay.ID)
		if parent != coherency.Server && !slices.Contains(parents, parent) {
			parents = append(parents, parent)
		}
	}
	return n.nodes[parents[r.IntN(len(parents))]]
}

// fail stops a relay. Its children and the server notice at the same moment.
func (n *overlay) fail(relay *station) {
	n.account(relay)
	relay.running, n.failedAt = false, n.now
	relay.primary.close()
	relay.standby.close()
	notice := n.delay
	if n.fault == silenced {
		notice = silence
	}
	n.after(notice, func() {
		out := relay.out
		relay.out = nil
		for _, l := range out {
			l.close()
			n.choose(l.to)
		}
		n.tree.Remove(relay.ID)
		n.rewire()
	})
	n.after(downtime, func() { n.join(relay); n.rewire() })
}

// rewire makes each relay subscribe where the tree now says.
func (n *overlay) rewire() {
	for _, node := range n.tree.Relays() {
		relay := n.nodes[node.ID]
		parent, _ := n.tree.Parent(node.ID)
		n.subscribe(relay, &relay.primary, n.nodes[parent], node.Tolerance)
		standby, ok := n.tree.Standby(node.ID)
		if ok && n.standbys > 0 {
			n.subscribe(relay, &relay.standby, n.nodes[standby], n.standbys*node.Tolerance)
		}
	}
}

func (n *overlay) subscribe(to *station, in *intake, from *station, bound float64) {
	if in.next != nil && in.next.from == from {
		return
	}
	in.next.close()
	in.next = nil
	if in.link != nil && in.link.from == from && !in.link.closed {
		return
	}
	l := &link{
		from: from, to: to, intake: in, asked: bound, delay: time.Duration((0.5 + n.r.Float64()) * float64(n.delay)),
	}
	in.next = l
	n.after(l.delay, func() {
		from.out = append(from.out, l)
		n.publish(from)
	})
}

// publish offers a station's value to all that it feeds.
func (n *overlay) publish(from *station) {
	from.out = slices.DeleteFunc(from.out, func(l *link) bool { return l.closed })
	if !from.running {
		return
	}
	for _, l := range from.out {
		value, bound := from.value, max(l.asked, from.bound)
		if bound != l.promised {
			l.promised, l.filter = bound, coherency.Filter{}
		}
		l.filter.Threshold = coherency.Threshold(l.asked, from.bound)
		if l.filter.Offer(value) {
			n.sent++
			if from.ID == coherency.Server {
				n.fromServer++
			}
			n.after(l.delay, func() { n.deliver(l, value, bound) })
		}
	}
}

func (n *overlay) deliver(l *link, value, bound float64) {
	if l.closed {
		return
	}
	l.value, l.bound = value, bound
	if l == l.intake.next {
		l.intake.link.close()
		*l.intake = intake{link: l}
		if l.intake == &l.to.primary && l.from.ID == coherency.Server {
			l.to.standby.close()
		}
	}
	n.choose(l.to)
}

// choose makes a relay serve whichever of its two copies has the tighter bound.
func (n *overlay) choose(relay *station) {
	value, bound := relay.value, math.Inf(1)
	for _, l := range []*link{relay.primary.link, relay.standby.link} {
		if l != nil && !l.closed && l.bound < bound {
			value, bound = l.value, l.bound
		}
	}
	if value == relay.value && bound == relay.bound {
		return
	}
	n.account(relay)
	if relay.running && relay.bound > relay.Tolerance && bound <= relay.Tolerance {
		n.longestRecovery = max(n.longestRecovery, n.now-n.failedAt)
	}
	// A relay that joins counts as running once it first has its tolerance.
	relay.value, relay.bound, relay.running = value, bound, relay.running || bound <= relay.Tolerance
	n.publish(relay)
}

// account adds a relay's time since the last call. It must precede every change
// to the relay or to the truth.
func (n *overlay) account(relay *station) {
	d := n.now - relay.accounted
	relay.accounted = n.now
	if !relay.running {
		return
	}
	add := func(total *time.Duration, holds bool) {
		if holds {
			*total += d
		}
	}
	truth, blank := n.nodes[0].value, math.IsInf(relay.bound, 1)
	n.observed += d
	add(&n.outside, blank || !coherency.Within(relay.value, truth, relay.Tolerance))
	add(&n.outsideStated, blank || !coherency.Within(relay.value, truth, relay.bound))
	add(&n.degraded, relay.bound > relay.Tolerance)
	add(&n.blank, blank)
}

func (n *overlay) accountAll() {
	for _, relay := range n.nodes[1:] {
		n.account(relay)
	}
}
