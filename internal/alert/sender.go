package alert

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/base/retry"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

const (
	// round is how often a monitor starts steps, and stores and sends what they have found.
	round = 100 * time.Millisecond
	// patience is how long it waits for the store, or for a receiver.
	patience = 10 * time.Second
)

// Run runs the rules and tells the receivers, until ctx ends. In a cluster it does so only while it is the sender.
//
// The sender is named in the table that has the alerts, and every write to that is refused if another member has
// written since. So one that has been replaced, as after a freeze, finds out before it sends anything new.
func (rules *Rules) Run(ctx context.Context, receivers []Receiver) {
	var known stored
	for {
		mine, err := rules.claim(ctx, &known, len(receivers) > 0)
		if mine {
			err = rules.lead(ctx, receivers, known.sender)
		}
		if err != nil && ctx.Err() == nil && !errors.Is(err, storage.ErrOvertaken) && !rules.Store.OutOfTouch() {
			rules.Log.Error("alerts cannot be run", "error", err)
		}
		if bell.Sleep(ctx, time.Second) != nil {
			return
		}
	}
}

// claim makes this process the sender, unless a live member is, and is as fit: one with receivers is fitter.
func (rules *Rules) claim(ctx context.Context, known *stored, hasReceivers bool) (mine bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	members, err := rules.Store.Pipeline().Members(ctx)
	self := slices.IndexFunc(members, func(m storage.Member) bool { return m.Self })
	if err != nil || self < 0 {
		return err == nil && members == nil, err
	}
	me := sender{members[self].ID, members[self].Name, hasReceivers}
	stays := func(s sender) bool {
		return s != me && (s.Receivers || !hasReceivers) &&
			slices.ContainsFunc(members, func(m storage.Member) bool { return m.ID == s.ID && m.Name == s.Name })
	}
	if stays(known.sender) {
		return false, nil
	}
	if err := rules.CatchUp(ctx); err != nil {
		return false, err
	}
	s, err := rules.load()
	known.sender = s.sender
	if err != nil || stays(s.sender) {
		return false, err
	}
	if s.sender == me {
		return true, nil
	}
	_, err = rules.Store.EditNamedRows(ctx, schema.AlertState, s.seq, []storage.NamedRow{stateRow(senderKey, me)}, nil)
	if err == nil {
		known.sender = me
		rules.Log.Info("this server now runs the cluster's alerts")
	}
	return err == nil, err
}

// lead returns storage.ErrOvertaken when another member may have become the sender.
func (rules *Rules) lead(ctx context.Context, receivers []Receiver, me sender) error {
	m, err := rules.NewMonitor(receivers)
	if err != nil || m.sender != me && me != (sender{}) {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer m.running.Wait()
	defer stop()
	var news bell.Bell
	for i := range receivers {
		m.running.Go(func() { m.keepTelling(ctx, i, &news) })
	}
	for failing := false; ; {
		err := m.round(ctx)
		if errors.Is(err, storage.ErrOvertaken) {
			return err
		}
		if err != nil && !failing && ctx.Err() == nil {
			m.Log.Warn("the state of the alerts cannot be stored; they are still sent", "error", err)
		}
		pause := round
		if failing = err != nil; failing {
			pause = time.Second
		}
		if news.Ring(); bell.Sleep(ctx, pause) != nil {
			return nil
		}
	}
}

// round starts nothing while the cluster cannot be reached. What was firing is still repeated.
func (m *Monitor) round(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if m.Store.OutOfTouch() {
		if err := m.CatchUp(limited); err != nil {
			return err
		}
	}
	if m.Store.Changed(schema.AlertState) > m.saved {
		return storage.ErrOvertaken
	}
	m.start(ctx)
	return m.save(limited)
}

func (m *Monitor) keepTelling(ctx context.Context, receiver int, news *bell.Bell) {
	backoff, failing := retry.Backoff{First: round, Limit: 10 * time.Second}, false
	for {
		select {
		case <-news.Next():
		case <-ctx.Done():
			return
		}
		sent, err := m.tell(ctx, receiver)
		switch {
		case err != nil && ctx.Err() == nil:
			if !failing {
				m.Log.Error("alerts cannot be sent, and will be tried again", "error", err)
			}
			failing = true
			_ = backoff.Wait(ctx, 0) // the loop sees to ctx
		case failing && sent > 0:
			m.Log.Info("alerts are sent again", "to", m.receivers[receiver].url.Host)
			failing = false
			backoff.Reset()
		}
	}
}
