package report_test

import (
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/hitherto-db/hitherto/internal/recency/report"
)

// trial is a random query that the engine accepts, in a new world, and its answer there.
type trial struct {
	question
	before contents
	answer []string
}

func (w *world) newTrial(wanted *regexp.Regexp) trial {
	for {
		w.shuffle()
		// Some have a name that is ambiguous, or a correlation that the engine cannot plan.
		q, ok := w.randomQuestion()
		if ok && (wanted == nil || wanted.MatchString(q.sql)) {
			if answer, err := w.answer(q); err == nil {
				return trial{q, w.contents, answer}
			}
		}
	}
}

// miss plays each future from the trial's world, and describes the first that changes the answer.
func (w *world) miss(tr trial, futures ...func()) string {
	defer func() { w.contents = tr.before }()
	for _, future := range futures {
		w.contents = tr.before
		if future(); w.contents.sameFor(tr.sql, tr.before) {
			continue
		}
		answer, err := w.answer(tr.question)
		if err != nil || !slices.Equal(answer, tr.answer) {
			return fmt.Sprintf("%v\nwent from %v\nto %v (%v)\nbefore:\n%vafter:\n%v",
				tr.question, tr.answer, answer, err, tr.before, w.contents)
		}
	}
	return ""
}

// anything has the senders insert and replace much, delete much, and do a little of each.
func (w *world) anything(by senders) []func() {
	return []func(){func() { w.send(by, 12, 0) }, func() { w.send(by, 12, 1) }, func() { w.send(by, 3, 0.3) }}
}

// TestUnlistedSourcesCannotChangeTheAnswer holds queries of all shapes to the promises of joint and single.
// A source that is listed must not change the answer either, through a table whose recency the report leaves out.
func TestUnlistedSourcesCannotChangeTheAnswer(t *testing.T) {
	t.Run("DuckDB", func(t *testing.T) { testPromises(newWorld(t), *queries) })
	t.Run("PostgreSQL", func(t *testing.T) {
		w := newWorld(t)
		w.postgres = true
		testPromises(w, *queries/2)
	})
}

func testPromises(w *world, queries int) {
	t, narrowed := w.t, 0
	t.Parallel()
	for i := range queries {
		tr := w.newTrial(nil)
		relevant, unlisted := w.relevant(tr.question, report.Joint), senders{}
		if len(without(sources, w.namesIn(relevant))) > 0 {
			narrowed++
		}
		for _, table := range writable {
			unlisted[table] = without(sources, w.listedThrough(relevant, table))
		}
		if miss := w.miss(tr, w.anything(unlisted)...); miss != "" {
			t.Errorf("query %d: joint leaves out %v, but %s", i, unlisted, miss)
		}
		if i%5 != 0 {
			continue
		}
		listed, _ := w.listed(tr.question, report.Single)
		if unlisted := without(sources, listed); len(unlisted) > 0 {
			oneRow := func() { w.write(pick(w.r, writable...), w.randomRow(pick(w.r, unlisted...)), w.r.IntN(4) == 0) }
			if miss := w.miss(tr, slices.Repeat([]func(){oneRow}, 5)...); miss != "" {
				t.Errorf("query %d: single lists only %v, but %s", i, listed, miss)
			}
		}
	}
	t.Logf("%d of %d queries left a source unlisted", narrowed, queries)
	if narrowed < queries/2 {
		t.Error("that is under half, and proves too little")
	}
}

// TestPromiseCatchesMistakes shows that the test above can fail. An analysis that took a
// shared table or an outer join for a plain one would list what this one does for the plain query.
func TestPromiseCatchesMistakes(t *testing.T) {
	for mistaken, plain := range map[string]string{`\bshared\b`: "twin", `\b(LEFT|RIGHT|FULL) JOIN`: "JOIN"} {
		w, pattern, miss := newWorld(t), regexp.MustCompile(mistaken), ""
		tried := 0
		for ; miss == "" && tried < 600; tried++ {
			tr := w.newTrial(pattern)
			listed, _ := w.listed(question{pattern.ReplaceAllString(tr.sql, plain), tr.params}, report.Joint)
			if unlisted := without(sources, listed); len(unlisted) > 0 {
				miss = w.miss(tr, w.anything(inAllTables(unlisted))...)
			}
		}
		if t.Logf("%s as %s: %d queries", mistaken, plain, tried); miss == "" {
			t.Error("the mistake was not caught")
		}
	}
}
