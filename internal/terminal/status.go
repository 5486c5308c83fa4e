package terminal

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/duration"
)

// Sources prints a line for each source.
func Sources(w io.Writer, sources []client.Source, now time.Time) error {
	header := []string{"source", "state", "recency", "behind", "last contact"}
	if slices.ContainsFunc(sources, func(s client.Source) bool { return s.Problem != "" }) {
		header = append(header, "problem")
	}
	g := newGrid(w, header, []bool{3: true})
	for _, s := range sources {
		behind := ""
		if s.Recency != nil {
			behind = duration.Approx(now.Sub(*s.Recency))
		}
		cells := []string{
			s.Source, s.State, clockOrNever(s.Recency, now), behind, clockOrNever(s.LastContact, now), s.Problem,
		}
		g.add(cells[:len(header)]...)
	}
	return g.flush()
}

// States sums up how many sources are in each state.
func States(counts map[string]int) string {
	total, states := 0, []string(nil)
	for _, state := range []string{"reporting", "behind", "silent", "expected", "ended", "retired"} {
		if n := counts[state]; n > 0 {
			total, states = total+n, append(states, fmt.Sprintf("%d %s", n, state))
		}
	}
	return strings.TrimSuffix(Count(total, "source")+": "+strings.Join(states, ", "), ": ") + "."
}

// Status prints a server's state, and its pipeline's.
func Status(w io.Writer, s client.Status, now time.Time) error {
	_, err := fmt.Fprintf(w, "Hitherto %s, at upload %d.\n%s\n", Escape(s.Version), s.Seq, States(s.Sources))
	if err != nil {
		return err
	}
	return Pipeline(w, s, now)
}
