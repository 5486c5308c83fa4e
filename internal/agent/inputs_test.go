//go:build unix && cgo

package agent_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/agent"
)

func TestCommandKeepsATableEqualToItsOutput(t *testing.T) {
	const jobs = "SELECT source, queue, job, state FROM jobs ORDER BY ALL"
	s := newSite(t)
	m := s.machine(`
- {exec: [cat, short.csv], format: csv, table: jobs, key: [queue, job], set: {queue: short}}
- {exec: cat long.json, format: json, table: jobs, key: [queue, job], set: {queue: long}}`)
	s.want("CREATE TABLE jobs (source TEXT, queue TEXT, job BIGINT, state TEXT NOT NULL, PRIMARY KEY (source, "+
		"queue, job)) WITH (source = 'source')", "")
	s.want("INSERT INTO jobs VALUES ('m2', 'short', 1, 'idle')", "")
	s.write("short.csv", "job,state\n1,idle\n2,idle\n")
	s.write("long.json", "[\n {\"job\": 1,\n  \"state\": \"held\"}\n]")
	m.once()
	s.want(jobs, "m1,long,1,held m1,short,1,idle m1,short,2,idle m2,short,1,idle")

	// What vanished while the agent was stopped is deleted too.
	s.write("short.csv", "job,state\n2,running\n3,idle\n")
	m.start()
	s.eventually(jobs, "m1,long,1,held m1,short,2,running m1,short,3,idle m2,short,1,idle")
	s.write("long.json", "")
	s.write("short.csv", "job,state\n3,idle\n")
	s.eventually(jobs, "m1,short,3,idle m2,short,1,idle")

	// A command that fails deletes nothing.
	s.must(os.Remove(s.at("short.csv")))
	s.eventually("SELECT problem IS NOT NULL FROM hitherto.sources WHERE source = 'm1'", "true")
	s.inContact()
	s.want(jobs, "m1,short,3,idle m2,short,1,idle")
}

func TestRecordThatDoesNotParseDeletesNoRow(t *testing.T) {
	for settings, c := range map[string]struct{ layout, header, bad string }{
		"format: json":   {noisyJSON, "", `{"n": 2, "noi`},
		"format: csv":    {"%d,%s\n", "n,noise\n", "2,a,b,c"},
		"format: logfmt": {"n=%d noise=%s\n", "", "n=2x"},
		`format: regex, pattern: '^(?P<n>\d+) (?P<noise>\w+)$'`: {"%d %s\n", "", "2 ?"},
	} {
		t.Run(settings, func(t *testing.T) {
			m := newSite(t).machine("- {exec: cat output, table: app, key: n, " + settings + "}")
			// The larger output goes in parts, and its deletes would go with another than the bad record.
			m.behindProxy(m.forward)
			for _, last := range []int{3, 400} {
				m.write("output", c.header+noisy(c.layout, 1, last))
				m.once()
				m.write("output", c.header+noisy(c.layout, 1, 1)+c.bad+"\n"+noisy(c.layout, 3, last))
				m.once()
				m.wantNumbers(last)
			}
			m.want("SELECT count(*), min(source), min(table_name) FROM hitherto.rejects", "2,m1,app")
			m.write("output", c.header+noisy(c.layout, 1, 1))
			m.once()
			m.wantNumbers(1)
		})
	}
}

func TestEmptyMountPointDeletesNothing(t *testing.T) {
	m := newSite(t).machine("- {scan: mnt}")
	m.write("mnt/a", "")
	m.once()
	m.must(os.Rename(m.at("mnt"), m.at("disk")))
	m.must(os.Mkdir(m.at("mnt"), 0o700))
	began := time.Now()
	m.fails("mnt: it is empty, and is not the directory that had the files")
	m.want("SELECT count(*) FROM files", "1")
	m.wantBefore(began)

	// The directory is known again without the state, so that files which were deleted from it go.
	m.must(errors.Join(os.Remove(m.at("mnt")), os.Rename(m.at("disk"), m.at("mnt")), os.Remove(m.at("mnt/a")),
		os.RemoveAll(m.at("state"))))
	m.once()
	m.want("SELECT count(*) FROM files", "0")
}

func TestCommandWithoutAKeyAppends(t *testing.T) {
	m := newSite(t).machine("- {exec: echo load=0.5 users=2, format: logfmt, table: readings}")
	m.once()
	m.once()
	m.want("SELECT source, load, users FROM readings", "m1,0.5,2 m1,0.5,2")
}

func TestCommandsThatGoWrong(t *testing.T) {
	m := newSite(t).machine("")
	for input, want := range map[string]string{
		"exec: 'echo a; sleep 600 | cat', timeout: 50ms": "did not end within 50 ms",
		"exec: 'yes'":                       "printed more than 16 MiB",
		"exec: [no-such-command, a]":        "not found",
		"exec: 'echo a; echo b >&2; false'": "exit status 1: b",
	} {
		m.inputs = "- {format: plain, " + input + "}"
		err := m.tryOnce()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", input, err, want)
		}
	}
	m.want("SELECT recency, (SELECT count(*) FROM hitherto.storage WHERE table_name <> 'hitherto.sources') "+
		"FROM hitherto.sources", "null,0")
}

func TestScanSendsOnlyChanges(t *testing.T) {
	const files = "SELECT parse_filename(path), size, sha256[:6], text, disk FROM files ORDER BY 1"
	m := newSite(t).machine("- {scan: tree, text: true, exclude: '*.tmp', set: {disk: d1}}")
	for _, name := range []string{"a", "b", "sub/c", "d.tmp"} {
		m.write("tree/"+name, "x")
	}
	m.once()
	m.want(files, "a,1,2d7116,x,d1 b,1,2d7116,x,d1 c,1,2d7116,x,d1")
	first := m.rows("SELECT max(_seq) FROM files")

	m.must(os.RemoveAll(m.at("state")))
	m.must(os.Remove(m.at("tree/b")))
	m.write("tree/sub/c", "yy")
	m.start()
	m.caughtUp()
	m.want(files, "a,1,2d7116,x,d1 c,2,ef90d9,yy,d1")
	m.want("SELECT parse_filename(path) FROM files WHERE _seq > "+first, "c")

	m.want("DROP TABLE files", "")
	m.eventually("SELECT count(*) FROM files", "2")
}

func TestJobsKeepTheirPastAcrossRestarts(t *testing.T) {
	event := func(code int, text string) string {
		return fmt.Sprintf("%03d (042.000.000) 2006-03-15 14:%02d:00 %s\n...\n", code, 20+code, text)
	}
	usage := func(seconds int) string {
		return fmt.Sprintf("\n\t\tUsr 0 00:00:%02d, Sys 0 00:00:01  -  Run Remote Usage\n"+
			"\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  Run Local Usage", seconds)
	}
	m := newSite(t).machine("- {tail: job.log, format: htcondor}")
	for _, step := range []struct{ event, job string }{
		{event(0, "Job submitted from host: <10.0.0.1:9618>"), "idle,null,0,null"},
		{event(1, "Job executing on host: <10.0.0.7:9618>"), "running,10.0.0.7,0,null"},
		{event(4, "Job was evicted.\n\t(0) Job was not checkpointed."+usage(9)), "idle,10.0.0.7,10,null"},
		{event(1, "Job executing on host: <10.0.0.8:9618>"), "running,10.0.0.8,10,null"},
		{event(5, "Job terminated.\n\t(1) Normal termination (return value 3)"+usage(19)), "completed,10.0.0.8,30,3"},
	} {
		m.append("job.log", step.event)
		m.must(os.RemoveAll(m.at("state")))
		m.once()
		m.want("SELECT status, execute_host, coalesce(cpu_seconds, 0), exit_code FROM condor_jobs WHERE cluster "+
			"= 42 AND owner IS NOT NULL", step.job)
	}
	m.want("SELECT count(*), count(DISTINCT _seq), max(_seq) = (SELECT _seq FROM condor_jobs) FROM condor_events",
		"5,5,true")
}

func TestSettingsShapeTheRows(t *testing.T) {
	m := newSite(t).machine(`
- tail: logs/*.log
  exclude: debug.*
  format: regex
  pattern: '^(?P<seen>\S+ \S+) (?P<level>\w+) (?P<message>.*)'
  multiline: '^\d\d/'
  hold: 0s
  time: seen
  time_format: '%d/%m/%Y %H:%M'
  timezone: Europe/Paris
  set: {app: '{stem}', version: 010}`)
	m.write("logs/web.log", "03/04/2006 14:20 ERROR it broke\n\tat line 7\n")
	m.write("logs/debug.log", "03/04/2006 14:20 DEBUG noise\n")
	m.once()
	m.want("FROM regex_log", `m1,2006-04-03T12:20:00Z,ERROR,it broke\n\tat line 7,null,web,010`)
}

func TestEncodingIsNamedAndBadBytesAreCounted(t *testing.T) {
	m := newSite(t).machine(`
- {tail: named.log, format: plain, table: named, encoding: shift_jis, multiline: '^表', hold: 0s}
- {tail: other.log, format: plain, table: other}
- {scan: texts, text: true, encoding: windows-1251}
- {exec: cat texts/a, format: plain, table: printed, encoding: windows-1251}`)
	m.write("named.log", "\x95\x5c 1\n more\n\x95\x5c 2\n")
	m.write("other.log", "a\n")
	m.write("texts/a", "\xe9")
	m.once()
	m.want("SELECT (SELECT text FROM files), (SELECT message FROM printed)", "й,й")
	if strings.Contains(m.logged(), "U+FFFD") {
		t.Errorf("all was valid, but it said %s", m.logged())
	}
	m.append("named.log", "\x95\x5c 3\n")
	m.append("other.log", "caf\xe9\n\xe9\xe9 é\n")
	m.once()
	m.says("lines_so_far=2")
	m.want("SELECT string_agg(message, '|' ORDER BY message) FROM named", `表 1\n more|表 2|表 3`)
	m.want("SELECT string_agg(message, '|' ORDER BY message) FROM other", "a|caf\ufffd|\ufffd é")
}

func TestDroppedJobsTableIsMadeAgain(t *testing.T) {
	m := newSite(t).machine("- {tail: job.log, format: htcondor}")
	m.append("job.log", "000 (042.000.000) 2006-03-15 14:20:00 Job submitted from host: <10.0.0.1:9618>\n...\n")
	m.start()
	m.eventually("SELECT status FROM condor_jobs", "idle")
	m.want("DROP TABLE condor_jobs", "")
	m.append("job.log", "001 (042.000.000) 2006-03-15 14:21:00 Job executing on host: <10.0.0.7:9618>\n...\n")
	m.eventually("SELECT status FROM condor_jobs", "running")
	m.want("SELECT count(*) FROM condor_events", "2")
}

func TestOnceSendsAShortCSVWhoseHeaderMightBeATitle(t *testing.T) {
	m := newSite(t).machine("- {tail: one.csv, format: csv, table: app}\n- {tail: ragged.csv, format: csv}")
	m.append("one.csv", "n\n1\n2\n")
	m.append("ragged.csv", "a,b,c\n1,x\n2,x,y\n")
	m.once()
	m.wantNumbers(2)
	m.want("SELECT a, c FROM csv_log", "null,null 2,y")
	m.want("SELECT _extra->>'message' FROM csv_log WHERE a IS NULL", "1,x")
}

func TestTableIsInferredFromFarDownTheFile(t *testing.T) {
	// A batch is a quarter of the spool, so the last line is never in that with the first.
	m := newSite(t).machine(tailApp + "\n- {tail: app.csv, format: csv}\nspool: 64KB")
	m.append("app.log", numbers(1, 100_000)+"{\"n\": 1.5}\n")
	m.append("app.csv", "id;load\n"+strings.Repeat("1;1,250\n", 100_000)+"2;3,5\n")
	var checked strings.Builder
	m.must(agent.Check(t.Context(), m.config(), m.options(true), &checked))
	if strings.Contains(checked.String(), "rejects") {
		t.Error("a check shows rejects")
	}
	m.once()
	m.want("SELECT count(*), sum(n) % 1 FROM app", "100001,0.5")
	m.want("SELECT sum(load) FROM csv_log", "125003.5")
	m.says(`msg="made a table" definition="CREATE TABLE app (source TEXT, n DOUBLE, message TEXT, _extra JSON)`)
}

func TestTableIsInferredFromTheSpool(t *testing.T) {
	m := newSite(t).machine(tailApp)
	m.unplug()
	stop := m.start()
	for _, line := range []string{numbers(12, 12), "{\"n\": 1.5}\n"} {
		m.append("app.log", line)
		m.spooled(line)
	}
	stop()
	m.must(os.Remove(m.at("app.log")))
	m.plug()
	m.once()
	m.want("SELECT sum(n) FROM app", "13.5")
}

func TestTokenForOneSourceIsAllThatAnAgentNeeds(t *testing.T) {
	s := newSite(t)
	var err error
	s.client.Token, err = s.client.CreateToken(t.Context(), client.Token{Name: "root", Role: "admin"})
	s.must(err)
	secret, err := s.client.CreateToken(t.Context(), client.Token{Name: "m1", Role: "write", Source: "m1"})
	s.must(err)
	m := s.machine(tailApp + "\n- {scan: docs}\n- {exec: cat now.json, format: json, table: now, key: n}")
	// The second run knows what has gone only from the server's rows.
	for _, last := range []int{2, 1} {
		s.append("app.log", numbers(last, last)+strings.Repeat("x", 2<<20)+"\n")
		s.write("now.json", numbers(1, last))
		s.must(os.RemoveAll(s.at("docs")))
		s.write(fmt.Sprint("docs/", last), "text")
		c := m.config()
		s.must(c.Set("token", secret))
		s.must(m.run(c))
	}
	s.want("SELECT (SELECT count(*) FROM app), (SELECT count(*) FROM now), (SELECT string_agg(path[-1]) FROM files), "+
		"(SELECT count(*) FROM hitherto.rejects)", "2,1,1,2")
}

func TestHalfAnEventWaitsForItsEnd(t *testing.T) {
	m := newSite(t).machine("- {tail: '*.log', format: htcondor}")
	m.append("job.log", "005 (042.000.000) 2006-03-15 14:22:00 Job terminated.\n")
	m.append("notes.log", "no event\n")
	for _, name := range []string{"job.log", "notes.log"} {
		m.must(os.Chtimes(m.at(name), time.Time{}, time.Now().Add(-time.Hour)))
	}
	m.once()
	m.want("SELECT message FROM condor_events", "no event")
	m.want("SELECT recency, problem LIKE '%job.log ends in half%' FROM hitherto.sources", "null,true")
	m.append("job.log",
		"\t(1) Normal termination (return value 3)\n\t\tUsr 0 00:01:00, Sys 0 00:00:05  -  Run Remote Usage\n...\n")
	m.once()
	m.want("SELECT status, exit_code, cpu_seconds FROM condor_jobs", "completed,3,65")
}

func TestRepeatedHourIsToldAcrossRotationsAndRuns(t *testing.T) {
	for settings, c := range map[string]struct{ header, layout string }{
		"format: logfmt":         {"", "n=%d time=%q\n"},
		"format: logfmt, key: n": {"", "n=%d time=%q\n"},
		"format: csv":            {"n,time\n", "%d,%s\n"},
	} {
		t.Run(settings, func(t *testing.T) {
			m := newSite(t).machine("- {tail: app.log, table: app, time: time, timezone: Europe/Paris, " +
				settings + "}")
			line := func(n int, clock string) string { return fmt.Sprintf(c.layout, n, "2005-10-30 "+clock+":00") }
			rotate := func(n int) {
				m.must(os.Rename(m.at("app.log"), m.at(fmt.Sprint("app.log-", n))))
				m.append("app.log", c.header)
			}
			m.append("app.log", c.header+line(1, "02:50"))
			m.once()
			rotate(1)
			m.append("app.log", line(2, "02:10"))
			m.once()
			m.append("app.log", line(3, "02:20"))
			m.must(os.RemoveAll(m.at("state")))
			m.once()
			m.append("app.log", line(4, "02:30"))
			rotate(2)
			m.append("app.log", line(5, "02:40"))
			m.once()
			m.want("SELECT strftime(time, '%H:%M') FROM app ORDER BY n", "00:50 01:10 01:20 01:30 01:40")
		})
	}
}
