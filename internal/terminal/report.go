package terminal

import (
	"fmt"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/duration"
)

// namedSources is how many sources of one kind a report names, unless it lists them all.
const namedSources = 3

// Summary describes an answer of so many rows: its snapshot, and its recency report.
// Times are in now's zone. With list, it has a line for every source that the report lists.
func Summary(s client.Summary, rows int64, now time.Time, list bool) string {
	switch s.Command {
	case "":
	case "INSERT", "DELETE":
		return fmt.Sprintf("%s: %s.\n", s.Command, Count(s.Affected, "row"))
	default:
		return Escape(s.Command) + ": done.\n"
	}
	uploads := "with every upload received so far"
	if s.Snapshot.StalenessSeconds > 0 {
		uploads = "without the uploads of the last " + seconds(s.Snapshot.StalenessSeconds)
	}
	text := fmt.Sprintf("%s in %s, %s.\n", Count(rows, "row"), seconds(s.Stats.ElapsedMS/1000), uploads)
	if s.Report == nil {
		return text
	}
	r := report{s.Report, s.Snapshot.AsOf, now}
	text += r.headline() + r.groups()
	if list {
		text += r.listing()
	}
	return text
}

type report struct {
	*client.Report
	asOf, now time.Time
}

func (r report) headline() string {
	switch {
	case r.Relevant == 0 && r.Open:
		return "No known source could change this answer, but a new one could.\n"
	case r.Relevant == 0:
		return "No source could change this answer.\n"
	}
	bound := ""
	if !r.Exact {
		bound = "Up to "
	}
	// Names that the query brings up count as relevant without being known.
	if r.Relevant > r.Known {
		return fmt.Sprintf("%s%s could change this answer.\n", bound, Count(r.Relevant, "source"))
	}
	return fmt.Sprintf("%s%d of %s could change this answer.\n", bound, r.Relevant, Count(r.Known, "source"))
}

func (r report) groups() string {
	var b strings.Builder
	width := len(fmt.Sprint(max(r.Normal.Count, r.Exceptional.Count, r.NeverReported.Count)))
	line := func(g client.Group, one, many, text string) {
		if g.Count == 1 {
			many = one
		}
		fmt.Fprintf(&b, "  %*d %s %s.\n", width, g.Count, many, text)
	}
	if r.Normal.Count > 0 {
		line(r.Normal, "has", "have", "reported through "+r.span())
	}
	if r.Exceptional.Count > 0 {
		line(r.Exceptional, "is", "are", "far behind"+name(r.Exceptional, "; ", func(s client.Recency) string {
			return fmt.Sprintf("%s, through %s (%s)", Escape(s.Source), clock(*s.Recency, r.now), r.lag(*s.Recency))
		}))
	}
	if r.NeverReported.Count > 0 {
		line(r.NeverReported, "has", "have", "never reported"+name(r.NeverReported, ", ", func(s client.Recency) string { return Escape(s.Source) }))
	}
	return b.String()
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

func name(g client.Group, separator string, describe func(client.Recency) string) string {
	var names []string
	for _, s := range g.Sources[:min(namedSources, len(g.Sources))] {
		names = append(names, describe(s))
	}
	if len(names) == 0 {
		return ""
	}
	if more := g.Count - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return ": " + strings.Join(names, separator)
}

func (r report) listing() string {
	if r.Relevant == 0 {
		return ""
	}
	var b strings.Builder
	g := newGrid(&b, []string{"source", "recency", "group"}, nil)
	for i, group := range []client.Group{r.NeverReported, r.Exceptional, r.Normal} {
		for _, s := range group.Sources {
			_ = g.add(s.Source, clockOrNever(s.Recency, r.now), []string{"never reported", "far behind", "normal"}[i]) // a Builder never fails
		}
	}
	_ = g.flush()
	return b.String()
}

func clockOrNever(t *time.Time, now time.Time) string {
	if t == nil {
		return "never"
	}
	return clock(*t, now)
}
