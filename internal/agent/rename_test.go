//go:build unix && cgo

package agent_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

const bySource = "SELECT source, n FROM app ORDER BY n"

// leaveInSpool has the agent spool some lines one by one, and stop without having sent any.
func (m *machine) leaveInSpool(lines ...string) {
	m.unplug()
	stop := m.start()
	for _, line := range lines {
		m.append("app.log", line)
		m.spooled(line)
	}
	stop()
	m.plug()
}

// loseReply has the agent stop when the server has stored a line, but has not said so.
func (m *machine) loseReply(line string) {
	lost := make(chan struct{})
	m.intercept(func(r *http.Request) (*http.Response, error) {
		if !bytes.Contains(peek(r), []byte(line)) {
			return m.forward(r)
		}
		defer close(lost)
		m.unplug()
		response, err := m.forward(r)
		return nil, errors.Join(err, response.Body.Close(), errors.New("the reply is lost"))
	})
	m.append("app.log", line)
	stop := m.start()
	<-lost
	stop()
	m.plug()
}

func TestRenamedMachineGoesOnFromWhereItWas(t *testing.T) {
	m := newSite(t).machine(tailApp)
	m.append("app.log", numbers(1, 1))
	m.once()
	m.loseReply(numbers(2, 2))
	m.leaveInSpool(numbers(3, 3))

	// Under this name it never reaches the server.
	m.source = "m9"
	m.leaveInSpool(numbers(4, 4))
	m.source = "m2"
	m.append("app.log", numbers(5, 5))
	m.once()
	m.says("hitherto sources retire m9")
	m.want(bySource, "m1,1 m1,2 m2,3 m2,4 m2,5")

	m.loseReply(numbers(6, 6))
	m.source = "m1"
	m.append("app.log", numbers(7, 7))
	began := time.Now()
	m.once()
	m.want(passed, "app,true", began)

	m.must(os.RemoveAll(m.at("state")))
	m.append("app.log", numbers(8, 8))
	m.once()
	m.want(bySource, "m1,1 m1,2 m2,3 m2,4 m2,5 m2,6 m1,7 m1,8")
	m.want(rejects, "0")
}

func TestRestoreToBeforeARename(t *testing.T) {
	m := newSite(t).machine(tailApp)
	m.append("app.log", numbers(1, 1))
	m.once()
	restore := m.backup()
	m.source = "m2"
	m.append("app.log", numbers(2, 2))
	m.once()
	restore()
	_ = m.tryOnce() // it fails if it had batches to set aside
	m.want(bySource, "m1,1 m2,2")
}

func TestCopyOfAMachineThatGoesOnIsRenamed(t *testing.T) {
	m := newSite(t).machine(tailApp)
	m.append("app.log", numbers(1, 1))
	m.once()
	m.copyDir("state", "copy")
	m.once()
	m.source, m.state = "m2", "copy"
	m.append("app.log", numbers(2, 2))
	m.once()
	m.want(bySource, "m1,1 m2,2")
	m.want(rejects, "0")
}

func TestMachineTakesTheNameOfAnother(t *testing.T) {
	m := newSite(t).machine(tailApp)
	other := m.machine("- {tail: other.log, format: json, table: app}")
	other.source, other.state = "m2", "other"
	for n := 1; n < 6; n += 2 {
		m.append("app.log", numbers(n, n))
		m.once()
		m.append("other.log", numbers(n+1, n+1))
		other.once()
		m.source = "m2"
	}
	m.wantNumbers(6)
	m.want(rejects, "0")
}

func TestRunsOfTwoNamesShareAStateAndNoSpool(t *testing.T) {
	m := newSite(t).machine(tailApp)
	m.leaveInSpool(numbers(1, 1))
	m.source = "m2"
	m.append("other.log", numbers(2, 2))
	m.onceWithInput(map[string][]string{"tail": {"other.log"}, "format": {"json"}, "table": {"app"}})
	m.source = "m1"
	m.once()
	m.want(bySource, "m1,1 m2,2")
}

func TestRenamedMachineWhoseTokenCannotAskAboutItsOldName(t *testing.T) {
	m := newSite(t).machine(tailApp)
	var err error
	m.client.Token, err = m.client.CreateToken(t.Context(), client.Token{Name: "root", Role: "admin"})
	m.must(err)
	token := func(source string) {
		secret, err := m.client.CreateToken(t.Context(), client.Token{Name: source, Role: "write", Source: source})
		m.must(err)
		m.source, m.inputs = source, tailApp+"\ntoken: "+secret
	}
	token("m1")
	m.append("app.log", numbers(1, 1))
	m.once()
	token("m2")
	m.append("app.log", numbers(2, 2))
	m.once()
	m.want(bySource, "m1,1 m2,2")
	m.want(rejects, "0")

	// Only the batch that was next can have been stored unnoticed.
	m.loseReply(numbers(3, 3))
	m.leaveInSpool(numbers(4, 4))
	token("m3")
	m.fails("set aside")
	m.want(bySource, "m1,1 m2,2 m2,3 m3,4")
	m.want("SELECT source, error LIKE 'possible gap%m2%' FROM hitherto.rejects", "m3,true")
}

func hostLine(host string, n int) string {
	return fmt.Sprintf("{\"host\": %q, \"n\": %d, \"time\": \"2006-03-15T14:%02[2]d:00Z\"}\n", host, n)
}

const tailCentral = "- {tail: app.log, format: json, table: app, source_column: host}"

func TestRenamedLogServerGoesOnVouchingForItsHosts(t *testing.T) {
	m := newSite(t).machine(tailCentral)
	m.append("app.log", hostLine("web1", 1))
	m.once()
	m.leaveInSpool(hostLine("web1", 2))
	m.source = "m2"
	m.append("app.log", hostLine("web1", 3))
	m.once()
	m.wantNumbers(3)

	m.must(os.RemoveAll(m.at("state")))
	m.append("app.log", hostLine("web1", 4))
	m.once()
	m.wantNumbers(4)
	m.want("SELECT strftime(recency, '%H:%M') FROM hitherto.sources WHERE source = 'web1'", "14:04")
	m.want(rejects, "0")
}

func TestFileKeepsItsPositionAsItGainsAndLosesASourceColumn(t *testing.T) {
	m := newSite(t).machine(tailApp)
	m.want("CREATE TABLE app (host TEXT, n BIGINT, time TIMESTAMPTZ) WITH (source = 'host')", "")
	n := 0
	for _, m.inputs = range []string{
		tailApp, tailCentral, tailApp, "- {tail: '*.log', format: json, table: app, source_column: host}\n" + tailApp,
		tailApp + "\n" +
			"- {tail: '*.log', format: json, table: app, source_column: host}",
	} {
		m.append("app.log", hostLine("m1", n+1))
		m.once()
		m.must(os.Rename(m.at("app.log"), m.at(fmt.Sprint("app.log-", n))))
		m.leaveInSpool(hostLine("m1", n+2))
		n += 2
	}
	began := time.Now()
	m.once()
	m.wantNumbers(n)
	m.want(rejects, "0")
	m.want(passed, "app,true", began)
}
