package terminal

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/duration"
)

// Views prints the definitions of views.
func Views(w io.Writer, views []client.View) error {
	g := newGrid(w, []string{"name", "tolerance", "max delay", "sql"}, []bool{false, true, true})
	for _, v := range views {
		delay := "none"
		if v.MaxDelay > 0 {
			delay = duration.Approx(v.MaxDelay)
		}
		g.add(v.Name, v.Tolerance.String(), delay, strings.TrimSpace(v.SQL))
	}
	return g.flush()
}

// ViewSummary describes a view's value, with its recency report.
func ViewSummary(v *client.Value, now time.Time) string {
	text := fmt.Sprintf("%s, as of upload %d", Count(len(v.Rows), "row"), v.Seq)
	if v.Unbounded != "" {
		text += ", with " + noBound(v)
	} else if v.Bound > 0 {
		text += ", kept " + within(v)
	}
	return text + ".\n" + valueReport(v, now, now)
}
