package schedule_test

import (
	"slices"
	"testing"

	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
)

func TestLongFlushEndsAndHasNoUploadRefused(t *testing.T) {
	w := newWorld(t)
	readings := w.keyed("readings", 1000*million, 500_000)
	w.run(20 * second)
	through := w.head()
	w.policy = schedule.Flush(manifest.Authority, through)
	for range 3000 {
		if w.run(tick); len(w.jobs) == 0 {
			break
		}
	}
	authority := w.manifest.Runs[readings.ID][0]
	if len(w.jobs) > 0 || authority.Through < through {
		t.Errorf("it has folded %d of %d, and runs %d steps", authority.Through, through, len(w.jobs))
	}
	within(w, "the longest step", slices.MaxFunc(w.done, func(a, b job) int { return int(a.took - b.took) }).took,
		minute, 2*minute)
	within(w, "refused rows", readings.refused, 0, 0)
}
