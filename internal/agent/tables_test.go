//go:build unix && cgo

package agent_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

// passed lists m1's tables, each with whether it has got as far as $1.
const passed = `SELECT table_name, coalesce(recency >= $1::TIMESTAMPTZ, false) FROM hitherto.source_tables WHERE ` +
	`source = 'm1' ORDER BY 1`

// summary returns what comes with the rows of a query.
func (s *site) summary(q client.Query) client.Summary {
	s.Helper()
	rows, err := s.client.Query(s.Context(), q)
	s.must(err)
	for rows.Next() {
		continue
	}
	summary, err := rows.Summary()
	s.must(err)
	return summary
}

func timedLine(at time.Time) string {
	return fmt.Sprintf("{\"time\": %q}\n", at.Format(time.RFC3339Nano))
}

func TestStuckInputHoldsBackOnlyItsOwnTables(t *testing.T) {
	m := newSite(t).machine(tailApp + "\n- {tail: job.log, format: htcondor}\n- {scan: docs}")
	m.write("docs/a", "")
	m.append("app.log", numbers(1, 1))
	began := time.Now()
	m.once()
	m.want(passed, "app,true condor_events,false condor_jobs,false files,true", began)
	m.append("job.log", "")
	m.once()
	m.want(passed, "app,true condor_events,true condor_jobs,true files,true", began)
}

func TestAgentNeverVouchesForATableOfOthers(t *testing.T) {
	for name, inputs := range map[string]string{
		"tail":       tailApp,
		"log server": "- {tail: app.log, format: json, table: app, source_column: host}",
		"no source":  "- {tail: app.log, format: json, table: reference}",
	} {
		t.Run(name, func(t *testing.T) {
			m := newSite(t).machine(inputs)
			m.want("CREATE TABLE other (source TEXT) WITH (source = 'source')", "")
			m.want("CREATE TABLE reference (host TEXT)", "")
			m.append("app.log", `{"host": "web1"}`+"\n")
			var uploads atomic.Int64
			m.intercept(func(r *http.Request) (*http.Response, error) {
				response, err := m.forward(r)
				if r.URL.Path == "/v1/upload" {
					uploads.Add(1)
					if report := m.summary(client.Query{SQL: "FROM other"}).Report; report.Relevant != 0 {
						t.Errorf("after upload %d, the report is %+v", uploads.Load(), report)
					}
				}
				return response, err
			})
			if m.once(); uploads.Load() < 2 {
				t.Errorf("there were %d uploads", uploads.Load())
			}
		})
	}
}

func TestRemovedInputHoldsNothingBackOnceItsBatchesAreSent(t *testing.T) {
	const kept = "- {exec: 'true', format: plain}"
	m := newSite(t).machine(kept + "\n" + tailApp + "\n- {tail: central.log, format: syslog, source_column: host}")
	m.append("app.log", numbers(1, 1))
	m.append("central.log", "2006-03-15T14:20:00Z web1 app: a\n")
	m.once()
	m.unplug()
	m.append("app.log", numbers(2, 2))
	m.append("central.log", "2006-03-15T14:21:00Z web1 app: b\n")
	stop := m.start()
	m.spooled(numbers(2, 2))
	m.spooled("app: b")
	stop()

	m.inputs = kept
	removed := time.Now()
	m.intercept(func(r *http.Request) (*http.Response, error) {
		if bytes.Contains(peek(r), []byte(`{"n": 2}`)) {
			if got := m.rows(passed, removed); got[:len("app,false")] != "app,false" {
				t.Errorf("before the last row of app: %s", got)
			}
		}
		return m.forward(r)
	})
	m.once()
	m.wantNumbers(2)
	m.want("SELECT count(*) FROM syslog", "2")
	m.want(passed, "app,true plain_log,true syslog,true", removed)
	m.want("SELECT strftime(recency, '%H:%M') FROM hitherto.sources WHERE source = 'web1'", "14:21")
}

func TestLatenessIsPromisedOrLearned(t *testing.T) {
	m := newSite(t).machine(tailApp + `
- {tail: timed.log, format: json, table: learned}
- {tail: timed.log, format: json, table: promised, lateness: 2h}
- {scan: docs}`)
	m.write("docs/a", "")
	m.append("app.log", numbers(1, 1))
	const marks = `SELECT table_name, basis, round(epoch(now() - recency) / 3600)::BIGINT FROM ` +
		`hitherto.source_tables ORDER BY 1`
	m.append("timed.log", timedLine(time.Now()))
	m.once()
	m.want(marks, "app,promised,0 files,promised,0 learned,assumed,0 promised,promised,2")
	m.append("timed.log", timedLine(time.Now().Add(-time.Hour)))
	m.once()
	m.want(marks, "app,promised,0 files,promised,0 learned,assumed,1 promised,promised,2")
	m.want("SELECT table_name, basis FROM hitherto.revisions", "learned,assumed")
}

func TestLatenessDoesNotMakeASourceBehind(t *testing.T) {
	m := newSite(t).machine("- {tail: app.log, format: plain, lateness: 2h}")
	m.append("app.log", "a\n")
	m.start()
	m.eventually("SELECT recency IS NOT NULL, state FROM hitherto.sources", "true,reporting")
}

func TestLatenessOfALogServersMachines(t *testing.T) {
	m := newSite(t).machine(`
- {tail: a.log, format: syslog, source_column: host, table: learned}
- {tail: a.log, format: syslog, source_column: host, table: promised, lateness: 10m}`)
	const marks = "SELECT table_name, basis, strftime(recency, '%H:%M') FROM hitherto.source_tables WHERE source " +
		"= 'web1' ORDER BY 1"
	for _, step := range []struct{ time, want string }{
		{"2006-03-15T14:20:00Z", "learned,assumed,14:20 promised,promised,14:10"},
		{"2006-03-15T14:15:00Z", "learned,assumed,14:15 promised,promised,14:10"},
		{"2006-03-15T14:30:00Z", "learned,assumed,14:25 promised,promised,14:20"},
		{"2238-01-01T00:00:00Z", "learned,assumed,14:25 promised,promised,14:20"},
	} {
		m.append("a.log", step.time+" web1 app: a\n")
		m.once()
		m.want(marks, step.want)
	}
}

func TestRowsThatAreTakenFromAKeyedTableComeBackBeforeItIsVouchedFor(t *testing.T) {
	m := newSite(t).machine("- {scan: docs}\n- {exec: cat output, format: json, table: app, key: n}")
	m.write("docs/a", "")
	m.write("docs/b", "")
	m.write("output", numbers(1, 2))
	m.start()
	m.caughtUp()
	for _, edit := range [][]string{
		{"DELETE FROM files", "DELETE FROM app WHERE n = 1"},
		{
			fmt.Sprintf("INSERT INTO files (source, path) VALUES ('m1', '%s')", m.at("docs/c")),
			"INSERT INTO app (source, n) VALUES ('m1', 3)",
		},
		{"DROP TABLE files", "DROP TABLE app"},
	} {
		for _, sql := range edit {
			m.want(sql, "")
		}
		m.eventually(passed, "app,true files,true", time.Now())
		m.want("SELECT count(*) FROM files", "2")
		m.wantNumbers(2)
	}
}

func TestKeyedTableThatIsMadeAnewIsNotVouchedForUntilItIsFilled(t *testing.T) {
	m := newSite(t).
		machine("- {scan: docs, every: 1h}\n- {exec: echo n=1, format: logfmt, table: app, key: n, every: 1h}")
	m.write("docs/a", "")
	began := time.Now()
	m.start()
	m.eventually(passed, "app,true files,true", began)
	for _, name := range []string{"app", "files"} {
		table, err := m.client.Table(t.Context(), name)
		m.must(err)
		m.want("DROP TABLE "+name, "")
		m.want(table.Definition, "")
	}
	m.inContact()
	m.want(passed, "app,false files,false", began)
}

func TestRowThatADeclaredTableRejectsEndsAWait(t *testing.T) {
	m := newSite(t).machine("- {tail: app.log, format: json, table: app}\n- {tail: app.log, format: plain}")
	m.want("CREATE TABLE app (source TEXT, cpu_hours BIGINT) WITH (source = 'source')", "")
	m.append("app.log", `{"cpu_hours": 11}`+"\n"+`{"cpu_hours": 500.5}`+"\n")
	instant := time.Now().Format(time.RFC3339Nano)
	m.once()
	summary := m.summary(client.Query{
		SQL: "SELECT sum(cpu_hours) FROM app", WaitThrough: instant, AllowIncomplete: true,
	})
	if summary.Report.Rejected != 1 || !slices.Contains(summary.Missed, "rejected") {
		t.Errorf("it missed %v, with the report %+v", summary.Missed, summary.Report)
	}
	if _, err := m.client.Query(t.Context(), client.Query{SQL: "FROM app", WaitThrough: instant}); err == nil {
		t.Error("the wait ended well")
	}
	if summary := m.summary(client.Query{SQL: "FROM plain_log", WaitThrough: instant}); summary.Report.Rejected != 0 {
		t.Errorf("another table has the report %+v", summary.Report)
	}
}

func TestGapsNameTheSourceAndTablesThatMayLackRows(t *testing.T) {
	const gaps = "SELECT source, table_name FROM hitherto.rejects WHERE error LIKE $1 ORDER BY 2"
	m := newSite(t).machine(`
- {tail: 'jobs/*', format: htcondor}
- {tail: 'central/*', format: syslog, source_column: host}
- {exec: echo a, format: plain}
- {exec: echo n=1, format: logfmt, key: n}
- {scan: jobs}`)
	m.write("jobs/a", "000 (042.000.000) 2006-03-15 14:20:00 Job submitted from host: <10.0.0.1:9618>\n...\n")
	m.write("central/a", "2006-03-15T14:20:00Z web1 app: a\n")
	m.once()
	restore := m.backup()
	m.must(os.Remove(m.at("jobs/a")))
	m.must(os.Remove(m.at("central/a")))
	m.once()
	m.want(gaps, "m1,condor_events m1,condor_jobs null,syslog", "gap%")

	restore()
	_ = m.tryOnce() // it fails if it had batches to set aside
	m.want(gaps, "m1,condor_events m1,condor_jobs m1,plain_log null,syslog", "possible gap%")
}

func TestCommandsOldRowsAreNotLateEachTimeThatItPrintsThem(t *testing.T) {
	m := newSite(t).machine("- {exec: 'echo n=1 time=2006-03-15T14:20:00Z', format: logfmt, table: app, key: n}")
	m.once()
	began := time.Now()
	m.once()
	m.want(passed, "app,true", began)
	m.want("SELECT count(*) FROM hitherto.revisions", "0")
	m.want("SELECT year(time) FROM app", "2006")
}

func TestCommandWithATimeSendsOnlyWhatChanged(t *testing.T) {
	const (
		first  = `{"n": 1, "at": "2006-03-15 14:20:00.5", "load": 1.50, "tags": {"b": [1, 2], "a": "é"}}` + "\n"
		second = `{"n": 2, "at": "2006-03-15T14:21:00Z", "load": 2, "new": true}` + "\n"
		late   = "SELECT coalesce(sum(rows), 0) FROM hitherto.revisions"
	)
	m := newSite(t).machine("- {exec: cat output, format: json, table: app, key: n, time: at}")
	m.write("output", first)
	m.once()
	restore := m.backup()
	m.write("output", first+second)
	m.once()
	m.want(late, "1")
	m.once()
	stop := m.start()
	m.inContact()
	stop()
	m.want(late, "1")

	m.write("output", first+strings.Replace(second, "true", "false", 1))
	m.once()
	m.want("SELECT _extra->>'new' FROM app WHERE n = 2", "false")
	m.want(late, "2")

	m.start()
	for _, lose := range []func(){
		restore, func() { m.want("DELETE FROM app", "") }, func() { m.want("DROP TABLE app", "") },
	} {
		m.inContact()
		lose()
		m.eventually("SELECT count(*) FROM app", "2")
	}
}

func TestLastOfACommandsRowsForAKeyHoldsAtEachRun(t *testing.T) {
	m := newSite(t).machine("- {exec: cat output, format: json, table: app, key: n, time: at}")
	const row = `{"n": %d, "at": "2006-03-15T14:20:00Z", %s}` + "\n"
	m.write("output",
		fmt.Sprintf(row+row+row+row, 1, `"v": "old"`, 1, `"v": "new"`, 2, `"_op": "delete"`, 2, `"v": "back"`))
	for range 2 {
		m.once()
		m.want("SELECT v FROM app ORDER BY n", "new back")
	}
}

func TestOnlyATailsRowsGoByTheirTimes(t *testing.T) {
	m := newSite(t).machine(`
- {exec: cat output, format: json, table: app, key: n, time: at}
- {tail: output, format: json, table: tailed, key: n, time: at}
- {tail: job.log, format: htcondor}`)
	for _, step := range []struct{ v, event, at string }{{"first", "000", "14:20"}, {"second", "012", "13:20"}} {
		m.append("output", fmt.Sprintf(`{"n": 1, "v": %q, "at": "2006-03-15T%s:00Z"}`+"\n", step.v, step.at))
		m.append("job.log", fmt.Sprintf("%s (042.000.000) 2006-03-15 %s:00 Job\n...\n", step.event, step.at))
		m.once()
	}
	m.want("SELECT app.v, tailed.v, status FROM app, tailed, condor_jobs", "second,first,held")
}
