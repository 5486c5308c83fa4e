//go:build unix && cgo

package agent_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

// refuse has the server seem too busy for the uploads that have a text, until the function is called.
func (m *machine) refuse(text string) (relent func(), refused *atomic.Int64) {
	refused = new(atomic.Int64)
	m.intercept(func(r *http.Request) (*http.Response, error) {
		if !bytes.Contains(peek(r), []byte(text)) {
			return m.forward(r)
		}
		refused.Add(1)
		return &http.Response{
			StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"1"}},
			Body: io.NopCloser(strings.NewReader(`{"error": {"code": "overloaded", "message": "busy"}}`)),
		}, nil
	})
	return m.plug, refused
}

const hasPassed = "SELECT coalesce(recency >= $1::TIMESTAMPTZ, false) FROM hitherto.source_tables " +
	"WHERE source = 'm1' AND table_name = $2"

func withPriority(input, priority string) string {
	return strings.TrimSuffix(input, "}") + ", priority: " + priority + "}"
}

func TestBacklogDelaysNoHeartbeatAndNoOtherPriority(t *testing.T) {
	m := newSite(t).machine(withPriority(tailApp, "low") + `
- {tail: quiet.log, format: json, table: quiet, priority: low}
- {tail: alarms.log, format: json, table: alarms, priority: high}`)
	m.append("app.log", numbers(1, 1))
	m.append("quiet.log", `{"q": 1}`+"\n")
	m.append("alarms.log", "")
	var wrong atomic.Value
	m.intercept(func(r *http.Request) (*http.Response, error) {
		sent := r.URL.Query()
		if bytes.Contains(peek(r), []byte(`{"n": `)) && sent.Get("priority") != "low" {
			wrong.Store(r.URL.String())
		}
		return m.forward(r)
	})
	m.start()
	m.caughtUp()
	if url := wrong.Load(); url != nil {
		t.Errorf("rows of a low input went to %s", url)
	}
	relent, refused := m.refuse(`{"n": `)
	m.append("app.log", numbers(2, 100))
	written := time.Now()
	m.until(m.logged, func() bool { return refused.Load() > 0 })
	m.append("alarms.log", `{"a": 1}`+"\n")
	m.eventually("SELECT a FROM alarms", "1")
	for range 3 {
		m.eventually(hasPassed, "true", time.Now(), "alarms")
		m.eventually(hasPassed, "true", time.Now(), "quiet") // in the stream that waits
		m.want(hasPassed, "false", written, "app")
	}
	m.eventually("SELECT problem FROM hitherto.sources", "the server is busy, so batches wait")
	if most := 2 + int64(time.Since(written)/time.Second); refused.Load() > most {
		t.Errorf("it tried %d times, where Retry-After allows %d", refused.Load(), most)
	}
	relent()
	m.caughtUp()
	m.wantNumbers(100)
	m.eventually("SELECT problem FROM hitherto.sources", "null")
}

func TestSlowUploadDelaysNoContact(t *testing.T) {
	m := newSite(t).machine(tailApp)
	m.append("app.log", numbers(1, 1))
	m.start()
	m.caughtUp()
	arrived, taken := make(chan struct{}, 1), make(chan struct{})
	m.intercept(func(r *http.Request) (*http.Response, error) {
		if bytes.Contains(peek(r), []byte(`{"n": `)) {
			arrived <- struct{}{}
			<-taken
		}
		return m.forward(r)
	})
	m.append("app.log", numbers(2, 2))
	written := time.Now()
	<-arrived
	m.inContact()
	m.wantBefore(written)
	close(taken)
	m.caughtUp()
	m.wantNumbers(2)
}

func TestTableWaitsForItsInputsOfEveryPriority(t *testing.T) {
	m := newSite(t).machine(withPriority(tailApp, "high") + `
- {tail: more.log, format: json, table: app, priority: low}`)
	m.append("app.log", numbers(1, 2))
	m.append("more.log", numbers(3, 4))
	written := time.Now()
	m.cutOff("agent.low")
	stop := m.start()
	m.eventually("SELECT count(*) FROM app", "2")
	m.inContact()
	m.wantBefore(written)
	stop()
	m.plug()
	m.once()
	m.wantNumbers(4)
	m.want(hasPassed, "true", written, "app")
}

func TestChangeOfPriorityKeepsPositions(t *testing.T) {
	m := newSite(t).machine(tailApp)
	last := 0
	step := func(priority string) {
		m.Helper()
		m.inputs = withPriority(tailApp, priority)
		m.append("app.log", numbers(last+1, last+2))
		last += 2
		written := time.Now()
		m.once()
		m.wantNumbers(last)
		m.want(strings.Replace(hasPassed, "'m1'", "'"+m.source+"'", 1), "true", written, "app")
	}
	for _, priority := range []string{"normal", "low", "high", "normal", "high"} {
		step(priority)
	}
	for _, priority := range []string{"high", "low", "normal", "high"} {
		m.must(os.RemoveAll(m.at(m.state)))
		step(priority)
	}
	m.source = "m2"
	step("high")
	m.want("SELECT count(*) FROM hitherto.rejects", "0")
}

// spoolOnly runs the agent with no network, until it has spooled a text.
func (m *machine) spoolOnly(text string) {
	m.Helper()
	m.unplug()
	stop := m.start()
	m.spooled(text)
	stop()
}

// leaveBacklog has a low input store the value "first" for a key, and spool "second".
func (m *machine) leaveBacklog(file string) {
	m.Helper()
	m.inputs = latestOf(file, "low")
	m.write(file, `{"k": 1, "v": "first"}`)
	m.once()
	m.write(file, `{"k": 1, "v": "second"}`)
	m.spoolOnly("second")
}

func latestOf(file, priority string) string {
	return withPriority("- {exec: cat "+file+", format: json, table: latest, key: k}", priority)
}

func TestNewPriorityWithNoStateAndNoServer(t *testing.T) {
	m := newSite(t).machine(tailApp)
	m.append("app.log", numbers(1, 2))
	m.once()
	m.must(os.RemoveAll(m.at(m.state)))
	m.inputs = withPriority(tailApp, "low")
	m.append("app.log", numbers(3, 4))
	m.unplug()
	m.start()
	m.spooled(`{"n": 4}`)
	m.plug()
	m.caughtUp()
	m.wantNumbers(4)
}

func TestBacklogGoesBeforeWhatIsReadAtANewPriority(t *testing.T) {
	m := newSite(t).machine("")
	m.leaveBacklog("state.json")
	m.inputs = latestOf("state.json", "high")
	m.write("state.json", `{"k": 1, "v": "third"}`)
	var order []string
	m.intercept(func(r *http.Request) (*http.Response, error) {
		body := peek(r)
		if r.URL.Query().Get("stream") == "agent.low" {
			time.Sleep(50 * time.Millisecond) // which is the other's chance to get ahead
		}
		for _, v := range []string{"second", "third"} {
			if bytes.Contains(body, []byte(v)) {
				m.mu.Lock()
				order = append(order, v+" "+r.URL.Query().Get("priority"))
				m.mu.Unlock()
			}
		}
		return m.forward(r)
	})
	m.once()
	m.want("SELECT v FROM latest", "third")
	if got := strings.Join(order, ", "); got != "second high, third high" {
		t.Errorf("it sent %s", got)
	}
}

func TestBacklogGoesBeforeTheInputThatTakesItsPlace(t *testing.T) {
	m := newSite(t).machine("")
	m.leaveBacklog("old.json")
	m.inputs = latestOf("new.json", "high")
	m.write("new.json", `{"k": 1, "v": "third"}`)
	m.intercept(func(r *http.Request) (*http.Response, error) {
		if bytes.Contains(peek(r), []byte("second")) {
			time.Sleep(500 * time.Millisecond) // which is the other's chance to get ahead
		}
		return m.forward(r)
	})
	m.once()
	m.want("SELECT v FROM latest", "third")
}

func TestStateLostBeforeTheBacklogOfAnotherPriorityIsSent(t *testing.T) {
	m := newSite(t).machine(withPriority(tailApp, "low"))
	m.append("app.log", numbers(1, 2))
	m.once()
	m.append("app.log", numbers(3, 4))
	m.spoolOnly(`{"n": 4}`)

	m.inputs = withPriority(tailApp, "high")
	_, refused := m.refuse(`{"n": `)
	stop := m.start()
	m.until(m.logged, func() bool { return refused.Load() > 1 })
	stop()
	m.plug()
	m.must(os.RemoveAll(m.at(m.state)))
	m.once()
	m.wantNumbers(4)
}

func TestSettingIsMendedTogetherWithANewPriority(t *testing.T) {
	m := newSite(t).machine(sensors + ", tolerance: {w: 1}, priority: low}")
	m.write("sensors.json", `{"id": 1, "v": 1}`)
	m.fails(`no column of numbers called "w"`)
	m.inputs = sensors + ", tolerance: {v: 1}, priority: high}"
	m.once()
	m.want("SELECT v, _tolerance FROM sensors", `1,{"v":1}`)
}

// cutOff has the network fail for the uploads of one stream.
func (m *machine) cutOff(stream string) {
	m.intercept(func(r *http.Request) (*http.Response, error) {
		if r.URL.Query().Get("stream") == stream && r.Method == http.MethodPost {
			return nil, fmt.Errorf("no network")
		}
		return m.forward(r)
	})
}

// stored returns a stream's last upload on the server.
func (m *machine) stored(stream string) client.Stream {
	m.Helper()
	last, err := m.client.Stream(m.Context(), m.source, stream)
	m.must(err)
	return last
}

// runAndLoseState runs the agent until a stream has made a few uploads. It then removes the state, and mends the
// network.
func (m *machine) runAndLoseState(stream string) {
	m.Helper()
	before, stop := m.stored(stream).Batch, m.start()
	m.until(m.logged, func() bool { return m.stored(stream).Batch > before+4 })
	stop()
	m.plug()
	m.must(os.RemoveAll(m.at(m.state)))
}

func TestStateLostBeforeTheNewPriorityHasStoredItsPositions(t *testing.T) {
	m := newSite(t).machine(withPriority(tailApp, "low"))
	m.append("app.log", numbers(1, 2))
	m.once()
	m.inputs = withPriority(tailApp, "high")
	m.cutOff("agent.high")
	m.runAndLoseState("agent.low")
	m.once()
	m.wantNumbers(2)
}

func TestFormerPriorityForgetsPositionsOnceTheNewHasThem(t *testing.T) {
	m := newSite(t).machine(withPriority(tailApp, "low"))
	m.append("app.log", numbers(1, 2))
	m.once()
	m.inputs = withPriority(tailApp, "high")
	m.intercept(func(r *http.Request) (*http.Response, error) {
		if r.URL.Query().Get("stream") == "agent.high" {
			time.Sleep(50 * time.Millisecond) // so that the other is first
		}
		return m.forward(r)
	})
	m.once()
	for stream, want := range map[string]bool{"agent.low": false, "agent.high": true} {
		if state := m.stored(stream).State; strings.Contains(state, `"offset"`) != want {
			t.Errorf("%s has %s", stream, state)
		}
	}
}

func TestStateLostBeforeTheServerIsToldOfANewPriority(t *testing.T) {
	m := newSite(t).machine(tailApp)
	m.append("app.log", numbers(1, 2))
	m.once()
	m.once() // after which the spool has no batch of the input, for which it would wait
	m.inputs = withPriority(tailApp, "low")
	m.append("app.log", numbers(3, 4))
	m.cutOff("agent")
	m.runAndLoseState("agent.low")
	m.wantNumbers(4)
	m.inputs = tailApp
	written := time.Now()
	m.once()
	m.wantNumbers(4)
	m.want(hasPassed, "true", written, "app")
}

func TestStateLostBeforeTheBacklogOfAnotherGlobIsSent(t *testing.T) {
	m := newSite(t).machine(withPriority(tailApp, "low"))
	m.append("app.log", numbers(1, 2))
	m.once()
	m.append("app.log", numbers(3, 4))
	m.spoolOnly(`{"n": 4}`)
	m.inputs = "- {tail: 'app*.log', format: json, table: app, priority: high}"
	m.cutOff("agent.low")
	m.runAndLoseState("agent.high")
	m.once()
	m.wantNumbers(4)
}

func TestStateLostWhileAnInputWaitsForOneThatWasRemoved(t *testing.T) {
	stays := withPriority(tailApp, "high")
	m := newSite(t).machine(stays + "\n- {tail: more.log, format: json, table: app, priority: low}")
	m.append("app.log", numbers(1, 2))
	m.append("more.log", "")
	m.once()
	m.append("more.log", numbers(9, 9))
	m.spoolOnly(`{"n": 9}`)
	m.inputs = stays
	m.cutOff("agent.low")
	m.runAndLoseState("agent.high")
	m.once()
	m.wantNumbers(2)
}
