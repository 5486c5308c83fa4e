package db

import (
	"sync"

	"github.com/hitherto-db/hitherto/internal/base/cache"
	"github.com/hitherto-db/hitherto/internal/recency"
)

// A Prometheus deals each scrape out to shards, which send on their own. As long as they are up to date, they are less
// than a request apart. But after an outage, one can send minutes of samples while another still waits to retry.
// So while a source's samples come from a backlog, each request vouches only for what had arrived a while before it.

// shardSlack is twice the time for which a shard by default gathers samples, or waits to retry, in microseconds.
const shardSlack recency.Instant = 10e6

const maxBacklogs = 100_000

// shards has the sources whose samples have lately come from a backlog.
type shards struct {
	mu       sync.Mutex
	backlogs cache.LRU[string, backlog]
}

type backlog struct {
	// through is vouched for, and next will be once the other shards have had their time since noted.
	through, next, noted recency.Instant
	// seen is when the last old sample came.
	seen recency.Instant
}

// through returns how far a source has got, by a request whose earliest sample of it is given.
func (s *shards) through(source string, earliest, now recency.Instant) recency.Instant {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.backlogs == nil {
		s.backlogs = cache.New[string, backlog](maxBacklogs)
	}
	b, known := s.backlogs.Get(source)
	switch isOld := earliest < now-shardSlack; {
	case isOld && !known:
		b = backlog{recency.Never, earliest, now, now}
	case isOld:
		b.seen = now
	case !known || now-b.seen >= shardSlack || now < b.seen:
		s.backlogs.Remove(source)
		return earliest
	}
	if now-b.noted >= shardSlack || now < b.noted {
		b.through, b.next, b.noted = b.next, earliest, now
	}
	s.backlogs.Add(source, b)
	return b.through
}
