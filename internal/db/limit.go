package db

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/watch"
)

// For returns the database as a client sees it. For one with a limit, that holds only what is within the limit:
// its head, its snapshots and its queries are narrowed, and it has no goals or alerts. It needs no Close.
func (db *DB) For(by access.Grant) *DB {
	limit := by.Limit()
	if limit == db.limit || !limit.Any() { // so nothing that it is used for can widen it again
		return db
	}
	return &DB{shared: db.shared, limit: limit, queries: db.queries.Within(limit)}
}

// Limited reports whether anything is left out.
func (db *DB) Limited() bool { return db.limit.Any() }

func (db *DB) head() storage.Cut { return db.store.Within(db.store.Head(), db.limit) }

// hiddenTables lists those outside the limit.
func (db *DB) hiddenTables() []*schema.Table {
	if !db.Limited() {
		return nil
	}
	return slices.DeleteFunc(db.whole.Tables().All(), func(t *schema.Table) bool { return db.limit.HasTable(t.Name) })
}

// hasView reports whether the user has a view of the name.
func (db *DB) hasView(name string) bool {
	return db.views.entries(name) != nil && (db.limit.Tables == "" || db.queries.HasView(name))
}

// ownView runs a view within the limit, until ctx or the view that all others share ends.
func (db *DB) ownView(ctx context.Context, request watch.Request, common *watch.View) *watch.View {
	request.Limit = db.limit
	own := db.watches.OpenView(request)
	go func() {
		defer own.Close()
		select {
		case <-ctx.Done():
		case <-common.Done():
		}
	}()
	return own
}

// checkOwnName refuses to make a table that would be outside the limit. It does not matter whether there is one.
func (db *DB) checkOwnName(table string) error {
	if db.limit.HasTable(table) {
		return nil
	}
	return refusal.Errorf(refusal.Denied, "the token is for tables like %s, and cannot make %s",
		schema.QuoteText(db.limit.Tables), refusal.Excerpt(table))
}

// CheckStream refuses a sender's stream if it is for tables outside the limit, as its state and its promises then are.
func (db *DB) CheckStream(o UploadOptions) error {
	owner, key := recency.PositionKey(o.By.Sources, o.Source, o.Stream)
	return db.checkStream(owner, key, o)
}

func (db *DB) checkStream(owner, key string, o UploadOptions) error {
	if !db.Limited() || !o.onStream() || db.store.Head().Sources.StreamWithin(owner, key, db.limit) {
		return nil
	}
	return refusal.Errorf(refusal.Denied, "stream %s is not for this token; give yours another name",
		refusal.Excerpt(cmp.Or(o.Stream, "(unnamed)")))
}

// streamTables lists those that a numbered upload is for.
func (u *Upload) streamTables(vouches []recency.Vouch) []string {
	if u.options.Batch == 0 {
		return nil
	}
	names := map[string]bool{}
	for _, t := range u.tables {
		if !t.IsSystem() {
			names[t.Name] = true
		}
	}
	for _, v := range vouches {
		for _, tv := range v.Tables {
			names[tv.Table] = true
		}
	}
	return slices.Concat(u.options.Tables, slices.Collect(maps.Keys(names)))
}

// allTables lists what "all tables" means when a source vouches for them within a limit: on an open stream
// those that it writes, and else all that the source may write. It has those of the upload in any case.
func (v *vouches) allTables(c *claim, o UploadOptions) []string {
	names, tables := []string{}, v.db.Tables()
	for _, tc := range c.tables {
		names = append(names, tc.name)
	}
	var written []string
	if o.onStream() {
		written = v.sources.StreamTables(c.source, o.Stream)
	}
	all := len(written) == 0 && (o.Interval == 0 || len(names) == 0)
	for _, t := range tables.Sourced() {
		if all && t.Admits(c.source) || slices.Contains(written, schema.FoldCase(t.Name)) {
			names = append(names, t.Name)
		}
	}
	return names
}
