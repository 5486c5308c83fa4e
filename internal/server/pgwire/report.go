package pgwire

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgcatalog"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

// The session's tables. The sources that have never reported are among the exceptional ones.
const (
	normalTable      = "recency_normal"
	exceptionalTable = "recency_exceptional"
)

var reportColumns = []schema.Column{{Name: "source", Type: schema.Text}, {Name: "recency", Type: schema.Timestamp}}

func (s *session) noteIncomplete(err error) {
	if incomplete, ok := errors.AsType[*query.IncompleteError](err); ok {
		s.sendReport(incomplete.Report, incomplete.Snapshot, true)
	}
}

// sendReport sends the notices of TRAC's section 5.1, and with keep fills the session's tables.
func (s *session) sendReport(r *report.Report, snapshot query.Snapshot, keep bool) {
	var inNormal, inExceptional string
	if keep {
		s.report, inNormal, inExceptional = r, ", in the table "+normalTable, ", in the table "+exceptionalTable
	}
	say := func(format string, args ...any) { s.notify(successful, fmt.Sprintf(format, args...)) }
	entry := func(e recency.Entry) string {
		if e.Recency == recency.Never {
			return terminal.Escape(e.Source) + ", which has never reported"
		}
		return terminal.Escape(e.Source) + ", " + s.values().Time(e.Recency.Time())
	}
	say("%s", terminal.Escape(r.Public().Verdict(s.values().Time)))
	if r.Rejected > 0 {
		s.notify(warning, terminal.Rejected(r.Rejected))
	}
	if snapshot.Staleness > 0 {
		say("The answer leaves out the uploads of the last %s.", duration.Approx(snapshot.Staleness))
	}
	if n := r.Exceptional.Count + r.NeverReported.Count; n > 0 {
		say("Exceptional data sources: %d%s. The furthest behind: %s", n, inExceptional, entry(r.Worst()))
	}
	if r.Normal.Count > 0 {
		say("The least recent data source: %s", entry(r.LeastRecent))
		say("The most recent data source: %s", entry(r.MostRecent))
		say("Bound of inconsistency: %s", span(r.MostRecent.Recency-r.LeastRecent.Recency))
		say("Normal data sources: %d%s", r.Normal.Count, inNormal)
	}
}

// sendWarning says in one notice why an answer may lack rows.
func (s *session) sendWarning(r *report.Report) {
	var causes []string
	if n := r.Exceptional.Count + r.NeverReported.Count; n > 0 {
		who, progress := "1 source is far behind: ", " has never reported."
		if n > 1 {
			who = fmt.Sprintf("%d sources are far behind: ", n)
		}
		first := r.Worst()
		if first.Recency != recency.Never {
			progress = " has reported only through " + s.values().Time(first.Recency.Time()) + "."
		}
		causes = append(causes, who+terminal.Escape(first.Source)+progress)
	}
	if r.Rejected > 0 {
		causes = append(causes, "It may lack "+terminal.Count(r.Rejected, "reject")+" in hitherto.rejects.")
	}
	s.notify(successful,
		"The answer may be incomplete. "+strings.Join(causes, " ")+" For more, SET hitherto.report = 'joint'.")
}

// span writes microseconds as an interval.
func span(micros recency.Instant) string {
	const day = 24 * 60 * 60 * 1e6
	clock := time.UnixMicro(int64(micros % day)).UTC().Format("15:04:05.999999")
	if micros < day {
		return clock
	}
	return terminal.Count(int64(micros/day), "day") + " " + clock
}

// localTables returns the session's tables and the catalog. Only the views that are given have their columns in that.
func (s *session) localTables(described []pgcatalog.View) func(name string) *query.Local {
	latest, current, tx := s.report, s.settings, s.tx
	return func(name string) *query.Local {
		switch {
		case name == normalTable || name == exceptionalTable:
			return reportTable(latest, name)
		case !pgcatalog.Has(name) || tx.Has(name):
			return nil
		}
		catalog := s.catalog(tx, latest)
		if catalog.Settings = current.list(); described != nil {
			catalog.Views = described
		}
		return catalog.Table(name)
	}
}

// catalog lacks the settings, and the columns of views.
func (s *session) catalog(tx *transaction, latest *report.Report) pgcatalog.Catalog {
	catalog := pgcatalog.Catalog{Tables: tx.Readable(), Views: viewsOf(tx), Sizes: s.sizes, Grant: s.pass.Grant}
	if latest != nil {
		catalog.Temporary = []*schema.Table{
			schema.NewTable(normalTable, reportColumns...), schema.NewTable(exceptionalTable, reportColumns...),
		}
	}
	return catalog
}

// reportTable is nil until there has been a report: an empty table would say that no source is behind.
func reportTable(r *report.Report, name string) *query.Local {
	if r == nil {
		return nil
	}
	entries := r.Normal.Sources
	if name == exceptionalTable {
		entries = slices.Concat(r.NeverReported.Sources, r.Exceptional.Sources)
	}
	return &query.Local{
		Rowset: &schema.Rowset{Columns: reportColumns, Len: len(entries), Row: func(i int, cells []schema.Value) bool {
			cells[0].SetText(entries[i].Source)
			cells[1] = entries[i].Recency.Value()
			return true
		}},
	}
}

func (s *session) sizes() map[*schema.Table]int64 {
	sizes := map[*schema.Table]int64{}
	for _, t := range s.server.db.For(s.pass.Grant).Status().Tables {
		for _, stage := range t.Stages {
			sizes[t.Table] += stage.Bytes
		}
	}
	return sizes
}

func viewsOf(tx *transaction) (views []pgcatalog.View) {
	for _, v := range tx.Selectable() {
		views = append(views, pgcatalog.View{Name: v.Name, SQL: v.SQL})
	}
	return views
}

func (s *session) describeViews() []pgcatalog.View {
	views := viewsOf(s.tx)
	for i, v := range views {
		views[i].Columns, _ = s.columns(v.SQL, false) // one that cannot run has none
	}
	return views
}
