//go:build unix && cgo

package agent_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

const (
	followJournal = "- {journal: journal, table: app}"
	journalWriter = "/lib/systemd/systemd-journal-remote"
	journaled     = "SELECT count(*), count(DISTINCT pid), max(pid) FROM app"
)

func newJournalSite(t *testing.T) *site {
	for _, program := range []string{journalWriter, "journalctl"} {
		_, err := exec.LookPath(program)
		if err != nil && os.Getenv("HITHERTO_TEST_CLIENTS") != "1" {
			t.Skip(err)
		}
	}
	s := newSite(t)
	s.must(os.Mkdir(s.at("journal"), 0o700))
	return s
}

// journal has systemd's own writer add entries to a file, with the numbers from first to last for their pids.
func (s *site) journal(file string, first, last, size int) {
	s.Helper()
	var entries strings.Builder
	for n, now := first, time.Now().UnixMicro(); n <= last; n++ {
		fmt.Fprintf(&entries, "__REALTIME_TIMESTAMP=%d\n__MONOTONIC_TIMESTAMP=%d\n_BOOT_ID=%032d\n", now, n, 1)
		fmt.Fprintf(&entries, "_PID=%d\n_SYSTEMD_UNIT=a.service\nPRIORITY=3\nMESSAGE=%s\n\n", n, noise(n, size))
	}
	s.write("entries", entries.String())
	cmd := exec.CommandContext(s.Context(), journalWriter, "--split-mode=none",
		"--output="+s.at("journal/"+file+".journal"), s.at("entries"))
	if out, err := cmd.CombinedOutput(); err != nil {
		s.Fatalf("%v: %s", err, out)
	}
}

func TestJournalIsFollowed(t *testing.T) {
	s := newJournalSite(t)
	m := s.machine(followJournal)
	s.journal("a", 1, 20, 10)
	stop := m.start()
	s.eventually(journaled, "20,20,20")
	s.journal("a", 21, 21, 8192)
	s.journal("a", 22, 22, 1<<20+1)
	s.journal("a", 23, 30, 10)
	s.caughtUp()
	s.want(journaled, "29,29,30")
	s.want("SELECT source, unit, severity, length(message) FROM app WHERE pid = 21", "m1,a.service,err,8192")
	s.want("SELECT error FROM hitherto.rejects", "the journal's entry is longer than 1 MiB")
	s.caughtUp() // with nothing new
	stop()

	// It goes on from the cursor in its spool, or without that from the server's.
	s.journal("a", 31, 40, 10)
	m.once()
	s.journal("a", 41, 50, 10)
	s.must(os.RemoveAll(s.at("state")))
	m.once()
	m.once()
	s.want(journaled, "49,49,50")
	s.want("SELECT count(*) FROM hitherto.rejects", "1")
}

func TestVacuumedJournalLeavesAGap(t *testing.T) {
	s := newJournalSite(t)
	m := s.machine(followJournal)
	m.fails("No journal files")
	stop := m.start()
	m.says("recency stops")
	time.Sleep(3 * m.config().Interval) // in which it tries again
	if stop(); strings.Contains(m.logged(), "the problem is gone") {
		t.Errorf("it said %s", m.logged())
	}
	s.journal("a", 1, 5, 10)
	m.once()
	s.journal("a", 6, 10, 10)
	s.journal("b", 11, 15, 10)
	s.must(os.Remove(s.at("journal/a.journal")))
	m.once()
	m.once()
	s.want(journaled, "10,10,15")
	s.want("SELECT source, table_name, error[:4] FROM hitherto.rejects", "m1,app,gap:")
}

func TestJournalGoesOnAfterAPartOfABatch(t *testing.T) {
	s := newJournalSite(t)
	m := s.machine(followJournal)
	s.journal("a", 1, 200, 200)
	var parts int
	m.behindProxy(func(r *http.Request) (*http.Response, error) {
		if parts++; parts > 1 {
			return nil, errors.New("no network")
		}
		return m.forward(r)
	})
	stop := m.start()
	s.eventually("SELECT count(*) BETWEEN 1 AND 199 FROM app", "true")
	stop()
	m.plug()
	s.must(os.RemoveAll(s.at("state")))
	m.once()
	s.want(journaled, "200,200,200")
	s.want("SELECT count(*) FROM hitherto.rejects", "0")
}
