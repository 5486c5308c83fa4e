package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"
)

// delays are the times up to the arrival of each push.
type delays struct {
	// A push names the last upload that it includes, which flatters a server that has fallen behind.
	namedSent, namedAcknowledged []time.Duration
	// Its cause is the upload that took the true value out of the bound around the client's.
	causeSent, causeAcknowledged []time.Duration
	// A value that came back by itself and was then not pushed is owed no push, but was wrong for a while.
	// That is counted from sending the upload that took it out, to acknowledging the one that brought it back.
	excursions []time.Duration
	// needless counts the pushes with no cause, such as those for a change in the report.
	needless int
}

// account is a basket at some point of the replay.
type account struct {
	*basket
	truth, held cents
	// left is the latest upload since the last push that took the truth out of the bound,
	// and back the one that returned it.
	left, back *priceUpload
}

func (a *account) within() bool { return max(a.truth-a.held, a.held-a.truth) <= a.bound }

// ledger replays the uploads in the order that the server gave them.
type ledger struct {
	delays
	// from is the end of the warm-up.
	from     time.Time
	prices   [floorItems]cents
	accounts []*account
	holders  [floorItems][]holding
	// pushes are by their seq.
	pushes map[int64][]delivery
}

type holding struct {
	*account
	shares int
}

type delivery struct {
	to *account
	push
}

// audit checks every push against the true values, and returns the delays since from.
func audit(f *floor, baskets []*basket, from time.Time) (delays, error) {
	l := &ledger{from: from, prices: f.opening, pushes: map[int64][]delivery{}}
	for _, b := range baskets {
		if err := l.open(b); err != nil {
			return delays{}, err
		}
	}
	for _, u := range slices.SortedFunc(slices.Values(f.uploads), func(a, b *priceUpload) int {
		return cmp.Compare(a.seq, b.seq)
	}) {
		l.apply(u)
		for _, d := range l.pushes[u.seq] {
			if err := d.to.take(d.push); err != nil {
				return delays{}, err
			}
			l.time(d, u)
		}
		delete(l.pushes, u.seq)
	}
	if len(l.pushes) > 0 {
		return delays{}, fmt.Errorf("pushes name %d uploads that were not among those sent", len(l.pushes))
	}
	for _, a := range l.accounts {
		if !a.within() {
			return delays{}, fmt.Errorf("a watch ended at %.2f, more than %.2f from the true %.2f",
				a.held.dollars(), a.bound.dollars(), a.truth.dollars())
		}
	}
	return l.delays, nil
}

func (l *ledger) open(b *basket) error {
	a := &account{basket: b}
	l.accounts = append(l.accounts, a)
	for i, item := range b.items {
		a.truth += cents(b.shares[i]) * l.prices[item]
		l.holders[item] = append(l.holders[item], holding{a, b.shares[i]})
	}
	for i, p := range b.pushes[1:] {
		if before := b.pushes[i].seq; p.seq < before {
			return fmt.Errorf("a watch went back from seq %d to %d", before, p.seq)
		}
		if p.seq > b.pushes[0].seq {
			l.pushes[p.seq] = append(l.pushes[p.seq], delivery{a, p})
		} else if err := a.take(p); err != nil { // a change in the report, before the first trade
			return err
		}
	}
	return a.take(b.pushes[0])
}

func (a *account) take(p push) error {
	if math.Abs(p.dollars-a.truth.dollars()) > 1e-4 {
		return fmt.Errorf("wrong answer at seq %d: got %v, want %.2f", p.seq, p.dollars, a.truth.dollars())
	}
	a.held = a.truth
	return nil
}

func (l *ledger) apply(u *priceUpload) {
	for _, t := range u.trades {
		for _, h := range l.holders[t.item] {
			h.truth += cents(h.shares) * (t.price - l.prices[t.item])
		}
		l.prices[t.item] = t.price
	}
	// Only whole uploads count.
	for _, t := range u.trades {
		for _, h := range l.holders[t.item] {
			l.judge(h.account, u)
		}
	}
}

func (l *ledger) judge(a *account, u *priceUpload) {
	switch wasOut := a.left != nil && a.back == nil; {
	case wasOut && a.within():
		a.back = u
	case !wasOut && !a.within():
		if a.left != nil && a.left.sent.After(l.from) {
			l.excursions = append(l.excursions, a.back.acknowledged.Sub(a.left.sent))
		}
		a.left, a.back = u, nil
	}
}

func (l *ledger) time(d delivery, named *priceUpload) {
	cause := d.to.left
	if d.to.left, d.to.back = nil, nil; named.sent.Before(l.from) {
		return
	}
	l.namedSent, l.namedAcknowledged = append(l.namedSent, d.arrived.Sub(named.sent)), append(l.namedAcknowledged,
		d.arrived.Sub(named.acknowledged))
	if cause == nil {
		l.needless++
		return
	}
	l.causeSent, l.causeAcknowledged = append(l.causeSent, d.arrived.Sub(cause.sent)), append(l.causeAcknowledged,
		d.arrived.Sub(cause.acknowledged))
}
