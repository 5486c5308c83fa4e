package httpapi_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/storage/pace"
)

func TestJSONMakesItsTable(t *testing.T) {
	t.Parallel()
	s := start(t)
	const rows = "POST /v1/tables/app/rows?create=true&source_column=host&time_column=ts"
	s.want(`"rows":0`, rows, "")
	s.want(`"rows":2,"rejected":0`, rows, `[{"host":"a","ts":1142432405.5,"n":1,"msg":"x","none":null},
		{"host":"b","ts":"2006-03-15T14:20:06Z","n":1.5,"ok":true,"k8s":{"pod":"p"}}]`)
	s.want(`"rows":2,"rejected":2`, rows, `{"host":"a","ts":1142432407,"n":"many","msg":"y","Msg":"z","new":7}
not JSON
{"host":"a","ts":"soon"}
{"_seq":1,"_op":"delete","":2,"a b":3,"_extra":{"own":4}}`, "Content-Type", "application/x-ndjson")
	s.wantRows("FROM app ORDER BY ts", `[["a","2006-03-15T14:20:05.5Z",1,"x",null,null,{"none":null},null,null],`+
		`["b","2006-03-15T14:20:06Z",1.5,null,true,{"pod":"p"},null,null,null],`+
		`["a","2006-03-15T14:20:07Z",null,"y",null,null,{"n":"many","Msg":"z"},7,null],`+
		`["127.0.0.1","2006-03-15T20:41:00Z",null,null,null,null,`+
		`{"_seq":1,"_op":"delete","":2,"own":4},null,3]]`)
	s.wantRows("SELECT source, column_name FROM hitherto.rejects WHERE record LIKE '%soon%'", `[["a","ts"]]`)
	s.want(`"rows":1`, "POST /v1/tables/laps/rows?create=true", `{"host":"a","time":"12 ms"}`)
	s.wantRows("SELECT received, time FROM laps", `[["2006-03-15T20:41:00Z","12 ms"]]`)

	s.want(`"rows":1`, "POST /v1/tables/bare/rows?create=true&stream=s&batch=1", `{"date":1142432405.25,"host":"h"}`)
	s.want(`"duplicate":true`, "POST /v1/tables/bare/rows?create=true&stream=s&batch=1",
		`{"date":1142432405.25,"host":"h"}`)
	s.wantRows("SELECT host, date FROM bare", `[["h","2006-03-15T14:20:05.25Z"]]`)
	s.want(`"rows":2`, "POST /v1/tables/bare/rows?create=true", `[{"ts":1142432406,"host":"g"},{"ts":0.5,"host":"g"}]`)
	s.wantRows("SELECT date FROM bare WHERE host = 'g' ORDER BY 1",
		`[["2006-03-15T14:20:06Z"],["2006-03-15T20:41:00Z"]]`)
	s.want(`unknown URL parameter \"time_colum\"`, "POST /v1/tables/app/rows?create=true&time_colum=t", "{}")
	s.want(`400 {"error":{"code":"bad_row"`, rows+"&on_error=reject", "{}\n{")
	s.want("404", "POST /v1/tables/other/rows", "{}")

	s.want(`"rows":4`, "POST /v1/tables/hosts/rows?create=true", `[{"host":"client","host":"a"},`+
		`{"Host":"site","host":"b","HOST":"site"},{"host":{"name":"c"}},{"hostname":"d"}]`)
	s.wantRows("SELECT string_agg(host, '' ORDER BY host) FROM hosts", `[["abcd"]]`)
}

// postFrom sends a request as if it came from an address.
func (s server) postFrom(address, path, body string) {
	r := httptest.NewRequestWithContext(s.t.Context(), http.MethodPost, s.Server+path, strings.NewReader(body))
	r = r.WithContext(context.WithValue(r.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv6loopback}))
	r.RemoteAddr = address
	reply := httptest.NewRecorder()
	if s.handler.ServeHTTP(reply, r); reply.Code != http.StatusOK {
		s.t.Fatal(reply.Body)
	}
}

func TestRepeatedBodyIsStoredOnce(t *testing.T) {
	t.Parallel()
	s := start(t)
	const path, dated = "/v1/tables/app/rows?create=true", `{"host":"a","time":"2006-03-15T14:20:05.0001Z"}`
	var retries sync.WaitGroup
	for range 8 {
		retries.Go(func() { s.want(`"rows":1`, "POST "+path, dated) })
	}
	retries.Wait()
	s.want(`"duplicate":true`, "POST "+path, dated)
	s.wantRows("SELECT count(*) FROM app", "[[1]]")
	_, err := s.Exec(t.Context(), "DROP TABLE app")
	s.must(err)
	// All but the first may well be said twice.
	for _, body := range []string{
		dated, `{"host":"a"}`, `{"host":"a","time":"2006-03-15T14:20:05Z"}`,
		`{"host":"a","time":"2006-03-15T14:20:05.123Z"}`,
	} {
		s.want("200", "POST "+path, body)
		s.want("200", "POST "+path, body)
	}
	s.wantRows("SELECT count(*) FROM app", "[[7]]")

	const nightly = `{"host":"localhost","time":"2006-03-15T00:00:00Z"}` + "\n" +
		`{"host":"localhost","time":"2006-03-15T00:00:01Z"}`
	for _, machine := range []string{"127.0.0.2:1", "127.0.0.2:2", "127.0.0.3:1"} {
		s.postFrom(machine, path, nightly)
	}
	s.wantRows("SELECT count(*) FROM app WHERE host = 'localhost'", "[[4]]")

	// rsyslog gives the lines of a burst one time, so the same body is a retry only on another connection.
	rsyslog := func(connection string, messages ...string) {
		var body string
		for _, m := range messages {
			body += `{"index":{}}` + "\n" + `{"fromhost":"h","timereported":"2006-03-15T14:20:05Z",` +
				`"timegenerated":"2006-03-15T14:20:05.0001Z","m":"` + m + "\"}\n"
		}
		s.postFrom("127.0.0."+connection, "/es/system/_bulk", body)
	}
	rsyslog("1:1", "a", "a")
	rsyslog("1:2", "a", "a")
	rsyslog("1:3", "a")
	rsyslog("1:3", "a")
	rsyslog("1:1", "b", "c")
	rsyslog("1:2", "b", "c")
	rsyslog("1:2", "b")
	rsyslog("1:2", "c")
	rsyslog("1:2", "d")
	rsyslog("2:1", "d")
	s.wantRows(`SELECT string_agg(m, '' ORDER BY m) FROM "system"`, `[["aaaaaabcdd"]]`)
}

func TestElasticBulk(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.want(`"number":"8.`, "GET /es", "")
	s.want(`"number":"8.`, "GET /es/", "")
	s.want(`"status":"green"`, "GET /es/_cluster/health", "")
	s.want("200", "HEAD /es/_index_template/filebeat", "")
	s.want("200", "PUT /es/_ingest/pipeline/nginx", "{}")
	s.want(`404 {"error":{"type":"not_found"`, "POST /es/logs/_search", "{}")

	s.want(`200 {"took":0,"errors":true,"items":[`+
		`{"index":{"_index":"logs-2006.03.15","status":201,"result":"created"}},`+
		`{"create":{"_index":"logs-2006.03.16","status":400,"error":{"type":"document_parsing_exception","reason":`+
		`"the JSON object is not closed; it is in hitherto.rejects"}}},`+
		`{"delete":{"_index":"logs","_id":"1","status":400`,
		"POST /es/logs/_bulk?refresh=false", `{"index":{"_index":"logs-2006.03.15"}}
{"@timestamp":"2006-03-15T14:20:05Z","host":{"name":"a","os":"linux"},"source":{"ip":"::1"}}
{"create":{"_index":"logs-2006.03.16"}}
{"hostname":"b",
{"delete":{"_id":"1"}}
{"index":{}}
{"@timestamp":"2006-03-15T14:20:06Z","hostname":"c","message":"caf`+"\xe9"+`"}
`)
	s.wantRows("FROM logs ORDER BY 1",
		`[["a","2006-03-15T14:20:05Z",{"name":"a","os":"linux"},null,null,{"source":{"ip":"::1"}}],`+
			`["c","2006-03-15T14:20:06Z",null,"c","caf`+"\ufffd"+`",null]]`)
	s.wantRows("SELECT count(*) FROM hitherto.rejects WHERE table_name = 'logs'", "[[2]]")

	item := func(id string, n int) string {
		return fmt.Sprintf("{\"index\":{\"_index\":\"ids\"%s}}\n{\"host\":\"h\",\"n\":%d,\"_op\":\"delete\"}\n", id, n)
	}
	s.want(`"errors":false`, "POST /_bulk", item(`,"_id":"x"`, 1)+item(`,"_id":"y"`, 2))
	s.want(`"errors":false`, "PUT /es/_bulk", item(`,"_id":"y"`, 4)+item("", 8)+item("", 8))
	s.wantRows("SELECT count(*), sum(n) FROM ids", "[[4,21]]")

	s.want(`"errors":false,"items":[`, "POST /es/ids/_bulk", "{\"create\":{}}\n{\n", "User-Agent", "Fluent-Bit")
	s.wantRows("SELECT count(*) FROM hitherto.rejects WHERE table_name = 'ids'", "[[1]]")

	whole := item("", 16)
	for _, cut := range []string{whole[:10], whole[:strings.Index(whole, "\n")+1], whole[:len(whole)-3]} {
		s.want(`400 {"error":{"type":"bad_request","reason":"line`, "POST /es/_bulk", whole+cut)
	}
	s.wantRows("SELECT count(*) FROM ids", "[[4]]")
}

// nest returns the field of a protobuf that has some bytes.
func nest(number protowire.Number, parts ...string) string {
	tag := protowire.AppendTag(nil, number, protowire.BytesType)
	return string(protowire.AppendString(tag, strings.Join(parts, "")))
}

func TestLokiPush(t *testing.T) {
	t.Parallel()
	s := start(t)
	const push = "POST /loki/api/v1/push"
	s.want("400 partial write: 1 of 3 rows", push, `{"streams":[
		{"values":[["1142432405000001000","a\nb",{"trace":"t"}],["noon","c"]],"stream":{"job":"j","instance":"i"}},
		{"stream":{"n":1},"values":[["1142432406000000000","d"]]}]}`, "Content-Type", "application/json")
	stamp := string(protowire.AppendVarint([]byte{1 << 3}, 1142432407)) + "\x10\xe8\x07"
	request := nest(1, nest(1, `{host="h", "a.b"="x\"y"}`),
		nest(2, nest(1, stamp), nest(2, "e"), nest(3, nest(1, "k"), nest(2, "v"))))
	for range 2 {
		s.want("204", push, string(snappy.Encode(nil, []byte(request))), "Content-Type", "application/x-protobuf")
	}
	s.want("400 the body is no push request", push, string(snappy.Encode(nil, []byte(request[:len(request)-1]))))
	s.wantRows("FROM loki_logs ORDER BY time",
		`[["i","2006-03-15T14:20:05.000001Z","a\nb",{"instance":"i","job":"j"},{"trace":"t"}],`+
			`["127.0.0.1","2006-03-15T14:20:06Z","d",{"n":"1"},null],`+
			`["h","2006-03-15T14:20:07.000001Z","e",{"a.b":"x\"y","host":"h"},{"k":"v"}]]`)
}

func TestLogRecordsInJSON(t *testing.T) {
	t.Parallel()
	s := start(t)
	resource := func(key, name, records string) string {
		return `{"resource":{"attributes":[{"key":"` + key + `","value":{"stringValue":"` + name + `"}}]},` +
			`"scopeLogs":[{"logRecords":[` + records + `]}]}`
	}
	s.want(`200 {"partialSuccess":{"rejectedLogRecords":"1","errorMessage":"1 of 3 rows`, "POST /v1/logs",
		`{"resourceLogs":[`+resource("service.name", "shop", `{"timeUnixNano":"1142432405000000000","severityNumber":17,
		"traceId":"0A0b","future":{"x":[1]},"body":{"kvlistValue":{"values":[{"key":"n","value":{"intValue":"-1"}}]}}},
		{"observed_time_unix_nano":1142432406000000000,"attributes":[{"key":"d","value":{"double_value":0.5}}]}`)+","+
			resource("host.name", `a\u0000`, "{}")+`]}`, "Content-Type", "application/json")
	s.wantRows("SELECT source, time, severity, trace_id, body, attributes FROM otel_logs ORDER BY time",
		`[["shop","2006-03-15T14:20:05Z","ERROR","0a0b","{\"n\":-1}",null],`+
			`["shop","2006-03-15T14:20:06Z",null,null,null,{"d":0.5}]]`)
	s.want(`"1 of 2 rows`, "POST /v1/logs", `{"resourceLogs":[`+resource("host.name", "b", `{"spanId":"AQI="},{}`)+`]}`,
		"Content-Type", "application/json")
	s.want("1 of 2 rows", "POST /v1/logs", nest(1, nest(2, nest(2, "\x2a\x05a"), nest(2))),
		"Content-Type", "application/x-protobuf")
	s.wantRows("SELECT source, record FROM hitherto.rejects WHERE line = 1 ORDER BY 1",
		`[["127.0.0.1","KgVh"],["b","{\"spanId\":\"AQI=\"}"]]`)
	s.want(`400 {"code":3,"message":"the JSON is cut short"}`, "POST /v1/logs", `{"resourceLogs":[{`,
		"Content-Type", "application/json")
	s.want("the protobuf is malformed", "POST /v1/logs", "\x0a\x05ab", "Content-Type", "application/x-protobuf")
}

// doors has a request of each protocol that stores one row of the source h, and how its refusals start.
var doors = []struct{ request, contentType, body, refusal string }{
	{"POST /write", "", "m,host=h v=1 1", `{"error":"`},
	{"POST /api/v2/write", "", "m,host=h v=1 1", `{"code":"`},
	{"POST /es/i/_bulk", "application/json", "{\"index\":{}}\n{\"host\":\"h\"}\n", `{"error":{"type":"`},
	{"POST /v1/tables/j/rows?create=true", "", `{"host":"h"}`, `{"error":{"code":"`},
	{"POST /v1/logs", "application/json", `{"resourceLogs":[{"resource":{"attributes":[{"key":"host.name",` +
		`"value":{"stringValue":"h"}}]},"scopeLogs":[{"logRecords":[{}]}]}]}`, `{"code":`},
	{"POST /loki/api/v1/push", "application/json", `{"streams":[{"stream":{"host":"h"},"values":[["1","x"]]}]}`, ""},
}

func TestCollectorsBodiesAreHeldToLimits(t *testing.T) {
	t.Parallel()
	s, crowded := startWithin(t, db.Limits{UploadBytes: 1 << 20}), startWithin(t, db.Limits{HeldBytes: 1})
	other := crowded.db.NewShare(pace.Normal)
	s.must(other.Grow(1 << 20)) // which it gets, as it is alone
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest))
	s.must(err)
	packers := map[string]func([]byte) []byte{
		"snappy": func(b []byte) []byte { return snappy.Encode(nil, b) },
		"zstd":   func(b []byte) []byte { return encoder.EncodeAll(b, nil) },
		"gzip": func(b []byte) []byte {
			var packed bytes.Buffer
			w := gzip.NewWriter(&packed)
			_, err := w.Write(b)
			s.must(err)
			s.must(w.Close())
			return packed.Bytes()
		},
	}
	huge := slices.Repeat([]byte(" "), 1<<20+1)
	for encoding, pack := range packers {
		bomb := string(pack(huge))
		for _, d := range doors {
			headers := []string{"Content-Type", d.contentType, "Content-Encoding", encoding}
			packed := string(pack([]byte(d.body)))
			if got := s.do(d.request, packed, headers...); !strings.HasPrefix(got, "20") {
				t.Errorf("%s in %s: %s", d.request, encoding, got)
			}
			s.want("400 "+d.refusal, d.request, packed[:len(packed)-2], headers...)
			s.want("is not whole and sound "+encoding, d.request, d.body, headers...)
			s.want("413 "+d.refusal, d.request, bomb, headers...)
			crowded.want("503 "+d.refusal, d.request, bomb, headers...)
		}
	}
	// Each entry has all its stream's labels.
	s.want("413", "POST /loki/api/v1/push", `{"streams":[{"stream":{"a":"`+strings.Repeat("x", 1<<19)+`"},`+
		`"values":[["1",""],["2",""],["3",""]]}]}`, "Content-Type", "application/json")
	s.want("413", "POST /write", "\xff\xff\xff\xff\x07", "Content-Encoding", "snappy")
	s.wantRows("SELECT (SELECT count(*) FROM i), (SELECT count(*) FROM j), count(*) FROM otel_logs", "[[3,3,3]]")
}

func TestCollectorsNeedTokens(t *testing.T) {
	t.Parallel()
	s := start(t)
	token := func(name, grant string) string {
		reply := s.do("PUT /v1/tokens/"+name, grant)
		return reply[strings.Index(reply, "hitherto_") : len(reply)-2]
	}
	s.Token = token("root", `{"role":"admin"}`)
	own, other := token("own", `{"role":"write","source":"h"}`), token("other", `{"role":"write","source":"g"}`)
	reader, anyone := token("reader", `{"role":"read"}`), s
	anyone.Client = &client.Client{Server: s.Server}
	basic := "Basic " + base64.StdEncoding.EncodeToString([]byte("anybody:"+own))
	for _, d := range doors {
		for authorization, want := range map[string]string{
			"": "401 " + d.refusal, "Bearer " + reader: "403 " + d.refusal, "Token " + other: "",
			basic: "20", "Token " + own: "20", "Token me:" + own: "20",
		} {
			got := anyone.do(d.request, d.body, "Content-Type", d.contentType, "Authorization", authorization)
			if !strings.HasPrefix(got, want) {
				t.Errorf("%s with %q: got %s, want %s", d.request, authorization, got, want)
			}
		}
	}
	anyone.want("204", "POST /write?u=me&p="+other, "m v=2 1")
	anyone.want("200", "GET /es", "", "Authorization", "ApiKey "+base64.StdEncoding.EncodeToString([]byte("id:"+own)))
	anyone.want("401", "POST /v1/tables/j/rows?p="+own, "{}")
	s.wantRows("SELECT host, v FROM m ORDER BY v", `[["h",1],["g",2]]`)
	s.wantRows("SELECT source, count(*) FROM hitherto.rejects GROUP BY 1", `[["g",6]]`)

	_, err := s.Exec(t.Context(), "CREATE TABLE prices (v DOUBLE)")
	s.must(err)
	anyone.want("partial write: 1 of 2 rows", "POST /write?p="+own, "prices v=1\nm v=3 3")
	anyone.want(`has no source, and token \"own\" is bound to its own; it is in hitherto.rejects`,
		"POST /es/prices/_bulk", "{\"index\":{}}\n{}\n", "Authorization", basic)
	s.wantRows("SELECT (SELECT count(*) FROM i), (SELECT count(*) FROM j), count(*) FROM otel_logs", "[[3,3,3]]")
}
