package db

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// Sources lists every source, stalest first, and then those that have ended or are retired.
func (db *DB) Sources() []recency.Source { return db.head().Fleet(db.Now()).Ranked() }

// MissingSources returns why what it knows of the sources and their streams cannot be relied on, or nil.
func (db *DB) MissingSources() error { return storage.AwaitsSources(db.store.Head().Sources.Missing()) }

func stalestFirst(a, b recency.Source) int {
	return cmp.Or(cmp.Compare(a.Recency, b.Recency), cmp.Compare(a.Name, b.Name))
}

// LateSources counts the sources in each state, and lists those that are silent or behind, stalest first.
func (db *DB) LateSources() (counts map[recency.State]int, late []recency.Source) {
	counts = map[recency.State]int{}
	for s := range db.head().Fleet(db.Now()).All() {
		counts[s.State]++
		if s.State == recency.Silent || s.State == recency.Behind {
			late = append(late, s)
		}
	}
	slices.SortFunc(late, stalestFirst)
	return counts, late
}

// Edited returns the last upload in which a statement, or a delete on no open stream,
// changed a table that has a key and a source, or holds metrics.
// With a tolerance, so does any sender but a source's own agent.
// For a table with no key it is the first. It is 0 if there is none.
func (db *DB) Edited(t *schema.Table) schema.Seq {
	// A table's first ID is the upload that made it, and what came before was done to another of its name.
	seq := db.store.Head().Sources.Edited(t.Name)
	if seq >= schema.Seq(t.FirstID()) && !db.limit.Sifts(t) {
		return seq
	}
	return 0
}

// Expect makes sources known before they report, so that the reports on some tables, or with none on all,
// name them as missing.
func (db *DB) Expect(ctx context.Context, names []string, tables ...string) (storage.Receipt, error) {
	if err := checkSources(names); err != nil {
		return storage.Receipt{}, err
	}
	return db.store.EditSources(ctx, func(e *recency.Edit, defined schema.Tables) error {
		for _, table := range tables {
			if err := checkExpected(defined, table, names); err != nil {
				return err
			}
		}
		e.Recall(names, tables, recency.At(db.Now()))
		e.Expect(names, tables)
		return nil
	})
}

func checkExpected(tables schema.Tables, table string, names []string) error {
	t := tables.ByName(table)
	switch {
	case t == nil:
		return refusal.Errorf(refusal.NotFound, "there is no table %s", refusal.Excerpt(table))
	case t.Source == schema.None:
		return refusal.Errorf(refusal.BadRequest, "table %s has no source column, so nobody can be expected for it",
			t.Name)
	}
	if i := slices.IndexFunc(names, func(name string) bool { return !t.Admits(name) }); i >= 0 {
		return refusal.Errorf(refusal.BadRequest, "table %s takes sources like %s, and %s is not",
			t.Name, schema.QuoteText(t.Sources), refusal.Excerpt(names[i]))
	}
	return nil
}

// Retire leaves sources out of the reports on some tables, or with none on all, until they report again there.
// Their rows stay.
func (db *DB) Retire(ctx context.Context, names []string, tables ...string) (storage.Receipt, error) {
	receipt, _, err := db.RetireSilent(ctx, 0, names, tables...)
	return receipt, err
}

// RetireSilent is Retire for only those that have been out of contact for some time, unless that is 0.
// The names are as in a recency.Choice.
func (db *DB) RetireSilent(
	ctx context.Context, silentFor time.Duration, names []string, tables ...string,
) (_ storage.Receipt, retired int, _ error) {
	choice := recency.Choice{Names: names, Tables: tables, SilentSince: recency.Never}
	if silentFor > 0 {
		choice.SilentSince = recency.At(db.Now().Add(-silentFor))
	}
	if silentFor == 0 || len(names) > 0 {
		if err := checkSources(names); err != nil {
			return storage.Receipt{}, 0, err
		}
	}
	receipt, err := db.store.EditSources(ctx, func(e *recency.Edit, _ schema.Tables) error {
		chosen, err := e.Choose(choice)
		if retired = len(chosen); err != nil {
			return err
		}
		return e.Retire(chosen, tables...)
	})
	return receipt, retired, err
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
