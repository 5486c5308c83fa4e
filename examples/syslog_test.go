package examples_test

import (
	"bufio"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"math/big"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// listener is a server that takes syslog.
type listener struct {
	*machine
	serve *exec.Cmd
	log   *bufio.Scanner
	port  string
}

func needRsyslogd(t *testing.T) string {
	rsyslogd, err := findRsyslogd()
	if err != nil && os.Getenv("HITHERTO_TEST_CLIENTS") != "1" {
		t.Skip(err)
	}
	check(t, err)
	return rsyslogd
}

func newListener(t *testing.T) *listener {
	t.Parallel()
	return &listener{machine: (&site{t: t, machines: t.TempDir()}).machine("db")}
}

func (l *listener) serving(flags ...string) *exec.Cmd {
	return l.command(hitherto.Path(), append([]string{
		"serve", "--data", l.path("/data"), "--http", "127.0.0.1:0", "--syslog", "127.0.0.1:0",
	}, flags...)...)
}

func (l *listener) start(flags ...string) {
	l.serve, l.server, l.port = l.serving(flags...), "", ""
	log, err := l.serve.StderrPipe()
	check(l.t, err)
	start(l.t, l.serve)
	for l.log = bufio.NewScanner(log); l.server == "" || l.port == ""; {
		line := l.says("")
		l.server += regexp.MustCompile(`https?://\S+`).FindString(line)
		if _, port, found := strings.Cut(line, "address=127.0.0.1:"); found {
			l.port = port
		}
	}
}

// says returns the next line of the log that has a text.
func (l *listener) says(text string) string {
	l.t.Helper()
	for l.log.Scan() {
		if strings.Contains(l.log.Text(), text) {
			return l.log.Text()
		}
	}
	l.t.Fatalf("the server ended without saying %q", text)
	return ""
}

func (l *listener) stop() {
	check(l.t, l.serve.Process.Signal(syscall.SIGTERM))
	check(l.t, l.serve.Wait())
}

func (l *listener) dial() net.Conn {
	conn, err := new(net.Dialer).DialContext(l.t.Context(), "tcp", "127.0.0.1:"+l.port)
	check(l.t, err)
	l.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (l *listener) eventually(sql, want string) {
	l.t.Helper()
	eventually(l.t, func() error { return l.answers(sql, want) })
}

func TestSyslogOverTCP(t *testing.T) {
	rsyslogd, l := needRsyslogd(t), newListener(t)
	l.start()
	web := l.site.machine("web-1")
	web.startRsyslog(rsyslogd,
		web.install("rsyslog/direct.conf", `"db"`, `"127.0.0.1"`, `"5514"`, `"`+l.port+`"`, `"60"`, `"1"`))
	for _, form := range [][]string{{"--rfc3164", "old"}, {"--rfc5424", "--octet-count", "two\nlines"}} {
		l.run(l.command("logger", append([]string{
			"--tcp", "--server", "127.0.0.1", "--port", l.port, "-t", "app", "--id=7", "-p", "mail.err",
		}, form...)...))
	}
	check(t, send(t, l.port, "<11>1 2006-03-15T14:20:05.5Z db-1 disk - - [a b=\"c\"] caf\xe9\n"+
		"<11>1 2006-13-45T14:20:05Z db-2 clock - - - no date\nnonsense\n<11>no host\n"))
	l.eventually("SELECT pid, facility, severity, replace(message, chr(10), '+') FROM syslog "+
		"WHERE app = 'app' AND abs(epoch(now() - time)) < 600 ORDER BY ALL", "7,mail,err,old\n7,mail,err,two+lines")
	l.eventually("SELECT source, epoch(time), fields->>'$.a.b', message FROM syslog WHERE app = 'disk'",
		"db-1,1142432405.5,c,caf\ufffd")
	l.eventually("SELECT source FROM syslog WHERE message LIKE 'no %' AND time > '2020-01-01' ORDER BY 1",
		"127.0.0.1\ndb-2")
	l.eventually("SELECT table_name, error LIKE '%not syslog%' FROM hitherto.rejects", "syslog,true")
	l.eventually("SELECT bool_or(message LIKE '%MARK%' AND time <= recency) FROM syslog JOIN "+
		"hitherto.sources USING (source) WHERE source = 'web-1'", "true")

	// The first token shuts the door, also on those who are inside.
	inside := l.dial()
	l.run(l.command(hitherto.Path(), "token", "create", "admin", "--role", "admin"))
	_, _ = io.Copy(io.Discard, inside) // which ends when it is cut off
	l.dial()
	l.says("syslog cannot carry a token")
	l.stop()
	out, err := l.serving().CombinedOutput()
	if err == nil || !strings.Contains(string(out), "--syslog-from") {
		t.Errorf("with a token, the server ended with %v: %s", err, out)
	}
	l.start("--syslog-from", "10.0.0.0/8")
	l.dial()
	l.says("its address is not in --syslog-from")
}

func TestSyslogIsStoredAtShutdown(t *testing.T) {
	const count = 60_000 // more than is held in memory
	l := newListener(t)
	l.start("--syslog-from", "10.1.2.3,127.0.0.0/8")
	var lines strings.Builder
	for i := range count {
		fmt.Fprintf(&lines, "<14>1 - m%d app - - - %d\n", i%3, i)
	}
	conn, rest := l.dial(), lines.String()+"<14>1 - m0 app - - - unfini"
	write := func(size int) {
		_, err := io.WriteString(conn, rest[:size])
		check(t, err)
		rest = rest[size:]
	}
	write(len(rest) - 1000)
	check(t, l.serve.Process.Signal(syscall.SIGTERM))
	_, _ = io.Copy(io.Discard, conn) // which ends when the server asks for no more
	for rest != "" {                 // this stands for what a slow network still holds
		write(50)
		time.Sleep(20 * time.Millisecond)
	}
	check(t, l.serve.Wait())
	out := l.run(l.command(hitherto.Path(), "query", "--data", l.path("/data"), "--output", "csv",
		"SELECT count(*), count(DISTINCT message), (SELECT any_value(source) FROM hitherto.rejects) FROM syslog"))
	if want := fmt.Sprintf("\n%d,%[1]d,m0\n", count); !strings.Contains(out, want) {
		t.Errorf("got %s, want %s", out, want)
	}
}

// selfSigned returns a certificate for the name db and for loopback, which is its own authority, and its key.
func selfSigned(t *testing.T) (cert, key string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		DNSNames: []string{"db"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "db"
	signed, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	check(t, err)
	secret, err := x509.MarshalPKCS8PrivateKey(private)
	check(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret}))
}

func TestSyslogOverTLS(t *testing.T) {
	const token = "0123456789abcdef"
	rsyslogd, l := needRsyslogd(t), newListener(t)
	web := l.site.machine("web-1")
	ours, ourKey := selfSigned(t)
	theirs, theirKey := selfSigned(t)
	authority := web.write("/var/lib/rsyslog/ca.pem", ours)
	web.write("/var/lib/rsyslog/key.pem", theirKey)
	l.start("--tls-cert", authority, "--tls-key", l.write("/key.pem", ourKey), "--token-file", l.write("/token", token),
		"--syslog-ca", web.write("/var/lib/rsyslog/cert.pem", theirs))

	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM([]byte(ours))
	stranger := tls.Client(l.dial(), &tls.Config{RootCAs: trusted, ServerName: "db"})
	_, _ = io.WriteString(stranger, "<14>1 - stranger app - - - hello\n") // the refusal may come before or after
	l.says("didn't provide a certificate")

	web.startRsyslog(rsyslogd, web.install("rsyslog/direct-tls.conf",
		`target="db"`, `target="127.0.0.1"`, `"6514"`, `"`+l.port+`"`, `"60"`, `"1"`))
	eventually(t, func() error {
		query := l.command(hitherto.Path(), "query", "--token", token, "--output", "csv",
			"SELECT string_agg(DISTINCT source) FROM syslog HAVING bool_or(message LIKE '%MARK%')")
		query.Env = append(query.Env, "SSL_CERT_FILE="+authority)
		if out, _ := query.CombinedOutput(); !strings.Contains(string(out), "\nweb-1\n") {
			return fmt.Errorf("the sources are %s", out)
		}
		return nil
	})
}
