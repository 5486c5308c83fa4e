package console_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

// A name cannot hold a control character, but it can turn the writing around. Any other text can do both.
const (
	markup              = "<img src=x id=planted><b id=planted>"
	name, shownName     = markup + "\u202e", markup + `\u202e`
	escapes, shownCodes = "\x1b[2J\u009b31m\a", `\x1b[2J\u009b31m\a`
)

func TestTextStaysTextOnEveryPage(t *testing.T) {
	b := browse(t)
	quoted := schema.QuoteName(name)
	s := newServer(t, fmt.Sprintf("CREATE TABLE %s (host TEXT PRIMARY KEY, %[1]s TEXT) WITH (source = 'host')", quoted))
	_, err := s.Exec(t.Context(), "INSERT INTO "+quoted+" VALUES ($1, $2)", name, markup+escapes+"\n")
	s.must(err)
	_, err = s.Upload(t.Context(), client.Upload{
		Source: name, Stream: "agent", Interval: time.Hour, Problem: markup + escapes,
	})
	s.must(err)
	sql := fmt.Sprintf(`SELECT *, 1 AS "%s" FROM %s`, escapes, quoted)
	s.must(s.AddGoal(t.Context(), client.Goal{Name: name, SQL: sql, TargetLatency: time.Minute}))
	s.must(s.AddView(t.Context(), client.View{Name: "v" + name, SQL: sql}))

	harmless := func() {
		t.Helper()
		// The editor alone has the text as it is.
		b.await(`all('#planted').length === 0 && all('main :not(.editor *)').every((e) =>
			![...e.childNodes].some((n) => /[\x1b\x9b\x07\u202e]/.test(n.data ?? ''))
				&& !/[\x1b\x9b\x07\u202e]/.test(e.title ?? ''))`)
	}
	answer := func() {
		t.Helper()
		b.want(".grid th span", "host", shownName, shownCodes)
		b.want(".grid td", shownName, markup+shownCodes+`\n`, "1")
		b.want(".lane .name", shownName)
		b.see(".catalog", "v"+shownName)
		harmless()
	}
	b.open(s, link("query", "sql", sql))
	b.click(".catalog summary", shownName+"owned")
	b.see(".catalog .column", shownName)
	answer()
	b.run("SELECT error(" + quoted + ") FROM " + quoted)
	b.see(".notice.error", markup+shownCodes)
	harmless()

	b.click("nav a", "Sources")
	b.want("td .name, td .prose", shownName, markup+shownCodes)
	harmless()

	b.click("nav a", "Pipeline")
	b.want("[aria-label=Tables] .name, [aria-label=Goals] .name", shownName, shownName)
	harmless()

	b.click("nav a", "Watches")
	b.see(".statistic", shownCodes+" of "+shownName)
	answer()
}

func TestPolicyStopsMarkupAndInlineScripts(t *testing.T) {
	b := browse(t)
	b.open(newServer(t), "")
	b.expectComplaints()
	b.await(`[(e) => { e.innerHTML = '<b>'; }, (e) => e.setAttribute('onclick', 'alert()')].every((misuse) => {
		try {
			misuse(document.createElement('div'));
		} catch {
			return true;
		}
	})`)
}

func TestExportHoldsNoFormula(t *testing.T) {
	b := browse(t)
	s := newServer(t)
	const sql = `SELECT text AS "=name", -1.5 AS "-n", '=1+1'::BLOB AS blob FROM (VALUES
		('=1+1'), ('+A1'), ('-A1'), ('@SUM(A1)'), (chr(9) || '=1'), (chr(13) || '=1'), ('a;=1'),
			('=1,"2"'), ('-12.5'), ('-'), (' x'), ('<b>' || chr(27))) t(text)`
	b.open(s, link("query", "sql", sql))
	b.see(".rows", "12 rows")
	want := "'=name,'-n,blob\n"
	for _, field := range []string{
		"'=1+1", "'+A1", "'-A1", "'@SUM(A1)", "\"'\t=1\"", "\"'\r=1\"", `"a;=1"`, `"'=1,""2"""`, "-12.5",
		"-", `" x"`, "<b>\x1b",
	} {
		want += field + ",-1.5,'=1+1\n"
	}
	if got := b.export("CSV"); got != want {
		t.Errorf("the console wrote %q, want %q", got, want)
	}

	rows, err := s.Query(t.Context(), client.Query{SQL: sql})
	s.must(err)
	var printed strings.Builder
	_, _, err = terminal.CSV(&printed, rows, nil, false)
	if err != nil || printed.String() != want {
		t.Errorf("the command printed %q, %v", printed.String(), err)
	}
}
