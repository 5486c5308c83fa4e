package httpapi

import (
	"net/http/httptest"
	"testing"
	"time"
)

type deadlines struct {
	*httptest.ResponseRecorder
	set []time.Time
}

func (d *deadlines) SetWriteDeadline(at time.Time) error {
	d.set = append(d.set, at)
	return nil
}

func TestBackupLimitsEachWriteAndNotTheWhole(t *testing.T) {
	w := &deadlines{ResponseRecorder: httptest.NewRecorder()}
	out := &backupWriter{w: w}
	for i := range 2 {
		before := time.Now()
		_, err := out.Write([]byte("x"))
		if err != nil || len(w.set) != i+1 || w.set[i].Before(before.Add(stallTime)) {
			t.Fatalf("write %d gave %v, with the deadlines %v", i, err, w.set)
		}
	}
}
