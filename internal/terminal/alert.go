package terminal

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// AlertRules prints a line for each rule.
func AlertRules(w io.Writer, rules []client.AlertRule) error {
	g := newGrid(w, []string{"name", "state", "firing", "window", "every", "deadline", "sql"},
		[]bool{false, false, true, true, true, true, false})
	for _, r := range rules {
		g.add(r.Name, r.State, strconv.Itoa(len(r.Firing)),
			duration.Exact(r.Window), duration.Exact(r.Every), duration.Exact(r.Deadline), sqltext.OneLine(r.SQL))
	}
	return g.flush()
}

// AlertRule describes one, without its alerts.
func AlertRule(r client.AlertRule) string {
	if r.SQL == "" {
		return fmt.Sprintf("%s: %s. It is built in.\n", r.Name, r.State)
	}
	return fmt.Sprintf("%s: %s. A window of %s, every %s, with a deadline of %s.\n%s\n", Escape(r.Name), r.State,
		duration.Exact(r.Window), duration.Exact(r.Every), duration.Exact(r.Deadline),
		EscapeLines(strings.TrimSpace(r.SQL)))
}

// Alerts prints a line for each alert, if there are any.
func Alerts(w io.Writer, alerts []client.Alert, now time.Time) error {
	if len(alerts) == 0 {
		return nil
	}
	g := newGrid(w, []string{"alert", "fired", "resolved", "labels", "annotations"}, make([]bool, 5))
	for _, a := range alerts {
		resolved, annotations := "", pairs(a.Annotations)
		if a.State() == client.Resolved {
			resolved = clock(a.EndsAt, now)
		}
		if strings.HasPrefix(a.Name(), "Hitherto") {
			annotations = a.Annotations["summary"]
		}
		g.add(a.Name(), clock(a.StartsAt, now), resolved, pairs(a.Labels), annotations)
	}
	return g.flush()
}

func pairs(values map[string]string) string {
	var all []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if name != "alertname" {
			all = append(all, name+"="+values[name])
		}
	}
	return strings.Join(all, ", ")
}
