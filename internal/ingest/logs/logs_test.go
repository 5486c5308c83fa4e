package logs

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
)

func dialect(t testing.TB, name, pattern, multiline string) *Dialect {
	t.Helper()
	d, err := New(name, pattern, multiline)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// show writes a record as name=value|name=value, or as ! and its problem.
func show(r *format.Record) string {
	if r.Problem != nil {
		return "! " + r.Problem.Error()
	}
	fields := make([]string, len(r.Fields))
	for i, f := range r.Fields {
		fields[i] = fmt.Sprintf("%s=%s", f.Name, f.Text)
	}
	return strings.Join(fields, "|")
}

func each(t testing.TB, r format.Reader, visit func(*format.Record)) {
	t.Helper()
	for {
		record, err := r.Next()
		if err != nil {
			t.Fatal(err)
		}
		if record == nil {
			return
		}
		visit(record)
	}
}

// example is a file and its records. Of a problem, only the start is given.
type example struct {
	text string
	want []string
}

func is(text string, want ...string) example { return example{text, want} }

func check(t *testing.T, d *Dialect, examples []example) {
	t.Helper()
	for _, e := range examples {
		r, err := d.Open(strings.NewReader(e.text), charset.UTF8)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		each(t, r, func(record *format.Record) {
			text := show(record)
			i := len(got)
			if i < len(e.want) && strings.HasPrefix(e.want[i], "! ") && strings.HasPrefix(text, e.want[i]) {
				text = e.want[i]
			}
			got = append(got, text)
		})
		if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", e.want) {
			t.Errorf("%.200q\n got %q\nwant %q", e.text, got, e.want)
		}
	}
}

func TestNewNamesWhatIsWrong(t *testing.T) {
	for want, args := range map[string][3]string{
		`no format "xml", only json, logfmt`:  {"xml"},
		"needs a pattern with named groups":   {"regex", `(\w+)`},
		"pattern: error parsing regexp":       {"regex", `(?P<a>`},
		"a pattern is for the format regex":   {"plain", `(?P<a>.)`},
		"multiline: error parsing regexp":     {"plain", "", `[`},
		"multiline is for the formats plain,": {"htcondor", "", `^\d`},
	} {
		_, err := New(args[0], args[1], args[2])
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %s", args, err, want)
		}
	}
}

var plainExamples = []example{
	is("a\nb", "message=a", "message=b"),
	is("\xef\xbb\xbfa\r\n\r\n  \r\nb\r\n", "message=a", "message=b"),
	is("\xff\xfea\x00\n\x00b\x00", "message=a", "message=b"),
	is("a\rb\r", "message=a", "message=b"),
	is("10%\r20%\nb\n", "message=10%\r20%", "message=b"),
	is("caf\xe9 é\n\x00\x00\x00b\n", "message=caf\ufffd é", "message=b"),
}

func TestPlain(t *testing.T) { check(t, dialect(t, "plain", "", ""), plainExamples) }

func TestLongLineCostsOnlyItself(t *testing.T) {
	long := strings.Repeat("x", format.MaxRecordBytes+100_000)
	check(t, dialect(t, "plain", "", ""), []example{
		is("a\n"+long+"\nb\n"+long, "message=a", "! the record is longer", "message=b", "! the record is longer"),
	})
}

const levelPattern = `^(?P<level>[A-Z]+)(?: \[(?P<thread>\w+)\])? (?P<message>.*)$`

var traceExamples = []example{
	is("stray\nINFO [main] up\r\nERROR failed\r\n\tat a\r\n\r\nCaused by: b\r\n\r\nINFO down",
		"! the record does not match", "level=INFO|thread=main|message=up",
		"level=ERROR|message=failed\n\tat a\n\nCaused by: b", "level=INFO|message=down"),
}

func TestRegexOverSeveralLines(t *testing.T) {
	check(t, dialect(t, "regex", levelPattern, `^[A-Z]+ `), traceExamples)
}

var jsonExamples = []example{
	is("starting\n{\"a\":1}\n{\"a\":\n{\"a\":\"\\n\"}\n", "! a row must be a JSON object", "a=1",
		"! the JSON object is not closed", "a=\n"),
}

func TestJSON(t *testing.T) {
	check(t, dialect(t, "ndjson", "", ""), jsonExamples)
	check(t, dialect(t, "json", "", `^\{`), []example{
		is("{\n \"a\": 1\n}\n{\n \"a\"\n{\n \"a\": 2}", "a=1", "! the JSON", "a=2"),
	})
	check(t, dialect(t, "json", "", `^\{`), []example{
		is("{\n \"a\": 1\n}\npanic: x\n y\n{\"a\": 2}", "a=1", "! a row must be a JSON object", "a=2"),
	})
	check(t, dialect(t, "json", "", ""), []example{
		is("{\n \"a\": 1\n}\npanic: x, y\n{\"a\": 2}", "a=1", "! a row must be a JSON object", "a=2"),
	})
}

func TestPiecesHaveNoSpecialStart(t *testing.T) {
	for name, text := range map[string]string{
		"json": "[{\"a\":0},\n{\"a\":1}\n", "logfmt": "PK\x03\x04\na=1\n", "csv": "\xff\xfe,x\n1\n",
	} {
		var got []string
		each(t, dialect(t, name, "", "").Piece([]byte("sep=,\na\n"), []byte(text), 7), func(r *format.Record) {
			got = append(got, fmt.Sprintf("%d %.3s", r.Line, strings.SplitAfter(show(r), "!")[0]))
		})
		if fmt.Sprint(got) != "[7 ! 8 a=1]" {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

var logfmtExamples = []example{
	is(`a=1  msg="say \"hi\"\n\u00e9" empty= url=/?x=1 dry path="C:\dir"`,
		"a=1|msg=say \"hi\"\né|empty=|url=/?x=1|dry=true|path=C:\\dir"),
	is("Listening on port=80\na=\"open\na=1 =2\nb=2", "! the line is not logfmt",
		`! the quote after "a" is never closed`, "! a key is missing", "b=2"),
}

func TestLogfmt(t *testing.T) { check(t, dialect(t, "logfmt", "", ""), logfmtExamples) }

var syslogExamples = []example{
	is("Mar  5 14:20:05 web sshd[123]: Accepted: ann",
		"time=Mar  5 14:20:05|host=web|pid=123|app=sshd|message=Accepted: ann"),
	is("2006-03-15T14:20:05.5+01:00 web kernel:  indented",
		"time=2006-03-15T14:20:05.5+01:00|host=web|app=kernel|message= indented"),
	is("Mar 15 14:20:05 web last message repeated: 2",
		"time=Mar 15 14:20:05|host=web|message=last message repeated: 2"),
	is("Mar 15 14:20:05 mac Photo Booth[7]: up", "time=Mar 15 14:20:05|host=mac|pid=7|app=Photo Booth|message=up"),
	is("Mar 15 14:20:05 old syslogd 1.2.3: restart", "time=Mar 15 14:20:05|host=old|app=syslogd 1.2.3|message=restart"),
	is("<38>Mar 15 14:20:05 su[9]:", "time=Mar 15 14:20:05|severity=info|facility=auth|pid=9|app=su|message="),
	is(`<165>1 2006-03-15T14:20:05Z web app w1 ID7 [a@1 x="1" y="\]\""][b] `+"\ufeffhi",
		`time=2006-03-15T14:20:05Z|severity=notice|facility=local4|host=web|app=app|message=hi|fields={"procid":"w1",`+
			`"msgid":"ID7","a@1":{"x":"1","y":"]\""},"b":{}}`),
	is("<0>1 - - - - - -", "severity=emerg|facility=kern|message="),
	is("<1>1 - h a 1 - [a x=\"1\" hi\n<1>1 - h a",
		`severity=alert|facility=kern|host=h|app=a|pid=1|message=[a x="1" hi`,
		"severity=alert|facility=kern|host=h|app=a|message="),
	is("<187>4411: *Mar  3 10:15:02.118: %LINK-3-UPDOWN: down\n<187>: sw: 2026 Mar  3 10:15:02 UTC: %A-3-B: up\n"+
		"<187>Mar  3 10:15:02: no host here",
		`time=Mar  3 `+
			`10:15:02.118|severity=err|facility=local7|app=%LINK-3-UPDOWN|message=down|fields={"sequence":"4411"}`,
		"time=2026 Mar  3 10:15:02 UTC|severity=err|facility=local7|host=sw|app=%A-3-B|message=up",
		"time=Mar  3 10:15:02|severity=err|facility=local7|message=no host here"),
	is("<14>up\n<14>1 more\n03.03.26 10:15:02 fw-4 allowed\nMar 15 14:20:05 CRON: x",
		"severity=info|facility=user|message=up", "severity=info|facility=user|message=1 more",
		"! the line is not syslog", "time=Mar 15 14:20:05|app=CRON|message=x"),
	is("<192>Mar 15 14:20:05 h a: x", "! the line is not syslog"),
	is("Mar 15 14:20:05 h a: x\n\ty\nstray\n<14>Mar 15 14:20:06 h a: x\nmore\n",
		"time=Mar 15 14:20:05|host=h|app=a|message=x\n\ty", "! the line is not syslog",
		"time=Mar 15 14:20:06|severity=info|facility=user|host=h|app=a|message=x\nmore"),
	is("<8>Mar 15 14:20:05 h a one<9>Mar 15 14:20:06 h a: saw: <9>Mar 15 14:20:07 h b<9>Mar 15 14:20:08 other c",
		"time=Mar 15 14:20:05|severity=emerg|facility=user|host=h|app=a|message=one",
		"time=Mar 15 14:20:06|severity=alert|facility=user|host=h|app=a|message=saw: "+
			"<9>Mar 15 14:20:07 h b<9>Mar 15 14:20:08 other c"),
	is("Mar 15 14:20:05 h app[12]:text: more\n<14>Mar 15 14:20:05 app[12]:text\nMar 15 14:20:05 h kernel:[ 1.5] up\n"+
		"Mar 15 14:20:05 h http://example.org is down\nMar 15 14:20:05 h port:80 is shut",
		"time=Mar 15 14:20:05|host=h|pid=12|app=app|message=text: more",
		"time=Mar 15 14:20:05|severity=info|facility=user|pid=12|app=app|message=text",
		"time=Mar 15 14:20:05|host=h|app=kernel|message=[ 1.5] up",
		"time=Mar 15 14:20:05|host=h|message=http://example.org is down",
		"time=Mar 15 14:20:05|host=h|message=port:80 is shut"),
	is("Mar 15 14:20:05 box daemon.warn crond[17]: late\nWed Mar  5 14:20:05 2025 kern.err kernel: oops\n"+
		"Mar 15 14:20:05 mail.example user.x: y",
		"time=Mar 15 14:20:05|host=box|severity=warning|facility=daemon|pid=17|app=crond|message=late",
		"time=Wed Mar  5 14:20:05 2025|severity=err|facility=kern|app=kernel|message=oops",
		"time=Mar 15 14:20:05|host=mail.example|app=user.x|message=y"),
	is("24 <14>1 - h a - - - 1\n2 <328 <14>Mar 15 14:20:05 g b: two21 <14>1 - h a - - - end\n",
		"severity=info|facility=user|host=h|app=a|message=1\n2 <3",
		"time=Mar 15 14:20:05|severity=info|facility=user|host=g|app=b|message=two",
		"severity=info|facility=user|host=h|app=a|message=end"),
	is("23 <14>1 - h a - - - \xe9t\xe9 724 <14>1 - h a - - - \xe4\xe0\xed\xed\xfb\xe525 <14>1 - h a - - - a\r\nb\r\nc"+
		"21 <14>1 - h a - - - end\n",
		"severity=info|facility=user|host=h|app=a|message=\ufffdt\ufffd 7",
		"severity=info|facility=user|host=h|app=a|message=\ufffd",
		"severity=info|facility=user|host=h|app=a|message=a\nb\nc",
		"severity=info|facility=user|host=h|app=a|message=end"),
	is("Mar 15 14:20:05 h a: failed:#012#011at x#015#012  y #011z, ticket #012, order #0123",
		"time=Mar 15 14:20:05|host=h|app=a|message=failed:\n\tat x\r\n  y \tz, ticket #012, order #0123"),
	is(`<14>1 - h a - - [origin ip="a" x="" ip="b"][m][origin ip="c"] hi`,
		`severity=info|facility=user|host=h|app=a|message=hi|fields={"origin":{"ip":["a","b","c"],"x":""},"m":{}}`),
}

func TestSyslog(t *testing.T) { check(t, dialect(t, "syslog", "", ""), syslogExamples) }

var journaldExamples = []example{
	is(`{"__REALTIME_TIMESTAMP":"1142432405000001","_HOSTNAME":"web","_COMM":"sh","SYSLOG_IDENTIFIER":"job",`+
		`"_PID":"7","_SYSTEMD_UNIT":"a.service",`+
		`"UNIT":"b.service","PRIORITY":"3","SYSLOG_FACILITY":"DHCP4","MESSAGE":"hi"}`,
		`time=2006-03-15T14:20:05.000001Z|host=web|app=job|pid=7|unit=a.service|severity=err|message=hi|`+
			`fields={"_COMM":"sh","UNIT":"b.service","SYSLOG_FACILITY":"DHCP4"}`),
	is(`{"__REALTIME_TIMESTAMP":"9","_SOURCE_REALTIME_TIMESTAMP":"5","MESSAGE":[27,104,233],"BLOB":[104,`+
		`105],"BIG":null}`,
		"time=1970-01-01T00:00:00.000005Z|message=\x1bh\\xe9|"+
			`fields={"__REALTIME_TIMESTAMP":"9","BLOB":"hi","BIG":null}`),
	is(`{"__REALTIME_TIMESTAMP":"0","MESSAGE":["a",[98]],"SYSLOG_IDENTIFIER":["x","y"]}`,
		"time=1970-01-01T00:00:00Z|app=x|message=a\nb|"+`fields={"SYSLOG_IDENTIFIER":["x","y"]}`),
	is(`{"MESSAGE":"hi"}`, "message=hi"),
}

func TestJournald(t *testing.T) { check(t, dialect(t, "journald", "", ""), journaldExamples) }

func TestValuesThatJournalctlLeftOutAreTold(t *testing.T) {
	const entries = `{"MESSAGE":null}` + "\n" + `{"MESSAGE":"a"}`
	r, err := dialect(t, "journald", "", "").Open(strings.NewReader(entries), charset.UTF8)
	if err != nil {
		t.Fatal(err)
	}
	each(t, r, func(*format.Record) {})
	notes := fmt.Sprint(r.Notes())
	if !strings.Contains(notes, "1 of its entries") || !strings.Contains(notes, "--all") {
		t.Errorf("the notes are %s", notes)
	}
}

var accessExamples = []example{
	is(`192.0.2.1 - a [b] [c [15/Mar/2006:14:20:05 +0000] "GET /[x] " 401 0`,
		`time=15/Mar/2006:14:20:05 +0000|client=192.0.2.1|user_name=a [b] [c|method=GET|path=/[x] |status=401|bytes=0`),
	is(`::1 - ann lee [15/Mar/2006:14:20:05 -0600] "GET /a b HTTP/1.1" 200 512 "-" "say \"hi\" \xe9"`,
		`time=15/Mar/2006:14:20:05 -0600|client=::1|user_name=ann lee|method=GET|path=/a `+
			`b|protocol=HTTP/1.1|status=200|bytes=512|user_agent=say "hi" \xe9`),
	is(`192.0.2.1 - - [15/Mar/2006:14:20:05 +0000] "\x16\x03 x" 400 -`,
		`time=15/Mar/2006:14:20:05 +0000|client=192.0.2.1|path=\x16\x03 x|status=400`),
	is(`shop:443 192.0.2.1 id - [2006-03-15T14:20:05Z] "-" 408 0 "r" "u" "198.51.100.1" 0.3`,
		`time=2006-03-15T14:20:05Z|client=192.0.2.1|status=408|bytes=0|referer=r|user_agent=u|`+
			`fields={"virtual_host":"shop:443","ident":"id","rest":"\"198.51.100.1\" 0.3"}`),
	is(`shop:443 192.0.2.1,192.0.2.2, ::1 - J\xC3\xB6rg [t] "GET /\\x41\x22\xC3 HTTP/1.1" 200 1`,
		`time=t|client=192.0.2.1|user_name=Jörg|method=GET|path=/\x41"\xC3|protocol=HTTP/1.1|status=200|bytes=1|`+
			`fields={"virtual_host":"shop:443","proxies":"192.0.2.2, ::1"}`),
	is("a - - [t] \"GET /\" 200 1 \"-\" \"cut\n[error] no such file", "! the line is cut short",
		"! the line is not in the common"),
}

func TestAccess(t *testing.T) { check(t, dialect(t, "access", "", ""), accessExamples) }

var criExamples = []example{
	is("2006-03-15T14:00:01Z stdout P a \n2006-03-15T14:00:02Z stderr F x\njunk\n2006-03-15T14:00:03Z stdout F b\n"+
		"2006-03-15T14:00:04Z stdout F\n2006-03-15T14:00:05Z stderr P cut\n",
		"time=2006-03-15T14:00:02Z|stream=stderr|message=x", "! the line is not a CRI log's",
		"time=2006-03-15T14:00:01Z|stream=stdout|message=a b",
		"time=2006-03-15T14:00:04Z|stream=stdout|message=", "time=2006-03-15T14:00:05Z|stream=stderr|message=cut"),
}

var dockerExamples = []example{
	is(`{"log":"a","stream":"stdout","time":"t1","attrs":{"tag":"web"}}`+"\n"+
		`{"log":"x\r\n","stream":"stderr","time":"t2"}`+"\n"+
		`{"log":"b\n","stream":"stdout","time":"t3","attrs":{"tag":"web"}}`+"\n"+`{"msg":"c"}`,
		"time=t2|stream=stderr|message=x", `time=t1|stream=stdout|message=ab|fields={"attrs":{"tag":"web"}}`,
		"! the object is not from Docker"),
}

func TestContainersJoinPartialLines(t *testing.T) {
	check(t, dialect(t, "cri", "", ""), criExamples)
	check(t, dialect(t, "docker", "", ""), dockerExamples)
}

func TestContainerPaths(t *testing.T) {
	id := strings.Repeat("0123456789abcdef", 4)
	for path, want := range map[string]string{
		"/var/log/pods/shop_cart-1_" + id[:32] +
			"/web/0.log.20060315-142005": "map[container:web namespace:shop pod:cart-1]",
		"/var/log/containers/cart-1_shop_side-car-" + id +
			".log": "map[container:side-car namespace:shop pod:cart-1]",
		"/var/lib/docker/containers/" + id + "/" + id + "-json.log.1": "map[container:0123456789ab]",
		"app.log": "map[]",
	} {
		facts := dialect(t, "cri", "", "").FromPath(path)
		if delete(facts, "file"); fmt.Sprint(facts) != want {
			t.Errorf("%s gave %v", path, facts)
		}
	}
}

const (
	executeAd = `{
  "Cluster": 12,
  "EventTime": "2006-03-15T14:20:05.250Z",
  "EventTypeNumber": 1,
  "ExecuteHost": "<192.0.2.1:9618>",
  "Owner": 7,
  "Props":
  {
  },
  "Proc": 3,
  "SlotName": "slot1@node7",
  "Subproc": 0
}`
	terminatedAd = `{"EventTypeNumber":5,"EventTime":"2006-03-15T14:20:05","TerminatedNormally":true,"ReturnValue":3,` +
		`"RunRemoteUsage":"Usr 0 00:01:00, Sys 0 00:00:02"}`
)

var condorExamples = []example{
	is(executeAd+"\n"+terminatedAd+"\n{\"a\":1}\n{\n  \"Cluster\": 12,\n",
		"time=2006-03-15 14:20:05.250 UTC|cluster=12|proc=3|subproc=0|code=1|message="+executeAd+"|execute_host=node7",
		"time=2006-03-15 14:20:05|cluster=-1|proc=-1|subproc=-1|code=5|message="+terminatedAd+
			"|cpu_seconds=62|exit_code=3",
		"! the text is not an HTCondor event", "! the event is cut short"),
	is("004 (1.0.0) 03/15 14:20:05 Usr\u00a00 00:00:01, Sys 0 00:00:01 – Run Remote Usage\n... \n",
		"time=Mar 15 14:20:05|cluster=1|proc=0|subproc=0|code=4|message=Usr\u00a00 00:00:01, "+
			"Sys 0 00:00:01 – Run Remote Usage|cpu_seconds=2"),
	is("001 (012.003.000) 03/15 14:20:05 Job executing on host: "+
		"<192.0.2.1:9618?addrs=[2001-db8--1]-9618&alias=node7&noUDP>\r\n...\r\n",
		"time=Mar 15 14:20:05|cluster=12|proc=3|subproc=0|code=1|message=Job executing on host: "+
			"<192.0.2.1:9618?addrs=[2001-db8--1]-9618&alias=node7&noUDP>|execute_host=node7"),
	is("001 (1.0.0) 2006-03-15 14:20:05.250Z Job executing on host: <[2001:db8::1]:9618>\n...\n",
		"time=2006-03-15 14:20:05.250 UTC|cluster=1|proc=0|subproc=0|code=1|message=Job executing on host: "+
			"<[2001:db8::1]:9618>|execute_host=2001:db8::1"),
	is("005 (1.0.0) 03/15 14:20:05 x\n\t(1) Normal termination (return value 3)\n"+
		"\n\tUsr 1 01:01:01, Sys 0 00:00:02  -  Run Remote Usage\n...",
		"time=Mar 15 14:20:05|cluster=1|proc=0|subproc=0|code=5|message=x\n"+
			"\t(1) Normal termination (return value 3)\n"+
			"\n\tUsr 1 01:01:01, Sys 0 00:00:02  -  Run Remote Usage|cpu_seconds=90063|exit_code=3"),
	is("\tend of an event\n...\n000 (1.0.0) 03/15 14:20:05 cut\n099 (-01.-01.-01) 03/15 14:20:05 \nOwner = \"ann\"\n"+
		"...\n000 (2.0.0) 03/15 14:20:05 cut\n",
		"! the text is not an HTCondor event", "! the event is cut short",
		"time=Mar 15 14:20:05|cluster=-1|proc=-1|subproc=-1|code=99|message=\nOwner = \"ann\"|owner=ann",
		"! the event is cut short"),
}

func TestHTCondor(t *testing.T) { check(t, dialect(t, "htcondor", "", ""), condorExamples) }

var csvExamples = []example{
	is("Report\n\na;b\r\n1;\"x\r\ny\"\r\n2;\"open\n3;\"z\"\n4\na;b\n5;\"open\n6;w\n",
		"a=1|b=x\r\ny", "! a quote is never closed", "a=3|b=z", "! the row has 1 field",
		"! a quote is never closed", "a=6|b=w"),
}

func TestStrayQuoteInCSVCostsOneLine(t *testing.T) { check(t, dialect(t, "csv", "", ""), csvExamples) }
