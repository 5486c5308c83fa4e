//go:build unix && cgo

package agent_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

const sensors = "- {exec: cat sensors.json, format: json, table: sensors, key: id"

func TestReadingIsSentOnceItHasMovedFromTheLastSent(t *testing.T) {
	m := newSite(t).machine(sensors + "}")
	_, err := m.client.Exec(m.Context(), "CREATE TABLE sensors (source TEXT, id BIGINT, temp DOUBLE, load BIGINT, "+
		"state TEXT, PRIMARY KEY (source, id)) WITH (source = 'source')")
	m.must(err)
	read := func(temp, load, state, want string) {
		m.Helper()
		m.write("sensors.json", fmt.Sprintf(`{"id": 1, "temp": %s, "load": %s, "state": %q}`, temp, load, state))
		written := time.Now()
		m.once()
		m.want("SELECT temp, load, state FROM sensors", want)
		m.want(hasPassed, "true", written, "sensors")
	}
	read("20.5", "100", "on", "20.5,100,on")
	m.inputs = sensors + ", tolerance: {temp: 0.5, load: 10%}}"
	read("20.6", "100", "on", "20.6,100,on")
	m.want("SELECT _tolerance FROM sensors", `{"temp":0.5,"load":10}`)
	read("20.9", "109", "on", "20.6,100,on")
	m.closed(func() {})
	m.must(os.RemoveAll(m.at(m.state)))
	read("21.0", "91", "on", "20.6,100,on")
	read("21.1", "100", "on", "21.1,100,on") // small steps add up
	read("21.2", "110", "on", "21.2,110,on")
	read("21.3", "111", "off", "21.3,111,off")
	read("null", "111", "off", "null,111,off")
	read("21.3", "111", "off", "21.3,111,off")

	m.inputs = sensors + ", tolerance: 5}"
	read("21.4", "111", "off", "21.4,111,off")
	read("26", "115", "off", "21.4,111,off")
	read("26", "9007199254740992", "off", "26,9007199254740992,off")
	read("26", "9007199254740997", "off", "26,9007199254740997,off")
	m.inputs = sensors + "}"
	read("26", "9007199254740997", "off", "26,9007199254740997,off")
	m.want("SELECT _tolerance FROM sensors", "null")
}

func TestTailedReadingsKeepTheirTolerance(t *testing.T) {
	m := newSite(t).machine("- {tail: s.log, format: json, table: sensors, key: id, tolerance: 1}")
	r, now, sent := rand.New(rand.NewPCG(1, 0)), [5]float64{}, [5]float64{}
	for i := range sent {
		sent[i] = math.Inf(1)
	}
	m.append("s.log", "")
	stop := m.start()
	for round := range 8 {
		var lines strings.Builder
		for i := range 100 {
			id := i % len(now)
			if now[id] += float64(r.IntN(9)-4) / 8; math.Abs(now[id]-sent[id]) >= 1 {
				sent[id] = now[id]
			}
			fmt.Fprintf(&lines, `{"id": %d, "v": %.3f}`+"\n", id, now[id])
		}
		m.append("s.log", lines.String())
		written := time.Now()
		m.eventually(hasPassed, "true", written, "sensors")
		m.want("SELECT v FROM sensors ORDER BY id", strings.Trim(fmt.Sprint(sent), "[]"))
		if round%3 == 1 {
			stop()
			m.closed(func() {})
			stop = m.start()
		}
	}
}

func TestSteadyReadingIsSentBeforeItExpires(t *testing.T) {
	m := newSite(t).machine(sensors + ", tolerance: 1}")
	_, err := m.client.Exec(m.Context(), "CREATE TABLE sensors (source TEXT, id BIGINT, v DOUBLE, seen TIMESTAMPTZ, "+
		"PRIMARY KEY (source, id)) WITH (source = 'source', time = 'seen', retain = '10h')")
	m.must(err)
	first := time.Now().Add(-7 * time.Hour).Truncate(time.Second)
	for _, c := range [][2]time.Duration{{0, 0}, {4 * time.Hour, 0}, {6 * time.Hour, 6 * time.Hour}} {
		m.write("sensors.json", fmt.Sprintf(`{"id": 1, "v": 1, "seen": %q}`, first.Add(c[0]).Format(time.RFC3339)))
		m.once()
		m.want("SELECT seen = $1::TIMESTAMPTZ FROM sensors", "true", first.Add(c[1]))
	}
}

func TestToleranceThatDoesNotFit(t *testing.T) {
	m := newSite(t).machine("")
	m.write("sensors.json", `{"id": 1, "v": 1, "state": "on"}`)
	for i, c := range [][2]string{
		{"- {exec: cat sensors.json, format: json, table: sensors, tolerance: 1}", "and a key"},
		{sensors + ", tolerance: {state: 1}}", `no column of numbers called "state"`},
		{sensors + ", tolerance: {id: 1}}", `no column of numbers called "id"`},
		{"- {tail: sensors.json, format: json, table: sensors, key: id, tolerance: 1}\n" +
			"- {tail: other.json, format: json, table: sensors}", "another input could replace"},
	} {
		m.inputs, m.state, m.source = c[0], fmt.Sprint("state", i), fmt.Sprint("m", i)
		m.fails(c[1])
	}
	m.want("SHOW TABLES", "")
}

func TestWriterAddsOnlyTheTolerance(t *testing.T) {
	m := newSite(t).machine(sensors + "}")
	m.write("sensors.json", `{"id": 1, "v": 1}`)
	m.once()
	admin, err := m.client.CreateToken(m.Context(), client.Token{Name: "a", Role: "admin"})
	m.must(err)
	m.client.Token = admin
	writer, err := m.client.CreateToken(m.Context(), client.Token{Name: "w", Role: "write", Source: "m1"})
	m.must(err)
	m.inputs = sensors + ", tolerance: 1}\ntoken: " + writer
	m.once()
	m.want("SELECT _tolerance FROM sensors", `{"v":1}`)
	m.client.Token = writer
	_, err = m.client.Exec(m.Context(), `ALTER TABLE "sensors" ADD COLUMN IF NOT EXISTS _tolerance JSON, DROP v`)
	if err == nil || !strings.Contains(err.Error(), "altering") {
		t.Errorf("a writer has altered the table: %v", err)
	}
}

func TestRejectedReadingStandsForNoOther(t *testing.T) {
	m := newSite(t).machine("- {tail: s.log, format: json, table: sensors, key: id, tolerance: 1}")
	_, err := m.client.Exec(m.Context(), "CREATE TABLE sensors (source TEXT, id BIGINT, v DOUBLE CHECK (v < 100), "+
		"PRIMARY KEY (source, id)) WITH (source = 'source')")
	m.must(err)
	m.append("s.log", `{"id": 1, "v": 50}`+"\n"+`{"id": 1, "v": 100.25}`+"\n"+`{"id": 1, "v": 99.75}`+"\n")
	m.once()
	m.want("SELECT v FROM sensors", "99.75")
	m.want("SELECT count(*) FROM hitherto.rejects", "1")
}

func TestSettingsThatComeBackCompareWithTheLastSent(t *testing.T) {
	m := newSite(t).machine(sensors + ", tolerance: 1}")
	m.write("sensors.json", `{"id": 1, "v": 0.5}`)
	m.once()
	m.unplug()
	for _, run := range [][2]string{{"1", "10.25"}, {"2", "50.25"}, {"1", "10.75"}} {
		m.inputs = sensors + ", tolerance: " + run[0] + "}"
		m.write("sensors.json", `{"id": 1, "v": `+run[1]+"}")
		stop := m.start()
		m.spooled(run[1])
		stop()
	}
	m.plug()
	m.once()
	m.want("SELECT v FROM sensors", "10.75")
}

func TestReadingIsSentAfterAnotherProgramsUpload(t *testing.T) {
	m := newSite(t).machine(sensors + ", tolerance: 1}")
	m.write("sensors.json", `{"id": 1, "v": 20}`)
	m.start()
	m.caughtUp()
	m.want("SELECT v FROM sensors", "20")
	table, err := m.client.Table(m.Context(), "sensors")
	if m.must(err); table.EditedSeq != 0 {
		t.Errorf("its own upload %d counts as an edit", table.EditedSeq)
	}
	row := strings.NewReader(`{"id": 1, "v": 99, "_tolerance": {"v": 1}}`)
	_, err = m.client.Upload(m.Context(), client.Upload{
		Source: "m1", Parts: []client.Part{{Table: "sensors", Format: client.NDJSON, Body: row}},
	})
	m.must(err)
	m.caughtUp()
	m.want("SELECT v FROM sensors", "20")
}
