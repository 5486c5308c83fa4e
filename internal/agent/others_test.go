//go:build unix && cgo

package agent_test

import (
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/agent"
)

// onceByFlags runs an agent that tails the file named after a table, and has no configuration file.
func (m *machine) onceByFlags(table string, settings ...string) {
	m.Helper()
	c, err := agent.NewConfig(m.dir)
	m.must(err)
	for _, setting := range append(settings, "server="+m.client.Server, "source="+m.source, "state="+m.state) {
		name, value, _ := strings.Cut(setting, "=")
		m.must(c.Set(name, value))
	}
	m.must(c.AddInput(map[string][]string{"tail": {table + ".log"}, "format": {"json"}, "table": {table}}))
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
