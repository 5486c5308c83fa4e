package terminal

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mattn/go-runewidth"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/duration"
)

// Watched is what a watch has told so far. Times are shown in the zone of the latest event's.
type Watched struct {
	client.Watch

	value  *client.Value
	pushed time.Time
	// degraded is why the value may be out of its bound, or empty.
	degraded string
	since    time.Time
	now      time.Time
}

// Note takes in an event that has just arrived.
func (w *Watched) Note(e client.Event, now time.Time) {
	switch w.now = now; e.Kind {
	case client.EventValue:
		w.value, w.pushed, w.degraded = e.Value, now, ""
	case client.EventDegraded:
		if w.degraded == "" {
			w.since = now
		}
		w.degraded = e.Reason
	}
}

// Rows is the last value as a table.
func (w *Watched) Rows() string {
	if w.value == nil {
		return ""
	}
	return ValueTable(w.value.Columns, w.value.Rows)
}

// Warning says that the watch is degraded, or is empty.
func (w *Watched) Warning() string {
	if w.degraded == "" {
		return ""
	}
	return fmt.Sprintf("DEGRADED since %s, so the last answer may be out of date: %s\n",
		clock(w.since, w.now), Escape(w.degraded))
}

// Summary says when the last value came and how close it is, and gives its recency report.
func (w *Watched) Summary() string {
	if w.value == nil {
		return ""
	}
	text := fmt.Sprintf("%s, pushed at %s", Count(len(w.value.Rows), "row"), clock(w.pushed, w.now))
	if w.degraded != "" {
		return text + " and NOT kept up to date.\n" + valueReport(w.value, w.pushed, w.now)
	}
	return text + ", " + w.promise() + ".\n" + valueReport(w.value, w.pushed, w.now)
}

func (w *Watched) promise() string {
	var parts []string
	t := w.Tolerance
	switch {
	case w.value.Unbounded != "":
		return "with " + noBound(w.value)
	case w.value.Margin > 0:
		parts = append(parts, within(w.value))
	case t.Percent && w.value.Bound > 0:
		parts = append(parts, fmt.Sprintf("within %v (%s)", t, rounded(w.value.Bound)))
	case w.value.Bound > 0:
		parts = append(parts, "within "+client.Tolerance{Amount: w.value.Bound}.String())
	}
	if w.MaxDelay > 0 {
		parts = append(parts, "at most "+duration.Approx(w.MaxDelay)+" behind")
	}
	if len(parts) == 0 {
		return "following every change"
	}
	return "kept " + strings.Join(parts, " and ")
}

func noBound(v *client.Value) string { return "no bound: " + v.Unbounded }

func within(v *client.Value) string {
	if v.Margin == 0 {
		return "within " + rounded(v.Bound)
	}
	return fmt.Sprintf("within %s (%s from its sources' tolerances)", rounded(v.Bound), rounded(v.Margin))
}

// rounded gives a number to six digits, with no exponent.
func rounded(number float64) string {
	number, _ = strconv.ParseFloat(strconv.FormatFloat(number, 'e', 5, 64), 64)
	return strconv.FormatFloat(number, 'f', -1, 64)
}

// Frame lays all of it out in so many columns and lines.
// The warning comes first. Rows get at least half of the rest, if they need it.
func (w *Watched) Frame(width, height int) []string {
	warning := wrap(w.Warning(), width)
	if w.value == nil || len(warning) >= height {
		return warning[:min(height, len(warning))]
	}
	const header = 1
	left := height - len(warning)
	summary := wrap(w.Summary(), width)
	if room := max(left/2, left-header-len(w.value.Rows)); room < len(summary) {
		if summary = summary[:room]; room > 0 {
			summary[room-1] = runewidth.Truncate(summary[room-1]+" …", width, "…")
		}
	}
	left -= len(summary)

	rows, more := w.value.Rows, []string(nil)
	if header+len(rows) > left {
		rows = rows[:max(0, left-header-1)]
		more = []string{fmt.Sprintf(" … and %d more", len(w.value.Rows)-len(rows))}
	}
	table := slices.Concat(lines(ValueTable(w.value.Columns, rows)), more)[:min(left, header+len(rows)+len(more))]
	for i, line := range table {
		table[i] = runewidth.Truncate(line, width, "…")
	}
	return slices.Concat(warning, table, summary)
}

func lines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}

// wrap breaks lines to a width, between words where it can.
func wrap(text string, width int) (wrapped []string) {
	for _, line := range lines(text) {
		for {
			head := runewidth.Truncate(line, width, "")
			if head == line || head == "" {
				break
			}
			if space := strings.LastIndexByte(line[:len(head)+1], ' '); space > 0 {
				head = head[:space]
			}
			wrapped, line = append(wrapped, head), strings.TrimLeft(line[len(head):], " ")
		}
		wrapped = append(wrapped, line)
	}
	return wrapped
}

// ValueTable returns the rows of a watch or a view in aligned columns.
func ValueTable(columns []client.Column, rows [][]json.RawMessage) string {
	var b strings.Builder
	g := newTable(&b, columns)
	for _, row := range rows {
		g.add(tableCells(row, columns, nil)...)
	}
	_ = g.flush() // a builder takes any write
	return b.String()
}

func valueReport(v *client.Value, arrived, now time.Time) string {
	if v.Report == nil {
		return ""
	}
	return Report(v.Report, client.Snapshot{AsOf: arrived}, now, false)
}
