package recency

import (
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// A lens that has seen other versions, later ones too, gives what a new one does.
func TestLensFollowsVersions(t *testing.T) {
	for seed, limit := range []schema.Limit{{Tables: "a,c"}, {Sources: "s1%"}, {Tables: "b", Sources: "%7"}} {
		tr, lens := newTrial(t, uint64(seed)), NewLens(limit)
		var versions []*Registry
		for range 25 {
			tr.edit(false)
			versions = append(versions, tr.all)
			whole := pick(tr.r, tr.all, tr.all, pick(tr.r, versions...))
			got, want := lens.Narrow(whole), NewLens(limit).Narrow(whole)
			if got.Known() != want.Known() || got.Rejected() != want.Rejected() {
				t.Fatalf("%v: %d known and %d rejects, want %d and %d", limit, got.Known(), got.Rejected(),
					want.Known(), want.Rejected())
			}
			for _, name := range tr.names {
				seen := dump(got, name)
				switch {
				case seen != dump(want, name):
					t.Fatalf("%v:\n got %s\nwant %s", limit, seen, dump(want, name))
				case !limit.HasSource(name) && got.Exists(name), !limit.HasTable("b") && strings.Contains(seen, "\nb"):
					t.Fatalf("%v shows %s", limit, seen)
				case limit.Tables == "" && limit.HasSource(name) && got.Highest(name, "a") != whole.Highest(name, "a"):
					t.Fatalf("%v has changed %s", limit, seen)
				}
			}
		}
	}
}
