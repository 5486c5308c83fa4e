package storage

import (
	"context"
	"math/rand/v2"
	"time"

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

// Damage returns an error for each table file that is known to be missing or damaged, in the order of their names.
func (s *Store) Damage() []error { return s.worker.Files.Damage() }

// noticed is told when a file is found damaged, or sound after that.
func (s *Store) noticed(f tablefile.File, damage error, release func() error) {
	if damage != nil {
		s.options.Log.Error("a table file cannot be read; put it back from a backup", "error", damage)
	} else {
		s.options.Log.Info("a table file is sound again", "file", f.Name)
	}
	s.collect(func(g *garbage) { g.retire(release) })
}

// keepScrubbing runs until the store closes.
func (s *Store) keepScrubbing() {
	var left []tablefile.File
	nextPass, nextCheck := time.Now().Add(firstScrub), time.Now()
	for s.life.Err() == nil {
		switch now := time.Now(); {
		case !now.Before(nextCheck):
			for _, f := range s.current().manifest.Files() {
				if s.worker.Files.Unreadable(f) {
					s.scrub(f)
				}
			}
			nextCheck = time.Now().Add(recheckEvery)
		case len(left) > 0:
			s.scrub(left[0])
			left = left[1:]
		case !now.Before(nextPass):
			// In a fixed order, a server that is restarted often would never get to the last.
			left, nextPass = s.current().manifest.Files(), now.Add(s.options.ScrubEvery)
			rand.Shuffle(len(left), func(i, j int) { left[i], left[j] = left[j], left[i] })
		default:
			sleep(s.life, min(nextPass.Sub(now), nextCheck.Sub(now)))
		}
	}
}

// scrub verifies a file, unless a step has replaced it.
func (s *Store) scrub(f tablefile.File) {
	v := s.Snapshot()
	defer v.Release()
	if !v.state.manifest.Lists(f) {
		return
	}
	work, resumed := s.cores.Begin(time.Now().Add(time.Hour), time.Hour), time.Now()
	_ = s.worker.Files.Verify(f, func(read int) error { // what it finds is noticed
		sleep(s.life, max(time.Duration(read)*time.Second/scrubRate, (scrubShare-1)*time.Since(resumed)))
		work.GiveWay(s.life)
		resumed = time.Now()
		return s.life.Err()
	})
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
