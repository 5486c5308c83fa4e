package schedule_test

import (
	"testing"

	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

func TestUploadsDoNotWaitForAFoldOfADamagedTable(t *testing.T) {
	w := newWorld(t)
	table := w.keyed("t", million, 0)
	w.manifest.Runs[table.ID] = append(w.manifest.Runs[table.ID], manifest.Run{
		Table: table.ID, After: 1, Through: 2, Stage: manifest.Merged, Order: table.SortOrder(),
		Files: []tablefile.File{keyedFile(10_000*million, 0, 10_000*million)},
	})
	for _, damaged := range []bool{false, true} {
		s := w.state()
		s.Unreadable = func(tablefile.File) bool { return damaged }
		if why, refused := schedule.Refuse(s, 1).Of(table.ID); refused == damaged {
			t.Errorf("with damage %v, the refusal is %v", damaged, why)
		}
	}
}
