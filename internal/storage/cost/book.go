package cost

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// A book forgets the models that were used longest ago, to keep within these.
const (
	maxQueries = 512
	maxSteps   = 4096
)

// Shape is the same for queries that differ only in the values that they compare with.
type Shape uint64

// StepKey names a step's model.
type StepKey struct {
	Kind   string         `json:"kind"`
	Table  schema.TableID `json:"table"`
	Worker string         `json:"worker"`
}

// Book holds the models. Its zero value has the first guess for each, and it is safe for concurrent use.
type Book struct {
	mu      sync.Mutex
	queries shelf[Shape]
	steps   shelf[StepKey]
}

// Query returns a shape's model.
func (b *Book) Query(shape Shape) Query {
	b.mu.Lock()
	defer b.mu.Unlock()
	return newQuery(b.queries.get(shape))
}

// LearnQuery takes in a run of a query.
func (b *Book) LearnQuery(shape Shape, r Reading, took time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queries.put(shape, queryForm.learn(b.queries.get(shape), r.amounts(), took), maxQueries)
}

// Step returns a step's model.
func (b *Book) Step(key StepKey) Step {
	b.mu.Lock()
	defer b.mu.Unlock()
	return newStep(b.steps.get(key))
}

// LearnStep takes in a run of a step.
func (b *Book) LearnStep(key StepKey, w Work, took time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.steps.put(key, stepForm.learn(b.steps.get(key), w.amounts(), took), maxSteps)
}

// Lessons counts the runs that the book has taken in or read.
func (b *Book) Lessons() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.queries.uses + b.steps.uses
}

// Excerpt returns a book with the models of some shapes, and maybe those of the steps.
func (b *Book) Excerpt(shapes []Shape, steps bool) *Book {
	b.mu.Lock()
	defer b.mu.Unlock()
	part := &Book{}
	for _, shape := range shapes {
		if e := b.queries.entries[shape]; e != nil {
			part.queries.put(shape, e.Fit, maxQueries)
		}
	}
	if steps {
		part.steps.restore(b.steps.oldestFirst(), maxSteps)
	}
	return part
}

// AdoptSteps takes the steps' models of a book that nobody else uses.
func (b *Book) AdoptSteps(from *Book) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.steps.restore(from.steps.oldestFirst(), maxSteps)
}

// bookVersion must change with the forms, to which the stored numbers refer.
const bookVersion = 1

type storedBook struct {
	Version int              `json:"version"`
	Queries []entry[Shape]   `json:"queries"`
	Steps   []entry[StepKey] `json:"steps"`
}

// MarshalJSON writes all the models.
func (b *Book) MarshalJSON() ([]byte, error) {
	b.mu.Lock()
	stored := storedBook{bookVersion, b.queries.oldestFirst(), b.steps.oldestFirst()}
	b.mu.Unlock()
	return json.Marshal(stored)
}

// UnmarshalJSON adds the models that MarshalJSON wrote.
func (b *Book) UnmarshalJSON(data []byte) error {
	var stored storedBook
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	if stored.Version != bookVersion {
		return fmt.Errorf("version %d is unknown", stored.Version)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queries.restore(stored.Queries, maxQueries)
	b.steps.restore(stored.Steps, maxSteps)
	return nil
}

// shelf holds the fits that were put there last.
type shelf[K comparable] struct {
	entries map[K]*entry[K]
	uses    int64
}

type entry[K comparable] struct {
	Key  K   `json:"key"`
	Fit  fit `json:"fit"`
	used int64
}

func (s *shelf[K]) get(key K) fit {
	if e := s.entries[key]; e != nil {
		return e.Fit
	}
	return fit{}
}

func (s *shelf[K]) put(key K, f fit, limit int) {
	if s.entries == nil {
		s.entries = map[K]*entry[K]{}
	}
	if s.entries[key] == nil {
		if len(s.entries) == limit {
			// One-off queries go first, so that a flood of them does not push out the regular ones.
			byWorth := slices.SortedFunc(maps.Values(s.entries), func(a, b *entry[K]) int {
				return cmp.Or(cmp.Compare(min(a.Fit.Runs, 2), min(b.Fit.Runs, 2)), cmp.Compare(a.used, b.used))
			})
			for _, e := range byWorth[:limit/8] {
				delete(s.entries, e.Key)
			}
		}
		s.entries[key] = &entry[K]{Key: key}
	}
	s.uses++
	s.entries[key].Fit, s.entries[key].used = f, s.uses
}

func (s *shelf[K]) restore(entries []entry[K], limit int) {
	for _, e := range entries {
		if e.Fit.plausible() {
			s.put(e.Key, e.Fit, limit)
		}
	}
}

func (s *shelf[K]) oldestFirst() []entry[K] {
	var entries []entry[K]
	for _, e := range s.entries {
		entries = append(entries, *e)
	}
	slices.SortFunc(entries, func(a, b entry[K]) int { return cmp.Compare(a.used, b.used) })
	return entries
}
