package terminal

import (
	"fmt"
	"strings"

	"github.com/hitherto-db/hitherto/client"
)

// Plan draws the steps of a query as a tree, with each above its inputs.
func Plan(p client.Plan, estimates, times bool) string {
	var b strings.Builder
	var draw func(step *client.PlanStep, indent, arrow string)
	draw = func(step *client.PlanStep, indent, arrow string) {
		b.WriteString(indent + arrow + Escape(step.Name))
		if estimates && step.EstimatedRows != nil {
			fmt.Fprintf(&b, "  (estimated rows=%d)", *step.EstimatedRows)
		}
		if step.Actual != nil && times {
			fmt.Fprintf(&b, "  (actual rows=%d time=%.3f ms)", step.Actual.Rows, step.Actual.MS)
		} else if step.Actual != nil {
			fmt.Fprintf(&b, "  (actual rows=%d)", step.Actual.Rows)
		}
		b.WriteByte('\n')
		indent += strings.Repeat(" ", len(arrow)+2)
		for _, detail := range step.Details {
			b.WriteString(indent + Escape(detail) + "\n")
		}
		for _, input := range step.Inputs {
			draw(input, indent, "-> ")
		}
	}
	if p.Root != nil {
		draw(p.Root, "", "")
	}
	for _, note := range p.Notes {
		b.WriteString(Escape(note) + "\n")
	}
	if p.ExecutionMS != nil && times {
		fmt.Fprintf(&b, "Execution time: %.3f ms\n", *p.ExecutionMS)
	}
	return b.String()
}
