package ingest_test

import (
	"fmt"
	"log/slog"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/server/httpapi"
)

// pool is a server with the tables for HTCondor.
type pool struct {
	*testing.T
	*client.Client
	tables []*schema.Table
}

func newPool(t *testing.T, tables []*schema.Table) pool {
	database := must(db.Open(t.Context(), t.TempDir(), db.Options{}))
	server := httptest.NewServer(httpapi.Handler(database, "test", slog.New(slog.DiscardHandler)))
	t.Cleanup(func() {
		server.Close()
		if err := database.Close(); err != nil {
			t.Error(err)
		}
	})
	p := pool{t, &client.Client{Server: server.URL}, tables}
	for _, table := range tables {
		must(p.Exec(t.Context(), table.SQL()))
	}
	return p
}

// send uploads events as a sender that has just started, and that throws its first conversion away.
func (p pool) send(source string, events ...string) {
	o := options("htcondor")
	o.Source = source
	c, out := must(ingest.NewConverter(o, p.tables, p.Client)), &ingest.Parts{}
	for range 2 {
		out.Reset()
		for _, e := range events {
			if err := c.Convert(p.Context(), piece(e), out); err != nil {
				p.Fatal(err)
			}
		}
	}
	// A job's row has all its events so far, so the agent and load have the later upload win.
	must(p.Upload(p.Context(), client.Upload{Source: source, Parts: out.List(), Wins: client.LaterUpload}))
}

func (p pool) query(sql string) (result string) {
	rows := must(p.Query(p.Context(), client.Query{SQL: sql}))
	for rows.Next() {
		result += strings.ReplaceAll(fmt.Sprintf("%s", rows.Values()), `"`, "")
	}
	must(rows.Summary())
	return result
}

func event(code, minute int, text string) string {
	return fmt.Sprintf("%03d (007.001.000) 2006-03-15 10:%02d:00 %s\n...\n", code, minute, text)
}

func usage(run, total int) string {
	const line = "\n\t\tUsr 0 00:00:%02d, Sys 0 00:00:00  -  %s Usage"
	text := fmt.Sprintf(line+line, run, "Run Remote", 9, "Run Local")
	if total > 0 {
		text += fmt.Sprintf(line, total, "Total Remote")
	}
	return text
}

const jobQuery = "SELECT status, owner, execute_host, cpu_seconds, exit_code FROM condor_jobs WHERE source = "

var life = []struct{ event, want string }{
	{event(0, 0, "Job submitted from host: <192.0.2.9:1>"), "[idle ann null 0 null]"},
	{event(1, 1, "Job executing on host: <192.0.2.1:1>"), "[running ann 192.0.2.1 0 null]"},
	{event(28, 1, "Job ad information event triggered.\nOwner = \"bob\""), "[running bob 192.0.2.1 0 null]"},
	{event(3, 2, "Job was checkpointed."+usage(5, 0)), "[running bob 192.0.2.1 0 null]"},
	{event(10, 3, "Job was suspended."), "[suspended bob 192.0.2.1 0 null]"},
	{event(11, 4, "Job was unsuspended."), "[running bob 192.0.2.1 0 null]"},
	{event(4, 5, "Job was evicted."+usage(10, 0)), "[idle bob 192.0.2.1 10 null]"},
	{event(1, 6, "Job executing on host: <192.0.2.2:1>\n\tSlotName: slot1@node2"), "[running bob node2 10 null]"},
	{event(12, 7, "Job was held."), "[held bob node2 10 null]"},
	{event(4, 7, "Job was evicted."+usage(3, 0)), "[held bob node2 13 null]"},
	{event(13, 8, "Job was released."), "[idle bob node2 13 null]"},
	{event(1, 9, "Job executing on host: <192.0.2.3:1?alias=node3>"), "[running bob node3 13 null]"},
	{
		event(5, 10, "Job terminated.\n\t(1) Normal termination (return value 2)"+usage(20, 33)),
		"[completed bob node3 33 2]",
	},
	{event(16, 11, "POST Script terminated.\n\t(1) Normal termination (return value 0)"), "[completed bob node3 33 2]"},
}

func TestTheTableRemembersEachJob(t *testing.T) {
	p := newPool(t, must(options("htcondor").NewTables(nil)))
	var all []string
	for _, step := range life {
		p.send("apart", step.event)
		expect(t, p.query(jobQuery+"'apart'"), step.want)
		// DAGMan has a second log of the same events.
		p.send("twice", step.event, step.event)
		expect(t, p.query(jobQuery+"'twice'"), step.want)
		all = append(all, step.event)
	}
	p.send("together", all...)
	p.send("it's one piece", strings.Join(all, ""))
	expect(t, p.query(
		"SELECT count(*) FROM condor_jobs GROUP BY time, status, owner, cpu_seconds, submit_time, end_time"), "[4]")
	expect(t, p.query("SELECT count(*), sum(cpu_seconds) FROM condor_events WHERE source = 'apart'"), "[14 33]")

	p.send("it's one piece", event(9, 12, "Job was aborted."))
	expect(t, p.query(jobQuery+"'it''s one piece'"), "[removed bob node3 33 2]")
	p.send("apart", life[0].event)
	expect(t, p.query(jobQuery+"'apart'"), life[0].want)
}

func TestOnlyJobsHaveRows(t *testing.T) {
	p := newPool(t, must(options("htcondor").NewTables(nil)))
	of := func(ids string, code int, text string) string {
		return strings.Replace(event(code, 1, text), "007.001.000", ids, 1)
	}
	const ended = "terminated.\n\t(1) Normal termination (return value 0)"
	p.send("a", of("000.000.000", 8, "Global JobLog: ctime=1142416860"), of("-01.-01.-01", 8, "Global JobLog:"),
		of("007.-01.000", 35, "Cluster submitted from host: <192.0.2.9:1>"), life[0].event,
		of("007.001.000", 14, "Node 0 executing on host: <192.0.2.1:1>"),
		of("007.001.001", 14, "Node 1 executing on host: <192.0.2.2:1>"))
	expect(t, p.query(jobQuery+"'a'"), "[running ann 192.0.2.1 0 null]")
	p.send("a", event(1, 1, "Job executing on host: MPI_job"), of("007.001.001", 15, "Node 1 "+ended+usage(4, 4)),
		of("007.001.000", 15, "Node 0 "+ended+usage(5, 5)), event(5, 2, "Job "+ended+usage(9, 9)),
		of("007.000.000", 36, "Cluster removed"))
	expect(t, p.query(jobQuery+"'a'"), "[completed ann 192.0.2.1 9 0]")
	expect(t, p.query("SELECT count(*), sum(cpu_seconds) FROM condor_events"), "[11 9]")
}

func TestTotalUsageFillsInForMissingRuns(t *testing.T) {
	p := newPool(t, must(options("htcondor").NewTables(nil)))
	p.send("late", life[12].event)
	p.send("short", life[6].event,
		event(5, 10, "Job terminated.\n\t(0) Abnormal termination (signal 11)"+usage(20, 20)))
	expect(t, p.query("SELECT source, cpu_seconds, exit_code, exit_signal FROM condor_jobs ORDER BY 1"),
		"[late 33 2 null][short 30 null 11]")
}

func TestJobsInATableOfTheUsersOwn(t *testing.T) {
	tables := must(options("htcondor").NewTables(nil))
	const own = "CREATE TABLE condor_jobs (schedd TEXT, cluster BIGINT, proc BIGINT, subproc BIGINT, " +
		"status TEXT CHECK (status <> 'held')%s) WITH (source = 'schedd')"
	tables[1] = table(fmt.Sprintf(own, ""))[0]
	_, err := ingest.NewConverter(options("htcondor"), tables, nil)
	if err == nil || !strings.Contains(err.Error(), "needs the key") {
		t.Errorf("a table without a key gave %v", err)
	}
	tables[1] = table(fmt.Sprintf(own, ", PRIMARY KEY (schedd, cluster, proc, subproc)"))[0]
	p := newPool(t, tables)
	for _, step := range []int{1, 2, 8} {
		p.send("s", life[step].event)
	}
	expect(t, p.query("FROM condor_jobs")+p.query("SELECT table_name, column_name FROM hitherto.rejects"),
		"[s 7 1 0 running][condor_jobs status]")
}

func TestEveryWayOfEndingGivesAnEndTime(t *testing.T) {
	p := newPool(t, must(options("htcondor").NewTables(nil)))
	p.Token = must(p.CreateToken(t.Context(), client.Token{Name: "root", Role: "admin"}))
	// An agent has a write token.
	agent := pool{
		t, &client.Client{
			Server: p.Server, Token: must(p.CreateToken(t.Context(), client.Token{Name: "agent", Role: "write"})),
		}, p.tables,
	}
	held, removed, evicted := event(12, 7, "Job was held."), event(9, 12, "Job was aborted."), event(4,
		12, "Job was evicted."+usage(3, 0))
	for name, c := range map[string]struct {
		events []string
		want   string
	}{
		"held":            {[]string{held, removed}, "[removed 12 0]"},
		"evicted earlier": {[]string{life[6].event, held, removed}, "[removed 12 10]"},
		"evicted first":   {[]string{life[1].event, evicted, removed, evicted, removed}, "[removed 12 3]"},
		"evicted second":  {[]string{life[1].event, removed, evicted, removed, evicted}, "[removed 12 3]"},
		"left in queue":   {[]string{life[12].event, removed}, "[removed 10 33]"},
		"skipped":         {[]string{event(46, 12, "Dataflow job was skipped.")}, "[completed 12 0]"},
	} {
		p.send(name, append([]string{life[0].event}, c.events...)...)
		for _, e := range c.events {
			agent.send(name+" apart", e)
		}
		expect(t, name+p.query("SELECT status, minute(end_time), cpu_seconds FROM condor_jobs WHERE source LIKE '"+name+
			"%'"), name+c.want+c.want)
	}
}
