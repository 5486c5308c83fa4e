package spool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hitherto-db/hitherto/internal/agent/tail"
	"github.com/hitherto-db/hitherto/internal/ingest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func options(dir string) Options {
	return Options{Dir: dir, Stream: "agent", Limit: 1 << 10, Log: slog.New(slog.DiscardHandler)}
}

func open(t testing.TB, dir string) *Spool {
	t.Helper()
	s, err := Open(options(dir))
	must(t, err)
	return s
}

// add spools a text, with a checkpoint that has it as the writer's host.
func add(t testing.TB, s *Spool, text string, after ...Progress) ID {
	t.Helper()
	var b Batch
	b.Add(tail.Piece{Piece: ingest.Piece{Line: 1, Text: []byte(text)}})
	must(t, s.Append(&b, func(c *Checkpoint) { c.Writer.Host = text }, after...))
	return b.ID
}

// want checks the texts of the batches that can be read, the first that waits, and the checkpoint.
func want(t *testing.T, s *Spool, want string) {
	t.Helper()
	var texts []string
	for b := range s.After(0) {
		texts = append(texts, string(b.text))
	}
	first, _, _ := s.Waiting()
	if got := fmt.Sprintf("%s from %d at %s", texts, first, s.Checkpoint().Writer.Host); got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

func TestBatchesStayUntilALaterOneIsStored(t *testing.T) {
	s := open(t, t.TempDir())
	add(t, s, "a")
	second := add(t, s, "b")
	add(t, s, "c")
	_, _, all := s.Waiting()
	must(t, s.Stored(2))
	want(t, s, "[b c] from 3 at c")
	_, count, bytes := s.Waiting()
	if count != 1 || bytes <= 0 || bytes >= all/2 {
		t.Errorf("%d batches wait, with %d of %d bytes", count, bytes, all)
	}
	// The server has lost one.
	must(t, s.Stored(1))
	want(t, s, "[b c] from 2 at c")

	s = open(t, s.Dir)
	if id := add(t, s, "d"); id.Run == second.Run {
		t.Errorf("two runs have the name %s", id.Run)
	}
	want(t, s, "[b c d] from 2 at d")
}

func TestLastBatchThatIsTornAnywhereIsDropped(t *testing.T) {
	s := open(t, t.TempDir())
	add(t, s, "a")
	add(t, s, "b")
	whole, err := os.ReadFile(s.path(2))
	must(t, err)
	for size := range whole {
		must(t, os.WriteFile(s.path(2), whole[:size], 0o600))
		want(t, open(t, s.Dir), "[a] from 1 at a")
	}
}

func TestDamageBeforeATornBatchLastsUntilReset(t *testing.T) {
	s := open(t, t.TempDir())
	old := add(t, s, "a")
	add(t, s, "b")
	must(t, errors.Join(os.Truncate(s.path(1), 50), os.Truncate(s.path(2), 50)))
	if s = open(t, s.Dir); !errors.Is(s.Damage, ErrDamaged) {
		t.Fatalf("the damage is %v", s.Damage)
	}
	must(t, s.Reset(Checkpoint{Version: version, Batch: old}))
	add(t, s, "c")
	want(t, s, "[c] from 1 at c")
	stored, found, err := s.Find(old)
	if !found || stored.Number != 0 || s.Damage != nil {
		t.Errorf("got %v, %t, %v, %v", stored, found, err, s.Damage)
	}
}

func TestStrayFilesAreNoBatches(t *testing.T) {
	s := open(t, t.TempDir())
	add(t, s, "a")
	add(t, s, "b")
	first, err := os.ReadFile(s.path(1))
	must(t, err)
	// The last would have a copy of the first batch sent after the second, again and again.
	for _, name := range []string{"7.batch", "000000000000.batch", "000000000001.batch~", "000000000009.batch"} {
		must(t, os.WriteFile(filepath.Join(s.Dir, name), first, 0o600))
	}
	want(t, open(t, s.Dir), "[a b] from 1 at b")
}

func TestFailedAppendChangesNothing(t *testing.T) {
	s := open(t, t.TempDir())
	add(t, s, "a")
	must(t, os.MkdirAll(filepath.Join(s.path(2), "in the way"), 0o700))
	edit := func(c *Checkpoint) { c.Writer.Host, c.Kept["t"] = "b", "b" }
	if err := s.Append(&Batch{}, edit, Progress{Reader: "r", Through: time.Now()}); err == nil {
		t.Fatal("it was written")
	}
	want(t, s, "[a] from 1 at a")
	if kept, progress := s.Checkpoint().Kept, s.Now().Progress; len(kept)+len(progress) > 0 {
		t.Errorf("it has %v and %v", kept, progress)
	}
}

func TestFindKnowsWhatTheServerHas(t *testing.T) {
	s := open(t, t.TempDir())
	first, second, third := add(t, s, "a\n"), add(t, s, "b\nc\n"), add(t, s, "d\n")
	must(t, os.Remove(s.path(1)))
	part := func(upto Mark) ID { return ID{second.Run, 2, upto} }
	for last, want := range map[ID]string{
		first:                     "1 true",
		third:                     "3 true",
		part(Mark{At: 2}):         "1 true",
		part(Mark{At: 5}):         "0 false",
		part(Mark{At: -1}):        "0 false",
		part(Mark{Entry: 1}):      "0 false",
		{Run: "other", Number: 2}: "0 false",
		{}:                        "0 false",
	} {
		stored, found, err := s.Find(last)
		if must(t, err); fmt.Sprint(stored.Completed(), found) != want {
			t.Errorf("%v: got %v, %t, want %s", last, stored, found, want)
		}
	}
}

func TestProgressCoversNoLaterBatch(t *testing.T) {
	s := open(t, t.TempDir())
	at := func(second int64) Progress { return Progress{Reader: "r", Through: time.Unix(second, 0)} }
	add(t, s, "a", at(1))
	s.Report(at(2))
	add(t, s, "b", at(3))
	s.Report(Progress{Reader: "r", Problem: errors.New("it is stuck")})
	for n, want := range []time.Time{{}, time.Unix(2, 0), time.Unix(3, 0)} {
		if got := s.Reached(Number(n)).Progress["r"].Through; !got.Equal(want) {
			t.Errorf("batch %d reaches %v, want %v", n, got, want)
		}
	}
	if reached := open(t, s.Dir).Reached(1); !reached.At.IsZero() {
		t.Errorf("a batch of an earlier run reaches %v", reached)
	}
	must(t, s.Reset(Checkpoint{}))
	if add(t, s, "c"); len(s.Reached(1).Progress) > 0 {
		t.Errorf("after a reset it has %v", s.Reached(1))
	}
}

func TestReadersWaitForTheServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, t.TempDir())
		add(t, s, strings.Repeat("a", int(s.Limit)))
		add(t, s, "b")
		ended := make(chan error, 2)
		for _, await := range []func(context.Context) error{s.AwaitRoom, s.AwaitStored} {
			go func() { ended <- await(t.Context()) }()
		}
		for n := range Number(3) {
			must(t, s.Stored(n))
			synctest.Wait()
			if len(ended) != int(n) || s.Now().Full != (n == 0) {
				t.Fatalf("with %d stored, %d have gone on, and full is %t", n, len(ended), s.Now().Full)
			}
		}
	})
}

func TestRouteLastsUnlessItIsDamaged(t *testing.T) {
	s := open(t, t.TempDir())
	fork := Leg{Stream: "agent-1", After: add(t, s, "a")}
	must(t, s.SetRoute(Route{Leg: fork}))
	if got := open(t, s.Dir).Route().Leg; got != fork {
		t.Errorf("got %v", got)
	}
	path := filepath.Join(s.Dir, routeFile)
	text, err := os.ReadFile(path)
	must(t, errors.Join(err, os.Truncate(path, int64(len(text)-1))))
	if got := open(t, s.Dir).Route().Leg; got != (Leg{Stream: "agent"}) {
		t.Errorf("got %v", got)
	}
	must(t, os.WriteFile(path, bytes.Replace(text, []byte(`"version":1`), []byte(`"version":2`), 1), 0o600))
	_, err = Open(options(s.Dir))
	if err == nil || !strings.Contains(err.Error(), "format 2, from a later release") {
		t.Errorf("got %v", err)
	}
}

func TestPositionsBeforeAFilesStartAreRefused(t *testing.T) {
	for _, position := range []string{`"offset":-1`, `"head":{"at":-1,"size":1}`, `"last":{"at":-1,"size":1}`} {
		if _, err := DecodeCheckpoint(`{"hitherto_agent":1,"tails":[{"files":[{` + position + `}]}]}`); err == nil {
			t.Errorf("%s was taken", position)
		}
	}
}
