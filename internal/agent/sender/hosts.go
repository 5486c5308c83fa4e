package sender

import (
	"cmp"
	"maps"
	"time"

	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/ingest"
)

// hostTimes works out what a central stream can vouch for.
//
// All that is known of another machine is its rows. It has delivered up to the latest, less
// the lateness, but only once everything that reached any of the files before that row has been delivered too.
// A sighting therefore waits until the inputs have passed the moment at which it was read. The
// older of the two takes in no more, or under steady writing its moment would never be passed.
type hostTimes struct{ older, newer sighting }

// farFuture is how far ahead of its reading a row must be to say nothing of how far its machine has got.
const farFuture = 5 * time.Minute

// sighting is the latest times of some hosts, in rows that were read up to some moment.
type sighting struct {
	latest map[string]time.Time
	read   time.Time
}

// with returns h with the rows of one more batch.
// A row with no time counts from when its input was known to be complete.
func (h hostTimes) with(latest ingest.Latest, read time.Time) hostTimes {
	if len(latest) == 0 {
		return h
	}
	into := &h.newer
	if h.older.latest == nil {
		into = &h.older
	}
	merged := make(map[string]time.Time, len(into.latest)+len(latest))
	maps.Copy(merged, into.latest)
	for host, v := range latest {
		at := read
		if !v.IsNull() {
			at = v.Time()
		}
		if at.After(merged[host]) && at.Before(read.Add(farFuture)) {
			merged[host] = at
		}
	}
	*into = sighting{merged, read}
	return h
}

// ready reports whether vouch would have something to say.
func (h hostTimes) ready(through time.Time) bool {
	return h.older.latest != nil && !through.Before(h.older.read)
}

// vouch returns how far hosts have delivered once the inputs have reached through, and what is left waiting.
func (h hostTimes) vouch(through time.Time) (delivered map[string]time.Time, rest hostTimes) {
	delivered = map[string]time.Time{}
	for ; h.ready(through); h = (hostTimes{older: h.newer}) {
		for host, at := range h.older.latest {
			if at.After(delivered[host]) {
				delivered[host] = earlier(at, through)
			}
		}
	}
	return delivered, h
}

// inheritHosts returns those that another run has left waiting. It read their rows before this one began.
func inheritHosts(left spool.Carryover, begun time.Time) hostTimes {
	h := hostTimes{older: sighting{left.Hosts, earlier(cmp.Or(left.HostsRead, begun), begun)}}
	if len(left.NewerHosts) > 0 {
		h.newer = sighting{left.NewerHosts, begun}
	}
	return h
}
