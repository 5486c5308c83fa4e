package terminal

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/duration"
)

const (
	shownSteps   = 8
	shownGoalSQL = 60
)

// Pipeline prints each table's rows by stage, how the goals stand, and what runs now and next.
func Pipeline(w io.Writer, s client.Status, now time.Time) error {
	state := "running"
	if s.Paused {
		state = "paused"
	}
	if s.PipelineError != "" {
		state += ", and its last step failed: " + EscapeLines(s.PipelineError)
	}
	var b strings.Builder
	fmt.Fprintf(&b, "The pipeline is %s.\n", state)
	for _, damage := range s.Damaged {
		fmt.Fprintf(&b, "Damage: %s.\n", Escape(damage))
	}
	for _, why := range s.Refusing {
		fmt.Fprintf(&b, "Uploads have to wait: %s.\n", Escape(why))
	}
	if len(s.Members) > 0 {
		writeMembers(&b, s.Members)
	}
	if len(s.Tables) > 0 {
		writeTables(&b, s.Tables)
	}
	if len(s.Goals) > 0 {
		b.WriteString("\n")
		_ = Goals(&b, s.Goals) // a builder takes any write
	}
	writeSteps(&b, s, now)
	_, err := io.WriteString(w, b.String())
	return err
}

func writeMembers(b *strings.Builder, members []client.Member) {
	g, workers := newGrid(b, []string{"process", "workers", "schedules"}, []bool{1: true}), 0
	for _, m := range members {
		workers += m.Workers
		g.add(m.Name, fmt.Sprint(m.Workers), map[bool]string{true: "yes"}[m.Schedules])
	}
	if _ = g.flush(); workers == 0 { // a builder takes any write
		b.WriteString("The cluster has no worker, so nothing is sorted or folded. Start one with hitherto worker.\n")
	}
	b.WriteString("\n")
}

func writeTables(b *strings.Builder, tables []client.TableStatus) {
	g := newGrid(b, []string{
		"table", "kind", "unsorted", "sorted", "merged", "authority", "files", "size", "unfolded for", "backlog",
	},
		[]bool{false, false, true, true, true, true, true, true, true, true})
	for _, t := range tables {
		cells := []string{t.Name, t.Kind}
		var files, bytes int64
		for _, stage := range []client.Stage{client.Unsorted, client.Sorted, client.Merged, client.Authority} {
			size := t.Stages[stage]
			cells, files, bytes = append(cells, fmt.Sprint(size.Rows)), files+size.Files, bytes+size.Bytes
		}
		g.add(append(cells, fmt.Sprint(files), ByteSize(bytes), seconds(t.UnfoldedSeconds),
			seconds(t.BacklogSeconds))...)
	}
	_ = g.flush() // a builder takes any write
}

func writeSteps(b *strings.Builder, s client.Status, now time.Time) {
	if len(s.Running)+len(s.Next) == 0 {
		return
	}
	b.WriteString("\n")
	g := newGrid(b, []string{"step", "table", "when", "takes", "why"}, []bool{3: true})
	add := func(step client.Step, when string) {
		if step.Workers > 1 {
			when += fmt.Sprintf(", on %d workers", step.Workers)
		}
		g.add(step.Kind, cmp.Or(step.Table, "all"), when, seconds(step.PredictedMS/1000), step.Why)
	}
	for _, step := range s.Running {
		add(step, "running")
	}
	for _, step := range s.Next[:min(len(s.Next), shownSteps)] {
		switch wait := step.Start.Sub(now); {
		case wait >= time.Second/10:
			add(step, "in "+duration.Approx(wait))
		case s.Paused:
			add(step, "on resuming")
		default:
			add(step, "next")
		}
	}
	_ = g.flush() // a builder takes any write
	if more := len(s.Next) - shownSteps; more > 0 {
		fmt.Fprintf(b, " and %d more\n", more)
	}
}

// Goals prints a line for each goal, and then what is wrong with those that are not met.
func Goals(w io.Writer, goals []client.GoalStatus) error {
	g := newGrid(w, []string{"goal", "priority", "staleness", "target", "predicted", "state", "query"},
		[]bool{false, true, true, true, true})
	var troubles string
	for _, goal := range goals {
		priority, target := fmt.Sprint(goal.Priority), "none"
		if goal.Automatic {
			priority = "automatic"
		}
		if goal.TargetLatencyMS > 0 {
			target = seconds(goal.TargetLatencyMS / 1000)
		}
		sql := []rune(strings.Join(strings.Fields(goal.SQL), " "))
		if len(sql) > shownGoalSQL {
			sql = append(sql[:shownGoalSQL], '…')
		}
		g.add(goal.Name, priority, seconds(goal.MaxStalenessSeconds), target, seconds(goal.PredictedMS/1000),
			goalState(goal), string(sql))
		if goal.Why != "" {
			troubles += Trouble(goal)
		}
	}
	if err := g.flush(); err != nil {
		return err
	}
	_, err := io.WriteString(w, troubles)
	return err
}

func goalState(g client.GoalStatus) string { return strings.ReplaceAll(g.State, "_", " ") }

// Trouble says why a goal is not met.
func Trouble(g client.GoalStatus) string {
	return Escape(fmt.Sprintf("Goal %s is %s: %s.", g.Name, goalState(g), g.Why)) + "\n"
}
