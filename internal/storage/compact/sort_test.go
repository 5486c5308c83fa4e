package compact

import (
	"fmt"
	"testing"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

func TestOnlyTheOutputOfASortHasPaths(t *testing.T) {
	const rows = 200
	w, table := newBench(t).worker, schema.NewTable("t")
	table.Columns = []schema.Column{{Name: "k", Type: schema.BigInt}, {Name: "j", Type: schema.JSON}}
	table.Key, w.FileBytes = []int{0}, 1<<20
	b := schema.NewBatch(table)
	for k := range int64(rows) {
		b.Append([]schema.Value{schema.IntValue(k), {Type: schema.JSON, Bytes: fmt.Appendf(nil, `{"a":%d}`, k)}}, false)
	}
	s := spills{worker: w, table: table}
	if err := s.add(t.Context(), w.sortInMemory(table, b)); err != nil {
		t.Fatal(err)
	}
	files, err := w.Sort(t.Context(), table, s.streams(0)[0], rows)
	if err != nil {
		t.Fatal(err)
	}
	spilled, sorted := s.list[0].files[0].Traits.Paths, files[0].Traits.Paths
	if len(spilled) > 0 || sorted[tablefile.PathTo(1, []string{"a"})] != tablefile.Int32s || files[0].Rows != rows {
		t.Errorf("the spill has %v, and the output %v in %d rows", spilled, sorted, files[0].Rows)
	}
}
