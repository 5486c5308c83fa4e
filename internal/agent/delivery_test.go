//go:build unix && cgo

package agent_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

const rejects = "SELECT count(*) FROM hitherto.rejects"

// peek returns an upload's body, and leaves it to be sent. It returns nil for other requests.
func peek(r *http.Request) []byte {
	if r.URL.Path != "/v1/upload" {
		return nil
	}
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return body
}

func answer(r *http.Request, status int, retryAfter string) (*http.Response, error) {
	w := httptest.NewRecorder()
	w.Header().Set("Retry-After", retryAfter)
	w.WriteHeader(status)
	response := w.Result()
	response.Request = r
	return response, nil
}

func TestLostStateResumesFromTheServer(t *testing.T) {
	m := newSite(t).machine(tailApp)
	for i, lose := range []func(){
		func() {},
		func() { m.must(os.RemoveAll(m.at("state"))) },
		func() { m.state = "elsewhere" },
		func() {
			for _, path := range m.batches() {
				m.must(os.WriteFile(path, make([]byte, 700), 0o600))
			}
		},
	} {
		lose()
		m.append("app.log", numbers(10*i+1, 10*i+10))
		m.once()
		m.wantNumbers(10*i + 10)
	}
	m.want(rejects, "0")
}

func TestStateThatIsRemovedUnderARunningAgent(t *testing.T) {
	m := newSite(t).machine(tailApp)
	m.append("app.log", numbers(1, 10))
	defer m.start()()
	m.eventually("SELECT count(*) FROM app", "10")
	m.must(os.Rename(m.at("state"), m.at("removed"))) // at once, whatever it is writing
	m.append("app.log", numbers(11, 20))
	m.eventually("SELECT count(*) FROM app", "20")
	m.says("the state directory was removed")
	m.wantNumbers(20)
}

func TestStateThatIsLostOrOldWhileTheServerIsAway(t *testing.T) {
	m := newSite(t).machine(tailApp)
	m.append("app.log", numbers(1, 5))
	m.once()
	m.copyDir("state", "old")
	for i, lose := range []func(){
		func() { m.must(os.RemoveAll(m.at("state"))) }, func() { m.copyDir("old", "state") },
	} {
		m.append("app.log", numbers(10*i+6, 10*i+10))
		m.once()
		lose()
		m.append("app.log", numbers(10*i+11, 10*i+15))
		m.unplug()
		stop := m.start()
		m.spooled(numbers(10*i+15, 10*i+15))
		m.plug()
		m.caughtUp()
		stop()
		m.wantNumbers(10*i + 15)
	}
}

func TestLostReplyIsRetriedAsADuplicate(t *testing.T) {
	m := newSite(t).machine(tailApp)
	m.append("app.log", numbers(1, 3))
	var duplicates atomic.Int64
	m.intercept(func(r *http.Request) (*http.Response, error) {
		body := peek(r)
		response, err := m.forward(r)
		if err != nil || !bytes.Contains(body, []byte(`{"n": 3}`)) {
			return response, err
		}
		reply, _ := io.ReadAll(response.Body)
		if response.Body = io.NopCloser(bytes.NewReader(reply)); bytes.Contains(reply, []byte(`"duplicate":true`)) {
			duplicates.Add(1)
			return response, nil
		}
		// More is written, which a batch that was cut anew would take in.
		m.append("app.log", numbers(4, 6))
		return nil, errors.New("the reply is lost")
	})
	m.start()
	m.eventually("SELECT max(n) FROM app", "6")
	if m.wantNumbers(6); duplicates.Load() != 1 {
		t.Errorf("%d retries were duplicates", duplicates.Load())
	}
}

func TestLostReplyAndThenARestart(t *testing.T) {
	m := newSite(t).machine(tailApp)
	m.append("app.log", numbers(1, 3))
	m.intercept(func(r *http.Request) (*http.Response, error) {
		if !bytes.Contains(peek(r), []byte(`{"n": 3}`)) {
			return m.forward(r)
		}
		m.unplug()
		response, err := m.forward(r)
		return nil, errors.Join(err, response.Body.Close(), errors.New("the reply is lost"))
	})
	stop := m.start()
	m.eventually("SELECT max(n) FROM app", "3")
	stop()
	m.plug()
	m.append("app.log", numbers(4, 6))
	m.once()
	m.wantNumbers(6)
	m.want(rejects, "0")
}

func TestRestoredServerGetsWhatItLost(t *testing.T) {
	m := newSite(t).machine("- {tail: '*.log', format: json, table: app}")
	m.append("app.log", numbers(1, 5))
	m.append("gone.log", numbers(6, 6))
	m.start()
	m.caughtUp()
	m.closed(func() { m.copyDir("data", "backup") })
	m.append("app.log", numbers(7, 8))
	m.append("gone.log", numbers(100, 100))
	m.caughtUp()
	m.append("app.log", numbers(9, 9))
	m.must(os.Rename(m.at("app.log"), m.at("app.log.1")))
	m.append("app.log", numbers(10, 10))
	m.must(os.Remove(m.at("gone.log")))
	m.caughtUp()

	// It has nothing new to send, so it is a heartbeat that finds out.
	m.closed(func() { m.copyDir("backup", "data") })
	m.caughtUp()
	m.wantNumbers(10)
	m.want("SELECT error LIKE 'possible gap:%backup%', parse_filename(file), byte_offset FROM hitherto.rejects "+
		"ORDER BY _seq", "true,null,null false,gone.log,9")
}

func TestSpoolOutlivesTheFiles(t *testing.T) {
	m := newSite(t).machine(tailApp)
	m.unplug()
	m.append("app.log", numbers(1, 5))
	stop := m.start()
	m.spooled(numbers(5, 5))
	m.must(os.Remove(m.at("app.log")))
	m.append("app.log", numbers(6, 9))
	m.spooled(numbers(9, 9))
	stop()

	// So it does its input.
	m.plug()
	m.inputs = "- {tail: other.log, format: plain}"
	m.once()
	m.wantNumbers(9)
}

func TestFullSpoolStopsReading(t *testing.T) {
	const lines = 200_000
	m := newSite(t).machine(tailApp + "\nspool: 300KB")
	m.unplug()
	m.append("app.log", numbers(1, lines))
	m.start()
	m.says("the spool is full")
	var size int64
	for _, path := range m.batches() {
		info, err := os.Stat(path)
		m.must(err)
		size += info.Size()
	}
	if size > 600<<10 {
		t.Errorf("the spool has %d bytes", size)
	}
	m.must(os.Remove(m.at("app.log")))
	m.append("app.log", "")
	m.plug()
	m.caughtUp()
	m.wantNumbers(lines)
	m.want(rejects, "0")
}

func TestDamagedSpoolIsReadAgain(t *testing.T) {
	m := newSite(t).machine(tailApp)
	m.append("app.log", numbers(1, 3))
	m.once()
	m.unplug()
	stop := m.start()
	for n := 4; n <= 5; n++ {
		m.append("app.log", numbers(n, n))
		m.spooled(numbers(n, n))
	}
	stop()
	for _, path := range m.batches() {
		content, err := os.ReadFile(path)
		m.must(err)
		m.must(os.WriteFile(path, bytes.Replace(content, []byte(`"n": 4`), []byte(`"n": 7`), 1), 0o600))
	}
	m.plug()
	m.fails("set aside")
	m.wantNumbers(5)
	m.want("SELECT error LIKE '%is damaged%' FROM hitherto.rejects", "true")
}

func TestRetryAfterIsObeyed(t *testing.T) {
	m := newSite(t).machine(tailApp)
	m.append("app.log", numbers(1, 3))
	var refusedAt, retriedAt time.Time
	m.intercept(func(r *http.Request) (*http.Response, error) {
		if !bytes.Contains(peek(r), []byte(`{"n": 3}`)) {
			return m.forward(r)
		}
		if refusedAt.IsZero() {
			refusedAt = time.Now()
			return answer(r, http.StatusTooManyRequests, "2")
		}
		retriedAt = time.Now()
		return m.forward(r)
	})
	m.once()
	if m.wantNumbers(3); retriedAt.Sub(refusedAt) < 2*time.Second {
		t.Errorf("it tried again after %v", retriedAt.Sub(refusedAt))
	}
}

func TestRefusedBatchIsSetAside(t *testing.T) {
	m := newSite(t).machine(tailApp)
	m.append("app.log", numbers(100, 101))
	m.intercept(func(r *http.Request) (*http.Response, error) {
		if bytes.Contains(peek(r), []byte(`{"n": 100}`)) {
			return answer(r, http.StatusBadRequest, "")
		}
		return m.forward(r)
	})
	m.fails("set aside")
	m.append("app.log", numbers(1, 3))
	m.once()
	m.wantNumbers(3)
	kept, err := os.ReadFile(m.rows(
		"SELECT file FROM hitherto.rejects WHERE error LIKE '%refused%400%' AND source = 'm1' AND table_name = 'app'"))
	if m.must(err); !strings.HasSuffix(string(kept), "\n"+numbers(100, 101)) {
		t.Errorf("it kept %s", kept)
	}

	// If nothing at all is taken, it ends, and goes on from there the next time.
	m.intercept(func(r *http.Request) (*http.Response, error) {
		if peek(r) != nil {
			return answer(r, http.StatusBadRequest, "")
		}
		return m.forward(r)
	})
	m.append("app.log", numbers(4, 6))
	err = m.tryOnce()
	if err == nil || !strings.Contains(err.Error(), "400") {
		t.Errorf("it ended with %v", err)
	}
	m.plug()
	m.once()
	m.wantNumbers(6)
}

func TestBadRecordsAreRejectedWithTheirPlace(t *testing.T) {
	m := newSite(t).machine(tailApp)
	long := fmt.Sprintf("{\"n\": 0, \"text\": \"%s\"}\n", strings.Repeat("x", 2<<20))
	m.append("app.log", "no JSON\n")
	m.once()
	m.append("app.log", numbers(1, 1)+long+numbers(2, 2))
	m.once()
	m.append("app.log", "{\"n\": 1.5}\n"+numbers(3, 3))
	m.once()
	m.want("SELECT n, message FROM app ORDER BY n", "1,null 1.5,null 2,null 3,null null,no JSON")
	m.want("SELECT source, table_name, file = $1, line, byte_offset, record[:7] FROM hitherto.rejects ORDER BY line",
		`m1,app,true,3,17,{\"n\": 0`, m.at("app.log"))
}

func TestTableChangesUnderTheAgent(t *testing.T) {
	m := newSite(t).machine(tailApp)
	m.want("CREATE TABLE app (host TEXT, n BIGINT) WITH (source = 'host')", "")
	m.append("app.log", numbers(1, 1))
	m.start()
	m.caughtUp()
	m.want("ALTER TABLE app ADD note TEXT", "")
	m.append("app.log", "{\"n\": 2, \"note\": \"new\"}\n")
	m.eventually("FROM app ORDER BY n", "m1,1,null m1,2,new")
	m.want("DROP TABLE app", "")
	m.append("app.log", numbers(3, 3))
	m.eventually("SELECT source, n FROM app", "m1,3")
	m.want(rejects, "0")
}

func TestChangedGlobKeepsPositions(t *testing.T) {
	m := newSite(t).machine("")
	for i, glob := range []string{"app.log", "'*.log'", "other.log", "'*.log*'"} {
		m.inputs = "- {tail: " + glob + ", format: json, table: app}"
		m.append("app.log", numbers(2*i+1, 2*i+1))
		m.append("other.log", numbers(2*i+2, 2*i+2))
		m.must(os.RemoveAll(m.at("state")))
		m.once()
	}
	m.wantNumbers(8)
}

func TestFileThatWasExcludedKeepsItsPosition(t *testing.T) {
	m := newSite(t).machine("")
	for i, exclude := range []string{"none", "other.log", "none"} {
		m.inputs = "- {tail: '*.log', format: json, table: app, exclude: " + exclude + "}"
		m.append("app.log", numbers(2*i+1, 2*i+1))
		m.append("other.log", numbers(2*i+2, 2*i+2))
		m.once()
	}
	m.wantNumbers(6)
}

func TestManyFilesFitInTheState(t *testing.T) {
	const files = 3000
	m := newSite(t).machine("- {tail: '*.log', format: json, table: app}")
	for n := 1; n <= files; n++ {
		m.append(fmt.Sprintf("%d.log", n), numbers(n, n))
	}
	m.once()
	m.must(os.RemoveAll(m.at("state")))
	m.once()
	m.wantNumbers(files)
}

func TestRowsForAnotherMachineAreCompressed(t *testing.T) {
	m := newSite(t).machine(tailApp)
	m.append("app.log", numbers(1, 10_000))
	sent, host := 0, strings.TrimPrefix(m.client.Server, "http://")
	m.intercept(func(r *http.Request) (*http.Response, error) {
		sent += len(peek(r))
		r.URL.Host, r.Host = host, host
		return m.forward(r)
	})
	config := m.config()
	m.must(config.Set("server", "http://db.invalid"))
	m.must(m.run(config))
	if m.wantNumbers(10_000); sent > len(numbers(1, 10_000))/3 {
		t.Errorf("it sent %d bytes", sent)
	}
}

func TestShortLinesMakeNoHugeUpload(t *testing.T) {
	m := newSite(t).machine("- {tail: app.log, format: plain}")
	m.append("app.log", strings.Repeat("x\n", 200_000))
	m.once()
	m.want("SELECT count(*), count(DISTINCT _seq) > 1 FROM plain_log", "200000,true")
}
