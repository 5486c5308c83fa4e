package agent

import (
	"cmp"
	"maps"
	"time"

	"github.com/hitherto-db/hitherto/internal/ingest/format"
)

// sequel is what the rows that a stream has stored mean for those that follow. It is known only
// once they are converted, so it is never in the spool: the sender adds it to each upload's ledger.
type sequel struct {
	// Hosts has the latest times in a central stream's rows, for which it has yet to vouch. They were read by HostsRead.
	Hosts      map[string]time.Time `json:"hosts,omitempty"`
	HostsRead  time.Time            `json:"hosts_read,omitzero"`
	NewerHosts map[string]time.Time `json:"newer_hosts,omitempty"`
	LastTimes  lastTimes            `json:"last_times,omitempty"`
}

// addTo returns a _state that also has q. If that fails or does not fit, it is only the next run that lacks it.
func (q sequel) addTo(state string) string {
	if state == "" || len(q.Hosts)+len(q.LastTimes) == 0 {
		return state
	}
	l, err := decodeLedger(state)
	if err != nil {
		return state
	}
	l.sequel = q
	longer, _ := l.encode()
	return cmp.Or(longer, state)
}

// inherit takes on the sequel of the server's last batch.
func (s *sender) inherit(theirs ledger) {
	s.lastTimes = theirs.LastTimes
	if len(theirs.Hosts) == 0 || theirs.Batch.Run == s.outbox.run {
		return
	}
	// Another run read their rows before this one began.
	s.hosts = hostTimes{older: sighting{theirs.Hosts, earlier(cmp.Or(theirs.HostsRead, s.begun), s.begun)}}
	if len(theirs.NewerHosts) > 0 {
		s.hosts.newer = sighting{theirs.NewerHosts, s.begun}
	}
}

// lastTimes has, by table and file name, the last time that was read, while that is near a change of the clocks.
// It shows which of a repeated hour the next line means, even if that is in the next file of the name.
type lastTimes map[string]map[string]time.Time

// with returns t after a piece that has ended at a time, which may be zero.
func (t lastTimes) with(table, file string, last time.Time, times *format.Times) lastTimes {
	near := !last.IsZero() && times.NearChange(last)
	if _, had := t[table][file]; !had && !near {
		return t
	}
	next, files := lastTimes{}, map[string]time.Time{}
	maps.Copy(next, t)
	maps.Copy(files, t[table])
	if next[table], files[file] = files, last; !near {
		delete(files, file)
	}
	if len(files) == 0 {
		delete(next, table)
	}
	return next
}
