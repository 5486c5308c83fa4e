package catalog

import (
	"errors"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/clustertest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want(t *testing.T, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s gave %v, want %v", what, err, want)
	}
}

var lasting = Member{Slots: 1, Patience: time.Hour, Lease: time.Hour}

// Each test has a new catalog with two members.
func TestCluster(t *testing.T) {
	backends := clustertest.For(t)
	for name, test := range map[string]func(t *testing.T, c *Catalog, a, b MemberID){
		"frames": frameNamesWhatItRestsOn, "jobs": onlyTheLatestAttemptCounts, "orphans": orphanCanNeverBeCommitted,
		"races": oneOfRacingFramesWins,
	} {
		t.Run(name, func(t *testing.T) {
			url, _, err := backends.NewCluster(t.Context())
			must(t, err)
			c, err := Open(t.Context(), url)
			must(t, err)
			defer func() { must(t, c.Close()) }()
			a, err := c.Join(t.Context(), lasting)
			must(t, err)
			b, err := c.Join(t.Context(), lasting)
			must(t, err)
			test(t, c, a, b)
		})
	}
}

func frameNamesWhatItRestsOn(t *testing.T, c *Catalog, a, b MemberID) {
	ctx := t.Context()
	// A content of four bytes is its own stamp.
	add := func(by MemberID, after schema.Seq, stamp Stamp, content string) error {
		return c.Append(ctx, by, after, stamp, math.MaxInt64, &Frame{Last: after + 1, Content: []byte(content)})
	}
	must(t, add(a, 0, "", "1111"))
	want(t, "a frame after an old head", add(b, 0, "", "bbbb"), ErrLost)
	want(t, "a frame after another history", add(b, 1, "bbbb", "2222"), ErrLost)
	_, err := c.MarkCut(ctx)
	must(t, errors.Join(err, c.ClaimTurn(ctx, b, time.Hour)))
	want(t, "a frame in another's turn", add(a, 1, "1111", "aaaa"), ErrLost)
	must(t, errors.Join(add(b, 1, "1111", "2222"), add(a, 2, "2222", "3333"), c.Leave(ctx, b)))
	want(t, "a frame of one who has left", add(b, 3, "3333", "bbbb"), ErrLost)
	must(t, c.Halt(ctx))
	want(t, "a frame after a halt", add(a, 3, "3333", "aaaa"), ErrLost)

	var cuts []bool
	status, _, err := c.Follow(ctx, Follower{ID: b, Visit: func(f Frame) error {
		cuts = append(cuts, f.Cut)
		return nil
	}})
	must(t, err)
	// A new catalog has its first head marked.
	if status.Head != 3 || !status.Halted || !status.Expelled || !slices.Equal(cuts, []bool{true, true, false}) {
		t.Errorf("it follows to %+v, with the cuts %v", status, cuts)
	}
}

// A cut must be where MarkCut has said, and no commit may leave a version of the head for later ones to pass.
func oneOfRacingFramesWins(t *testing.T, c *Catalog, a, b MemberID) {
	ctx, cuts := t.Context(), map[schema.Seq]bool{}
	version := func() (ctid string) {
		must(t, c.row(ctx, "SELECT ctid::TEXT FROM head", nil, &ctid))
		return ctid
	}
	for head := range schema.Seq(200) {
		before, marking := version(), head%2 == 0
		var racing sync.WaitGroup
		var errs [2]error
		for i, by := range []MemberID{a, b} {
			racing.Go(func() {
				errs[i] = c.Append(ctx, by, 2*head, "same", 0, &Frame{Last: 2*head + 2, Content: []byte("same")})
			})
		}
		if marking {
			marked, err := c.MarkCut(ctx)
			must(t, err)
			cuts[marked] = true
		}
		racing.Wait()
		if (errs[0] == nil) == (errs[1] == nil) || !errors.Is(errors.Join(errs[:]...), ErrLost) {
			t.Fatalf("two frames after %d gave %v", 2*head, errs)
		}
		if !marking && version() != before {
			t.Fatal("a commit has written the head")
		}
	}
	_, _, err := c.Follow(ctx, Follower{ID: a, After: 2, Visit: func(f Frame) error {
		if f.Cut != cuts[f.Last-2] {
			t.Errorf("the frame after %d has Cut %t", f.Last-2, f.Cut)
		}
		return nil
	}})
	must(t, err)
}

func onlyTheLatestAttemptCounts(t *testing.T, c *Catalog, a, b MemberID) {
	ctx := t.Context()
	jobs, err := c.Queue(ctx, a, []Job{{Task: []byte("task")}})
	must(t, errors.Join(err, c.Lead(ctx, a, false)))
	first, err := c.Claim(ctx, b, nil, false)
	must(t, err)
	taken, err := c.Claim(ctx, a, nil, false)
	if taken != nil || err != nil {
		t.Errorf("a job was claimed twice: %v", err)
	}
	must(t, errors.Join(c.Leave(ctx, b), c.Tidy(ctx, a, jobs, false)))
	second, err := c.Claim(ctx, a, nil, false)
	must(t, err)
	want(t, "the first attempt's object", c.Announce(ctx, first, "tables/x"), storage.ErrGivenUp)
	want(t, "its result", c.Finish(ctx, first, []byte("first")), storage.ErrGivenUp)
	must(t, errors.Join(c.Finish(ctx, second, []byte("second")), c.GiveUp(ctx, jobs)))
	err = c.CommitStep(ctx, &manifest.Manifest{}, manifest.Change{}, nil, jobs)
	want(t, "a step whose job was given up", err, storage.ErrGivenUp)
}

func orphanCanNeverBeCommitted(t *testing.T, c *Catalog, a, b MemberID) {
	ctx := t.Context()
	framed, passed, pending, left := LogObject(a, 1), LogObject(a, 2), LogObject(a, 3), LogObject(b, 1)
	must(t, c.Append(ctx, a, 0, "", 1, &Frame{Last: 1, Objects: []string{framed}, Content: []byte("1111")}))
	_, err := c.Renew(ctx, a, lasting, Needs{FirstPending: 3})
	must(t, errors.Join(err, c.Leave(ctx, b), c.Hold(ctx, "holder", []string{"tables/held"}, time.Hour)))
	orphans, err := c.Orphans(ctx, []string{framed, passed, pending, left, "tables/held", "tables/stray"})
	slices.Sort(orphans)
	if err != nil || !slices.Equal(orphans, []string{passed, left, "tables/stray"}) {
		t.Errorf("the orphans are %q, %v", orphans, err)
	}
	err = c.Append(ctx, a, 1, "1111", 2, &Frame{Last: 2, Objects: []string{passed}, Content: []byte("2222")})
	want(t, "a frame with an orphan", err, ErrLost)
}
