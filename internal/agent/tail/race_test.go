//go:build unix

package tail

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/format/logs"
)

var (
	seeds     = flag.Int("seeds", 6, "how many seeds the random test tries")
	firstSeed = flag.Int("seed", 1, "the first seed")
)

// rotator writes numbered lines, and rotates them in every way.
type rotator struct {
	*testing.T
	random *rand.Rand
	path   string
	file   *os.File
	// kept is the number of rotated files.
	kept int

	mu sync.Mutex
	// written has an instant after the writing of each line.
	written []time.Time
}

func (r *rotator) must(err error) {
	if err != nil {
		r.Error(err)
	}
}

func (r *rotator) open() {
	var err error
	// Without O_APPEND a truncation leaves a hole.
	r.file, err = os.OpenFile(r.path, os.O_WRONLY|os.O_CREATE|[]int{0, os.O_APPEND}[r.random.IntN(2)], 0o600)
	r.must(err)
}

func (r *rotator) write(lines int) {
	for range lines {
		line := fmt.Sprintf("%d %s\n", len(r.written), strings.Repeat("x", r.random.IntN(1+r.random.IntN(400))))
		cut := r.random.IntN(len(line))
		for _, half := range []string{line[:cut], line[cut:]} {
			_, err := r.file.WriteString(half)
			r.must(err)
		}
		r.mu.Lock()
		r.written = append(r.written, time.Now())
		r.mu.Unlock()
	}
}

func (r *rotator) rotate() {
	numbered := func(n int) string { return r.path + "." + strconv.Itoa(n) }
	for n := r.kept; n > 0; n-- {
		if os.Rename(numbered(n), numbered(n+1)) != nil {
			r.must(os.Rename(numbered(n)+".gz", numbered(n+1)+".gz"))
		}
	}
	if r.kept++; r.random.IntN(2) == 0 {
		text, err := os.ReadFile(r.path)
		r.must(err)
		r.must(os.WriteFile(numbered(1), text, 0o600))
		r.must(os.Truncate(r.path, 0))
	} else {
		r.must(os.Rename(r.path, numbered(1)))
		r.write(r.random.IntN(3))
		r.must(r.file.Close())
		r.open()
	}
	if n := 1 + r.random.IntN(3); r.random.IntN(2) == 0 && pack(numbered(n), numbered(n)+".gz") == nil {
		r.must(os.Remove(numbered(n)))
	}
}

// TestRotationRacesWithReading has a writer rotate without pause, while a Tailer reads in small steps and is restarted.
func TestRotationRacesWithReading(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(strconv.Itoa(seed), func(t *testing.T) { race(t, uint64(seed)) })
	}
}

func race(t *testing.T, seed uint64) {
	r := &rotator{T: t, random: rand.New(rand.NewPCG(seed, 1)), path: filepath.Join(t.TempDir(), "app.log")}
	dialect, _ := logs.New("plain", "", "")
	f := &follower{rules: []Rule{{Pattern: r.path + []string{"", "*"}[seed%2], Dialect: dialect, Hold: testHold}}}
	r.open()
	r.must(f.start())
	defer f.stop()
	f.catchUp()

	done := make(chan struct{})
	go func() {
		defer close(done)
		for range 25 {
			for range r.random.IntN(4) {
				r.write(r.random.IntN(1 + r.random.IntN(60)))
				time.Sleep(time.Duration(r.random.IntN(3000)) * time.Microsecond)
			}
			r.rotate()
		}
		r.must(r.file.Close())
	}()
	defer func() { <-done }()

	random, got, missing := rand.New(rand.NewPCG(seed, 2)), map[int]bool{}, 0
	look := func() {
		for _, line := range f.got {
			number, _, _ := strings.Cut(line, " ")
			n, err := strconv.Atoi(number)
			if err != nil || got[n] {
				t.Fatalf("got %.60q, which is broken or was got before", line)
			}
			got[n] = true
		}
		for f.got = nil; got[missing]; {
			missing++
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if missing < len(r.written) && r.written[missing].Before(f.tailer.Through()) {
			t.Fatalf("line %d is missing, although it was written %v before Through", missing, f.tailer.Through().Sub(r.written[missing]))
		}
	}
	for running := true; running; look() {
		select {
		case <-done:
			running = false
		default:
		}
		switch n := random.IntN(20); {
		case n == 0:
			r.must(f.start())
			f.tailer.Survey()
		case n < 10:
			f.tailer.Survey()
		case n < 19:
			f.read(1 + random.IntN(5000))
		default:
			time.Sleep(time.Duration(random.IntN(8000)) * time.Microsecond)
		}
	}
	end := time.Now()
	f.catchUp()
	if look(); missing != len(r.written) || f.tailer.Through().Before(end) {
		t.Fatalf("got %d of %d lines, through %v, with the problem %v", missing, len(r.written), f.tailer.Through(), f.tailer.Problem())
	}
}
