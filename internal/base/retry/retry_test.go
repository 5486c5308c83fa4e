package retry

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestDelaysDoubleAndObeyTheOtherSide(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ms = time.Millisecond
		b := Backoff{Limit: 300 * ms}
		waits := func(asked, least, most time.Duration) {
			t.Helper()
			began := time.Now()
			err := b.Wait(t.Context(), asked)
			if err != nil || time.Since(began) < least || time.Since(began) > most {
				t.Errorf("got %v after %v, want %v to %v", err, time.Since(began), least, most)
			}
		}
		for _, delay := range []time.Duration{50 * ms, 100 * ms, 200 * ms, 300 * ms, 300 * ms} {
			waits(0, delay/2, delay)
		}
		waits(4*time.Second, 4*time.Second, 5*time.Second)
		b.Reset()
		waits(0, 25*ms, 50*ms)
		b = Backoff{First: 2 * ms, Limit: time.Second}
		waits(0, ms, 2*ms)

		stopped := errors.New("stopped")
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, stopped)
		defer cancel()
		began := time.Now()
		if !errors.Is(b.Wait(ctx, time.Hour), stopped) || time.Since(began) != time.Second {
			t.Errorf("it ended after %v", time.Since(began))
		}
	})
}
