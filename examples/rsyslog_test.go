package examples_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/testutil/porttest"
)

const centralLog = "/var/log/central/all.log"

func TestRsyslog(t *testing.T) {
	const config = "rsyslog/agent.yaml"
	s := newSite(t)
	page := s.open("rsyslog")
	loghost := s.machine("loghost")
	ago := func(d time.Duration) string { return time.Now().Add(-d).Format(time.RFC3339) }
	lines := "<3>1 " + ago(5*time.Hour) + " db-1 kernel - - - I/O error on sda\n" +
		"<27>1 " + ago(2*time.Minute) + " web-1 nginx 812 - - upstream timed out\n" +
		"<30>1 " + ago(time.Minute) + " web-2 nginx 790 - - reloaded\n"

	var port string
	rsyslogd, missing := findRsyslogd()
	if missing != nil {
		loghost.write(centralLog, lines)
	} else {
		_, port, _ = strings.Cut(porttest.Address(t), ":")
		loghost.startRsyslog(rsyslogd,
			loghost.install("rsyslog/rsyslog.conf", `"0.0.0.0"`, `"127.0.0.1"`, `"514"`, `"`+port+`"`))
		eventually(t, func() error { return send(t, port, lines) })
		eventually(t, func() error { return loghost.logged("reloaded") })
	}
	loghost.report(config)
	page.show("severity = 'err'", "hitherto.sources")

	t.Run("a quiet machine's marks pass through rsyslogd", func(t *testing.T) {
		if missing != nil {
			t.Skip("rsyslogd is not installed, so neither of its files was tried")
		}
		quiet, loghost := s.in(t).machine("web-3"), s.in(t).machine(loghost.name)
		quiet.startRsyslog(rsyslogd,
			quiet.install("rsyslog/forward.conf", `"loghost"`, `"127.0.0.1"`, `"514"`, `"`+port+`"`, `"600"`, `"1"`))
		eventually(t, func() error { return loghost.logged("-- MARK --") })
		loghost.report(config)
		check(t, s.answers("SELECT bool_or(message LIKE '%MARK%' AND time <= recency) FROM syslog JOIN "+
			"hitherto.sources USING (source) WHERE source = 'web-3'", "true"))
	})
}

// in returns the site for use in a subtest.
func (s *site) in(t *testing.T) *site { return &site{t, s.machines, s.server} }

func findRsyslogd() (string, error) {
	if path, err := exec.LookPath("rsyslogd"); err == nil {
		return path, nil
	}
	return exec.LookPath("/usr/sbin/rsyslogd")
}

// startRsyslog includes a file in a configuration that has nothing else, as the system's would from rsyslog.d.
func (m *machine) startRsyslog(rsyslogd, file string) {
	main := m.write("/etc/main.conf",
		fmt.Sprintf("global(localHostname=%q workDirectory=%q processInternalMessages=\"on\")\ninclude(file=%q)\n",
			m.name, m.path("/"), file))
	m.run(m.command(rsyslogd, "-N1", "-f", main))
	start(m.t, m.command(rsyslogd, "-n", "-f", main, "-i", m.path("/rsyslog.pid")))
}

// logged returns an error unless a line of the central log ends in text.
func (m *machine) logged(text string) error {
	log, err := os.ReadFile(m.path(centralLog))
	if err == nil && !strings.Contains(string(log), text+"\n") {
		return fmt.Errorf("%q is not in the log:\n%s", text, log)
	}
	return err
}

func send(t *testing.T, port, lines string) error {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", "127.0.0.1:"+port)
	if err != nil {
		return err
	}
	_, err = io.WriteString(conn, lines)
	check(t, errors.Join(err, conn.Close()))
	return nil
}
