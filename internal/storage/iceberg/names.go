package iceberg

import (
	"fmt"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Unambiguous returns those of some tables that readers can tell apart, and why it leaves out each other one.
// They take names in lower case, as Unicode has it, where we fold only ASCII.
func Unambiguous(tables []*schema.Table) (kept []*schema.Table, faults []error) {
	named := map[string][]string{}
	for _, t := range tables {
		named[strings.ToLower(t.Name)] = append(named[strings.ToLower(t.Name)], t.Name)
	}
	for _, t := range tables {
		kind, same := "tables", named[strings.ToLower(t.Name)]
		if len(same) == 1 {
			kind, same = "columns of "+t.Name, sameColumns(t)
		}
		if len(same) < 2 {
			kept = append(kept, t)
			continue
		}
		faults = append(faults,
			fmt.Errorf("readers of Iceberg cannot tell the %s %q and %q apart; rename one", kind, same[0], same[1]))
	}
	return kept, faults
}

func sameColumns(t *schema.Table) []string {
	seen := map[string]string{}
	for _, c := range t.Visible() {
		if other, taken := seen[strings.ToLower(c.Name)]; taken {
			return []string{other, c.Name}
		}
		seen[strings.ToLower(c.Name)] = c.Name
	}
	return nil
}
