package storage

import (
	"time"

	"github.com/hitherto-db/hitherto/internal/storage/cluster"
)

func (m *member) id() cluster.MemberID {
	m.own.Lock()
	defer m.own.Unlock()
	return m.own.id
}

// renew joins anew after an expulsion. Nothing that was begun under the old id can then be committed.
// One that cannot follow, as for a fault of its disk, lets its lease run out. Or it would keep the lead, and all the garbage.
func (m *member) renew() error {
	if s := m.standing.Load(); m.goneBack() || s.err != nil && time.Since(s.asOf) > m.self.Patience {
		return nil
	}
	m.own.Lock()
	id, hold := m.own.id, m.own.hold
	if hold.Settled = m.own.objects + 1; len(m.own.unsettled) > 0 {
		hold.Settled = m.own.unsettled[0]
	}
	m.own.Unlock()
	began := time.Now()
	kept, err := m.catalog.Renew(m.life, id, m.self, hold)
	if err == nil && !kept {
		m.options.Log.Warn("this process was silent for so long that it was expelled, and joins again")
		if next, failure := m.catalog.Join(m.life, m.self); failure == nil {
			id = next
		}
	}
	m.own.Lock()
	defer m.own.Unlock()
	if m.own.id = id; !kept || began.Sub(m.own.renewed) > m.self.Patience/2 {
		m.own.steadySince = time.Now()
	}
	m.own.renewed = began
	return err
}

// steady reports whether the member has been in touch for so long that it can blame another's silence on that one.
func (m *member) steady(long time.Duration) bool {
	m.own.Lock()
	defer m.own.Unlock()
	return time.Since(m.own.steadySince) > long && time.Since(m.own.renewed) < m.self.Patience/2
}
