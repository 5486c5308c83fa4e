package terminal

import (
	"fmt"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

// shownSQL is how much of a recency query is printed. A long list of names would bury the rest.
const shownSQL = 600

// Explanation describes how a query would run, what it would read, and why each source is relevant.
func Explanation(e client.Explanation, now time.Time) string {
	return Plan(e.Plan, true, true) + "\n" + reads(e, now, true)
}

// Reads is the part of that after the plan, without the queries that find the sources.
func Reads(e client.Explanation, now time.Time) string { return reads(e, now, false) }

func reads(e client.Explanation, now time.Time, withSQL bool) string {
	var b strings.Builder
	fmt.Fprintf(&b, "The snapshot ends at upload %d, %s.\n", e.Snapshot.Seq, freshness(e.Snapshot))
	for _, t := range e.Tables {
		if parts := stageSizes(t.Stages); len(parts) > 0 {
			fmt.Fprintf(&b, "  %s: %s.\n", Escape(t.Name), strings.Join(parts, "; "))
		} else if t.Hidden {
			fmt.Fprintf(&b, "  %s: its files are not shown to this token.\n", Escape(t.Name))
		} else {
			fmt.Fprintf(&b, "  %s: no files.\n", Escape(t.Name))
		}
		if t.Skipped.Files > 0 {
			fmt.Fprintf(&b, "    The conditions skip %s, with %s.\n",
				Count(t.Skipped.Files, "file"), Count(t.Skipped.Rows, "row"))
		}
		left := -t.Skipped.Rows
		for _, stage := range t.Stages {
			left += stage.Rows
		}
		if t.RowsRead < left/2 {
			fmt.Fprintf(&b, "    Within the files, they narrow %s to %s.\n",
				Count(left, "row"), Count(t.RowsRead, "row"))
		}
	}
	if e.Report == nil {
		return b.String()
	}
	r := report{e.Report, e.Snapshot.AsOf, now}
	b.WriteString("\n" + r.verdict() + r.detail())
	if len(e.Reasons) == 0 && e.Report.Relevant == 0 && !e.Report.Open {
		b.WriteString("No row that a source may send could satisfy the conditions.\n")
	}
	for _, reason := range e.Reasons {
		table := reason.Table
		if !strings.EqualFold(reason.Alias, table) {
			table += " " + reason.Alias
		}
		fmt.Fprintf(&b, "\nThrough %s, %s%s.\n",
			Escape(table), Count(reason.Count, "source"), names(reason.Group, len(reason.Sources)))
		if !withSQL {
			continue
		}
		sql := []rune(reason.SQL)
		if len(sql) > shownSQL {
			sql = append(sql[:shownSQL], []rune("… (--output json has it whole)")...)
		}
		fmt.Fprintf(&b, "  %s\n", Escape(string(sql)))
	}
	if len(e.Doubts) > 0 {
		b.WriteString("\nThe report may list more sources than it needs to:\n")
	}
	for _, doubt := range e.Doubts {
		fmt.Fprintf(&b, "  - %s.\n", Escape(doubt))
	}
	return b.String()
}

func stageSizes(stages map[client.Stage]client.StageSize) []string {
	var parts []string
	for _, stage := range []client.Stage{client.Authority, client.Merged, client.Sorted, client.Unsorted} {
		switch size, ok := stages[stage]; {
		case ok && stage == client.Unsorted:
			parts = append(parts,
				fmt.Sprintf("%s in the upload log (%s)", Count(size.Rows, "row"), ByteSize(size.Bytes)))
		case ok:
			parts = append(parts, fmt.Sprintf("%s in %s (%s)",
				Count(size.Rows, "row"), Count(size.Files, string(stage)+" file"), ByteSize(size.Bytes)))
		}
	}
	return parts
}
