package watch

import (
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
)

// slideEvery is how often windows move, unless uploads move them.
const slideEvery = 10 * time.Millisecond

// slide drops the rows that have become too old, for as long as the hub lives.
func (ws *watches) slide() {
	ss := ws.summaries
	for period := slideEvery; bell.Await(ws.life, ss.started, period) == nil; {
		unlock := ws.lockBetweenUploads()
		now := ws.store.Now()
		for _, s := range ss.sliding {
			if now.After(s.until) && now.Sub(s.settled).Abs() >= slideEvery || s.until.IsZero() || s.isAhead(now) {
				s.makeDue()
			}
		}
		ss.settle(ws.follower.head.Seq)
		if ws.offerDigests(); len(ss.sliding) == 0 {
			period = time.Hour
		} else {
			period = slideEvery
		}
		unlock()
	}
}
