package query

import (
	"context"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/fulltext"
)

// search narrows a scan to the rows whose text matches, so that the engine need not read the text to tell.
type search struct {
	// matching has those of each file that has an index, by its name. The others are tested with condition.
	matching  map[string]bitset.Set
	condition string
}

// planSearches has the indexes answer the query's searches, and returns the edits that spare the engine those.
func (s *snapshot) planSearches(ctx context.Context, params []schema.Value) (edits []sqltree.Edit, _ error) {
	for _, wanted := range s.query.tree.Searches(s.lookup, params) {
		t := wanted.Table
		i := slices.IndexFunc(s.scans, func(sc scan) bool { return sc.table == t })
		if i < 0 {
			continue
		}
		q, err := fulltext.Parse(wanted.Text)
		if err != nil {
			return nil, err
		}
		sc, found := &s.scans[i], &search{matching: map[string]bitset.Set{}}
		// SQL cannot hold a NUL, which to a search is punctuation.
		found.condition = "matches(" + t.QuotedNames(t.Text) + ", " +
			schema.QuoteText(strings.ReplaceAll(wanted.Text, "\x00", "-")) + ")"
		for _, f := range sc.Files {
			if f.Unsorted {
				continue
			}
			if found.matching[f.Name], err = s.stored.Matching(ctx, t, &f.File, q); err != nil {
				return nil, err
			}
		}
		sc.search, edits = found, append(edits, wanted.Edit())
	}
	return edits, nil
}

// indexed reports whether a file's matching rows are known. The search may be nil.
func (s *search) indexed(f storage.ScanFile) bool { return s != nil && s.matching[f.Name] != nil }
