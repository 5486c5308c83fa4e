package storage

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/storage/cluster"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// Each server has a sequencer. It stores a group's rows, decides the group against the head that it knows, and commits the
// frame if that is still the head. If not, it catches up and decides again; the stored rows serve for every try.

const (
	// A body of this size gets an object of its own before it joins a group, which it would hold up.
	ownObjectBytes = 1 << 20
	// A sequencer that has lost so often claims a turn, or one with much to decide would never win.
	patientTries = 2
	commitTime   = 15 * time.Second
	maxLinger    = 10 * time.Millisecond
)

var (
	errExpelled = refusal.Errorf(refusal.Unavailable, "this server has lost its place in the cluster for a moment")
	errCrowded  = refusal.Errorf(refusal.Unavailable, "other servers have kept the catalog busy")
)

// object is one of a member's, with rows for the log.
type object struct {
	by     cluster.MemberID
	number int64
}

// pack stores the bodies of requests in one object, or gives each the error. Call settle when none of them can be committed any more.
func (m *member) pack(ctx context.Context, requests []*request) (settle func()) {
	m.own.Lock()
	m.own.objects++
	o := &object{m.own.id, m.own.objects}
	m.own.unsettled = append(m.own.unsettled, o.number)
	m.own.Unlock()
	bodies := make([]*wal.Body, len(requests))
	for i, r := range requests {
		bodies[i] = r.body
	}
	path, err := m.log.Pack(cluster.LogObject(o.by, o.number), bodies)
	if err != nil {
		err = Unwritable(err)
	} else if err = m.cache.Store(ctx, path); err != nil {
		_ = m.cache.Remove(path) // or else it is evicted in time
	}
	for _, r := range requests {
		r.object, r.err = o, err
	}
	return func() {
		m.own.Lock()
		defer m.own.Unlock()
		m.own.unsettled = slices.DeleteFunc(m.own.unsettled, func(n int64) bool { return n == o.number })
	}
}

// commitGroup gives each request its receipt or its error, and returns how long to let the next group gather.
// Every member pays for each commit, so a busy server commits for only half of its time, which also leaves others their turn.
func (m *member) commitGroup(requests []*request) (linger time.Duration) {
	var size int64
	loose := slices.DeleteFunc(slices.Clone(requests), func(r *request) bool { return r.object != nil || r.body.Size() == 0 })
	for _, r := range loose {
		size += r.body.Size()
	}
	if size > cmp.Or(m.options.Cluster.InlineBytes, defaultInlineBytes) {
		defer m.pack(m.life, loose)()
	}
	id, oldest := m.id(), int64(math.MaxInt64)
	requests = slices.DeleteFunc(slices.Clone(requests), func(r *request) bool {
		if r.object != nil && r.object.by != id {
			r.err = errExpelled
		} else if r.object != nil {
			oldest = min(oldest, r.object.number)
		}
		return r.err != nil
	})
	m.moving.Lock()
	defer m.moving.Unlock()
	began := time.Now()
	if err := m.commitUntilFirst(id, oldest, requests); err != nil {
		for _, r := range requests {
			r.receipt, r.err = Receipt{}, err
		}
	}
	if len(requests) < 2 || len(requests) == maxGroup {
		return 0
	}
	return min(time.Since(began), maxLinger)
}

func (m *member) commitUntilFirst(id cluster.MemberID, oldest int64, requests []*request) error {
	for try, deadline := 1, time.Now().Add(commitTime); time.Now().Before(deadline); try++ {
		began, head := time.Now(), m.Head().Seq
		err := m.tryCommit(id, oldest, requests)
		if !errors.Is(err, cluster.ErrLost) {
			return err
		}
		if try >= patientTries {
			if err := m.catalog.ClaimTurn(m.life, id, time.Second+2*time.Since(began)); err != nil {
				return err
			}
		}
		switch err := m.follow(); {
		case err != nil:
			return err
		case m.standing.Load().Expelled || m.id() != id:
			return errExpelled
		case m.Head().Seq == head: // it is another's turn
			time.Sleep(min(time.Duration(try)*time.Millisecond, followPause))
		}
	}
	return errCrowded
}

func (m *member) tryCommit(id cluster.MemberID, oldest int64, requests []*request) error {
	if err := m.Health(); err != nil {
		return err
	}
	before := m.current()
	g, entries := m.decide(before, requests)
	if len(entries) == 0 {
		return nil
	}
	f := cluster.Frame{Last: entries[len(entries)-1].Seq, Cut: before.wantsCut(entries[0].Acknowledged)}
	f.Content, f.Objects = wal.EncodeFrame(entries)
	uploads, err := m.log.Take(f.Content, f.Objects)
	if err != nil {
		return Unwritable(err)
	}
	if err := m.catalog.Append(context.WithoutCancel(m.life), id, before.head.Seq, m.stamp, oldest, &f); err != nil {
		_ = m.log.DropOwn(uploads) // the next start empties the scratch directory
		if errors.Is(err, cluster.ErrLost) {
			m.lost.Add(1)
			return err
		}
		return refusal.Errorf(refusal.Unavailable, "%w; this upload may or may not be stored, so only one with a batch number is safe to send again", err)
	}
	m.commits.Add(1)
	m.stamp = f.Stamp()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.publish(uploads, g.sources.Done(), g.tables, f.Cut)
	return nil
}
