package pace

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestGivingWay(t *testing.T) {
	const ms, long = time.Millisecond, time.Hour
	for _, c := range []struct {
		name string
		// The query ends after lasts. The work has been going for worked.
		target, lasts, deadline, slack, worked, want time.Duration
	}{
		{"work waits for the query", 100 * ms, 30 * ms, long, long, 0, 30 * ms},
		{"but not past the query's deadline", 100 * ms, long, long, long, 0, 100 * ms},
		{"nor for one that is due later", 100 * ms, 30 * ms, 50 * ms, long, 0, 0},
		{"nor past its slack", 100 * ms, 30 * ms, long, 10 * ms, 0, 10 * ms},
		{"nor for much longer than it has worked", time.Minute, long, long, long, time.Second, time.Second + grace},
	} {
		synctest.Test(t, func(t *testing.T) {
			var cores Cores
			work := cores.Begin(time.Now().Add(c.deadline), c.slack)
			time.Sleep(c.worked)
			began := time.Now()
			defer time.AfterFunc(c.lasts, cores.Hurry(began.Add(c.target))).Stop()
			if work.GiveWay(t.Context()); time.Since(began) != c.want {
				t.Errorf("%s: it waited %s, want %s", c.name, time.Since(began), c.want)
			}
		})
	}
}

func TestCrowdIsTheTimeWithAnyLongQuery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cores Cores
		first := cores.Occupy()
		time.Sleep(time.Second)
		share := cores.MeasureCrowd()
		time.AfterFunc(2*time.Second, first)
		time.AfterFunc(time.Second, cores.Occupy())
		during := cores.Crowd()
		time.Sleep(8 * time.Second)
		if share() != 0.25 || during != 1 || cores.Crowd() != 0 {
			t.Errorf("the share is %v, and the crowd went from %v to %v", share(), during, cores.Crowd())
		}
	})
}
