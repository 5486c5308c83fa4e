package httpapi_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/db"
)

func TestPointsMakeTheirTables(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.want("204", "GET /ping", "")
	s.want(`"status":"pass"`, "GET /health", "")
	s.want(`200 {"results":[{"statement_id":0}]}`, "POST /query", "q=CREATE+DATABASE+%22telegraf%22",
		"Content-Type", "application/x-www-form-urlencoded")
	s.want(`400 {"error":"this server takes InfluxDB's writes, but not`, "GET /query?q=SELECT+1", "")

	const points = `# a comment
cpu,host=a,core=0 busy=1.5,n=2i,up=t,note="x \"y\"" 1142432405000000001
cpu,core=0,host=a busy=2.5,n=3i,up=f,note="" 1142432405000000002

cpu,host=b,core=0,rack=r\ 1 busy=3,n=4u 1142432406000000000
net.io in=1 -1`
	for range 2 {
		s.want("204", "POST /write?db=telegraf&rp=&consistency=any", points)
	}
	s.wantRows("SELECT * EXCLUDE (_series) FROM cpu ORDER BY busy", `[`+
		`["a","2006-03-15T14:20:05Z",1,"0",1.5,2,true,"x \"y\"",null],`+
		`["a","2006-03-15T14:20:05Z",2,"0",2.5,3,false,"",null],`+
		`["b","2006-03-15T14:20:06Z",0,"0",3,4,null,null,"r 1"]]`)
	s.wantRows("SELECT * EXCLUDE (_series) FROM net_io", `[["unknown","1969-12-31T23:59:59.999999Z",999,"net.io",1]]`)
	s.wantRows("SELECT source FROM hitherto.sources ORDER BY 1", `[["a"],["b"],["unknown"]]`)

	s.want("204", "POST /api/v2/write?org=o&bucket=b&precision=s&source_field=node", "mem,node=n,host=h free=1 1\n")
	s.want("204", "POST /api/v2/write?precision=h", "mem,node=m free=2\r\n")
	s.wantRows("SELECT node, time, host FROM mem ORDER BY free",
		`[["n","1970-01-01T00:00:01Z","h"],["m","2006-03-15T20:00:00Z",null]]`)
	s.want("204", "POST /write", "mem,host=k free=3 1")
	s.wantRows("SELECT node, host FROM mem WHERE free = 3", `[["k","k"]]`)
	s.want(`400 {"code":"invalid","message":"precision \"d\"`, "POST /api/v2/write?precision=d", "mem free=1")

	s.want(`400 {"error":"partial write: 2 of 4 rows are in hitherto.rejects`, "POST /write",
		"ok,host=a v=1 1\nok,host=b v=\"open 2\nok,host=a v=NaN 3\nok,host=a v=4 4")
	s.wantRows("SELECT sum(v) FROM ok", "[[5]]")
	s.wantRows("SELECT source, table_name, line, record FROM hitherto.rejects ORDER BY line",
		`[["b","ok",2,"ok,host=b v=\"open 2"],["a","ok",3,"ok,host=a v=NaN 3"]]`)

	var wide []byte
	for i := range 20_001 {
		wide = fmt.Appendf(wide, "wide%d f%d=1\n", i/30, i%30)
	}
	s.want(`413 {"error":"a request adds at most 20000 columns`, "POST /write", string(wide))

	// So large a body is measured before it is unpacked.
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := io.WriteString(w, "long v=1 1\nlong s=\""+strings.Repeat("x", 16<<20)+"\"\nlong v=2 2")
	s.must(errors.Join(err, w.Close()))
	s.want("line 2: the record is longer than 16 MiB", "POST /write", packed.String())
	s.wantRows("SELECT sum(v) FROM long", "[[3]]")

	s.want("200", "POST /v1/metrics", `{"resourceMetrics":[{"scopeMetrics":[{"metrics":[{"name":"n","gauge":`+
		`{"dataPoints":[{"timeUnixNano":"1000","asInt":"1"}]}}]}]}]}`, "Content-Type", "application/json")
	s.want("partial write: 1 of 1 rows", "POST /write", "samples,host=a taken=1")
	s.wantRows("SELECT count(*) FROM (DESCRIBE samples)", "[[5]]")
}

func TestFieldsMergeAndNoneIsLost(t *testing.T) {
	t.Parallel()
	s := start(t)
	write := func(lines ...string) { s.want("204", "POST /write", strings.Join(lines, "\n")) }
	write("m,host=h a=1 1", `m,host=h b="x" 1`, "m,host=h a=9 2", `m,host=h a=2,b="y" 2`, "m,host=h a=3 2")
	s.wantRows("SELECT a, b FROM m ORDER BY _nanos", `[[1,"x"],[3,"y"]]`)
	for i, stage := range []client.Stage{"", client.Sorted, client.Authority} {
		if stage != "" {
			s.must(s.Flush(t.Context(), stage))
		}
		write(fmt.Sprintf("m,host=h f%d=%[1]di 1", i))
	}
	s.wantRows("SELECT a, b, f0, f1, f2 FROM m WHERE _nanos = 1", `[[1,"x",0,1,2]]`)
	_, err := s.Exec(t.Context(), "DELETE FROM m WHERE _nanos = 1")
	s.must(err)
	write("m,host=h a=4 1")
	s.wantRows("SELECT a, b, f0 FROM m WHERE _nanos = 1", `[[4,null,null]]`)

	write(`odd,host=h,t=x v=1,n=1i 1`)
	write(`odd,host=h,t=x v="text",V=2,t="field",time=3,_seq=4,host=5,n=18446744073709551615u 1`)
	write(`odd,host=h,t=x v=7i,n=8 1`, `odd,host=h,v=tag n=0.5 2`)
	s.wantRows("SELECT t, v, n, _extra FROM odd ORDER BY _nanos", `[["x",7,8,`+
		`{"V":2,"_seq":4,"host":5,"n":18446744073709551615,"t":"field","time":3,"v":"text"}],`+
		`[null,null,null,{"n":0.5,"v::tag":"tag"}]]`)
}

func TestPointsPastTheLimitsCostNoOthers(t *testing.T) {
	t.Parallel()
	s := startWithin(t, db.Limits{Tables: 6})
	wide := "wide v=1"
	for i := range 1000 {
		wide += fmt.Sprintf(",f%d=1", i)
	}
	s.want(`table \"more\" cannot be made: uploads make tables only while there are fewer than 3`, "POST /write",
		wide+" 1\nmore v=1 1")
	s.wantRows("SELECT f993, json_keys(_extra)::TEXT FROM wide", `[[1,"[f994, f995, f996, f997, f998, f999]"]]`)
}
