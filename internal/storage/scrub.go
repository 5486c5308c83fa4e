package storage

import (
	"errors"
	"io"
	"math/rand/v2"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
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
func (s *Store) keepScrubbing() {
	r := s.replica
	var left []tablefile.File
	nextPass, nextCheck := time.Now().Add(min(firstScrub, r.Options.ScrubEvery)), time.Now()
	for r.Life.Err() == nil {
		switch now := time.Now(); {
		case !now.Before(nextCheck):
			for _, f := range r.State().Manifest.Files() {
				if r.Worker.Files.Unreadable(f) {
					s.Scrub(f)
				}
			}
			nextCheck = time.Now().Add(recheckEvery)
		case len(left) > 0:
			s.Scrub(left[0])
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

// Scrub verifies a file, unless a step has replaced it. What it finds is noticed. Other errors are passed over.
//
// In a cluster, each process takes the files of which it has copies, and the leader all. It reads both the copy and
// the original, since either can then mend the other.
func (s *Store) Scrub(f tablefile.File) {
	r, v := s.replica, s.Snapshot()
	defer v.Release()
	dir := r.Worker.Files
	atHand := r.files.AtHand(dir.Path(f)) || dir.Unreadable(f)
	if !atHand && !s.pipeline.runner.Crew().Leads {
		return
	}
	if _, listed := v.Manifest().Find(f.Name); !listed {
		return
	}
	pace := r.scrubPace()
	if atHand && dir.Verify(f, pace) != nil {
		return
	}
	err := f.VerifyFrom(pace, func() (io.ReadCloser, error) { return r.files.Original(r.Life, dir.Path(f)) })
	if _, damaged := errors.AsType[*tablefile.Damage](err); damaged {
		_ = r.Mend(r.Life, f)
	}
}

// pacer holds up whoever gives it the pieces of a file.
type pacer func(piece []byte) error

func (p pacer) Write(piece []byte) (int, error) { return len(piece), p(piece) }

func (r *Replica) scrubPace() pacer {
	work, resumed := r.Cores.Begin(time.Now().Add(time.Hour), time.Hour), time.Now()
	return func(piece []byte) error {
		atRate := time.Duration(len(piece)) * time.Second / scrubRate
		err := bell.Sleep(r.Life, max(atRate, (scrubShare-1)*time.Since(resumed)))
		work.GiveWay(r.Life)
		resumed = time.Now()
		return err
	}
}
