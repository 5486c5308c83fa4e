//go:build unix

package tail

import (
	"flag"
	"fmt"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/ingest/logs"
)

var (
	seeds     = flag.Int("seeds", 50, "how many seeds the random test tries")
	firstSeed = flag.Int("seed", 1, "the first seed")
)

// tick is the step in which a file system's clock goes.
const tick = 4 * time.Millisecond

// rotator writes numbered lines, and rotates them in every way. It yields after each of its calls to the file system.
type rotator struct {
	*testing.T
	random *rand.Rand
	now    func() time.Time
	yield  func(string) bool
	// path is where the writer's file is, which at first is home.
	home, path string
	file       *os.File
	// kept is the number of rotated files.
	kept int
	// written has an instant after the writing of each line.
	written []time.Time
}

func (r *rotator) must(err error) {
	if err != nil {
		r.Error(err)
	}
}

// did ends a step, which may have changed the content of a file.
func (r *rotator) did(err error, what, changed string) {
	if r.must(err); changed != "" {
		r.must(os.Chtimes(changed, time.Time{}, r.now().Truncate(tick)))
	}
	r.yield(what)
}

func (r *rotator) open() {
	var err error
	// Without O_APPEND a truncation leaves a hole.
	r.file, err = os.OpenFile(r.home, os.O_WRONLY|os.O_CREATE|[]int{0, os.O_APPEND}[r.random.IntN(2)], 0o600)
	r.path = r.home
	r.did(err, "create "+filepath.Base(r.path), r.path)
}

// put writes a text in two steps.
func (r *rotator) put(f *os.File, path, text string) {
	cut := r.random.IntN(len(text) + 1)
	for _, half := range []string{text[:cut], text[cut:]} {
		if half != "" {
			_, err := f.WriteString(half)
			r.did(err, fmt.Sprintf("write %d bytes to %s", len(half), filepath.Base(path)), path)
		}
	}
}

func (r *rotator) write(lines int) {
	for range lines {
		r.put(r.file,
			r.path, fmt.Sprintf("%d %s\n", len(r.written), strings.Repeat("x", r.random.IntN(1+r.random.IntN(900)))))
		r.written = append(r.written, r.now())
	}
}

func (r *rotator) create(path string, text []byte) {
	f, err := os.Create(path)
	r.did(err, "create "+filepath.Base(path), path)
	r.put(f, path, string(text))
	r.must(f.Close())
}

func (r *rotator) rename(from, to string) {
	for _, extension := range []string{"", ".gz"} {
		if os.Rename(from+extension, to+extension) == nil {
			r.did(nil, "rename "+filepath.Base(from+extension), "")
		}
	}
}

func (r *rotator) rotate() {
	numbered := func(n int) string { return r.home + "." + strconv.Itoa(n) }
	for n := r.kept; n > 0; n-- {
		r.rename(numbered(n), numbered(n+1))
	}
	if r.kept++; r.random.IntN(2) == 0 {
		text, err := os.ReadFile(r.home)
		r.must(err)
		r.create(numbered(1), text)
		r.did(os.Truncate(r.home, 0), "truncate", r.home)
	} else {
		r.rename(r.home, numbered(1))
		r.path = numbered(1)
		r.write(r.random.IntN(3))
		r.must(r.file.Close())
		r.open()
	}
	plain := numbered(1 + r.random.IntN(3))
	info, err := os.Stat(plain)
	if err == nil && r.random.IntN(2) == 0 {
		text, err := os.ReadFile(plain)
		r.must(err)
		r.create(plain+".gz", packed(text, ".gz"))
		// Some compressors keep only the seconds.
		kept := info.ModTime().Truncate([]time.Duration{tick, time.Second}[r.random.IntN(2)])
		r.did(os.Chtimes(plain+".gz", time.Time{}, kept), "date "+filepath.Base(plain)+".gz", "")
		r.did(os.Remove(plain), "remove "+filepath.Base(plain), "")
	}
}

func (r *rotator) steps(yield func(string) bool) {
	r.yield = yield
	r.open()
	for range 6 {
		r.write(r.random.IntN(1 + r.random.IntN(8)))
		r.rotate()
	}
	r.must(r.file.Close())
}

// TestRotationRacesWithReading lets a writer rotate between any two of a Tailer's calls,
// while that reads in small steps and is restarted.
func TestRotationRacesWithReading(t *testing.T) {
	defer func(was func()) { beforeCall = was }(beforeCall)
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(strconv.Itoa(seed), func(t *testing.T) { race(t, uint64(seed)) })
	}
	for name, seed := range map[string]uint64{
		"truncated before its head is taken":         8890,
		"copy is finished after it is opened":        4841,
		"copy is listed without its original":        24393,
		"names shift while the original is away":     28637,
		"replacement is being compressed":            1324,
		"empty file is being compressed":             1668,
		"app.log.1 is seen alone, and then its copy": 153,
	} {
		t.Run(name, func(t *testing.T) { race(t, seed) })
	}
}

func race(t *testing.T, seed uint64) {
	home := filepath.Join(t.TempDir(), "app.log")
	dialect, _ := logs.New("plain", "", "")
	f := &follower{
		rules:   []Rule{{Pattern: home + []string{"", "*"}[seed%2], Dialect: dialect, Hold: testHold}},
		stopped: time.Date(2006, 3, 15, 14, 20, 0, 0, time.UTC),
	}
	r := &rotator{T: t, random: rand.New(rand.NewPCG(seed, 1)), now: f.now, home: home}
	step, stop := iter.Pull(r.steps)
	defer stop()
	_, running := step()
	beforeCall = func() {}
	r.must(f.start())
	defer f.stop()
	f.catchUp()

	// The writer gets a turn before one call in so many, and then mostly takes a few steps.
	random := rand.New(rand.NewPCG(seed, 2))
	rarity, longest, pace := 2<<random.IntN(6), 2<<random.IntN(6), 10*time.Microsecond<<random.IntN(10)
	beforeCall = func() {
		f.ahead += time.Microsecond
		if random.IntN(rarity) > 0 {
			return
		}
		for range 1 + random.IntN(1+random.IntN(longest)) {
			if f.ahead += pace; running {
				var did string
				did, running = step()
				t.Log(did)
			}
		}
	}
	got, missing := map[int]bool{}, 0
	check := func() {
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
		if missing < len(r.written) && r.written[missing].Before(f.tailer.Through()) {
			t.Fatalf("line %d is missing, although it was written %v before Through",
				missing, f.tailer.Through().Sub(r.written[missing]))
		}
	}
	for restarts := 1 + random.IntN(6); running; check() {
		switch n := random.IntN(20); {
		case n < restarts:
			r.must(f.start())
			f.tailer.Survey()
		case n < 11:
			f.tailer.Survey()
		default:
			f.read(1 + random.IntN(5000))
		}
	}
	end := f.now()
	f.catchUp()
	check()
	if missing != len(r.written) || f.tailer.Through().Before(end) {
		t.Fatalf("got %d of %d lines, through %v, with the problem %v",
			missing, len(r.written), f.tailer.Through(), f.tailer.Problem())
	}
}
