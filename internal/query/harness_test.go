package query_test

import (
	"testing"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

func TestMain(m *testing.M) { dbtest.Main(m) }

func TestCluster(t *testing.T) {
	dbtest.OnCluster(t, TestEveryTypeAtEveryStage, TestMatches, TestUnder, TestBitmapsFollowUploadsAndSteps,
		TestPaperSection51, TestWaitThrough, TestPathsAgainstEachOddValue)
}

// harness takes the methods that only these tests need.
type harness struct{ *dbtest.Harness }

func open(t *testing.T, options db.Options, statements ...string) *harness {
	return &harness{dbtest.Open(t, options, statements...)}
}
