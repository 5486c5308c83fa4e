package metrictest

import (
	"fmt"

	"github.com/hitherto-db/hitherto/internal/ingest/metric"
)

// Sink is a metric.Sink that writes a line for each thing that it is given.
type Sink struct {
	Lines    []string
	rejected int64
}

func (k *Sink) note(format string, args ...any) error {
	k.Lines = append(k.Lines, fmt.Sprintf(format, args...))
	return nil
}

// Add implements metric.Sink.
func (k *Sink) Add(s *metric.Series, sample metric.Sample) error {
	if err := s.Check(); err != nil {
		return k.Reject(s, err)
	}
	var value any = sample.Value
	if metric.IsStale(sample.Value) {
		value = "stale"
	}
	return k.note("%s: %s%s %v at %d", s.Source, s.Name, s.AppendLabels(nil), value, sample.Time)
}

// Reject implements metric.Sink.
func (k *Sink) Reject(s *metric.Series, cause error) error {
	k.rejected++
	return k.note("reject %s: %v", s.Name, cause)
}

// Rejected implements metric.Sink.
func (k *Sink) Rejected() int64 { return k.rejected }

// Describe implements metric.Sink.
func (k *Sink) Describe(m metric.Metadata) error { return k.note("%s", m) }

// Omit implements metric.Sink.
func (k *Sink) Omit(what string) { _ = k.note("omit %s", what) }
