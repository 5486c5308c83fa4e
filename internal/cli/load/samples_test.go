package load_test

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/cli/load"
	"github.com/hitherto-db/hitherto/internal/ingest"
)

const samplesDir = "../../../../shared/data"

// samples returns the public sample files that match a pattern.
func samples(t *testing.T, pattern string) []string {
	if _, err := os.Stat(samplesDir); err != nil {
		t.Skip("the public data sets are not beside this checkout")
	}
	paths, err := filepath.Glob(filepath.Join(samplesDir, pattern))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no sample is like %s: %v", pattern, err)
	}
	return paths
}

func readFile(t *testing.T, path string) []byte {
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func run(t *testing.T, c *client.Client, options load.Options, paths ...string) load.Totals {
	t.Helper()
	totals, err := load.Run(t.Context(), c, paths, options, &console{})
	if err != nil {
		t.Fatal(err)
	}
	return totals
}

func TestSampleLogs(t *testing.T) {
	c := serve(t, nil)
	for _, s := range []struct {
		format, pattern string
		// extra is how many more records than lines there are.
		extra int64
	}{
		{"syslog", "syslog/*_messages.log", 0},
		{"syslog", "syslog/rsyslog_iso.log", 0},
		{"syslog", "syslog/rfc5424_rsyslog.log", -1},      // one message has two lines
		{"syslog", "syslog/rfc3164_wire_unframed.log", 7}, // the same nine messages, on two lines
		{"syslog", "journald/*.short-iso.txt", 0},
		{"journald", "journald/*.ndjson", 0},
		{"access", "access/*", 0},
		{"cri", "container/cri.log", -1}, // one line is partial
		{"docker", "container/docker-json.log", 0},
		{"logfmt", "logfmt/*", 0},
	} {
		paths, want := samples(t, "formats/"+s.pattern), s.extra
		for _, path := range paths {
			want += int64(bytes.Count(bytes.TrimSpace(readFile(t, path)), []byte("\n"))) + 1
		}
		got := run(t, c, logOptions(t, s.format, ""), paths...)
		if got.Read != want || got.Rejected != 0 {
			t.Errorf("%s: got %+v, want %d records", s.pattern, got, want)
		}
	}
	expect(t, c,
		"SELECT parse_filename(file), status, user_agent FROM access_log WHERE fields->>'message' LIKE '%Googlebot%'",
		"apache_combined.log|200|")
	const same = "SELECT count(*) FROM ((SELECT %s FROM %s EXCEPT ALL SELECT %[1]s FROM %[3]s) UNION ALL (SELECT " +
		"%[1]s FROM %[3]s EXCEPT ALL SELECT %[1]s FROM %[2]s))"
	expect(t, c, fmt.Sprintf(same, "time, app, pid, message",
		"journald WHERE source = 'fink'", "syslog WHERE source = 'fink'"), "0")
	expect(t, c, fmt.Sprintf(same, "source, app, severity, facility, message", "syslog WHERE file LIKE '%5424%'",
		"syslog WHERE file LIKE '%3164%'"), "0")
}

func TestSampleHTCondorLogs(t *testing.T) {
	c, options := serve(t, nil), logOptions(t, "htcondor", "")
	options.Again = true // two are copies of others
	start := regexp.MustCompile(`(?m)^\d{3} \(`)
	var paths []string
	var events int
	err := filepath.WalkDir(samples(t, "htcondor")[0], func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.Contains(entry.Name(), "log") {
			paths, events = append(paths, path), events+len(start.FindAll(readFile(t, path), -1))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	var stored int64
	for _, path := range paths {
		// The logs are from several pools, whose numbers overlap.
		options.Source = filepath.Base(filepath.Dir(path)) + "/" + filepath.Base(path)
		stored += run(t, c, options, path).Stored
	}
	if stored != int64(events) || events < 1000 {
		t.Errorf("%d of %d events were stored", stored, events)
	}
	expect(t, c, "FROM hitherto.rejects")
	expect(t, c,
		"SELECT parse_filename(source), status, execute_host, cpu_seconds, exit_code, exit_signal FROM condor_jobs "+
			"WHERE regexp_matches(source, 'valid_logs/(ab|j|r)') ORDER BY 1",
		"abnormal_termination.log|completed|10.0.9.1|0||11",
		"aborted_before_submission.log|removed||0||",
		"aborted_with_errors.log|removed|10.0.9.1|0||",
		"job_disconnected.log|completed|10.0.9.7|160|0|",
		"job_evicted.log|completed|10.0.9.2|414|0|", // 3:11 + 0:37 before the eviction, and 2:41 + 0:25 after
		"just_submission.log|idle||0||",
		"running_process.log|running|10.0.9.8|0||")
}

// TestLoghubAgreesWithItsOwnParse compares each column, as an expression,
// with the fields that Loghub found in each line.
func TestLoghubAgreesWithItsOwnParse(t *testing.T) {
	const stamp = "strftime(time, '%b'), day(time), strftime(time, '%H:%M:%S'), "
	c := serve(t, nil)
	for _, s := range []struct{ system, format, pattern, columns string }{
		{"Linux", "syslog", "", stamp + "source, app, pid, trim(message)"},
		{"OpenSSH", "syslog", "", stamp + "source, pid, trim(message)"},
		{
			"HPC", "regex",
			`^(?P<id>\d+) (?P<node>\S+) (?P<part>\S+) (?P<state>\S+) (?P<time>\d+) (?P<flag>\S+) (?P<message>.*)`,
			"id, node, part, state, epoch(time)::BIGINT, flag, trim(message)",
		},
		{"Hadoop", "regex", `^(?P<time>\S+ \S+) (?P<level>\w+) \[(?P<thread>.*?)\] (?P<class>\S+): (?P<message>.*)`,
			"strftime(time, '%Y-%m-%d'), strftime(time, '%H:%M:%S,%g'), level, thread, class, trim(message)"},
		{
			"BGL", "regex", `^(?P<label>\S+) (?P<ts>\d+) (?P<day>\S+) (?P<node>\S+) (?P<clock>\S+) (?P<again>\S+) ` +
				`(?P<kind>\S+) (?P<part>\S+) (?P<level>\S+) (?P<message>.*)`,
			"label, epoch(ts)::BIGINT, strftime(day, '%Y.%m.%d'), node, clock, again, kind, part, level, " +
				"trim(message)",
		},
	} {
		options := logOptions(t, s.format, s.pattern)
		options.Table = s.system
		run(t, c, options, samples(t, "loghub/"+s.system+"/*.log")...)
		parsed, err := csv.NewReader(bytes.NewReader(readFile(t, samples(t, "loghub/"+s.system+"/*.csv")[0]))).ReadAll()
		if err != nil {
			t.Fatal(err)
		}
		surplus := map[string]int{}
		for _, fields := range parsed[1:] {
			surplus[strings.Join(fields[1:len(fields)-2], "|")]-- // less the line's number and its template
		}
		for _, row := range query(t, c, "SELECT "+s.columns+" FROM "+s.system) {
			surplus[row]++
		}
		for row, n := range surplus {
			if n != 0 {
				t.Errorf("%s has %+d of %q", s.system, n, row)
			}
		}
	}
}

func sameJSON(t *testing.T, got string, want []byte) bool {
	var a, b any
	if err := json.Unmarshal(want, &b); err != nil {
		t.Fatal(err)
	}
	return json.Unmarshal([]byte(got), &a) == nil && reflect.DeepEqual(a, b)
}

func TestCSVSpectrum(t *testing.T) {
	c := serve(t, nil)
	for _, path := range samples(t, "formats/csv-spectrum/csvs/*.csv") {
		name := strings.TrimSuffix(filepath.Base(path), ".csv")
		want := readFile(t, samples(t, "formats/csv-spectrum/json/"+name+".json")[0])
		var rows []map[string]string
		if err := json.Unmarshal(want, &rows); err != nil {
			t.Fatal(err)
		}
		// The suite knows only text.
		query(t, c, fmt.Sprintf(`CREATE TABLE %q ("%s" TEXT)`,
			name, strings.Join(slices.Collect(maps.Keys(rows[0])), `" TEXT, "`)))
		run(t, c, load.Options{Options: ingest.Options{Table: name}}, path)
		got := query(t, c, fmt.Sprintf("SELECT to_json(list(r))::TEXT FROM (FROM %q) r", name))[0]
		if !sameJSON(t, got, want) {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestEveryValidJSONValueLoads(t *testing.T) {
	c, paths := serve(t, nil), samples(t, "formats/json-accept/y_*.json")
	var rows []string
	for i, path := range paths {
		rows = append(rows, fmt.Sprintf(`{"n": %d, "value": %s}`, i, readFile(t, path)))
	}
	query(t, c, "CREATE TABLE t (n BIGINT, value JSON)")
	_, err := load.Run(t.Context(), c, []string{"-"}, load.Options{Options: ingest.Options{Table: "t"}},
		&console{input: "[" + strings.Join(rows, ",") + "]"})
	if err != nil {
		t.Fatal(err)
	}
	got := query(t, c, "SELECT coalesce(json(value)::TEXT, 'null') FROM t ORDER BY n")
	if len(got) != len(paths) {
		t.Fatalf("%d of %d values were stored", len(got), len(paths))
	}
	for i, path := range paths {
		if !sameJSON(t, got[i], readFile(t, path)) {
			t.Errorf("%s came back as %s", path, got[i])
		}
	}
}
