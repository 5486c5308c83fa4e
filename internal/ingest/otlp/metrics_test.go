package otlp_test

import (
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest/otlp"
	"github.com/hitherto-db/hitherto/internal/testutil/metrictest"
)

func metricsRequest(metric string) []byte {
	return []byte(`{"resourceMetrics": [{"scopeMetrics": [{"metrics": [{"name": "m", ` + metric + `}]}]}]}`)
}

func decodeMetrics(e otlp.Encoding, body []byte) (string, error) {
	request, err := otlp.Metrics.AsProtobuf(e, body)
	if err != nil {
		return "", refusal.Errorf(refusal.BadRequest, "%w", err)
	}
	sink := new(metrictest.Sink)
	err = otlp.DecodeMetrics(request, "", []byte("self"), sink)
	return strings.Join(sink.Lines, "\n"), err
}

var metricCases = map[string]struct {
	request []byte
	want    string
}{
	"labels": {
		[]byte(`{"resourceMetrics": [{"resource": {"attributes": [
				{"key": "service.name", "value": {"stringValue": "api"}}, {"key": "pid", "value": {"intValue": "7"}}]},
			"scopeMetrics": [{"scope": {"name": "lib", "version": "1"}, "metrics": [{
				"name": "heap.size", "unit": "By", "description": "In use.", "gauge": {"dataPoints": [{
					"timeUnixNano": "2000", "asInt": "-3", "exemplars": [{"asInt": "1"}], "attributes": [
						{"key": "pid", "value": {"boolValue": true}}, {"key": "pool", "value": {"stringValue": ""}}]
			}]}}]}]}]}`),
		`omit exemplars
api: heap.size{"otel_scope_name":"lib","otel_scope_version":"1","pid":"true","pool":"","resource.pid":"7",` +
			`"service.name":"api"} -3 at 2
{heap.size gauge By In use.}`,
	},
	"a total": {
		metricsRequest(`"sum": {"aggregationTemporality": 2, "isMonotonic": true, "dataPoints": [
			{"timeUnixNano": 1000, "asDouble": 0}, {"timeUnixNano": 2000, "flags": 1}, {"asDouble": 1},
			{"timeUnixNano": 3000}]}`),
		`self: m{} 0 at 1
self: m{} stale at 2
reject m: the point has no time
reject m: the point has no value
{m counter  }`,
	},
	"changes within a microsecond": {
		metricsRequest(`"sum": {"aggregationTemporality": 1, "dataPoints": [
			{"timeUnixNano": 1001, "asDouble": 1.5}, {"timeUnixNano": 1002, "asDouble": "NaN"}]}`),
		"self: m_delta{} 1.5 at 1\nself: m_delta{} NaN at 2\n{m_delta delta  }",
	},
	"neither": {
		metricsRequest(`"sum": {"dataPoints": [{"timeUnixNano": 1000, "asInt": 1}]}`),
		"reject m: the metric does not say whether it is cumulative or a delta\n{m counter  }",
	},
	"a histogram": {
		metricsRequest(`"histogram": {"aggregationTemporality": 2, "dataPoints": [
			{"timeUnixNano": 1000, "count": 6, "sum": 20, "max": 11,
				"bucketCounts": [1, 0, 5], "explicitBounds": [0, 2.5]},
			{"timeUnixNano": 2000, "count": 6, "bucketCounts": [6], "explicitBounds": [1]},
			{"timeUnixNano": 3000, "count": 6, "bucketCounts": [1, 2, 3], "explicitBounds": [2, 1]}]}`),
		`self: m_count{} 6 at 1
self: m_sum{} 20 at 1
self: m_max{} 11 at 1
self: m_bucket{"le":"0"} 1 at 1
self: m_bucket{"le":"2.5"} 1 at 1
self: m_bucket{"le":"+Inf"} 6 at 1
reject m: the histogram's buckets are malformed
reject m: the histogram's buckets are malformed
{m histogram  }`,
	},
	"an exponential histogram": {
		metricsRequest(`"exponentialHistogram": {"aggregationTemporality": 1, "dataPoints": [{
			"timeUnixNano": 1000, "count": 7, "scale": -1, "zeroCount": 1,
			"positive": {"offset": -1, "bucketCounts": [2, 0, 3]}, "negative": {"bucketCounts": [1]}}]}`),
		`self: m_delta_count{} 7 at 1
self: m_delta_bucket{"le":"-4...-1"} 1 at 1
self: m_delta_bucket{"le":"0...0"} 1 at 1
self: m_delta_bucket{"le":"0.25...1"} 2 at 1
self: m_delta_bucket{"le":"4...16"} 3 at 1
{m_delta delta  }`,
	},
	"a summary": {
		metricsRequest(`"summary": {"dataPoints": [
			{"timeUnixNano": 1000, "count": 2, "sum": 3,
				"quantileValues": [{"value": 1}, {"quantile": 0.99, "value": 2}]}]}`),
		`self: m_count{} 2 at 1
self: m_sum{} 3 at 1
self: m{"quantile":"0"} 1 at 1
self: m{"quantile":"0.99"} 2 at 1
{m summary  }`,
	},
}

func TestMetrics(t *testing.T) {
	for name, c := range metricCases {
		got, err := decodeMetrics(otlp.JSON, c.request)
		if err != nil || got != c.want {
			t.Errorf("%s: %v\n%s\nwant\n%s", name, err, got, c.want)
		}
	}
}

func FuzzMetrics(f *testing.F) {
	for _, c := range metricCases {
		request, _ := otlp.Metrics.AsProtobuf(otlp.JSON, c.request) // TestMetrics sees to its error
		f.Add(c.request)
		f.Add(request)
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, e := range []otlp.Encoding{otlp.JSON, otlp.Protobuf} {
			_, err := decodeMetrics(e, body)
			if err != nil && refusal.CodeOf(err) != refusal.BadRequest {
				t.Errorf("not a refusal: %v", err)
			}
		}
	})
}
