package sender

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/agent/convert"
	"github.com/hitherto-db/hitherto/internal/ingest"
)

const (
	// centralInterval is how often a machine is expected to log something on a log server.
	centralInterval = time.Hour
	// maxProblemBytes leaves room within the server's limit.
	maxProblemBytes = 900
)

// status returns the inputs' problems, what else holds tables back, and the time within which all are to report.
func (s *sender) status() (problems, awaited []string, interval time.Duration) {
	interval = s.env.Interval
	for _, in := range s.stream.Inputs {
		// A source is behind after three intervals, which its lateness must not use up.
		interval = max(interval, max(s.env.Interval, in.Every)+in.Lateness/3)
	}
	now := s.spool.Now()
	for _, reader := range slices.Sorted(maps.Keys(now.Progress)) {
		p := now.Progress[reader]
		if interval, awaited = max(interval, p.Period), append(awaited, p.Awaited...); p.Problem != nil {
			problems = append(problems, p.Problem.Error())
		}
	}
	if now.Full {
		problems = append(problems, "the spool is full, so reading waits for the server")
	}
	const waits = "table %s waits for another run of the agent; if its input is gone for good, give --removed %[1]s"
	if s.stream.Parent == nil { // a central stream's parent waits for the same tables
		for _, table := range slices.Sorted(maps.Keys(s.marks.others)) {
			awaited = append(awaited, fmt.Sprintf(waits, table))
		}
	}
	return problems, awaited, interval
}

// describe returns the problem and the interval for an upload. A central stream leaves its problem to its parent.
func (s *sender) describe() (problem string, interval time.Duration) {
	problems, awaited, interval := s.status()
	problems = append(append(problems, awaited...), s.stream.clash.problem(s.env.Interval))
	if !s.postponed.IsZero() {
		problems = append(problems, busyProblem)
	}
	if s.stream.Parent != nil {
		own := oneLine(problems...)
		if s.outage.since.IsZero() && s.stream.problem.Swap(own) != own {
			s.stream.wakeOthers()
		}
		return "", max(interval, centralInterval)
	}
	for _, c := range s.stream.Centrals {
		problem, _ := c.problem.Load().(string)
		problems = append(problems, problem)
	}
	return oneLine(problems...), interval
}

// oneLine joins the problems that are not empty into one that the server takes.
func oneLine(problems ...string) string {
	problems = slices.DeleteFunc(problems, func(p string) bool { return p == "" })
	text := strings.Join(strings.Fields(strings.Join(problems, "; ")), " ")
	if len(text) > maxProblemBytes {
		text = text[:maxProblemBytes] + "…"
	}
	return strings.ToValidUTF8(text, "?")
}

// totals counts what the server has taken.
type totals struct {
	ingest.Counts
	warned, warnedOfBytes time.Time
	setAside              bool
}

func (t *totals) add(c ingest.Counts, log *slog.Logger) {
	t.Add(c)
	if c.Rejected > 0 && time.Since(t.warned) > time.Minute {
		t.warned = time.Now()
		log.Warn("some records were rejected; see hitherto.rejects", "so_far", t.Rejected)
	}
	if c.Mended > 0 && time.Since(t.warnedOfBytes) > time.Minute {
		t.warnedOfBytes = time.Now()
		log.Warn(convert.MendedWarning, "lines_so_far", t.Mended)
	}
}

// finish ends a run with Once.
func (s *sender) finish() error {
	var errs []error
	problems, awaited, _ := s.status()
	if len(problems) > 0 {
		errs = append(errs, errors.New("not everything could be read: "+oneLine(problems...)))
	}
	t, log := s.stream.totals, s.env.Log
	if t.setAside {
		errs = append(errs, fmt.Errorf("records were set aside in %s; hitherto.rejects says why", s.stream.asideDir()))
	}
	if len(awaited) > 0 {
		log.Warn("recency is held back: " + oneLine(awaited...))
	}
	counts := []any{"read", t.Read, "stored", t.Stored, "rejected", t.Rejected}
	if errs == nil && len(s.stream.Inputs) > 0 {
		log.Info("done", counts...)
	} else if t.Read > 0 {
		log.Warn("done only in part", counts...)
	}
	return errors.Join(errs...)
}
