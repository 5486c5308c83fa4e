package local

import (
	"math/rand/v2"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// The scrub reads every table file again, to find damage while there still is a backup from before it.
// The log needs none: its uploads are short-lived, and checked whenever they are read.
const (
	// firstScrub leaves a server that has just started to catch up, and spares a short-lived process the work.
	firstScrub = 10 * time.Minute
	// recheckEvery is how often a damaged file is read, to see whether it has been put back.
	recheckEvery = time.Minute
	// It reads at most scrubRate bytes a second, and for 1/scrubShare of the time.
	scrubRate, scrubShare = 16 << 20, 20
)

// keepScrubbing runs until the store closes.
func keepScrubbing(r *storage.Replica) {
	var left []tablefile.File
	nextPass, nextCheck := time.Now().Add(firstScrub), time.Now()
	for r.Life.Err() == nil {
		switch now := time.Now(); {
		case !now.Before(nextCheck):
			for _, f := range r.State().Manifest.Files() {
				if r.Worker.Files.Unreadable(f) {
					scrub(r, f)
				}
			}
			nextCheck = time.Now().Add(recheckEvery)
		case len(left) > 0:
			scrub(r, left[0])
			left = left[1:]
		case !now.Before(nextPass):
			// In a fixed order, a server that is restarted often would never get to the last.
			left, nextPass = r.State().Manifest.Files(), now.Add(r.Options.ScrubEvery)
			rand.Shuffle(len(left), func(i, j int) { left[i], left[j] = left[j], left[i] })
		default:
			_ = bell.Sleep(r.Life, min(nextPass.Sub(now), nextCheck.Sub(now))) // the loop ends with the life
		}
	}
}

// scrub verifies a file, unless a step has replaced it.
func scrub(r *storage.Replica, f tablefile.File) {
	v := r.Snapshot()
	defer v.Release()
	if !v.Manifest().Lists(f) {
		return
	}
	work, resumed := r.Cores.Begin(time.Now().Add(time.Hour), time.Hour), time.Now()
	_ = r.Worker.Files.Verify(f, func(piece []byte) error { // what it finds is noticed
		atRate := time.Duration(len(piece)) * time.Second / scrubRate
		err := bell.Sleep(r.Life, max(atRate, (scrubShare-1)*time.Since(resumed)))
		work.GiveWay(r.Life)
		resumed = time.Now()
		return err
	})
}
