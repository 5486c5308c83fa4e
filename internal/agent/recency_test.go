//go:build unix && cgo

package agent_test

import (
	"bytes"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"
)

// inContact waits for an upload that is later than now.
func (s *site) inContact() {
	s.Helper()
	for range 2 {
		s.eventually("SELECT last_contact > $1::TIMESTAMPTZ FROM hitherto.sources WHERE source = 'm1'", "true",
			time.Now().Add(-time.Duration(s.slow.Load())))
	}
}

func (s *site) wantBefore(instant time.Time) {
	s.Helper()
	s.want("SELECT recency IS NULL OR recency < $1::TIMESTAMPTZ FROM hitherto.sources WHERE source = 'm1'",
		"true", instant)
}

func TestBacklogHoldsRecencyBack(t *testing.T) {
	const lines = 300_000
	m := newSite(t).machine(tailApp + "\nspool: 1MB")
	m.append("app.log", "")
	m.start()
	m.caughtUp()
	turns := make(chan struct{})
	m.intercept(func(r *http.Request) (*http.Response, error) {
		if bytes.Contains(peek(r), []byte(`{"n": `)) {
			select {
			case <-turns:
			case <-m.Context().Done():
			}
		}
		return m.forward(r)
	})
	m.write("app.log", numbers(1, lines))
	written := time.Now()
	for range 3 {
		before := time.Now()
		turns <- struct{}{}
		m.eventually("SELECT last_contact > $1::TIMESTAMPTZ FROM hitherto.sources", "true", before)
		m.wantBefore(written)
	}
	close(turns)
	m.caughtUp()
	m.wantNumbers(lines)
}

func TestHalfALineHoldsRecencyBack(t *testing.T) {
	m := newSite(t).machine("- {tail: app.log, format: json, table: app, hold: 1h}")
	m.append("app.log", "")
	m.start()
	m.caughtUp()
	m.append("app.log", numbers(1, 1)+`{"n": `)
	written := time.Now()
	m.eventually("SELECT n FROM app", "1")
	m.inContact()
	m.wantBefore(written)
	m.append("app.log", "2}\n")
	m.caughtUp()
	m.wantNumbers(2)
}

func TestOnceLeavesHalfALineHoweverOld(t *testing.T) {
	m := newSite(t).machine("- {tail: app.log, format: plain}")
	m.append("app.log", "one\ntw")
	old := time.Now().Add(-time.Hour)
	m.must(os.Chtimes(m.at("app.log"), old, old))
	m.once()
	m.want("SELECT message FROM plain_log", "one")
	m.want("SELECT recency, problem LIKE '%app.log ends in half a line%' FROM hitherto.sources", "null,true")
	m.append("app.log", "o\nthree")
	m.inputs = "- {tail: app.log, format: plain, hold: 0s}"
	m.once()
	m.want("SELECT message FROM plain_log ORDER BY 1", "one three two")
}

func TestUnreadableInputStopsRecencyAndSaysWhy(t *testing.T) {
	const state = "SELECT state, problem LIKE $1 FROM hitherto.sources"
	m := newSite(t).
		machine(tailApp + "\n- {tail: logs/*.log, format: plain}\n- {exec: cat reading, format: plain}\n- {scan: tree}")
	m.append("app.log", "")
	m.write("logs/a.log", "a\n")
	m.write("reading", "1\n")
	m.write("tree/a", "")
	m.start()
	for i, fault := range []struct{ path, problem string }{
		{"logs", "%cannot look for files in %logs: no such file%"},
		{"reading", `the command "cat reading" failed: exit status 1: cat:%`}, {"tree", "cannot scan%tree%"},
	} {
		m.caughtUp()
		m.must(os.Rename(m.at(fault.path), m.at("away")))
		m.eventually(state, "behind,true", fault.problem)
		broken := time.Now()
		// The other inputs go on.
		m.append("app.log", numbers(i+1, i+1))
		m.eventually("SELECT count(*) = $1 FROM app", "true", i+1)
		m.inContact()
		m.wantBefore(broken)
		m.must(os.Rename(m.at("away"), m.at(fault.path)))
		m.eventually(state, "reporting,null", "")
	}
	m.want("SELECT count(*) FROM files", "1")
}

func TestTableThatCannotTakeTheInputShowsAsAProblem(t *testing.T) {
	m := newSite(t).machine("- {tail: app.log, format: json, table: app, set: {site: north}}")
	m.want("CREATE TABLE app (source TEXT, n BIGINT) WITH (source = 'source')", "")
	m.append("app.log", numbers(1, 2))
	err := m.tryOnce()
	if err == nil || !strings.Contains(err.Error(), `no column "site"`) {
		t.Errorf("it ended with %v", err)
	}
	log := m.logged()
	if !strings.Contains(log, "a setting does not fit") || strings.Contains(log, "cannot send") {
		t.Errorf("it said %s", log)
	}
	m.start()
	m.eventually("SELECT recency, problem LIKE '%no column \"site\"%' FROM hitherto.sources", "null,true")
	m.want("ALTER TABLE app ADD site TEXT", "")
	m.eventually("SELECT n, site FROM app ORDER BY n", "1,north 2,north")
}

func TestFastClockShowsAndDoesNotOverclaim(t *testing.T) {
	m := newSite(t).machine("- {tail: app.log, format: json, table: app, hold: 1h}")
	m.append("app.log", "")
	m.slow.Store(int64(time.Hour))
	m.start()
	m.eventually("SELECT recency IS NOT NULL, problem FROM hitherto.sources", "true,its clock is 1h fast")
	m.append("app.log", "{")
	written := time.Now()
	for range 5 {
		m.inContact()
	}
	// The correction is short by the time that a request takes, which is why this does not ask for the very instant.
	m.want("SELECT recency < $1::TIMESTAMPTZ + (last_contact - $1::TIMESTAMPTZ) / 2 FROM hitherto.sources", "true",
		written.Add(-time.Hour))
}

func TestTwoAgentsOfOneName(t *testing.T) {
	s := newSite(t)
	first, second := s.machine("- {tail: app.log, format: json, table: app, hold: 1h}"),
		s.machine("- {tail: other.log, format: json, table: app}")
	second.state = "second"
	s.append("app.log", numbers(1, 2))
	stop := first.start()
	s.caughtUp()
	s.append("app.log", `{"n": `)
	written := time.Now()

	s.append("other.log", numbers(4, 5))
	second.start()
	s.eventually("SELECT problem LIKE 'two agents report under this name%' FROM hitherto.sources", "true")
	s.eventually("SELECT count(*) FROM app", "4")
	s.inContact()
	s.wantBefore(written)
	s.append("app.log", "3}\n")
	s.caughtUp()
	s.wantNumbers(5)

	// The one that forked finds its stream again without its state.
	stop()
	s.must(os.RemoveAll(s.at("state")))
	s.append("app.log", numbers(6, 6))
	first.start()
	s.caughtUp()
	s.wantNumbers(6)
	s.want(rejects, "0")
}

func TestTwoAgentsOnTheSameFiles(t *testing.T) {
	s := newSite(t)
	first, second := s.machine(tailApp), s.machine(tailApp)
	second.state = "second"
	first.start()
	second.start()
	for n := 1; n <= 10; n++ {
		s.append("app.log", numbers(n, n))
		s.caughtUp()
		s.wantNumbers(n)
	}
	s.eventually("SELECT problem LIKE '%read the same files%' FROM hitherto.sources", "true")
	s.want(rejects, "0")
}

func TestLogServerVouchesForEachHost(t *testing.T) {
	const sources = "SELECT source, if(recency > now() - INTERVAL 1 MINUTE, 'now', strftime(recency, " +
		"'%H:%M')) FROM hitherto.sources ORDER BY 1"
	m := newSite(t).machine("- {tail: '*.log', format: syslog, source_column: host, hold: 1h}")
	m.append("a.log",
		"2006-03-15T14:20:00Z web1 app: a\n2006-03-15T14:21:00Z web2 app: b\n2006-03-15T14:00:00Z localhost app: c\n")
	m.append("b.log", "2006-03-15T14:10:00Z web1 app: d\n")
	m.once()
	m.want("SELECT source, message FROM syslog ORDER BY message", "web1,a web2,b m1,c web1,d")
	m.want(sources, "m1,now web1,14:20 web2,14:21")

	// A host's later row in one file says nothing while an earlier one may be unfinished in another.
	m.start()
	m.append("b.log", "2006-03-15T14:30:00Z web1 ap")
	m.append("a.log", "2006-03-15T14:40:00Z web1 app: f\n")
	m.eventually("SELECT count(*) FROM syslog", "5")
	m.inContact()
	m.want(sources, "m1,now web1,14:20 web2,14:21")
	m.append("b.log", "p: e\n")
	m.eventually(sources, "m1,now web1,14:40 web2,14:21")

	// The interval of an hour is what keeps a quiet host from counting as silent.
	m.want("SELECT state FROM hitherto.sources WHERE source = 'web2'", "behind")
}

func TestHostIsVouchedForByALaterRun(t *testing.T) {
	const recency = "SELECT strftime(recency, '%H:%M') FROM hitherto.sources WHERE source = $1"
	m := newSite(t).machine("- {tail: '*.log', format: syslog, source_column: host, hold: 1h}")
	m.append("a.log", "2006-03-15T14:20:00Z web1 app: a\n")
	m.append("b.log", "2006-03-15T14:10:00Z web2 ap")
	for range 2 {
		m.once()
		m.want("SELECT count(*) FROM hitherto.sources WHERE source = 'web1' AND recency IS NOT NULL", "0")
		m.must(os.RemoveAll(m.at("state")))
	}
	m.append("b.log", "p: b\n")
	m.once()
	m.want(recency, "14:20", "web1")
	m.want(recency, "14:10", "web2")

	// That is done once, and so does not bring back a source that has been retired.
	m.must(m.client.Retire(t.Context(), "web1"))
	m.once()
	m.want("SELECT state FROM hitherto.sources WHERE source = 'web1'", "retired")
}

func TestMissingFileHoldsRecencyBack(t *testing.T) {
	m := newSite(t).machine(tailApp + "\n- {tail: '*.none', format: plain}")
	m.once()
	m.want("SELECT recency IS NOT NULL, problem FROM hitherto.sources", "false,no file matches "+m.at("app.log"))
	m.append("app.log", "")
	m.once()
	m.want("SELECT recency IS NOT NULL, problem FROM hitherto.sources", "true,null")

	failing := m.machine("- {tail: logs/app.log, format: plain}")
	if failing.fails("cannot look for files in " + m.at("logs")); strings.Contains(failing.logged(), "done") {
		t.Errorf("it said %s", failing.logged())
	}
}
