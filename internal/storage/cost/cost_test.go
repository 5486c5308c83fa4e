package cost

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// machine is the truth that a model has to find: prices in seconds, in the order of Reading.amounts.
type machine struct {
	prices amounts
	r      *rand.Rand
}

var truths = map[string]amounts{
	"a sum":        {2e-3, 100e-6, 2.5e-9, 1e-3, 5e-9, 260e-9, 150e-9, 20e-9, 10e-9},
	"a key lookup": {1.2e-3, 150e-6, 1e-11, 1.5e-3, 1e-11, 1e-9, 2e-9, 8e-9, 10e-9},
	"a heavy one":  {3e-3, 100e-6, 120e-9, 1e-3, 8e-9, 400e-9, 200e-9, 20e-9, 10e-9},
}

func (m machine) mean(r Reading) float64 { return m.prices.dot(r.amounts()) }

// run is noisy, and stalls now and then.
func (m machine) run(r Reading) time.Duration {
	stall := 1.0
	if m.r.IntN(20) == 0 {
		stall = 10
	}
	return duration(m.mean(r) * math.Exp(0.1*m.r.NormFloat64()) * stall)
}

func (m machine) reading() Reading {
	r := Reading{Files: 9, Rows: 20e6}
	if m.r.IntN(4) == 0 {
		return r
	}
	updates, unsorted := 2e6*m.r.Float64(), 2e5*m.r.Float64()*float64(m.r.IntN(2))
	return r.Plus(Reading{
		Files: float64(1 + m.r.IntN(16)), Rows: updates + unsorted, Branches: 2 + min(1, unsorted), Checked: 20e6,
		Unmarked: unsorted * m.r.Float64(),
		Versions: updates + unsorted, Unsorted: unsorted, Unconverted: 20 * unsorted * m.r.Float64(),
	})
}

// errorAfter lets the book learn from some runs, and returns its median error on others.
func (m machine) errorAfter(b *Book, runs int) float64 {
	for range runs {
		r := m.reading()
		b.LearnQuery(1, r, m.run(r))
	}
	misses := make([]float64, 101)
	for i := range misses {
		r := m.reading()
		misses[i] = math.Abs(b.Query(1).Time(r).Seconds()/m.mean(r) - 1)
	}
	slices.Sort(misses)
	return misses[50]
}

func TestQueryModelsLearnAndFollowChanges(t *testing.T) {
	for name, prices := range truths {
		for seed := range uint64(20) {
			var b Book
			m := machine{prices, rand.New(rand.NewPCG(seed, 0))}
			if miss := m.errorAfter(&b, 40); miss > 0.2 {
				t.Errorf("%s, seed %d: the error is %.2f after 40 runs", name, seed, miss)
			}
			if miss := m.errorAfter(&b, 2000); miss > 0.2 {
				t.Errorf("%s, seed %d: the error is %.2f in the long run", name, seed, miss)
			}
			for i := range m.prices {
				m.prices[i] *= 5
			}
			if miss := m.errorAfter(&b, 40); miss > 0.2 {
				t.Errorf("%s, seed %d: the error is %.2f, 40 runs after a slowdown", name, seed, miss)
			}
		}
	}
}

// TestOneFoldedRunTellsWhatUpdatesCost is what lets the scheduler plan for a query that has never met an update.
func TestOneFoldedRunTellsWhatUpdatesCost(t *testing.T) {
	folded := Reading{Files: 9, Rows: 20e6}
	updated := folded.Plus(Reading{Files: 4, Rows: 2e5, Branches: 2, Checked: 20e6, Versions: 2e5})
	for name, prices := range truths {
		var b Book
		m := machine{prices: prices}
		b.LearnQuery(1, folded, duration(m.mean(folded)))
		ratio := b.Query(1).Time(updated).Seconds() / m.mean(updated)
		if ratio < 0.5 || ratio > 2 {
			t.Errorf("%s: the prediction is %.2f times the truth", name, ratio)
		}
	}
}

func TestMarginGrowsWithNoise(t *testing.T) {
	margin := func(deviation float64) float64 {
		var b Book
		r := rand.New(rand.NewPCG(1, 0))
		for range 200 {
			b.LearnQuery(1, Reading{Rows: 1e7}, duration(0.03*math.Exp(deviation*r.NormFloat64())))
		}
		return b.Query(1).Margin
	}
	steady, noisy := margin(0.02), margin(0.3)
	if steady != 1.3 || noisy < 1.7 {
		t.Errorf("the margins are %.2f and %.2f", steady, noisy)
	}
}

func TestStepModelsAreApartAndSurviveStoring(t *testing.T) {
	var b, restored Book
	slow, work := StepKey{"fold", 1, "w1"}, Work{Bytes: 1e6, Runs: 2, Base: 1e9}
	for range 3 {
		b.LearnStep(slow, work, time.Minute)
	}
	b.LearnQuery(math.MaxUint64, Reading{Rows: 1e6}, time.Second)
	text, err := json.Marshal(&b)
	if err == nil {
		err = json.Unmarshal(text, &restored)
	}
	if err != nil || restored.Query(math.MaxUint64) != b.Query(math.MaxUint64) {
		t.Fatal("the query's model was not restored:", err)
	}
	work.Base *= 2
	got := restored.Step(slow).Time(work)
	if got < 110*time.Second || got > 130*time.Second {
		t.Errorf("twice the work of a minute is predicted to take %s", got)
	}
	for _, other := range []StepKey{{"merge", 1, "w1"}, {"fold", 2, "w1"}, {"fold", 1, "w2"}} {
		if restored.Step(other) != new(Book).Step(other) {
			t.Errorf("%v has learned from %v", other, slow)
		}
	}
}

func TestAbsurdModelIsLearnedAfresh(t *testing.T) {
	var b Book
	err := json.Unmarshal([]byte(`{"version": 1, "queries": [{"key": 1, "fit": {"log": [1e30], "runs": 9}}, {"key": `+
		`2, "fit": {"log": [1], "runs": 9}}]}`), &b)
	if err != nil || b.Query(1) != Guess() || b.Query(2).Runs != 9 {
		t.Errorf("got %+v and %+v: %v", b.Query(1), b.Query(2), err)
	}
}

func TestOneOffQueriesPushOutNoRegularOne(t *testing.T) {
	var b Book
	for shape := range Shape(4 * maxQueries) {
		b.LearnQuery(max(1, shape), Reading{}, time.Millisecond)
	}
	if len(b.queries.entries) > maxQueries || b.Query(1).Runs != 2 {
		t.Errorf("there are %d models, and the regular one has %d runs", len(b.queries.entries), b.Query(1).Runs)
	}
}

func TestAbsurdRunsLeaveTheNumbersFinite(t *testing.T) {
	var b Book
	r := rand.New(rand.NewPCG(1, 0))
	some := func() float64 { return math.Floor(math.Exp(30*r.Float64())) * float64(r.IntN(2)) }
	for range 20_000 {
		reading := Reading{some(), some(), some(), some(), some(), some(), some(), some()}
		b.LearnQuery(1, reading, time.Duration(some()))
		if predicted := b.Query(1).Time(reading); predicted <= 0 {
			t.Fatalf("%+v is predicted to take %s", reading, predicted)
		}
	}
	if _, err := json.Marshal(&b); err != nil {
		t.Error(err)
	}
}
