//go:build unix && cgo

package agent_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

var saveSample = flag.String("save-sample", "", "save a sample state directory here, as for a new format")

// TestSamplesOfEveryFormatAreSent starts from what earlier releases had spooled, and not yet sent.
func TestSamplesOfEveryFormatAreSent(t *testing.T) {
	const (
		inputs = "- {tail: logs/*.csv, format: csv, table: app, set: {site: north}}\n" +
			"- {exec: echo a, format: plain, every: 1h}"
		spooled = "n,note\n1,one\n2,two\n"
	)
	m := newSite(t).machine(inputs)
	if *saveSample != "" {
		m.write("logs/a.csv", spooled)
		m.unplug()
		stop := m.start()
		m.spooled("2,two")
		m.spooled("echo a")
		stop()
		m.must(os.CopyFS(*saveSample, os.DirFS(m.at("state"))))
		return
	}
	m.must(os.CopyFS(m.at("state"), os.DirFS("testdata/format1")))
	m.must(os.Mkdir(m.at("logs"), 0o700))
	m.once()
	m.want("SELECT n, note, site FROM app ORDER BY n", "1,one,north 2,two,north")
	m.want("SELECT message FROM plain_log", "a a")

	// The sample's positions hold for the same file in this test's directory.
	b, err := os.ReadFile("testdata/format1/spool/m1+agent/000000000003.batch")
	m.must(err)
	var header struct{ State string }
	m.must(json.Unmarshal(bytes.Split(b, []byte("\n"))[1], &header))
	state := regexp.MustCompile(`"/[^"]*/logs/`).ReplaceAllLiteralString(header.State, `"`+m.at("logs")+"/")
	m.source, m.state = "m2", "second"
	_, err = m.client.Upload(t.Context(), client.Upload{Source: "m2", Stream: "agent", Batch: 1, State: state})
	m.must(err)
	m.write("logs/a.csv", spooled+"3,three\n")
	m.once()
	m.want("SELECT n, note FROM app WHERE source = 'm2'", "3,three")
	m.want(rejects, "0")
}

// Before the tails of a table were read together, each had a position in a file that both matched.
func TestFurtherOfTwoPositionsInOneFileHolds(t *testing.T) {
	m := newSite(t).machine("")
	var tails []string
	for i, glob := range []string{"app.log", "'*.log'"} {
		m.inputs = "- {format: json, table: app, tail: " + glob + "}"
		m.append("app.log", numbers(i+1, i+1))
		m.once()
		position, err := m.client.Stream(t.Context(), "m1", "agent")
		m.must(err)
		tails = append(tails, regexp.MustCompile(`"tails":\[(.*)\]`).FindStringSubmatch(position.State)[1])
	}
	state := `{"hitherto_agent":1,"writer":{"once":true},"tails":[` + strings.Join(tails, ",") + `]}`
	_, err := m.client.Upload(t.Context(), client.Upload{Source: "m2", Stream: "agent", Batch: 1, State: state})
	m.must(err)
	m.source, m.state, m.inputs = "m2", "second", tailApp+"\n"+m.inputs
	m.append("app.log", numbers(3, 3))
	m.once()
	m.wantNumbers(3)
	m.want(rejects, "0")
}

func TestSampleIsSentAndVouchedForWithoutItsInputs(t *testing.T) {
	m := newSite(t).machine("- {exec: 'true', format: json}")
	m.must(os.CopyFS(m.at("state"), os.DirFS("testdata/format1")))
	began := time.Now()
	m.once()
	m.wantNumbers(2)
	m.want(passed, "app,true json_log,true plain_log,true", began)
}

func TestLaterFormatsAreRefused(t *testing.T) {
	m := newSite(t).machine(tailApp)
	m.once()
	path := m.batches()[0]
	content, err := os.ReadFile(path)
	m.must(err)
	m.must(os.WriteFile(path, bytes.Replace(content, []byte("batch 1"), []byte("batch 2"), 1), 0o600))
	err = m.tryOnce()
	if err == nil || !strings.Contains(err.Error(), "format 2, from a later release") {
		t.Errorf("it ended with %v", err)
	}

	m.source, m.state = "m2", "second"
	_, err = m.client.Upload(t.Context(), client.Upload{
		Source: "m2", Stream: "agent", Batch: 1, State: `{"hitherto_agent": 2}`,
	})
	m.must(err)
	err = m.tryOnce()
	if err == nil || !strings.Contains(err.Error(), "format 2, from a later release") {
		t.Errorf("it ended with %v", err)
	}
}
