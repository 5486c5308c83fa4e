package local

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// These are as the manual has them.
const (
	firstScrub, recheckEvery = 10 * time.Minute, time.Minute
	scrubRate, scrubShare    = 16 << 20, 20
)

// withFile gives a site a table with one file, and returns that with its path.
func (s *site) withFile(text string) (tablefile.File, string) {
	must(s.t, s.reopen())
	must(s.t, errors.Join(s.define("keyed", "k BIGINT PRIMARY KEY, v TEXT"), s.upload(row{"keyed", 1, text}),
		s.flush(manifest.Authority)))
	f := s.replica.State().Manifest.Runs[s.Head().Tables.ByName("keyed").ID][0].Files[0]
	return f, filepath.Join(s.TablesDir(), f.Name)
}

// flip changes a bit of a file, or changes it back.
func flip(t *testing.T, path string, at int) {
	data, err := os.ReadFile(path)
	must(t, err)
	data[(len(data)+at)%len(data)] ^= 1
	must(t, os.WriteFile(path, data, 0o600))
}

// read returns the errors of a scan and of a lookup.
func (s *site) read(f tablefile.File) (scan, lookup error) {
	v := s.Snapshot()
	defer v.Release()
	_, scan = v.Lend(s.t.Context(), []tablefile.File{f})
	key := schema.Key{schema.IntValue(1)}
	_, _, lookup = v.Lookup(storage.Lookup{
		Table: s.Head().Tables.ByName("keyed"), Keys: schema.KeyRange{Low: key, High: key},
		Vectors: []int{0, 1}, Most: 1,
	}, v.Head())
	return scan, lookup
}

// onFakeClock reopens the store in a bubble.
// It must write no table file there: the compressors are pooled, and have channels.
func (s *site) onFakeClock(test func(*testing.T)) {
	must(s.t, s.close())
	synctest.Test(s.t, func(t *testing.T) {
		outer := s.t
		s.t = t
		defer func() { s.t = outer }()
		must(t, s.reopen())
		defer func() { must(t, s.close()) }()
		test(t)
	})
}

type lockedText struct {
	sync.Mutex
	text strings.Builder
}

func (l *lockedText) Write(b []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return l.text.Write(b)
}

func (l *lockedText) count(part string) int {
	l.Lock()
	defer l.Unlock()
	return strings.Count(l.text.String(), part)
}

func TestScrubFindsDamageAndItsRepair(t *testing.T) {
	s, log := newSite(t), &lockedText{}
	s.options.Log, s.options.ScrubEvery = slog.New(slog.NewTextHandler(log, nil)), 15*time.Minute
	f, path := s.withFile("text")
	s.onFakeClock(func(t *testing.T) {
		wait := func(d time.Duration, want string) {
			t.Helper()
			time.Sleep(d)
			got := fmt.Sprint(s.Damage())
			if want == "" && got != "[]" ||
				want != "" && !strings.HasPrefix(got, "[table file "+f.Name+": it is "+want) {
				t.Fatalf("the damage is %s, want %q", got, want)
			}
		}
		must(t, errors.Join(s.read(f)))
		flip(t, path, 10)
		wait(firstScrub-time.Second, "")
		wait(2*time.Second, "damaged")
		scan, lookup := s.read(f)
		if !strings.Contains(fmt.Sprint(scan), f.Name) || !strings.Contains(fmt.Sprint(lookup), f.Name) {
			t.Errorf("a scan gave %v, and a lookup %v", scan, lookup)
		}
		wait(recheckEvery, "damaged")
		flip(t, path, 10)
		wait(recheckEvery, "")
		must(t, errors.Join(s.read(f)))
		found, sound := log.count(f.Name+": it is damaged"), log.count("sound again")
		if found != 1 || sound != 1 {
			t.Errorf("the damage was logged %d times, and the repair %d", found, sound)
		}

		must(t, os.Remove(path))
		wait(12*time.Minute, "")
		wait(time.Minute, "missing")
		must(t, s.define("keyed", ""))
		must(t, s.flush(manifest.Sorted))
		s.Scrub(f) // as a pass does that began before
		wait(0, "")
	})
}

func TestScrubIsGentle(t *testing.T) {
	s, text := newSite(t), make([]byte, 600<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(text) // so that it does not compress
	f, _ := s.withFile(string(text))
	s.onFakeClock(func(t *testing.T) {
		timed := func() time.Duration {
			began := time.Now()
			s.Scrub(f)
			return time.Since(began)
		}
		alone := timed()
		if least := time.Duration(f.Bytes)*time.Second/scrubRate - time.Microsecond; alone < least {
			t.Errorf("it read %d bytes in %v, want at least %v", f.Bytes, alone, least)
		}
		defer s.Cores().Hurry(time.Now().Add(200 * time.Millisecond))()
		if took := timed(); took < 200*time.Millisecond {
			t.Errorf("it took %v beside a query in a hurry, and %v alone", took, alone)
		}
	})
}

// slowDisk takes a second for each read.
type slowDisk struct{ disk.OS }

type slowFile struct{ disk.File }

func (d slowDisk) Open(path string, flag int) (disk.File, error) {
	f, err := d.OS.Open(path, flag)
	return slowFile{f}, err
}

func (f slowFile) ReadAt(b []byte, offset int64) (int, error) {
	time.Sleep(time.Second)
	return f.File.ReadAt(b, offset)
}

func TestScrubKeepsToItsShareOfASlowDisk(t *testing.T) {
	s := newSite(t)
	f, _ := s.withFile("text")
	s.options.FS = slowDisk{}
	s.onFakeClock(func(t *testing.T) {
		began := time.Now()
		if s.Scrub(f); time.Since(began) < scrubShare*time.Second {
			t.Errorf("it took only %v", time.Since(began))
		}
	})
}

func TestScanNoticesAWriteSinceItsFileWasVerified(t *testing.T) {
	s := newSite(t)
	f, path := s.withFile("text")
	must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour))) // the clock of files is coarse
	must(t, errors.Join(s.read(f)))
	flip(t, path, 10)
	if scan, _ := s.read(f); !errors.Is(scan, tablefile.ErrDamaged) {
		t.Errorf("a scan gave %v", scan)
	}
}

func TestStepDoesNotCopyDamage(t *testing.T) {
	s := newSite(t)
	f, path := s.withFile("needle")
	must(t, errors.Join(s.read(f)))
	data, err := os.ReadFile(path)
	must(t, err)
	flip(t, path, strings.Index(string(data), "needle"))
	must(t, s.upload(row{"keyed", 0, "a"}, row{"keyed", 2, "b"}))
	if err := s.flush(manifest.Authority); !strings.Contains(fmt.Sprint(err), f.Name+": it is damaged") {
		t.Errorf("a fold gave %v", err)
	}
}
