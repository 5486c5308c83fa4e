package terminal

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mattn/go-runewidth"

	"github.com/hitherto-db/hitherto/client"
)

var noon = time.Date(2026, 3, 15, 12, 0, 0, 0, time.UTC)

func pushOf(rows int, bound float64) client.Event {
	v := &client.Value{
		Columns: []client.Column{{Name: "n", Type: "BIGINT"}, {Name: "note", Type: "TEXT"}}, Bound: bound,
		Report: &client.Report{
			Exact: true, Relevant: 1, Known: 2, Bound: &noon,
			Pending: client.Group{Count: 1, Sources: []client.Recency{{Source: "m\x1b1"}}},
		},
	}
	for i := range rows {
		v.Rows = append(v.Rows, []json.RawMessage{fmt.Append(nil, i), []byte(`"\u001b[2J 世界 and more than will fit"`)})
	}
	return client.Event{Kind: client.EventValue, Value: v}
}

func degradation(reason string) client.Event {
	return client.Event{Kind: client.EventDegraded, Reason: reason}
}

func TestFrameFollowsAWatchThroughAnOutage(t *testing.T) {
	var w Watched
	for i, step := range []struct {
		event client.Event
		want  string
	}{
		{degradation("no answer yet"), `
DEGRADED since 12:00:00, so the last
answer may be out of date: no answer yet`},
		{pushOf(9, 80), `
 n | note
 0 | \x1b[2J 世界 and more than will fit
 1 | \x1b[2J 世界 and more than will fit
 2 | \x1b[2J 世界 and more than will fit
 … and 6 more
9 rows, pushed at 12:00:01, kept within
80.
Not final: waiting for m\x1b1 (never
reported).
It will be final once they have reporte…`},
		{degradation("lost\nit"), `
DEGRADED since 12:00:02, so the last
answer may be out of date: lost\nit
 n | note
 0 | \x1b[2J 世界 and more than will fit
 1 | \x1b[2J 世界 and more than will fit
 … and 7 more
9 rows, pushed at 12:00:01 and NOT kept
up to date.
Not final: waiting for m\x1b1 (never
reported). …`},
		{degradation("still down"), `
DEGRADED since 12:00:02, so the last
answer may be out of date: still down
 n | note
 0 | \x1b[2J 世界 and more than will fit
 1 | \x1b[2J 世界 and more than will fit
 … and 7 more
9 rows, pushed at 12:00:01 and NOT kept
up to date.
Not final: waiting for m\x1b1 (never
reported). …`},
		{pushOf(0, 0), `
 n | note
0 rows, pushed at 12:00:04, following
every change.
Not final: waiting for m\x1b1 (never
reported).
It will be final once they have reported
past 12:00:00.`},
	} {
		w.Note(step.event, noon.Add(time.Duration(i)*time.Second))
		if got := "\n" + strings.Join(w.Frame(40, 10), "\n"); got != step.want {
			t.Errorf("step %d: got%s\nwant%s", i, got, step.want)
		}
	}
}

func TestFrameFitsAnyWindowAndNeverHidesAWarning(t *testing.T) {
	for _, rows := range []int{0, 1, 2, 30} {
		var w Watched
		w.Note(pushOf(rows, 1), noon)
		for _, degraded := range []bool{false, true} {
			if degraded {
				w.Note(degradation(strings.Repeat("世界x", 20)), noon)
			}
			for size := range 50 * 20 {
				width, height := 2+size/20, size%20
				frame := w.Frame(width, height)
				text := strings.Join(frame, "\n")
				if len(frame) > height || degraded && height > 0 && !strings.HasPrefix(text, "DE") ||
					strings.Contains(text, "\x1b") {
					t.Fatalf("%d rows in %d by %d:\n%s", rows, width, height, text)
				}
				for _, line := range frame {
					if runewidth.StringWidth(line) > width {
						t.Fatalf("%q is wider than %d", line, width)
					}
				}
			}
		}
	}
}

func TestSummarySaysWhatIsPromised(t *testing.T) {
	percent := client.Tolerance{Amount: 1, Percent: true}
	for want, c := range map[string]struct {
		watch client.Watch
		bound float64
	}{
		"kept within 1% (12345.7).": {client.Watch{Tolerance: percent}, 12345.6789},
		"kept at most 5s behind.":   {client.Watch{MaxDelay: 5 * time.Second}, 0},
		"kept within 0.25 and at most 2m behind.": {
			client.Watch{Tolerance: client.Tolerance{Amount: 0.25}, MaxDelay: 2 * time.Minute}, 0.25,
		},
	} {
		w := Watched{Watch: c.watch}
		w.Note(pushOf(1, c.bound), noon)
		if got := lines(w.Summary())[0]; got != "1 row, pushed at 12:00:00, "+want {
			t.Errorf("got %q, want it to end in %q", got, want)
		}
	}
}
