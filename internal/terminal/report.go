package terminal

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/duration"
)

// namedSources is how many sources of one kind a report names, unless it lists them all.
const namedSources = 5

// Summary describes an answer of so many rows: its snapshot, and its recency report.
// Times are in now's zone. With list, it has the report in full.
func Summary(s client.Summary, rows int64, now time.Time, list bool) string {
	switch s.Command {
	case "":
	case "INSERT", "UPDATE", "DELETE":
		text := fmt.Sprintf("%s: %s.\n", s.Command, Count(s.Affected, "row"))
		if s.Late > 0 {
			text += Late(s.Late) + "\n"
		}
		if s.Superseded > 0 {
			text += Superseded(s.Superseded) + "\n"
		}
		return text
	default:
		return Escape(s.Command) + ": done.\n"
	}
	text := fmt.Sprintf("%s in %s, %s.\n", Count(rows, "row"), seconds(s.Stats.ElapsedMS/1000), freshness(s.Snapshot))
	if slices.Contains(s.Missed, "rejected") {
		text += "The answer is INCOMPLETE.\n"
	} else if slices.Contains(s.Missed, "wait_through") || slices.Contains(s.Missed, "wait_final") {
		text += "The answer is INCOMPLETE: the sources had not caught up by the timeout.\n"
	}
	if slices.Contains(s.Missed, "target_latency") {
		text += "It MISSED its target latency.\n"
	}
	if s.Report != nil {
		text += Report(s.Report, s.Snapshot, now, list)
	}
	return text
}

func freshness(s client.Snapshot) string {
	if s.Past {
		return fmt.Sprintf("as of %s ago (seq %d)", seconds(s.StalenessSeconds), s.Seq)
	}
	if s.StalenessSeconds > 0 {
		return "without the uploads of the last " + seconds(s.StalenessSeconds)
	}
	return "with every upload received so far"
}

// Report is the part of a Summary that describes the recency report.
// It has the verdict in two lines at most, and with list all the rest.
func Report(sources *client.Report, s client.Snapshot, now time.Time, list bool) string {
	r := report{sources, s.AsOf, now}
	if list {
		return r.verdict() + r.detail() + r.listing()
	}
	return r.verdict() + r.cause()
}

type report struct {
	*client.Report
	asOf, now time.Time
}

func (r report) clock(t time.Time) string { return clock(t, r.now) }

func (r report) verdict() string { return Escape(r.Verdict(r.clock)) + "\n" }

// cause is the one line that best tells what to do about an answer that is not final.
func (r report) cause() string {
	switch {
	case r.Rejected > 0:
		return Rejected(r.Rejected) + "\n"
	case r.Pending.Count == 0:
		return ""
	case r.Bound != nil:
		return "It will be final once they have reported past " + r.clock(*r.Bound) + ".\n"
	case r.farBehind() != "":
		return r.farBehind()
	case r.Normal.Count > 0:
		return "Reported through " + r.span() + ".\n"
	}
	return ""
}

func (r report) farBehind() string {
	behind := client.Group{
		Count:   r.NeverReported.Count + r.Exceptional.Count,
		Sources: slices.Concat(r.NeverReported.Sources, r.Exceptional.Sources),
	}
	if behind.Count == 0 {
		return ""
	}
	return "Far behind: " + Escape(behind.Names(r.clock)) + ".\n"
}

func (r report) detail() string {
	if r.Unbounded != "" || r.Relevant == 0 { // the verdict has counted them
		return r.groups()
	}
	return "It depends on " + r.Counted() + ".\n" + r.groups()
}

// Late tells of an upload's late rows.
func Late(count int64) string {
	return Count(count, "row") +
		" came late, so answers that were called complete may have changed; see hitherto.revisions."
}

// Superseded tells of an upload's rows that were not stored.
func Superseded(count int64) string {
	return Count(count, "row") + " superseded: the table keeps the later time of each key."
}

// Rejected warns of a report's rejects.
func Rejected(count int64) string {
	return fmt.Sprintf("Rows may be MISSING: %s for it in hitherto.rejects. See 'hitherto rejects list'.",
		Count(count, "reject"))
}

func (r report) groups() string {
	var b strings.Builder
	width := len(strconv.Itoa(max(r.Normal.Count, r.Exceptional.Count, r.NeverReported.Count)))
	line := func(g client.Group, one, many, text string) {
		if g.Count == 1 {
			many = one
		}
		fmt.Fprintf(&b, "  %*d %s %s\n", width, g.Count, many, text)
	}
	if r.Normal.Count > 0 {
		line(r.Normal, "has", "have", "reported through "+r.span()+".")
	}
	if r.Exceptional.Count > 0 {
		line(r.Exceptional, "is", "are", "far behind"+r.stalest(strings.Repeat(" ", width+3)))
	}
	if r.NeverReported.Count > 0 {
		line(r.NeverReported, "has", "have", "never reported"+names(r.NeverReported, namedSources)+".")
	}
	if r.Rejected > 0 {
		b.WriteString(Rejected(r.Rejected) + "\n")
	}
	return b.String()
}

// stalest ends the line about the exceptional sources. If there are several, the first few get a line each.
func (r report) stalest(indent string) string {
	var lines []string
	for _, s := range r.Exceptional.Sources[:min(namedSources, len(r.Exceptional.Sources))] {
		lines = append(lines,
			fmt.Sprintf("%s, through %s (%s)", Escape(s.Source), clock(*s.Recency, r.now), r.lag(*s.Recency)))
	}
	switch more := r.Exceptional.Count - len(lines); {
	case len(lines) == 0:
		return "."
	case r.Exceptional.Count == 1:
		return ": " + lines[0] + "."
	case more > 0:
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return ":\n" + indent + strings.Join(lines, "\n"+indent)
}

func (r report) span() string {
	end := func(s *client.Recency) string {
		return fmt.Sprintf("%s (%s)", clock(*s.Recency, r.now), Escape(s.Source))
	}
	if r.Normal.Count == 1 {
		return end(r.LeastRecent)
	}
	return fmt.Sprintf("%s to %s, %s apart", end(r.LeastRecent), end(r.MostRecent), seconds(*r.InconsistencySeconds))
}

// lag is measured from the most recent source, which stays telling when all the data is old.
func (r report) lag(t time.Time) string {
	from := r.asOf
	if r.MostRecent != nil && r.LeastRecent.Recency.After(t) {
		from = *r.MostRecent.Recency
	}
	return duration.Approx(from.Sub(t))
}

// names lists the first few sources of a group, after a colon.
func names(g client.Group, most int) string {
	var names []string
	for _, s := range g.Sources[:min(most, len(g.Sources))] {
		names = append(names, Escape(s.Source))
	}
	if len(names) == 0 {
		return ""
	}
	if more := g.Count - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return ": " + strings.Join(names, ", ")
}

func (r report) listing() string {
	if r.Relevant == 0 {
		return ""
	}
	var b strings.Builder
	columns := []string{"source", "recency", "group", "pending"}
	// That column would mislead if the list were cut short, and say nothing if it had all or none.
	n := r.Pending.Count
	if n == 0 || n == r.Relevant || n > len(r.Pending.Sources) {
		columns = columns[:3]
	}
	pending := map[string]string{}
	for _, s := range r.Pending.Sources {
		pending[s.Source] = "yes"
	}
	g := newGrid(&b, columns, nil)
	for i, group := range []client.Group{r.NeverReported, r.Exceptional, r.Normal} {
		for _, s := range group.Sources {
			name := []string{"never reported", "far behind", "normal"}[i]
			g.add([]string{s.Source, clockOrNever(s.Recency, r.now), name, pending[s.Source]}[:len(columns)]...)
		}
	}
	_ = g.flush() // a builder takes any write
	return b.String()
}

func clockOrNever(t *time.Time, now time.Time) string {
	if t == nil {
		return "never"
	}
	return clock(*t, now)
}
