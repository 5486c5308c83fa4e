package storage

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

func TestTaskThatNeedsADamagedFileWaitsLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var j journal
		// wait fails a fold that took some time, and returns for how long it is not tried again.
		wait := func(took time.Duration, stillDamaged bool) time.Duration {
			damage := &tablefile.Damage{File: tablefile.File{Name: "f"}, Cause: tablefile.ErrDamaged}
			step := j.begin(Progress{Step: schedule.Step{Task: schedule.Task{Kind: schedule.Fold, Table: 1}}})
			j.end(step, outcome{took: took, err: fmt.Errorf("fold: %w", damage)}, schema.NewTables())
			for began := time.Now(); ; time.Sleep(time.Second) {
				if _, failed := j.tasks(func(tablefile.File) bool { return stillDamaged }); failed == nil {
					return time.Since(began)
				}
			}
		}
		got := fmt.Sprint(wait(0, true), wait(0, true), wait(time.Minute, true), wait(time.Minute, false))
		if got != "5s 1m0s 20m0s 5s" {
			t.Errorf("it waited %s", got)
		}
	})
}
