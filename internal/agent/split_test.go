//go:build unix && cgo

package agent_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
)

const proxyLimit = 16 << 10

// noise returns about so many bytes of text that compresses badly.
func noise(seed, size int) string {
	var b strings.Builder
	for b.Len() < size {
		fmt.Fprintf(&b, "%x", sha256.Sum256(fmt.Append(nil, seed, b.Len())))
	}
	return b.String()
}

// noisy fills a layout with each number from first to last, and some noise.
func noisy(layout string, first, last int) string {
	var b strings.Builder
	for n := first; n <= last; n++ {
		fmt.Fprintf(&b, layout, n, noise(n, 100))
	}
	return b.String()
}

const noisyJSON = "{\"n\": %d, \"noise\": \"%s\"}\n"

// behindProxy refuses large uploads. What it lets through with rows of table app goes to forward.
func (m *machine) behindProxy(forward func(*http.Request) (*http.Response, error)) {
	m.intercept(func(r *http.Request) (*http.Response, error) {
		switch body := peek(r); {
		case len(body) > proxyLimit:
			return answer(r, http.StatusRequestEntityTooLarge, "")
		case bytes.Contains(body, []byte("name=app")):
			return forward(r)
		}
		return m.forward(r)
	})
}

// stopAfterOnePart runs the agent until the server has taken rows, of which the agent never learns.
func (m *machine) stopAfterOnePart() {
	m.behindProxy(func(r *http.Request) (*http.Response, error) {
		response, err := m.forward(r)
		m.intercept(func(r *http.Request) (*http.Response, error) { return answer(r, http.StatusForbidden, "") })
		return nil, errors.Join(err, response.Body.Close(), errors.New("the reply is lost"))
	})
	if m.tryOnce() == nil {
		m.Fatal("it was not stopped")
	}
}

func TestBatchThatIsTooLargeGoesInParts(t *testing.T) {
	wide := func(text string) string {
		var b []byte
		for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
			b = append(b, byte(unit), byte(unit>>8))
		}
		return string(b)
	}
	for name, c := range map[string]struct {
		settings, header, layout string
		encode                   func(string) string
	}{
		"json":      {"format: json", "", noisyJSON, strings.Clone},
		"csv":       {"format: csv", "n,noise\n", "%d,\"é\n%s\"\n", wide},
		"shift_jis": {"format: csv, encoding: shift_jis", "n,noise\n", "%d,\"\x95\x5c\x95\n%s\"\n", strings.Clone},
		"multiline": {
			`format: regex, multiline: '^n', pattern: '^n(?P<n>\d+)\n (?P<noise>\w+)$'`, "", "n%d\n %s\n",
			strings.Clone,
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newSite(t).machine("- {tail: '*.log*', table: app, hold: 0s, " + c.settings + "}")
			for i, file := range []string{"a.log.1", "a.log", "b.log"} {
				m.write(file, c.encode(c.header+noisy(c.layout, 500*i+1, 500*i+500)))
			}
			began := time.Now()
			for _, loseState := range []bool{false, true, false, false, true, true} {
				if m.stopAfterOnePart(); loseState {
					m.must(os.RemoveAll(m.at("state")))
				}
				m.want("SELECT count(*) = count(DISTINCT n), count(*) < 1500 FROM app", "true,true")
				m.wantBefore(began)
			}
			// From here on, each part's first reply is lost.
			tries := 0
			m.behindProxy(func(r *http.Request) (*http.Response, error) {
				response, err := m.forward(r)
				if tries++; tries%2 == 0 {
					return response, err
				}
				return nil, errors.Join(err, response.Body.Close(), errors.New("the reply is lost"))
			})
			m.start()
			m.caughtUp()
			m.wantNumbers(1500)
			m.want(rejects, "0")
		})
	}
}

func TestOnlyARecordThatIsTooLargeIsSetAside(t *testing.T) {
	m := newSite(t).machine(tailApp)
	before, long := noisy(noisyJSON, 1, 300), fmt.Sprintf(noisyJSON, 0, noise(0, 4*proxyLimit))
	m.write("app.log", before+long+noisy(noisyJSON, 301, 600))
	m.behindProxy(m.forward)
	m.fails("set aside")
	m.wantNumbers(600)
	kept, err := os.ReadFile(m.rows("SELECT file FROM hitherto.rejects WHERE error LIKE $1",
		fmt.Sprintf("%%at byte %d, as too large%%", len(before))))
	if m.must(err); strings.SplitN(string(kept), "\n", 3)[2] != long {
		t.Errorf("it kept %.500s", kept)
	}
	m.once()
	m.want(rejects, "1")
}

func TestUploadIsCompressedBeforeItIsParted(t *testing.T) {
	m := newSite(t).machine("- {tail: app.log, format: plain}")
	m.write("app.log", strings.Repeat("the same again\n", 5000))
	m.behindProxy(m.forward)
	m.once()
	m.want("SELECT count(*), count(DISTINCT _seq) FROM plain_log", "5000,1")
}

func TestCommandsOutputGoesInParts(t *testing.T) {
	m := newSite(t).machine("- {exec: cat output, format: json, table: app, key: n}")
	m.write("output", noisy(noisyJSON, 1, 700))
	m.behindProxy(m.forward)
	m.once()
	m.wantNumbers(700)
	m.write("output", noisy(noisyJSON, 1, 600))
	m.once()
	m.wantNumbers(600)

	// Without a key, a part that was sent twice would show.
	m.want("DROP TABLE app", "")
	m.inputs = "- {exec: cat output, format: json, table: app}"
	m.stopAfterOnePart()
	m.inputs = "- {exec: 'true', format: plain}"
	m.behindProxy(m.forward)
	m.once()
	m.wantNumbers(600)
}
