package iceberg_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/iceberg"
)

func TestNamesThatDifferOnlyInCaseAreLeftOut(t *testing.T) {
	column := func(name string) schema.Column { return schema.Column{Name: name, Type: schema.Text} }
	kept, faults := iceberg.Unambiguous([]*schema.Table{
		schema.NewTable("Été", column("a")), schema.NewTable("été", column("a")),
		schema.NewTable("sizes", column("Ø"), column("ø")), schema.NewTable("Übrig", column("É"), column("e")),
	})
	said := fmt.Sprint(faults)
	if len(kept) != 1 || kept[0].Name != "Übrig" || !strings.Contains(said, `tables "Été" and "été"`) ||
		!strings.Contains(said, `columns of sizes "Ø" and "ø"`) {
		t.Errorf("it keeps %d, and says %s", len(kept), said)
	}
}
