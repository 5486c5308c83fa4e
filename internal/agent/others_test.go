//go:build unix && cgo

package agent_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/agent/config"
)

// onceByFlags runs an agent that tails the file named after a table, and has no configuration file.
func (m *machine) onceByFlags(table string, settings ...string) {
	m.Helper()
	m.onceWithInput(map[string][]string{"tail": {table + ".log"}, "format": {"json"}, "table": {table}}, settings...)
}

func (m *machine) onceWithInput(input map[string][]string, settings ...string) {
	m.Helper()
	c, err := config.New(m.dir)
	m.must(err)
	for _, setting := range append(settings, "server="+m.client.Server, "source="+m.source, "state="+m.state) {
		name, value, _ := strings.Cut(setting, "=")
		m.must(c.Set(name, value))
	}
	m.must(c.AddInput(input))
	m.must(m.run(c))
}

func TestRunsThatShareAStateDoNotVouchForEachOther(t *testing.T) {
	m := newSite(t).machine("")
	m.append("app.log", numbers(1, 1))
	m.append("cpu.log", numbers(1, 1))
	m.onceByFlags("app")
	m.append("app.log", numbers(2, 2))
	written := time.Now()
	m.onceByFlags("cpu")
	m.want(passed, "app,false cpu,true", written)
	m.want("SELECT problem LIKE '%--removed app' FROM hitherto.sources", "true")
	m.onceByFlags("app")
	m.want(passed, "app,true cpu,true", written)
	m.wantNumbers(2)

	// It is enough to say once that an input is gone.
	m.onceByFlags("cpu", "removed=other, APP")
	removed := time.Now()
	m.onceByFlags("cpu")
	m.want(passed, "app,true cpu,true", removed)
	m.want("SELECT problem FROM hitherto.sources", "null")
}

func TestAgentDoesNotVouchForTheTablesOfOneThatItFollows(t *testing.T) {
	first := newSite(t).machine(tailApp)
	second := first.machine("- {exec: echo n=1, format: logfmt, table: cpu}")
	second.state = "second"
	first.append("app.log", numbers(1, 1))
	first.once()
	first.append("app.log", numbers(2, 2))
	written := time.Now()
	second.once()
	first.want(passed, "app,false cpu,true", written)

	// Once the first has a stream of its own, the one that it left must not hold its table back.
	first.once()
	between := time.Now()
	second.once()
	first.want(passed, "app,true cpu,true", written)
	first.want(passed, "app,false cpu,true", between)
	first.wantNumbers(2)
}

func TestTableHasTheLeastRecencyOfTheRunsThatFillIt(t *testing.T) {
	for _, states := range [][]string{{"state", "state", "state"}, {"a", "b", "c"}} {
		t.Run(strings.Join(states, ","), func(t *testing.T) {
			m := newSite(t).machine("")
			files, lines := []string{"a.log", "b.log", "c.log"}, 0
			run := func(i int, settings ...string) {
				lines++
				m.state = states[i]
				m.append(files[i], numbers(lines, lines))
				m.onceWithInput(map[string][]string{"tail": {files[i]}, "format": {"json"}, "table": {"app"}},
					settings...)
			}
			run(0)
			for range 2 {
				began := time.Now()
				run(1)
				run(2)
				m.want(passed, "app,false", began)
				run(0)
			}
			began := time.Now()
			for i := range files {
				m.want(passed, "app,false", began)
				run(i)
			}
			m.want(passed, "app,true", began)
			m.wantNumbers(lines)
		})
	}
}

func TestTableWaitsForAnotherRunsInputUntilThatIsRemoved(t *testing.T) {
	m := newSite(t).machine(tailApp)
	m.append("app.log", "")
	m.once()
	m.onceWithInput(map[string][]string{
		"exec": {"echo n=1"}, "format": {"logfmt"}, "table": {"app"}, "lateness": {"1h"},
	})
	began := time.Now()
	m.once()
	m.want(passed, "app,false", began)
	m.want("SELECT problem LIKE '%--removed app' FROM hitherto.sources", "true")
	m.onceByFlags("app", "removed=app")
	m.want(passed, "app,true", began)
	m.want("SELECT problem FROM hitherto.sources", "null")
}

func TestRunsThatShareALogServersTableVouchForItsHosts(t *testing.T) {
	const recency = "SELECT strftime(recency, '%H:%M') FROM hitherto.sources WHERE source = 'web1'"
	m := newSite(t).machine("")
	for i, want := range []string{"14:00", "14:00", "14:00", "14:01", "14:01", "14:03", "14:03"} {
		file := []string{"a.log", "b.log", "c.log"}[i%3]
		m.append(file, fmt.Sprintf("2006-03-15T14:%02d:00Z web1 app: a\n", i))
		m.onceWithInput(map[string][]string{"tail": {file}, "format": {"syslog"}, "source_column": {"host"}})
		m.want(recency, want)
	}
}

func TestMachinesWithOneNameAndTheSameInputsDoNotVouchForEachOther(t *testing.T) {
	m := newSite(t).machine("- {exec: echo n=1, format: logfmt, table: app}")
	runOn := func(id string) time.Time {
		began := time.Now()
		m.id, m.state = id, "state"
		// Each has its own disk, with the same paths.
		_ = os.Rename(m.at(id), m.at("state")) // a first run has none
		m.once()
		m.must(os.Rename(m.at("state"), m.at(id)))
		return began
	}
	runOn("a")
	second := runOn("b")
	m.want(passed, "app,false", second)
	runOn("b")
	m.want(passed, "app,false", second)
	runOn("a")
	last := runOn("b")
	m.want(passed, "app,true", second)
	m.want(passed, "app,false", last)
}

func TestMachineThatReplacesAnotherWaitsUntilThatIsRemoved(t *testing.T) {
	m := newSite(t).machine(tailApp)
	m.append("app.log", numbers(1, 1))
	m.once()
	m.must(os.RemoveAll(m.at("state")))
	m.id = "new"
	began := time.Now()
	m.once()
	m.want(passed, "app,false", began)
	m.want("SELECT problem LIKE '%--removed app' FROM hitherto.sources", "true")
	m.onceByFlags("app", "removed=app")
	m.want(passed, "app,true", began)
	m.wantNumbers(1)
}
