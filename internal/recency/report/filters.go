package report

import (
	"fmt"

	"github.com/hitherto-db/hitherto/internal/base/cache"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// maxFilters bounds the memory of Filters: at a million sources each takes 125 kB.
const maxFilters = 128

// Filters remembers which names pass the tests that queries have made of them, for one
// database. Names keep their IDs, so a test that comes again is run only on the new ones.
type Filters = cache.LRU[string, filter]

// NewFilters returns those of a database that has had no query.
func NewFilters() Filters { return cache.New[string, filter](maxFilters) }

// filter is immutable. It covers the IDs below tested.
type filter struct {
	tested recency.ID
	passed recency.Set
}

func nameColumn(schema.Ref) string { return "name" }

func (e *evaluator) Passing(test schema.Predicate) (recency.Set, error) {
	key := e.Zone + " " + test.SQL(nameColumn, schema.Value.Key)
	sources := e.Sources()
	if sources.Limit().Any() { // only its own names are tested, which stay the same for as long as its roll does
		key = fmt.Sprintf("%q %d %s", sources.Limit(), sources.Roll(), key)
	}
	old, _ := e.Filters.Get(key)
	if old.tested >= sources.IDs() {
		return old.passed, nil
	}
	extended := filter{sources.IDs(), old.passed.Clone()}
	if test.Expression != nil {
		if err := e.testInEngine(test, old.tested, &extended.passed); err != nil {
			return recency.Set{}, err
		}
	} else {
		for id, name := old.tested, (schema.Value{}); id < extended.tested; id++ {
			if name.SetText(sources.Name(id)); test.Test(name) == schema.True {
				extended.passed.Put(id)
			}
		}
	}
	e.Filters.Add(key, extended)
	return extended.passed, nil
}

// testInEngine adds the IDs from first on whose names pass.
func (e *evaluator) testInEngine(test schema.Predicate, first recency.ID, passed *recency.Set) error {
	session, err := e.session()
	if err != nil {
		return err
	}
	sources := e.Sources()
	names := session.ReadRows(&schema.Rowset{
		Columns: []schema.Column{{Name: "id", Type: schema.BigInt}, {Name: "name", Type: schema.Text}},
		Len:     int(sources.IDs() - first),
		Row: func(i int, cells []schema.Value) bool {
			id := first + recency.ID(i)
			cells[0] = schema.IntValue(int64(id))
			cells[1].SetText(sources.Name(id))
			// A test that ran out of memory or time on a name outside the limit would show in the report.
			return !sources.Limit().Any() || sources.Exists(sources.Name(id))
		},
	})
	var params []schema.Value
	where := test.SQL(nameColumn, schema.Parameters(&params))
	return session.Scan("SELECT id FROM "+names+" WHERE "+where, params, func(page []schema.Vector) bool {
		for _, id := range page[0].Words {
			passed.Put(recency.ID(id))
		}
		return true
	})
}
