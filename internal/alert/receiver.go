package alert

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

const (
	// An alert that was over before it was known must still outlast the 30 s for which Alertmanager gathers a group.
	maxHold  = time.Minute
	maxBatch = 100
)

// Receiver is where alerts are sent.
type Receiver struct {
	url *url.URL
	// repeat is how often one that is firing is sent again.
	repeat time.Duration
	// expires is set if the receiver takes it to be resolved, should that stop.
	expires bool
}

// Alertmanager returns the receiver for one at a URL.
func Alertmanager(address string) (Receiver, error) {
	r, err := Webhook(address)
	if err != nil {
		return r, err
	}
	return Receiver{url: r.url.JoinPath("api/v2/alerts"), repeat: time.Minute, expires: true}, nil
}

// Webhook returns a receiver that is sent what Alertmanager would send to it.
func Webhook(address string) (Receiver, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return Receiver{}, errors.New("it must start with http:// or https://")
	}
	return Receiver{url: u, repeat: 4 * time.Hour}, nil
}

// telling is what a receiver knows of an alert: a state or "", since when, and when it was last sent.
type telling struct {
	state       string
	since, last time.Time
}

// notice is an alert as it is sent.
type notice struct {
	Status      string            `json:"status,omitempty"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	StartsAt    time.Time         `json:"startsAt"`
	EndsAt      time.Time         `json:"endsAt"`
	Fingerprint string            `json:"fingerprint,omitempty"`

	key, state string
	record     *record
}

// due returns the state that a receiver is to be told, or "". It always hears that an alert fires first.
func (to Receiver) due(r *record, t telling, now time.Time) string {
	switch {
	case r.fresh || t.state == client.Resolved:
	case t.state == "", r.State() == client.Firing && now.Sub(t.last).Abs() >= to.repeat:
		return client.Firing
	case r.State() == client.Resolved && (!to.expires || now.Sub(t.since).Abs() >= r.Hold):
		return client.Resolved
	}
	return ""
}

// tell sends a receiver all that is due, and counts that.
func (m *Monitor) tell(ctx context.Context, receiver int) (sent int, _ error) {
	to, now := m.receivers[receiver], m.Store.Now().UTC()
	var notices []notice
	for key, r := range m.book.all {
		for i := len(r.told); i < len(m.receivers); i++ {
			// An Alertmanager may have been waiting for the next repeat since before this process began.
			if r.told = append(r.told, telling{state: r.Told}); !m.receivers[i].expires {
				r.told[i].last = now
			}
		}
		if state := to.due(r, r.told[receiver], now); state != "" {
			notices = append(notices, to.notice(key, r, state, now))
		}
	}
	for batch := range slices.Chunk(notices, maxBatch) {
		if err := to.post(ctx, batch); err != nil {
			m.Refused.Add(1)
			return sent, fmt.Errorf("%s: %w", to.url.Host, err)
		}
		m.book.acknowledge(batch, receiver, now)
		sent += len(batch)
	}
	return sent, nil
}

func (b *book) acknowledge(notices []notice, receiver int, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, n := range notices {
		r, t := n.record, &n.record.told[receiver]
		if t.last = now; t.state != n.state {
			t.state, t.since = n.state, now
		}
		lags := func(other telling) bool { return other.state != n.state && other.state != client.Resolved }
		if r.Told != n.state && !slices.ContainsFunc(r.told, lags) && b.byRule[r.Rule][n.key] == r {
			r.Told, b.changed[n.key] = n.state, r
		}
	}
}

func (to Receiver) notice(key string, r *record, state string, now time.Time) notice {
	n := notice{Labels: r.Labels, Annotations: r.Annotations, StartsAt: r.StartsAt, key: key, state: state, record: r}
	switch {
	case state == client.Resolved:
		n.EndsAt = r.EndsAt
	case to.expires:
		n.EndsAt = now.Add(4 * to.repeat) // so it survives three repeats that are lost
	}
	if !to.expires {
		n.Status, n.Fingerprint = state, key[:16]
	}
	return n
}

func (to Receiver) body(notices []notice) any {
	if to.expires {
		return notices
	}
	status := client.Resolved
	if slices.ContainsFunc(notices, func(n notice) bool { return n.state == client.Firing }) {
		status = client.Firing
	}
	return map[string]any{
		"version": "4", "receiver": "hitherto", "status": status, "alerts": notices, "groupKey": "{}:{}",
		"groupLabels":       map[string]string{},
		"commonLabels":      common(notices, func(n notice) map[string]string { return n.Labels }),
		"commonAnnotations": common(notices, func(n notice) map[string]string { return n.Annotations }),
	}
}

func common(notices []notice, pairs func(notice) map[string]string) map[string]string {
	shared := map[string]string{}
	for name, value := range pairs(notices[0]) {
		if !slices.ContainsFunc(notices, func(n notice) bool { return pairs(n)[name] != value }) {
			shared[name] = value
		}
	}
	return shared
}

// A redirect would turn the POST into a GET, whose success would pass for a delivery.
var poster = &http.Client{
	Timeout: patience, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func (to Receiver) post(ctx context.Context, notices []notice) error {
	body, err := json.Marshal(to.body(notices))
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to.url.String(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	reply, err := poster.Do(request)
	if err != nil {
		return errors.Unwrap(err) // without the URL, which may have a secret
	}
	defer reply.Body.Close() //nolint:errcheck // it is only read
	if said, _ := io.ReadAll(io.LimitReader(reply.Body, maxText)); reply.StatusCode/100 != 2 {
		return fmt.Errorf("%s: %s", reply.Status, bytes.TrimSpace(said))
	}
	return nil
}
