// Package metric is what the decoders of metrics give, whatever their protocol: series with labels, and their samples.
package metric

import (
	"bytes"
	"math"
	"slices"
)

// Sink takes what a request has. It keeps none of the bytes, and an error from it ends the decoding.
type Sink interface {
	// Add takes a sample of a series that is sealed.
	Add(*Series, Sample) error
	// Reject takes the place of Add for an item that cannot be stored.
	Reject(s *Series, cause error) error
	// Rejected counts those, and the samples that Add has found to be bad.
	Rejected() int64
	Describe(Metadata) error
	// Omit tells of a kind of data that has no place in the tables.
	Omit(what string)
}

// Sample is a series' value at a time, in microseconds.
type Sample struct {
	Time  int64
	Value float64
}

// Stale is the NaN by which Prometheus says that a series has ended.
var Stale = math.Float64frombits(staleBits)

const staleBits = 0x7ff0000000000002

// IsStale reports whether a value is that.
func IsStale(value float64) bool { return math.Float64bits(value) == staleBits }

// Metadata is what a sender says of a name.
type Metadata struct{ Name, Type, Unit, Help []byte }

// Target is the name of the series by which Prometheus says whether it could scrape an instance.
const Target = "up"

// hearsay has the other series that it makes itself, and goes on sending for an instance that is dead.
var hearsay = []string{
	"scrape_duration_seconds", "scrape_samples_scraped", "scrape_samples_post_metric_relabeling",
	"scrape_series_added", "scrape_timeout_seconds", "scrape_sample_limit", "scrape_body_size_bytes",
	"scrape_samples_limit", "scrape_response_size_bytes", "scrape_series_limit", "scrape_series_current",
	"scrape_series_limit_samples_dropped", "scrape_labels_limit", "ALERTS", "ALERTS_FOR_STATE",
}

// IsHearsay reports whether a sample is only about its instance, and no sign that it is alive.
// The samples of one scrape come in several requests, so each is judged alone.
func (s *Series) IsHearsay(value float64) bool {
	isRule := bytes.IndexByte(s.Name, ':') >= 0 // a recording rule goes on for as long as it looks back
	isOwn := (s.Name[0] == 's' || s.Name[0] == 'A') && slices.Contains(hearsay, string(s.Name))
	return !s.Unowned && (isRule || isOwn || value == 0 && string(s.Name) == Target)
}
