//go:build unix && cgo

package agent_test

import (
	"os"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/agent"
	"github.com/hitherto-db/hitherto/internal/agent/config"
)

func TestFileThatTwoInputsMatchIsStoredOnceInEachTable(t *testing.T) {
	m := newSite(t).machine(`
- {tail: app.log, format: json, table: app, set: {via: name}}
- {tail: '*.log', format: json, table: APP, set: {via: glob}}
- {tail: links/*, format: json, table: app, set: {via: link}}
- {tail: app.log, format: plain}`)
	m.append("app.log", numbers(1, 2))
	m.append("other.log", numbers(3, 3))
	m.write("links/own", numbers(4, 4))
	m.must(os.Symlink("../app.log", m.at("links/soft")))
	m.must(os.Link(m.at("other.log"), m.at("links/hard")))
	var checked strings.Builder
	m.must(agent.Check(t.Context(), m.config(), m.options(true), &checked))
	if strings.Count(checked.String(), `"via"`) != 4 {
		t.Errorf("a check shows %s", &checked)
	}
	m.once()
	m.want("SELECT n, via FROM app ORDER BY n", "1,name 2,name 3,glob 4,link")
	m.want("SELECT count(*) FROM plain_log", "2")
}

func TestFileKeepsItsPositionAsItGoesFromInputToInput(t *testing.T) {
	m := newSite(t).machine("")
	m.write("logs/app.log", "")
	m.must(os.Symlink("logs", m.at("linked")))
	m.must(os.Mkdir(m.at("hard"), 0o700))
	m.must(os.Link(m.at("logs/app.log"), m.at("hard/other.log")))
	for i, tails := range [][]string{
		{"logs/*.log"},
		{"logs/app.log", "logs/*.log"},
		{"logs/*.log", "logs/app.log"},
		{"logs/*.log, exclude: app.log", "linked/app.log"},
		{"logs/*"},
		{"hard/*"},
	} {
		m.inputs = ""
		for _, glob := range tails {
			m.inputs += "\n- {format: json, table: app, tail: " + glob + "}"
		}
		m.append("logs/app.log", numbers(i+1, i+1))
		m.once()
		m.wantNumbers(i + 1)
	}
	m.want(rejects, "0")
}

func TestLogServerAndItsOwnTailShareNoFile(t *testing.T) {
	m := newSite(t).machine("- {tail: own.log, format: syslog}\n- {tail: '*.log', format: syslog, source_column: host}")
	m.append("own.log", "2006-03-15T14:20:00Z alias app: a\n")
	m.append("web.log", "2006-03-15T14:20:00Z web1 app: b\n")
	m.once()
	m.want("SELECT source, message FROM syslog ORDER BY message", "m1,a web1,b")
}

func TestInputsThatWouldDoubleOrDeleteEachOthersRowsAreRefused(t *testing.T) {
	m := newSite(t).machine("")
	m.write("tree/sub/a", "")
	m.must(os.Symlink("tree/sub", m.at("link")))
	for inputs, want := range map[string]string{
		"{scan: tree}, {scan: link}":                                                   "it overlaps",
		"{scan: tree}, {exec: a, format: json, table: files}":                          "would delete the rows",
		"{exec: a, format: json, key: n}, {tail: a, format: json}":                     "would delete the rows",
		"{exec: a, format: json, key: n}, {exec: b, format: json, set: {queue: long}}": "would delete the rows",
	} {
		m.write("agent.yaml", "inputs: ["+inputs+"]")
		_, err := config.Read(m.at("agent.yaml"))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", inputs, err, want)
		}
	}

	// Only the server knows this key.
	m.want("CREATE TABLE app (source TEXT, n BIGINT, PRIMARY KEY (source, n)) WITH (source = 'source')", "")
	m.inputs = "- {exec: echo n=1, format: logfmt, table: app}\n- {exec: echo n=2, format: logfmt, table: app}"
	m.fails("would delete the rows")
}
