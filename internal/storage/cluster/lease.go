package cluster

import (
	"time"

	"github.com/hitherto-db/hitherto/internal/storage/cluster/catalog"
)

func (m *member) id() catalog.MemberID {
	m.own.Lock()
	defer m.own.Unlock()
	return m.own.id
}

// renew joins anew after an expulsion. Nothing that was begun under the old id can then be committed.
// One that cannot follow, as for a fault of its disk, lets its lease run out.
// Or it would keep the lead, and all the garbage.
func (m *member) renew() error {
	s := m.heard.Load()
	if m.goneBack() || s.err != nil && time.Since(s.asOf) > m.self.Patience {
		return nil
	}
	m.own.Lock()
	id, needs := m.own.id, m.own.needs
	if needs.FirstPending = m.own.objects + 1; len(m.own.pending) > 0 {
		needs.FirstPending = m.own.pending[0].number
	}
	m.own.Unlock()
	began := time.Now()
	kept, err := m.catalog.Renew(m.replica.Life, id, m.self, needs)
	if err == nil && !kept {
		m.replica.Options.Log.Warn("this process was silent for so long that it was expelled, and joins again")
		if next, failure := m.catalog.Join(m.replica.Life, m.self); failure == nil {
			id = next
		}
	}
	m.own.Lock()
	defer m.own.Unlock()
	m.own.id = id
	if !kept || began.Sub(m.own.renewed) > m.self.Patience/2 {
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
