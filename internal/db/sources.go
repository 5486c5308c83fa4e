package db

import (
	"cmp"
	"context"
	"slices"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/store"
)

// Source is a row of hitherto.sources.
type Source struct {
	Name                 string
	Recency, LastContact recency.Instant
	State                recency.State
	Problem              string
}

// Sources lists every source, stalest first, with the retired ones last.
func (db *DB) Sources() []Source {
	now := recency.At(db.store.Now())
	var live, retired []Source
	for name, s := range db.store.Head().Sources.All() {
		if source := (Source{name, s.Recency, s.LastContact, s.State(now), s.Problem()}); source.State == recency.Retired {
			retired = append(retired, source)
		} else {
			live = append(live, source)
		}
	}
	slices.SortFunc(live, stalestFirst)
	slices.SortFunc(retired, stalestFirst)
	return append(live, retired...)
}

func stalestFirst(a, b Source) int {
	return cmp.Or(cmp.Compare(a.Recency, b.Recency), cmp.Compare(a.Name, b.Name))
}

// LateSources counts the sources in each state, and lists those that are silent or behind, stalest first.
func (db *DB) LateSources() (counts map[recency.State]int, late []Source) {
	counts, now := map[recency.State]int{}, recency.At(db.store.Now())
	for name, s := range db.store.Head().Sources.All() {
		state := s.State(now)
		if counts[state]++; state == recency.Silent || state == recency.Behind {
			late = append(late, Source{Name: name, Recency: s.Recency, LastContact: s.LastContact, State: state})
		}
	}
	slices.SortFunc(late, stalestFirst)
	return counts, late
}

// Expect makes sources known before they report, so that reports name them as missing.
func (db *DB) Expect(ctx context.Context, names []string) (store.Receipt, error) {
	if err := checkSources(names); err != nil {
		return store.Receipt{}, err
	}
	return db.store.EditSources(ctx, func(e *recency.Edit) error {
		e.Expect(names)
		return nil
	})
}

// Retire leaves sources out of reports until they report again. Their rows stay.
func (db *DB) Retire(ctx context.Context, names []string) (store.Receipt, error) {
	if err := checkSources(names); err != nil {
		return store.Receipt{}, err
	}
	return db.store.EditSources(ctx, func(e *recency.Edit) error { return e.Retire(names) })
}

func checkSources(names []string) error {
	if len(names) == 0 {
		return refusal.Errorf(refusal.BadRequest, "name at least one source")
	}
	for _, name := range names {
		if err := schema.CheckName("source", name); err != nil {
			return refusal.Errorf(refusal.BadRequest, "%w", err)
		}
	}
	return nil
}
