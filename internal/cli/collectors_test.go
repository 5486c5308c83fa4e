package cli

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/testutil/porttest"
)

const collectorToken = "0123456789abcdef"

// frail is a server with a token and TLS, behind a proxy. At the worst moment, when it has stored its first rows
// but their sender has yet to hear so, it is killed and started again.
type frail struct {
	*testing.T
	dir, url string
	server   *process
	direct   *client.Client

	mu sync.Mutex
	// spared is set for a client that does not retry, and once the server has been killed.
	spared bool
}

func (f *frail) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *frail) write(name, content string) string {
	f.must(os.WriteFile(filepath.Join(f.dir, name), []byte(content), 0o600))
	return filepath.Join(f.dir, name)
}

func startFrail(t *testing.T) *frail {
	f, address := &frail{T: t, dir: t.TempDir()}, porttest.Address(t)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: address})
	front := httptest.NewTLSServer(proxy) // whose certificate for loopback serves both
	key, err := x509.MarshalPKCS8PrivateKey(front.TLS.Certificates[0].PrivateKey)
	f.must(err)
	flags := []string{
		"serve", "--data", filepath.Join(f.dir, "d"), "--http", address,
		"--token-file", f.write("token", collectorToken),
		"--tls-key", f.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))),
		"--tls-cert", f.write("cert.pem",
			string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}))),
	}
	start := func() (err error) {
		f.server, err = startUntil(t.Context(), `https://\S+`, flags...)
		return err
	}
	f.must(start())
	f.url, proxy.Transport = front.URL, front.Client().Transport
	f.direct = &client.Client{Server: f.server.url, Token: collectorToken, HTTP: front.Client()}
	proxy.ModifyResponse = func(r *http.Response) error {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.spared || r.Request.Method != http.MethodPost || r.StatusCode >= http.StatusMultipleChoices {
			return nil
		}
		f.spared = true
		f.server.kill()
		return errors.Join(start(), io.ErrUnexpectedEOF)
	}
	proxy.ErrorHandler = func(w http.ResponseWriter, r *http.Request, _ error) {
		if r.URL.Path == "/v1/logs" || r.URL.Path == "/v1/metrics" { // their exporters retry only what a proxy says
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		panic(http.ErrAbortHandler)
	}
	t.Cleanup(func() {
		front.Close()
		f.server.kill()
	})
	return f
}

func (f *frail) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(f.Context(), name, args...)
	cmd.Env = append(os.Environ(), "SSL_CERT_FILE="+filepath.Join(f.dir, "cert.pem"))
	return cmd
}

func (f *frail) run(name string, args ...string) {
	f.Helper()
	if out, err := f.command(name, args...).CombinedOutput(); err != nil {
		f.Fatalf("%s: %v\n%s", name, err, out)
	}
}

// answer returns the one text that a query gives, or its error.
func (f *frail) answer(sql string) (text string) {
	rows, err := f.direct.Query(f.Context(), client.Query{SQL: sql})
	if err != nil {
		return err.Error()
	}
	if rows.Next() {
		err = rows.Scan(&text)
	}
	_, broken := rows.Summary()
	if err != nil || broken != nil {
		return errors.Join(err, broken).Error()
	}
	return text
}

func (f *frail) want(sql, want string) {
	f.Helper()
	if got := f.answer(sql); got != want {
		f.Errorf("%s\n got %s\nwant %s", sql, got, want)
	}
}

// needClient skips a test whose client is not there, unless all are asked for.
func needClient(t *testing.T, missing error) {
	t.Helper()
	t.Parallel()
	if missing != nil && os.Getenv("HITHERTO_TEST_CLIENTS") == "" {
		t.Skip(missing)
	} else if missing != nil {
		t.Fatal(missing)
	}
}

// goClients returns the path of the program in testutil/clients.
var goClients = sync.OnceValues(func() (string, error) {
	if os.Getenv("HITHERTO_TEST_CLIENTS") == "" {
		return "", errors.New("the Go clients are built only with HITHERTO_TEST_CLIENTS=1")
	}
	// Go keeps a tool that it has linked.
	cmd := exec.Command("go", "tool", "-C", "../testutil/clients", "-n", "clients") //nolint:noctx // for all tests
	cmd.Stderr = os.Stderr
	err := cmd.Run()
	cmd = exec.Command(cmd.Args[0], cmd.Args[1:]...) //nolint:noctx // the run that links it names a temporary copy
	path, again := cmd.Output()
	return strings.TrimSpace(string(path)), errors.Join(err, again)
})

func TestRealCollectors(t *testing.T) {
	t.Parallel()
	t.Run("InfluxData's Go client", influxClientDelivers)
	t.Run("influx", influxCommandDelivers)
	t.Run("OpenTelemetry's log exporter", logExporterDelivers)
	t.Run("OpenTelemetry's metric exporter", metricExporterDelivers)
	t.Run("Prometheus's Go client", remoteWriteClientDelivers)
	t.Run("rsyslog", rsyslogDeliversBulks)
}

func influxClientDelivers(t *testing.T) {
	clients, err := goClients()
	needClient(t, err)
	f := startFrail(t)
	f.run(clients, "influx", f.url, collectorToken)
	f.want(`SELECT concat_ws(' ', count(*), count(DISTINCT n), bool_and(host = 'm' || n % 3 AND half = n / 2 AND big = n
		AND odd = (n % 2 = 1) AND epoch_us(time) = 1142432405000000 + 1000 * n AND _nanos = 7
		AND "disk, name" = 'a=b c' AND note = 'say "hi",\n\')) FROM go_points`, "30 30 true")
}

func influxCommandDelivers(t *testing.T) {
	_, err := exec.LookPath("influx")
	needClient(t, err)
	f := startFrail(t)
	f.spared = true
	host, port, _ := strings.Cut(strings.TrimPrefix(f.url, "https://"), ":")
	flags := []string{"-ssl", "-host", host, "-port", port, "-username", "me", "-password", collectorToken}
	f.run("influx", append(flags, "-database", "d", "-execute", `INSERT cpu,host=a,core=0 busy=1.5,n=2i 1000000001`)...)
	f.run("influx", append(flags, "-import", "-precision", "s", "-path", f.write("export",
		"# DDL\nCREATE DATABASE d\n# DML\n# CONTEXT-DATABASE: d\ncpu,host=b note=\"x y\",up=true 2\n"))...)
	f.want("SELECT string_agg(concat_ws(' ', host, epoch(time), _nanos, core, busy, n, note, up), '; ' ORDER BY time) "+
		"FROM cpu", "a 1.0 1 0 1.5 2; b 2.0 0 x y true")
}

func logExporterDelivers(t *testing.T) {
	clients, err := goClients()
	needClient(t, err)
	f := startFrail(t)
	f.run(clients, "otlp-logs", f.url, collectorToken)
	f.want("SELECT count(*) || ' ' || count(DISTINCT body) FROM otel_logs", "30 30")
	f.want(`SELECT concat_ws(' ', source, epoch_ms(time), service, severity, severity_number, attributes, resource,
		trace_id, span_id, flags, event_name, epoch_ms(observed_time), scope, scope_version, scope_attributes)
		FROM otel_logs WHERE body = 'order 7'`,
		`m0 1142432405007 shop warning 14 {"n":7,"sum":1.5,"raw":"AQI=","user":{"tags":["é",true]}} `+
			`{"host.name":"m0","service.name":"shop"} 000000000000000000000000000000ab 00000000000000cd 1 paid `+
			`1142432406000 cart 1.2 {"beta":true}`)
}

const rsyslogConfig = `global(localHostname="web1" workDirectory=%q)
module(load="imfile")
module(load="omelasticsearch")
input(type="imfile" file=%q tag="app" severity="warning" facility="local3" ruleset="out")
ruleset(name="out" queue.type="LinkedList" queue.dequeueBatchSize="10") {
	action(type="omelasticsearch" server="%s/es" searchIndex="system" bulkmode="on" uid="rsyslog" pwd=%q tls.cacert=%q
		action.resumeRetryCount="-1" action.resumeInterval="1")
}`

func rsyslogDeliversBulks(t *testing.T) {
	_, err := exec.LookPath("/usr/sbin/rsyslogd")
	if modules, _ := filepath.Glob("/usr/lib/*/rsyslog/omelasticsearch.so"); modules == nil {
		err = errors.New("rsyslog's omelasticsearch is not installed")
	}
	needClient(t, err)
	f, lines := startFrail(t), ""
	for n := range 30 {
		lines += fmt.Sprintf("line \"%d\"\n", n)
	}
	config := fmt.Sprintf(rsyslogConfig, f.dir, f.write("app.log", lines+"last\n"), f.url, collectorToken,
		filepath.Join(f.dir, "cert.pem"))
	path := f.write("rsyslog.conf", config)
	rsyslogd := &process{cmd: f.command("/usr/sbin/rsyslogd", "-n", "-f", path, "-i", "NONE")}
	rsyslogd.cmd.Stderr = os.Stderr
	f.must(rsyslogd.cmd.Start())
	defer rsyslogd.kill()
	const all = `SELECT (count(DISTINCT message) = 31)::TEXT FROM "system"`
	for deadline := time.Now().Add(time.Minute); f.answer(all) != "true" && time.Now().Before(deadline); {
		time.Sleep(100 * time.Millisecond)
	}
	f.want(`SELECT count(*) || ' ' || count(DISTINCT message) FROM "system"`, "31 31")
	f.want(`SELECT concat_ws(' ', source, fromhost, facility, priority, abs(epoch(now() - timereported)) < 600,
		timegenerated = timereported, _extra) FROM "system" WHERE message = 'line "7"'`,
		"web1 web1 local3 warning true true")
}
