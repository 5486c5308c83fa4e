package pgcatalog

import (
	"testing"

	"github.com/hitherto-db/hitherto/internal/schema"
)

func TestTablesMadeAfterARestoreHaveOIDsOfTheirOwn(t *testing.T) {
	const restored = 1_700_000 * tableSlots
	var c Catalog
	for _, id := range []schema.TableID{
		1, restored + 1, restored + 2, restored + tableSlots - 1, restored + 2*tableSlots - 1,
	} {
		c.Tables = append(c.Tables, &schema.Table{ID: id})
	}
	seen := map[int64]bool{}
	for _, r := range c.relations()[len(own):] {
		if r.oid < firstTable || r.oid+1 >= firstCheck || seen[r.oid] {
			t.Errorf("table %d has OID %d, after %v", r.table.ID, r.oid, seen)
		}
		seen[r.oid], seen[r.oid+1] = true, true
	}
	if oid := c.relations()[len(own)].oid; oid != firstTable+2 {
		t.Errorf("the oldest table's OID has moved to %d", oid)
	}
}
