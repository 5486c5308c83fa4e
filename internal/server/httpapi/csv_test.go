package httpapi_test

import (
	"strings"
	"testing"
)

func TestUploadHasNoTitle(t *testing.T) {
	s := start(t)
	s.want("200", "POST /v1/query", `{"sql": "CREATE TABLE lines (message TEXT, _extra JSON)"}`)
	s.want(`"rows":2`, "POST /v1/tables/lines/rows", "message\nstart;ok\nretry;3\n", "Content-Type", "text/csv")
	s.want("the first line of an upload is its header", "POST /v1/tables/lines/rows", "Report\nmessage,n\nup,1\n",
		"Content-Type", "text/csv")
	s.wantRows("FROM lines", `[["start;ok",null],["retry;3",null]]`)
}

func TestRejectIsOfTheRowsOwnSource(t *testing.T) {
	s := start(t)
	s.want(`"rejected":2`, "POST /v1/tables/jobs/rows?on_error=quarantine", "host,job\nm1,x\n,1\n")
	s.wantRows("SELECT source, fields FROM hitherto.rejects ORDER BY line",
		`[["m1",{"host":"m1","job":"x"}],[null,{"job":1}]]`)
}

func TestUploadEndsWithNoTotal(t *testing.T) {
	const refused = "is the total of the rows above it"
	s := start(t)
	s.wantSQL("200", "CREATE TABLE log (host TEXT, item TEXT, n DOUBLE) WITH (source = 'host')")
	s.wantSQL("200",
		"CREATE TABLE owned (host TEXT, item TEXT, n BIGINT, PRIMARY KEY (host, item)) WITH (source = 'host')")
	s.wantSQL("200", "CREATE TABLE shared (host TEXT, item TEXT PRIMARY KEY, n BIGINT) WITH (source = 'host')")
	s.wantSQL("200", "CREATE TABLE reference (item TEXT, n BIGINT)")
	for _, c := range []struct{ want, table, query, body string }{
		{refused, "log", "", "host,n\nm1,1.5\nm2,2\nTotal,3.5\n,\n\n"},
		{refused, "log", "", "host,n\nm1,1\nm2,2\ntotal,3"},
		{refused, "log", "", "host,item,n\nm1,a,1\nm2,b,2\nTotal,,1.5\n"},
		{refused, "log", "", "host,n\n" + strings.Repeat("m1,2\n", 50_000) + "Total,100000\n"},
		{refused, "owned", "?source=m1", "item,n\na,1\nb,2\nGrand total,3\n"},
		{refused, "shared", "?source=m1", "item,n\na,1\nb,2\nSUM,3\n"},
		{refused, "reference", "", "item,n\na,1\nb,2\nTotal,3\n"},
		{`"rows":2,"rejected":1`, "log", "?on_error=quarantine", "host,n\nm1,1\nm2,2\nTotal,3\n"},
		{`"rows":3`, "reference", "", "item,n\nShell,1\nBP,2\nTotal,7\n"},
		{`"rows":4`, "reference", "", "item,n\na,1\nb,2\nTotal,3\nc,4\n"},
		{`"rows":1`, "reference", "", "item,n\nTotal,3\n"},
		{`"rows":3`, "owned", "?source=m1", "host,item,n\n,used,1\n,free,2\n,total,3\n"},
		{`"rows":2`, "shared", "?source=m1", "host,item,n\n,BP,1\n,Total,2\n"},
		{`"rows":2`, "shared", "?source=m1", "item,n,_op\nBP,1,\nTotal,,delete\n"},
	} {
		s.want(c.want, "POST /v1/tables/"+c.table+"/rows"+c.query, c.body, "Content-Type", "text/csv")
	}
	s.wantRows("SELECT source FROM hitherto.sources ORDER BY 1", `[["m1"],["m2"]]`)
	s.wantRows("SELECT source, fields, record FROM hitherto.rejects", `[[null,null,"Total,3"]]`)
	s.wantRows("SELECT sum(n), count(*) FILTER (item = 'Total') FROM reference", `[[23,3]]`)
}
