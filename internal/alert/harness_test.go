package alert_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/alert"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

func TestMain(m *testing.M) { dbtest.Main(m) }

const (
	inWindow = " time >= $from AND time < $to "
	busy     = "SELECT host, count(*) AS n FROM logs WHERE" + inWindow + "GROUP BY host HAVING n > 2"
	idle     = "SELECT host, sum(x) AS x FROM logs WHERE" + inWindow + "GROUP BY host HAVING sum(x) < 5"
)

// notice is an alert as a receiver gets it.
type notice struct {
	Status              string
	Labels, Annotations map[string]string
	StartsAt, EndsAt    time.Time
}

func (n notice) String() string {
	words := []string{n.Labels["alertname"]}
	for _, name := range slices.Sorted(maps.Keys(n.Labels)) {
		if name != "alertname" {
			words = append(words, n.Labels[name])
		}
	}
	return map[string]string{"firing": "+", "resolved": "-"}[n.Status] + strings.Join(words, "/")
}

// inbox is a webhook, and an Alertmanager.
type inbox struct {
	mu      sync.Mutex
	notices []notice
	refuses bool
}

func (in *inbox) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	in.mu.Lock()
	defer in.mu.Unlock()
	var sent struct{ Alerts []notice }
	var target any = &sent
	if r.URL.Path == "/api/v2/alerts" {
		target = &sent.Alerts
	}
	if in.refuses || json.NewDecoder(r.Body).Decode(target) != nil {
		http.Error(w, "not now", http.StatusServiceUnavailable)
		return
	}
	in.notices = append(in.notices, sent.Alerts...)
}

func (in *inbox) take() (notices []notice) {
	in.mu.Lock()
	defer in.mu.Unlock()
	notices, in.notices = in.notices, nil
	return notices
}

func (in *inbox) refuse(refuses bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.refuses = refuses
}

// harness has a table of logs, and a clock that starts on a full minute.
type harness struct {
	*dbtest.Harness
	inbox
	receiver alert.Receiver
	monitor  *alert.Monitor
	// Each ten seconds, the hosts that are up vouch for all until so long ago.
	up map[string]time.Duration
	// interval, unless it is 0, has them do so on open streams.
	interval time.Duration
}

func open(t *testing.T, hosts ...string) *harness { return openWith(t, alert.Webhook, hosts...) }

func openWith(t *testing.T, receiver func(string) (alert.Receiver, error), hosts ...string) *harness {
	t.Parallel()
	h := &harness{up: map[string]time.Duration{}, Harness: dbtest.Open(t, db.Options{},
		"CREATE TABLE logs (time TIMESTAMPTZ, host TEXT, x BIGINT, msg TEXT) WITH (source = 'host', time = 'time')")}
	server := httptest.NewServer(&h.inbox)
	t.Cleanup(server.Close)
	var err error
	h.receiver, err = receiver(server.URL)
	h.Must(err)
	for _, host := range hosts {
		h.up[host] = 0
	}
	h.beat()
	h.start()
	return h
}

func (h *harness) start() {
	var err error
	h.monitor, err = h.Alerting().NewMonitor([]alert.Receiver{h.receiver})
	h.Must(err)
}

func (h *harness) restart(downtime time.Duration) {
	h.SetClock(h.Now().Add(downtime))
	h.Reopen()
	h.start()
}

// add adds a rule whose windows are a minute long, and have a deadline of three.
func (h *harness) add(name, sql string) {
	h.T.Helper()
	_, err := h.AddAlert(h.T.Context(), client.AlertRule{
		Name: name, SQL: sql, Window: time.Minute, Deadline: 3 * time.Minute,
	})
	h.Must(err)
}

func (h *harness) beat() {
	for host, lag := range h.up {
		h.Send(db.UploadOptions{Source: host, Through: new(recency.At(h.Now().Add(-lag))), Interval: h.interval})
	}
}

// log sends a row from some time ago for each value, and vouches for nothing.
func (h *harness) log(host string, ago time.Duration, values ...int) {
	rows := "time,x,msg\n"
	for _, x := range values {
		rows += fmt.Sprintf("%s,%d,m%[2]d\n", h.Now().Add(-ago).UTC().Format(time.RFC3339), x)
	}
	h.Send(db.UploadOptions{Source: host, Through: new(recency.Never)}, "logs", rows)
}

func (h *harness) pass(d time.Duration) {
	h.T.Helper()
	for end := h.Now().Add(d); h.Now().Before(end); {
		h.SetClock(h.Now().Add(10 * time.Second))
		h.beat()
		if err := h.monitor.Step(h.T.Context()); !h.refuses {
			h.Must(err)
		}
	}
}

// after lets time pass, and checks what the receiver has got meanwhile, in any order.
func (h *harness) after(d time.Duration, want string) []notice {
	h.T.Helper()
	h.pass(d)
	notices := h.take()
	var got []string
	for _, n := range notices {
		got = append(got, n.String())
	}
	if slices.Sort(got); strings.Join(got, " ") != want {
		h.T.Fatalf("at %s got %q, want %q\n%#v", h.Now().UTC().Format(time.TimeOnly), got, want, notices)
	}
	return notices
}

func (h *harness) wantAnnotation(n notice, name, want string) {
	h.T.Helper()
	if !strings.Contains(n.Annotations[name], want) {
		h.T.Errorf("%s has %v, want %s with %q", n, n.Annotations, name, want)
	}
}
