package httpapi_test

import "testing"

func TestUploadHasNoTitle(t *testing.T) {
	s := start(t)
	s.want("200", "POST /v1/query", `{"sql": "CREATE TABLE lines (message TEXT, _extra JSON)"}`)
	s.want(`"rows":2`, "POST /v1/tables/lines/rows", "message\nstart;ok\nretry;3\n", "Content-Type", "text/csv")
	s.want("the first line of an upload is its header", "POST /v1/tables/lines/rows", "Report\nmessage,n\nup,1\n", "Content-Type", "text/csv")
	s.wantRows("FROM lines", `[["start;ok",null],["retry;3",null]]`)
}

func TestRejectIsOfTheRowsOwnSource(t *testing.T) {
	s := start(t)
	s.want(`"rejected":2`, "POST /v1/tables/jobs/rows?on_error=quarantine", "host,job\nm1,x\n,1\n")
	s.wantRows("SELECT source, fields FROM hitherto.rejects ORDER BY line", `[["m1",{"host":"m1","job":"x"}],[null,{"job":1}]]`)
}
