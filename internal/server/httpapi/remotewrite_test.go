package httpapi_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/ingest/metric"
	"github.com/hitherto-db/hitherto/internal/testutil/metrictest"
)

const remoteWrite = "POST /api/v1/write"

// sampleAt takes the second after 20:40:50, which is lately enough to be no backlog.
func sampleAt(second int, series string, value float64) metrictest.Sample {
	at := time.Date(2006, 3, 15, 20, 40, 50+second, 0, time.UTC)
	return metrictest.Sample{Series: series, Millis: at.UnixMilli(), Value: value}
}

func written(samples ...metrictest.Sample) string {
	return string(snappy.Encode(nil, metrictest.V1(samples...)))
}

func TestRemoteWrite(t *testing.T) {
	t.Parallel()
	s := start(t)
	samples := []metrictest.Sample{
		sampleAt(1, "load instance=a job=node", 0.25), sampleAt(1, "load instance=b", math.Inf(1)),
		sampleAt(2, "job:load job=node", math.NaN()), sampleAt(2, "load instance=b", metric.Stale),
	}
	// Neither a retry nor the other version changes anything.
	s.want("204", remoteWrite, written(samples...), "Content-Encoding", "snappy")
	s.want("204", remoteWrite, written(samples...))
	s.want("204", remoteWrite, string(snappy.Encode(nil, metrictest.V2(samples...))),
		"Content-Type", "application/x-protobuf;proto=io.prometheus.write.v2.Request")
	s.wantRows("FROM metrics ORDER BY instance",
		`[["2006-03-15T20:40:51Z","a","load",{"instance":"a","job":"node"},0.25],`+
			`["2006-03-15T20:40:51Z","b","load",{"instance":"b"},"Infinity"],`+
			`["2006-03-15T20:40:52Z","prometheus","job:load",{"job":"node"},"NaN"]]`)
	s.wantRows("SELECT count(*) FROM series", "[[3]]")
	s.wantRows("SELECT DISTINCT table_name, basis FROM hitherto.source_tables", `[["samples","assumed"]]`)

	s.want("204", remoteWrite+"?source_field=host&source=p2", written(
		sampleAt(3, "temp host=c instance=a", 1), sampleAt(3, "temp instance=a", 2)))
	s.wantRows("SELECT instance, labels->>'instance' FROM metrics WHERE name = 'temp' ORDER BY 1",
		`[["c","a"],["p2","a"]]`)

	metadata := metrictest.Bytes(3, metrictest.Varint(1, 2), metrictest.Bytes(2, "load"), metrictest.Bytes(4, "Now."))
	// What is deleted comes again with the next request.
	for range 3 {
		s.want("204", remoteWrite, string(snappy.Encode(nil, metadata)))
		s.wantRows("DELETE FROM metric_metadata RETURNING *", `[["load","gauge","","Now."]]`)
	}
}

func TestRemoteWriteRefusesOnlyWhatIsBad(t *testing.T) {
	t.Parallel()
	s := startWithin(t, db.Limits{Series: 3})
	good := written(sampleAt(1, "load instance=a", 1))
	s.want("400 the body is not whole and sound snappy", remoteWrite, good[:len(good)-1])
	s.want("400 the protobuf is malformed", remoteWrite, string(snappy.Encode(nil, []byte("\x0a\x7fup"))))
	s.want("413 a request holds at most 64 MiB", remoteWrite, "\xff\xff\xff\x7f")
	s.want("415 the message", remoteWrite, good, "Content-Type", "application/x-protobuf;proto=v3")
	s.wantSQL("there is no table", "FROM samples")

	s.want("400 partial write: 4 of 7 rows are in hitherto.rejects", remoteWrite, written(
		sampleAt(1, "load instance=a", 1), sampleAt(1, "load instance=a x=1 x=2", 2),
		sampleAt(1, "load instance="+strings.Repeat("a", 256), 3), metrictest.Sample{Series: "old", Millis: -1e18},
		sampleAt(1, "load instance=b", 4), sampleAt(1, "load instance=c", 5), sampleAt(1, "many instance=c", 6)))
	s.wantRows("SELECT list(value ORDER BY value), (SELECT count(*) FROM series) FROM metrics", "[[[1,4,5],3]]")
	s.wantRows("SELECT source, record, error FROM hitherto.rejects WHERE line = 7",
		`[["c","many{\"instance\":\"c\"} 6 2006-03-15T20:40:51Z",`+
			`"the server has room for 3 series that are in use, and \"many\" would be one more"]]`)
}

func TestRemoteWriteKeepsToItsToken(t *testing.T) {
	t.Parallel()
	admin := startGuarded(t)
	reader := admin.as(client.Token{Name: "r", Role: "read"})
	for _, route := range []string{remoteWrite, "POST /v1/metrics"} {
		reader.want("403", route, "")
		admin.want("401", route, "", "Authorization", "Bearer hitherto_wrong")
	}
	bound := admin.as(client.Token{Name: "a", Role: "write", Source: "a"})
	admin.want("204", remoteWrite, written(sampleAt(1, "load instance=b", 1)))
	admin.want("204", remoteWrite, written(sampleAt(1, "load instance=b", 1))) // the series is known by now
	bound.want("400 partial write: 1 of 3 rows", remoteWrite, written(
		sampleAt(2, "load instance=a", 2), sampleAt(2, "load instance=b", 3), sampleAt(2, "rule", 4),
		sampleAt(2, "up instance=b", metric.Stale)))
	admin.wantRows("SELECT instance, value FROM metrics ORDER BY 2", `[["b",1],["a",2],["a",4]]`)
	admin.wantRows("SELECT source, second(recency) FROM hitherto.sources ORDER BY 1", `[["a",52],["b",51]]`)
}

func TestUsersTablesStandInTheWayOfMetrics(t *testing.T) {
	t.Parallel()
	s, body := start(t), written(sampleAt(1, "load instance=a", 1))
	for _, name := range []string{"samples", "series"} {
		s.wantSQL("200", fmt.Sprintf("CREATE TABLE %s AS SELECT 7 AS mine", name))
		s.want("503 metrics are kept in a table "+name, remoteWrite, body)
		s.wantRows("FROM "+name, "[[7]]")
		s.wantSQL("200", "DROP TABLE "+name)
	}
	s.wantSQL("200", "CREATE TABLE metrics AS SELECT 7 AS mine")
	s.want("204", remoteWrite, body)
	s.wantRows("FROM metrics", "[[7]]")
	s.wantSQL("200", "DROP TABLE metrics")
	s.wantRows("SELECT value FROM metrics", "[[1]]")
}

func TestOTLPMetrics(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.want(`200 {"partialSuccess":{"rejectedDataPoints":"1"`, "POST /v1/metrics", `{"resourceMetrics": [{
		"resource": {"attributes": [{"key": "host.name", "value": {"stringValue": "m1"}}]},
		"scopeMetrics": [{"metrics": [{"name": "queue.size", "unit": "1", "gauge": {"dataPoints": [
			{"timeUnixNano": "1142455200000001999", "asInt": "5"}, {"asInt": "6"}]}}]}]}]}`,
		"Content-Type", "application/json")
	s.wantRows("FROM metrics WHERE labels->>'host.name' = 'm1'",
		`[["2006-03-15T20:40:00.000001Z","m1","queue.size",{"host.name":"m1"},5]]`)
	s.wantRows("FROM metric_metadata", `[["queue.size","gauge","1",""]]`)
}
