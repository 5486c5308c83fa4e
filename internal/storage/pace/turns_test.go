package pace

import (
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// shares runs works for two seconds on two cores, and returns how many cores those of each kind have had.
// A kind is l, n or h for an endless upload, s for a step, and p for a high upload of one piece every 100 ms.
func shares(t *testing.T, works string) map[rune]float64 {
	const length, piece = 2 * time.Second, 250 * time.Microsecond
	got := map[rune]float64{}
	synctest.Test(t, func(*testing.T) {
		var all sync.WaitGroup
		var mu sync.Mutex
		turns, end := &Turns{Cores: 2}, time.Now().Add(length)
		for _, kind := range works {
			all.Go(func() {
				turn := turns.ForUpload(map[rune]Priority{'l': Low, 'h': High, 'p': High}[kind])
				if kind == 's' {
					turn = turns.ForStep()
				}
				defer turn.Leave()
				for turn.Await(); time.Now().Before(end); turn.Await() {
					time.Sleep(piece)
					mu.Lock()
					got[kind] += float64(piece) / float64(length)
					mu.Unlock()
					if kind == 'p' {
						turn.Leave()
						time.Sleep(100 * time.Millisecond)
					}
				}
			})
		}
		all.Wait()
		time.Sleep(pollEvery)
	})
	return got
}

func TestTurnsShareTheCores(t *testing.T) {
	const owed = float64(burst) / float64(burst+patience)
	for _, c := range []struct {
		name, works string
		want        map[rune]float64
	}{
		{"with no priorities nothing waits", "nnnnsss", map[rune]float64{'n': 4, 's': 3}},
		{"low uploads get idle cores", "llll", map[rune]float64{'l': 2}},
		{"and those that others leave", "llln", map[rune]float64{'n': 1, 'l': 1}},
		{"and never starve", "llnnss", map[rune]float64{'n': 2, 's': 2, 'l': owed}},
		{"nor do normal ones", "hhnn", map[rune]float64{'h': 2, 'n': owed}},
		{"a core is spared for high uploads", "pllll", map[rune]float64{'l': 1}},
		{"which steps leave too", "pllss", map[rune]float64{'s': 1 - owed, 'l': owed}},
		{"but not at the cost of normal ones", "pnnss", map[rune]float64{'n': 2, 's': 2}},
	} {
		got := shares(t, c.works)
		for kind, want := range c.want {
			if math.Abs(got[kind]-want) > 0.05 {
				t.Errorf("%s: %c had %.2f cores, want %.2f", c.name, kind, got[kind], want)
			}
		}
	}
}

func TestBlockedWorkLosesItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns, began := &Turns{Cores: 1}, time.Now()
		turns.ForUpload(Low).Await()
		turns.ForUpload(Low).Await()
		waited := time.Since(began)
		if waited < uploadLease || waited > uploadLease+pollEvery {
			t.Errorf("the next waited %s", waited)
		}
	})
}

func TestLowUploadsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var all sync.WaitGroup
		var order []byte // the turns guard it
		turns := &Turns{Cores: 1}
		for _, name := range []byte("abc") {
			all.Go(func() {
				turn := turns.ForUpload(Low)
				defer turn.Leave()
				for range 2 * slice / time.Millisecond {
					turn.Await()
					if len(order) == 0 || order[len(order)-1] != name {
						order = append(order, name)
					}
					time.Sleep(time.Millisecond)
				}
			})
			time.Sleep(time.Microsecond)
		}
		all.Wait()
		time.Sleep(pollEvery)
		if got := string(order); got != "abcabc" {
			t.Errorf("they went as %s", got)
		}
	})
}
