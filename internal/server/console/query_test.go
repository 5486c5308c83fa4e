package console_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/client"
)

const threeMachines = `INSERT INTO activity VALUES
	('m1', 'idle', '2006-03-15 14:20:05Z'), ('m2', 'busy', '2006-03-12 17:23:00Z'),
		('m3', 'idle', '2006-03-15 14:40:05Z')`

func TestQueryFromAnEmptyServerToAReport(t *testing.T) {
	b := browse(t)
	s := newServer(t)
	b.open(s, "")
	b.see("main", "There are no tables yet")
	b.click("button", "Start from a CREATE TABLE")
	b.click("button", "Run")
	b.see(".notice", "CREATE TABLE: done.")
	b.run(threeMachines)
	b.see(".notice", "INSERT: 3 rows.")

	b.write("textarea", "SELECT ")
	b.click(".catalog summary", "activity")
	b.click(".catalog button", "host")
	b.keys(" FROM activity WHERE state = 'idle' ORDER BY 1")
	b.click("button", "Run")
	b.want(".grid td", "m1", "m3")
	b.see(".report",
		"Not final: rows of activity can always be replaced."+
			"3 of 3 sources could change this answer. It is assumed to be complete through 12 Mar 2006 17:23:00")
	b.want(".lane.exceptional .name", "m2")
	b.want(".lane.normal .name", "m1", "m3")
	// Twenty years on, the three must still be told apart, with the line at the stalest.
	b.await(`(([line, m2, m1, m3]) => Math.abs(line - m2) < 2 && m2 + 50 < m1 && m1 + 50 < m3)(all('.complete, ` +
		`.dot').map(middle))`)

	s.must(s.Expect(t.Context(), "m4"))
	b.click("button", "Run")
	b.want(".lane.never .name", "m4")
	b.want(".complete")
	b.do(`window.realFetch = fetch, window.fetch = async (...request) => {
		const reply = await realFetch(...request);
		return new Response((await reply.text()).replace('"others":', '"ended":2,"others":'), reply);
	}, true`)
	b.click("button", "Run")
	b.see(".report", "can always be replaced; not counting 2 sources that ended.")
	b.do(`window.fetch = realFetch, true`)

	b.run("SELECT nothing FROM activity")
	b.see(".notice.error", `"nothing"`)
	b.want(".grid")
	b.do("history.back()")
	b.want(".grid td", "m1", "m3")

	b.click(".catalog summary", "hitherto.sources")
	b.see(".catalog", "last_contactTIMESTAMPTZ")
}

func TestStalenessIsAskedForAndShared(t *testing.T) {
	b := browse(t)
	s := newServer(t, activityTable, threeMachines)
	b.open(s, link("query", "sql", "SELECT count(*) FROM activity", "staleness", "90s"))
	b.want(".grid td", "3")
	b.want(".segments :checked + span", "90s")
	s.await(&s.ended, 1, "/v1/query", `"max_staleness":"90s"`)
	b.click(".segments label", "5m")
	b.click("button", "Run")
	s.await(&s.ended, 1, "/v1/query", `"max_staleness":"5m"`)
	b.await(`location.hash.endsWith('&staleness=5m')`)
}

func TestLinkNeverWrites(t *testing.T) {
	b := browse(t)
	s := newServer(t, activityTable, threeMachines)
	before, err := s.Status(t.Context())
	s.must(err)
	const insert = "INSERT INTO activity (host) VALUES ('m9')"
	for sql, said := range map[string]string{
		insert:                              "has not been run",
		"/* SELECT */ delete FROM activity": "has not been run",
		"DROP TABLE activity":               "has not been run",
		"CREATE TABLE more (a TEXT)":        "has not been run",
		"ALTER TABLE activity ADD b TEXT":   "has not been run",
		"SELECT 1; DROP TABLE activity":     "one statement at a time",
		"WITH gone AS (DELETE FROM activity RETURNING *) FROM gone": "The statement failed",
	} {
		b.open(s, link("query", "sql", sql))
		b.see(".notice", said)
		b.follow(link("watches", "sql", sql))
		b.see(".notice", "This cannot be watched")
		b.follow(link("pipeline", "sql", sql))
		b.see(".notice", "There is no prediction")
	}
	after, err := s.Status(t.Context())
	if err != nil || after.Seq != before.Seq {
		t.Fatalf("links took the server from upload %d to %d, %v", before.Seq, after.Seq, err)
	}

	b.open(s, link("query", "sql", insert))
	b.see(".notice", "has not been run")
	b.click("button", "Run")
	b.see(".notice", "INSERT: 1 row.")
	b.reload()
	b.see(".notice", "has not been run")
	if n := s.count(&s.begun, "/v1/query", insert); n != 1 {
		t.Errorf("it was sent %d times", n)
	}
}

func TestNumbersAndJSONStayExact(t *testing.T) {
	b := browse(t)
	const document = `{"id": 12345678901234567890, "2": 1.10, "1": "],\"["}`
	b.open(newServer(t), link("query", "sql",
		"SELECT 9007199254740993 AS big, -5 AS negative, 1.10 AS decimal, '"+document+
			"'::JSON AS doc, NULL AS none, '' AS blank"))
	b.want(".grid td", "9007199254740993", "-5", "1.10", document, "NULL", "")
	got, want := b.export("CSV"), "big,negative,decimal,doc,none,blank\n9007199254740993,-5,1.10,\""+
		strings.ReplaceAll(document, `"`, `""`)+"\",,\"\"\n"
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	exported := b.export("JSON")
	if !json.Valid([]byte(exported)) ||
		!strings.Contains(exported, `"rows":[[9007199254740993,-5,1.10,`+document+`,null,""]],"snapshot"`) {
		t.Errorf("got %s", exported)
	}
}

func TestAnswerMayBeCutAnywhere(t *testing.T) {
	b := browse(t)
	b.open(newServer(t), "")
	rows := []string{`["a\\","\"],[",{"rows":[[1]]}]`, `[[],null,-1e400]`}
	answer := `{"columns":[{"name":"\"rows\":[","type":"TEXT"}],"rows":[` + strings.Join(rows, ",") +
		`],"missed":["x"]}`
	b.await(fmt.Sprintf(`import('./console/data/answer.js').then(({ AnswerParser }) => [...%[1]s].every((_, cut) => {
		const rows = [], parser = new AnswerParser((row) => rows.push(row));
		parser.push(%[1]s.slice(0, cut));
		try {
			parser.finish();
			return false;
		} catch (error) {
			parser.push(%[1]s.slice(cut));
			return error.code === 'broken' && parser.finish().missed[0] === 'x' &&
				parser.columns[0].name === '"rows":[' && rows.join('|') === %[2]s;
		}
	}))`, js(answer), js(strings.Join(rows, "|"))))
}

func TestLongAnswerIsPagedAndExportedWhole(t *testing.T) {
	b := browse(t)
	const rows = 60_000
	b.open(newServer(t), link("query", "sql", fmt.Sprintf("SELECT i, 'éé世界' AS text FROM range(%d) t(i)", rows)))
	b.see(".rows", "60,000 rows in")
	b.click("button", "Next")
	b.see(".pager", "101–200 of the first 10,000")
	b.want(".grid tr:first-child td", "100", "éé世界")
	var want strings.Builder
	for i := range rows {
		fmt.Fprintf(&want, "%d,éé世界\n", i)
	}
	if got := b.export("CSV"); got != "i,text\n"+want.String() {
		t.Errorf("the export has %d lines, and ends in %q", strings.Count(got, "\n"), got[max(0, len(got)-40):])
	}
	var answer struct {
		Rows []json.RawMessage
		client.Summary
	}
	err := json.Unmarshal([]byte(b.export("JSON")), &answer)
	if err != nil || len(answer.Rows) != rows || answer.Report == nil {
		t.Errorf("the export has %d rows, %v", len(answer.Rows), err)
	}
}

func TestEndlessAnswerIsStoppedAndNotExported(t *testing.T) {
	b := browse(t)
	s := newServer(t)
	b.open(s, link("query", "sql", "SELECT repeat('x', 5000) AS endless FROM range(1000000000000)"))
	b.see(".notice", "too large for the console")
	b.want(".rows .actions")
	s.await(&s.ended, 1, "/v1/query", "endless")
	b.click(".more", "…")
	b.want("dialog[open] pre", strings.Repeat("x", 5000))
}

func TestAnswerThatBreaksOffIsAnError(t *testing.T) {
	b := browse(t)
	s := newServer(t)
	b.open(s, link("query", "sql",
		"SELECT CASE WHEN i < 3000000 THEN i ELSE error('too late') END FROM range(4000000) t(i)"))
	b.see(".notice.error", "The answer broke off")
	b.see(".notice.error", "too late")
	b.want(".grid, .rows")

	// Some rows come at once, and the end never does.
	b.run("SELECT i FROM range(1000000000000) t(i) WHERE i < 3000000 OR hash(i) = 1")
	b.see(".progress", "rows so far")
	s.cutOff()
	b.see(".notice.error", "The answer broke offThe connection was lost.")
	b.want(".grid, .rows")
	b.click("button", "Run")
	b.see(".notice.error", "The server cannot be reached.")
}

func TestQueryIsCancelled(t *testing.T) {
	b := browse(t)
	s := newServer(t)
	b.open(s, "")
	for i, cancel := range []func(){func() { b.click("button", "Cancel") }, func() { b.keys(escape) }} {
		b.run("SELECT sum(hash(i)) AS forever FROM range(1000000000000) t(i)")
		s.await(&s.begun, i+1, "/v1/query", "forever")
		cancel()
		b.see(".notice", "Cancelled")
		s.await(&s.ended, i+1, "/v1/query", "forever")
	}
}
