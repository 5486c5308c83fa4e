package watch_test

import (
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

func TestMain(m *testing.M) { dbtest.Main(m) }

func TestCluster(t *testing.T) {
	dbtest.OnCluster(t, TestBoundFollowsTheTolerances,
		TestViews, TestWatchOutlivesItsTable, TestCompiledWatchRunsNoQueryForAnUpdate,
		TestWindowRunsNoQuery)
}

// harness takes the methods that only these tests need.
type harness struct{ *dbtest.Harness }

// awaitCompiled does something over and over until a watch is compiled.
func (h *harness) awaitCompiled(s dbtest.Subscription, meanwhile func()) {
	h.T.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		compiled, why := s.Route()
		if compiled {
			return
		} else if time.Now().After(deadline) {
			h.T.Fatalf("%s is not compiled: %s", s.SQL, why)
		}
		meanwhile()
	}
}

func open(t *testing.T, options db.Options, statements ...string) *harness {
	return &harness{dbtest.Open(t, options, statements...)}
}
