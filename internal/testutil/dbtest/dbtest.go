// Package dbtest is a whole database for tests, with a paused pipeline and a clock that only the test moves.
package dbtest

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/disktest"
	"github.com/hitherto-db/hitherto/internal/testutil/enginetest"
)

// Main is the TestMain of a package that opens databases.
func Main(m *testing.M) {
	enginetest.Use()
	disktest.TempInMemory()
	goleak.VerifyTestMain(m)
}

// MostlyWaiting is for a TestMain. It lets more tests run at once than there are cores.
func MostlyWaiting() {
	testing.Init()
	_ = flag.Set("test.parallel", fmt.Sprint(max(4, runtime.GOMAXPROCS(0)))) // the flag exists
}

// Harness is a database whose methods fail the test.
type Harness struct {
	*db.DB
	T       *testing.T
	Dir     string
	Options db.Options
	// Peer is a second server, in a cluster.
	Peer   *Harness
	micros atomic.Int64
}

// New returns one that is not open yet.
func New(t *testing.T, options db.Options) *Harness {
	// The name has what a path might trip on: a quote, a space and a pattern.
	h := &Harness{T: t, Dir: t.TempDir() + "/it's [here]*", Options: options}
	h.SetClock(Instant("2006-03-15T20:41:00Z").Time())
	h.Options.Store.Now, h.Options.Store.Paused = h.Now, true
	h.Options.Query.Patience = cmp.Or(options.Query.Patience, time.Hour) // a slow machine must not change a report
	return h
}

// Open opens a new database for as long as the test runs, and runs some statements.
func Open(t *testing.T, options db.Options, statements ...string) *Harness {
	h := New(t, options)
	if Backends != nil && options.Backend == nil {
		h.joinNewCluster()
	}
	h.Reopen()
	t.Cleanup(h.Shut)
	h.Run(statements...)
	return h
}

// Now reads the clock.
func (h *Harness) Now() time.Time { return time.UnixMicro(h.micros.Load()) }

// SetClock moves it.
func (h *Harness) SetClock(t time.Time) { h.micros.Store(t.UnixMicro()) }

// Must ends the test at an error.
func (h *Harness) Must(err error) {
	h.T.Helper()
	if err != nil {
		h.T.Fatal(err)
	}
}

// WantRefusal checks an error's code, and a part of its text.
func (h *Harness) WantRefusal(err error, code refusal.Code, text string) {
	h.T.Helper()
	if err == nil || refusal.CodeOf(err) != code || !strings.Contains(err.Error(), text) {
		h.T.Errorf("got %v (%s), want %s with %q", err, refusal.CodeOf(err), code, text)
	}
}

// Shut closes the database, if it is open.
func (h *Harness) Shut() {
	if h.DB != nil {
		h.Must(h.Close())
		h.DB = nil
	}
}

// Reopen is a restart.
func (h *Harness) Reopen() {
	h.T.Helper()
	h.Shut()
	var err error
	h.DB, err = db.Open(h.T.Context(), h.Dir, h.Options)
	h.Must(err)
}

// Flush brings all rows to a stage.
func (h *Harness) Flush(to manifest.Stage) {
	h.T.Helper()
	h.Must(h.Pipeline().Flush(h.T.Context(), to))
}

// Upload takes pairs of a table and its rows.
func (h *Harness) Upload(options db.UploadOptions, parts ...string) (db.Receipt, error) {
	u, err := h.NewUpload(options)
	if err != nil {
		return db.Receipt{}, err
	}
	defer u.Close()
	for part := range slices.Chunk(parts, 2) {
		if err := u.AddRows(part[0], format.Unknown, charset.UTF8, strings.NewReader(part[1])); err != nil {
			return db.Receipt{}, err
		}
	}
	return u.Commit(h.T.Context())
}

// Send is an Upload that must succeed.
func (h *Harness) Send(options db.UploadOptions, parts ...string) db.Receipt {
	h.T.Helper()
	receipt, err := h.Upload(options, parts...)
	h.Must(err)
	return receipt
}

// Instant parses RFC 3339.
func Instant(text string) recency.Instant {
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		panic(err)
	}
	return recency.At(t)
}

// JSON returns a value's.
func JSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// Seeds is a flag.
var Seeds = flag.Uint64("seeds", 1, "how many seeds each property test tries")

// ForSeeds runs a property test once for each. The runs with -short and on a cluster start at another.
func ForSeeds(t *testing.T, test func(*testing.T, *rand.Rand)) {
	Parallel(t)
	var first uint64
	if testing.Short() || Backends != nil {
		first = 1
	}
	for seed := first; seed < first+*Seeds; seed++ {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			Parallel(t)
			test(t, rand.New(rand.NewPCG(seed, 0)))
		})
	}
}

// Pick returns one of the choices.
func Pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }
