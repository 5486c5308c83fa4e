//go:build unix && cgo

package agent_test

import (
	"fmt"
	"testing"
	"time"
)

func (m *machine) keyedCommand(line string) {
	m.inputs = fmt.Sprintf("- {exec: %q, format: logfmt, table: app, key: n}", line)
}

func TestPipelineWithAFailedCommandChangesNothing(t *testing.T) {
	m := newSite(t).machine("")
	m.keyedCommand("seq 2 | sed s/^/n=/")
	m.once()
	began := time.Now()
	for line, says := range map[string]string{
		"cat missing | tail":                         "missing",
		"cat missing | head":                         "missing",
		"no-such-command | tail # a comment":         "not found",
		"(echo n=1; cat missing) | tail":             "missing",
		"(exit 7) | grep n | tail":                   "exit status 7",
		"sh -c 'echo n=1; kill -9 $$' | tail":        "exit status 137",
		"cat missing | wc -l | sed s/^/n=/":          "missing",
		"if true; then cat missing | tail; fi; exit": "missing",
		"(cat missing | tail)":                       "missing",
		"echo n=1 | grep x":                          "exit status 1",
	} {
		m.keyedCommand(line)
		m.fails(says)
		m.wantNumbers(2)
	}
	m.want(passed, "app,false", began)
}

func TestPipelinesThatHaveNotFailed(t *testing.T) {
	m := newSite(t).machine("")
	for line, want := range map[string]string{
		"yes n=1 | head -n 1":                               "1",
		"yes n=2 | sed 1q":                                  "2",
		"(trap '' PIPE; yes n=3) | head -n 1":               "3",
		"echo a | grep x | wc -l | tr -d ' ' | sed s/^/n=/": "0",
		"(echo progress >&2; echo n=4) | tail":              "4",
		`echo 'n=5\nn=6' | tail`:                            "5 6",
		"cat missing | tail || true; echo n=7":              "7",
	} {
		m.keyedCommand(line)
		m.once()
		m.want("SELECT n FROM app ORDER BY n", want)
	}
	m.keyedCommand("echo a | grep x | tail")
	m.once()
	m.want("SELECT count(*) FROM app", "0")
}
