package demo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/internal/agent"
	"github.com/hitherto-db/hitherto/internal/agent/config"
)

const logName = "jobs.log"

// machine is a directory with a log, which the demo writes and an agent follows.
type machine struct {
	name, dir     string
	format, table string
	interval      time.Duration
	link          link
	// watts is its last power reading.
	watts int
}

func (m *machine) log(text string) error {
	if err := os.MkdirAll(m.dir, 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(m.dir, logName), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}

// runAgent returns when ctx ends, or the agent fails.
func (m *machine) runAgent(ctx context.Context, server string, log *slog.Logger) error {
	c, err := config.New(m.dir)
	if err != nil {
		return err
	}
	err = errors.Join(
		c.Set("server", server), c.Set("source", m.name), c.Set("state", "state"),
		c.Set("interval", m.interval.String()),
		c.AddInput(map[string][]string{"tail": {logName}, "format": {m.format}, "table": {m.table}}))
	if err == nil {
		err = agent.Run(ctx, c, agent.Options{Log: log.With("agent", m.name), Transport: &m.link})
	}
	if err != nil {
		return fmt.Errorf("the agent of %s: %w", m.name, err)
	}
	return nil
}

// link is a machine's network. While it is cut, requests hang.
type link struct {
	http.Transport
	// mended is nil unless the link is cut, and is closed when that ends.
	mended atomic.Pointer[chan struct{}]
}

func (l *link) cut() { l.mended.CompareAndSwap(nil, new(make(chan struct{}))) }

func (l *link) mend() {
	if mended := l.mended.Swap(nil); mended != nil {
		close(*mended)
	}
}

// RoundTrip implements http.RoundTripper.
func (l *link) RoundTrip(r *http.Request) (*http.Response, error) {
	if mended := l.mended.Load(); mended != nil {
		select {
		case <-*mended:
		case <-r.Context().Done(): // the transport then fails at once
		}
	}
	return l.Transport.RoundTrip(r)
}
