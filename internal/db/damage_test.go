package db_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/backup"
	"github.com/hitherto-db/hitherto/internal/storage/local"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
	"github.com/hitherto-db/hitherto/internal/watch"
)

// stocked is a closed data directory with a file of each kind, and its backup.
type stocked struct {
	*harness
	archive []byte
	listed  *manifest.Manifest
	// past is an upload whose rows have been replaced since.
	past schema.Seq
}

// sendLog sends a row that is some minutes old, as the next batch of its source.
func (h *harness) sendLog(source string, batch int64, minutes int, message string) error {
	at := h.Now().Add(-time.Duration(minutes) * time.Minute).UTC().Format(time.RFC3339)
	_, err := h.Upload(db.UploadOptions{Source: source, Stream: "s", Batch: batch},
		"logs", fmt.Sprintf(`{"host": %q, "time": %q, "message": %q}`, source, at, message))
	return err
}

func (h *harness) tick() { h.SetClock(h.Now().Add(time.Millisecond)) }

func stock(t *testing.T, clock time.Duration) stocked {
	s := stocked{harness: &harness{dbtest.New(t, db.Options{Alone: true, Store: storage.Options{FileBytes: 8000}})}}
	s.SetClock(s.Now().Add(clock))
	s.Reopen()
	s.Run("CREATE TABLE logs (host TEXT, time TIMESTAMPTZ, message TEXT) WITH "+
		"(source = 'host', time = 'time', text = 'message', retain = '30d')",
		"CREATE TABLE jobs (k BIGINT PRIMARY KEY, state TEXT)", "CREATE TABLE other (k BIGINT)",
		"CREATE MATERIALIZED VIEW daily AS SELECT date_trunc('day', time) AS day, count(*) AS n FROM logs GROUP BY ALL",
		"INSERT INTO other VALUES (7)", `INSERT INTO logs SELECT 'a',
			TIMESTAMPTZ '2006-03-01 00:00:00Z' + to_seconds(range), 'word' || range % 50 FROM range(200)`)
	s.tick()
	s.past = s.insert("INSERT INTO jobs VALUES (1, 'idle'), (2, 'idle'), (3, 'idle')")
	s.tick()
	_, err := s.CreateToken(t.Context(), access.Grant{Name: "ann", Role: access.Admin})
	s.Must(errors.Join(err, s.sendLog("a", 1, 50, "first")))
	s.Run("UPDATE jobs SET state = 'busy' WHERE k = 1")
	s.Flush(manifest.Authority)
	s.Run("FROM daily", "UPDATE jobs SET state = 'done' WHERE k = 2", "DELETE FROM jobs WHERE k = 3")
	s.Must(errors.Join(s.sendLog("b", 1, 40, "second"), s.sendLog("a", 2, 30, "third")))
	s.Flush(manifest.Sorted)
	s.Must(s.sendLog("a", 3, 20, "in the log"))
	s.Run("INSERT INTO jobs VALUES (4, 'idle')")
	s.archive = s.backup()
	contents, err := backup.Verify(bytes.NewReader(s.archive))
	s.Must(err)
	s.listed = contents.Manifest
	s.Shut()
	return s
}

// copy returns one that is not open yet.
func (s stocked) copy(t *testing.T) stocked {
	from := s.harness
	s.harness = &harness{dbtest.New(t, s.Options)}
	s.Must(os.CopyFS(s.Dir, os.DirFS(from.Dir)))
	s.SetClock(from.Now())
	t.Cleanup(s.Shut)
	return s
}

// file returns the path of one of a table's, by its stage or the kind of its history.
func (s stocked) file(table, kind string) string {
	for _, run := range s.listed.Runs[s.tableID(table)] {
		for _, f := range manifest.AllFiles([]manifest.Run{run}) {
			past := f.Traits.Past
			if past == nil && string(run.Stage) == kind || past != nil && string(past.Kind) == kind {
				return "tables/" + f.Name
			}
		}
	}
	s.T.Fatalf("table %s has no %s file", table, kind)
	return ""
}

func (s stocked) tableID(name string) schema.TableID {
	all := s.listed.Tables.All()
	return all[slices.IndexFunc(all, func(t *schema.Table) bool { return t.Name == name })].ID
}

func (s stocked) glob(pattern string) string {
	names, err := fs.Glob(os.DirFS(s.Dir), pattern)
	if err != nil || len(names) == 0 {
		s.T.Fatalf("there is no %s: %v", pattern, err)
	}
	return names[0]
}

const inTextIndex = "where the footer says"

// flip changes a bit of a file: at some text, or with none in any byte that is not zero.
func (h *harness) flip(r *rand.Rand, name, text string) {
	path := filepath.Join(h.Dir, name)
	data, err := os.ReadFile(path)
	h.Must(err)
	at := bytes.Index(data, []byte(text))
	if text == inTextIndex {
		_, footer, _ := bytes.Cut(data, []byte(`"offset":`))
		_, err := fmt.Sscanf(string(footer), "%d", &at)
		h.Must(err)
	}
	for text == "" && (at == 0 || data[at] == 0) {
		at = r.IntN(len(data))
	}
	data[at] ^= 1 << r.IntN(8)
	h.Must(os.WriteFile(path, data, 0o600))
}

// repair returns what it has said, and what a check then finds.
func (h *harness) repair(archive []byte, acceptLoss bool) (said string, left storage.Checked) {
	h.T.Helper()
	h.Shut()
	remedies := storage.Remedies{AcceptLoss: acceptLoss, Say: func(format string, args ...any) {
		said += fmt.Sprintf(format, args...) + "\n"
	}}
	if archive != nil {
		remedies.Spares = backup.SparesIn(bytes.NewReader(archive))
	}
	h.Must(local.Repair(h.T.Context(), h.Dir, remedies))
	left, err := local.Check(h.T.Context(), h.Dir)
	h.Must(err)
	return said, left
}

// ask returns an answer with its report, or else an error, for each way in which files are read.
func (s stocked) ask() (answers map[string]string, failures map[string]error) {
	answers, failures = map[string]string{}, map[string]error{}
	noReport := report.Options{Mode: report.Off}
	for name, request := range map[string]query.Request{
		"scan":     {SQL: "SELECT count(DISTINCT message) FROM logs", Report: noReport},
		"search":   {SQL: "SELECT count(*) FROM logs WHERE matches(message, 'word7')", Report: noReport},
		"rollup":   {SQL: "FROM daily ORDER BY 1", Report: noReport},
		"recent":   {SQL: "SELECT message FROM logs WHERE time > '2006-03-15 20:15:00Z' ORDER BY 1", Report: noReport},
		"keyed":    {SQL: "FROM jobs ORDER BY k", Report: noReport},
		"lookup":   {SQL: "FROM jobs WHERE k = 3", Report: noReport},
		"changes":  {SQL: fmt.Sprintf("FROM changes('jobs', %d) ORDER BY _seq, k", s.past-1), Report: noReport},
		"as_of":    {SQL: "FROM jobs ORDER BY k", AsOf: &storage.AsOf{Seq: s.past}, Report: noReport},
		"report":   {SQL: "SELECT message FROM logs WHERE time > '2006-03-15 20:15:00Z' ORDER BY 1"},
		"sources":  {SQL: "SELECT source, recency FROM hitherto.sources ORDER BY 1"},
		"audit":    {SQL: "SELECT action, name FROM hitherto.audit ORDER BY ALL"},
		"any else": {SQL: "FROM other", Report: noReport},
	} {
		request.Report.List = -1
		a, err := s.Try(request)
		if err != nil {
			failures[name] = err
		} else if answers[name] = fmt.Sprint(a.Rows); a.Answer.Report != nil {
			answers[name] += fmt.Sprint(a.Listed(), a.Answer.Report.Final)
		}
	}
	return answers, failures
}

// goOn sends more, which waits only for the sources, and has the pipeline do all that it can.
func (s stocked) goOn() error {
	if err := s.sendLog("a", 4, 10, "later"); err != nil {
		return err
	}
	_, err := s.Upload(db.UploadOptions{}, "jobs", `{"k": 1, "state": "again"}`)
	s.Must(err)
	s.Flush(manifest.Sorted)
	for range 2 { // the first may only find the damage
		_ = s.Pipeline().Flush(s.T.Context(), manifest.Authority)
	}
	return nil
}

func TestFlippedBitInEachKindOfFile(t *testing.T) {
	dbtest.ForSeeds(t, func(t *testing.T, r *rand.Rand) {
		sound := stock(t, 0)
		control := sound.copy(t)
		control.Reopen()
		before, _ := control.ask()
		control.Must(control.goOn())
		after, failures := control.ask()
		control.Shut()
		if len(failures) > 0 || len(before) != len(after) {
			t.Fatal(failures, before)
		}
		// Each says which questions then fail. With "start", none can be asked.
		const logs, jobs = "rollup scan search", "as_of changes keyed lookup"
		for kind, harm := range map[string]struct{ file, at, fails string }{
			"window":         {sound.file("logs", "authority"), "", "scan search"},
			"text index":     {sound.file("logs", "authority"), inTextIndex, "scan search"},
			"new window":     {sound.file("logs", "sorted"), "", logs},
			"authority":      {sound.file("jobs", "authority"), "", jobs},
			"deletes":        {sound.file("jobs", "sorted"), "", "changes keyed lookup"},
			"history":        {sound.file("jobs", "gone"), "", "as_of changes"},
			"sources":        {sound.file("hitherto.streams", "sorted"), "", "audit report sources"},
			"sources' past":  {sound.file("hitherto.streams", "gone"), "", "as_of"},
			"clock":          {sound.file("hitherto.streams", "clock"), "", "as_of"},
			"audit":          {sound.file("hitherto.audit", "authority"), "", "audit"},
			"partials":       {sound.glob("rollups/*"), "", ""},
			"catalog's copy": {"catalog.copy", "", ""},
			"tokens":         {sound.file("hitherto.tokens", "authority"), "", ""},
			"tokens' copy":   {sound.file("hitherto.tokens", "authority") + ".copy", "", ""},
			"views":          {sound.file("hitherto.views", "authority"), "", ""},
			"log":            {sound.glob("log/*"), "in the log", "start"}, // sorted uploads do not matter
			"catalog":        {"catalog.sqlite", "retain", "start"},
			"mark":           {"FORMAT", "directory", "start"},
		} {
			s, seed := sound, r.Uint64()
			t.Run(kind, func(t *testing.T) {
				t.Parallel()
				s := s.copy(t)
				s.flip(rand.New(rand.NewPCG(seed, 0)), harm.file, harm.at)
				wentOn := s.survives(filepath.Base(harm.file), harm.fails, before)
				if _, left := s.repair(s.archive, false); left.Problems != nil {
					t.Fatalf("the repair has left %v", left.Problems)
				}
				if s.Reopen(); !wentOn {
					s.Must(s.goOn())
				}
				s.Flush(manifest.Authority)
				if got, failures := s.ask(); fmt.Sprint(got) != fmt.Sprint(after) {
					t.Errorf("after the repair\n got %v, with %v\nwant %v", got, failures, after)
				}
			})
		}
	})
}

// A disk's own damage leaves the time of modification as it was.
func TestEngineNoticesDamageToAFileThatWasVerified(t *testing.T) {
	t.Parallel()
	const sql = "SELECT sum(hash(n, word) % 1000) FROM t"
	h := open(t, db.Options{}, "CREATE TABLE t (n BIGINT, word TEXT)",
		"INSERT INTO t SELECT hash(range) % 1000000 // 7 * 7, md5(range::TEXT) FROM range(20000)")
	h.Flush(manifest.Authority)
	h.Query(sql)
	path := filepath.Join(h.Dir, "tables",
		strings.Trim(h.Query("SELECT file FROM hitherto.storage WHERE table_name = 't'").Rows[0], `["]`))
	info, err := os.Stat(path)
	h.Must(err)
	data, err := os.ReadFile(path)
	h.Must(err)
	for tenth := 3; tenth < 9; tenth++ {
		data[len(data)*tenth/10] ^= 1
		h.Must(errors.Join(os.WriteFile(path, data, 0o600), os.Chtimes(path, time.Time{}, info.ModTime())))
		if got, err := h.Try(query.Request{SQL: sql}); err == nil {
			t.Errorf("with a bit flipped at %d0%%, got %v", tenth, got.Rows)
		}
		data[len(data)*tenth/10] ^= 1
	}
}

// survives checks that just those questions fail which need a file, and reports whether the database went on.
func (s stocked) survives(file, fails string, want map[string]string) bool {
	var err error
	if s.DB, err = db.Open(s.T.Context(), s.Dir, s.Options); fails == "start" {
		if !strings.Contains(fmt.Sprint(err), file) {
			s.T.Fatalf("the start gave %v", err)
		}
		return false
	}
	s.Must(err)
	answers, failures := s.ask()
	for name, right := range want {
		needs := slices.Contains(strings.Fields(fails), name)
		if needs && !strings.Contains(fmt.Sprint(failures[name]), file) || !needs && answers[name] != right {
			s.T.Errorf("%s gave %s, %v; the answer is %s", name, answers[name], failures[name], right)
		}
	}
	damage := s.Damage()
	if fails != "" && (len(damage) != 1 || !strings.Contains(damage[0].Error(), "it held")) {
		s.T.Errorf("the damage is %v", damage)
	}
	if err = s.goOn(); strings.Contains(fails, "sources") {
		s.WantRefusal(err, refusal.Unavailable, file)
		return false
	}
	s.Must(err)
	return true
}

func TestDamageIsNamedAndCanBeGivenUp(t *testing.T) {
	t.Parallel()
	sound := stock(t, 0)
	each := func(name string, test func(s stocked, r *rand.Rand)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(sound.copy(t), rand.New(rand.NewPCG(1, 0)))
		})
	}
	each("window", windowIsCarriedUntilItExpires)
	each("keyed window", foldGoesOnOnceDamageHasExpired)
	each("updates", lostUpdatesLeaveAGap)
	each("sources", lostSourcesAreExpectedAgain)
	each("log", logIsCutAtItsHole)
}

func (h *harness) wantText(got any, parts ...string) {
	h.T.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			h.T.Errorf("got %v\nwant it to have %s", got, part)
		}
	}
}

func (h *harness) acceptLoss(said ...string) {
	h.T.Helper()
	got, left := h.repair(nil, true)
	if h.wantText(got, said...); left.Problems != nil {
		h.T.Fatalf("it has left %v", left.Problems)
	}
	h.Reopen()
}

// refuseWatch takes an error, or a first event that has no value.
func (h *harness) refuseWatch(sql, text string) {
	h.T.Helper()
	s, err := h.Watch(h.T.Context(), watch.Request{SQL: sql})
	if err == nil {
		defer s.Close()
		e, _ := s.Next(h.T.Context())
		err = errors.New(e.Degraded)
	}
	h.wantText(err, text)
}

func foldGoesOnOnceDamageHasExpired(s stocked, r *rand.Rand) {
	s.Reopen()
	s.Run("CREATE TABLE v (k BIGINT, time TIMESTAMPTZ, n BIGINT, PRIMARY KEY (k, time)) " +
		"WITH (time = 'time', retain = '1d')")
	for n := range 2 {
		s.Run(fmt.Sprintf("INSERT INTO v VALUES (1, '2006-03-15 20:00:00Z', %d)", n))
		s.Flush(manifest.Sorted)
	}
	newer := s.Query("SELECT file FROM hitherto.storage WHERE table_name = 'v' ORDER BY first_seq").Rows[1]
	s.Shut()
	s.flip(r, "tables/"+strings.Trim(newer, `["]`), "")
	s.Reopen()
	s.Run("INSERT INTO v VALUES (1, '2006-03-15 20:40:00Z', 2)")
	s.Refuse("FROM v", refusal.Internal, "is damaged")
	s.WantRefusal(s.Pipeline().Flush(s.T.Context(), manifest.Authority), refusal.Internal, "is damaged")
	s.SetClock(s.Now().Add(23*time.Hour + 50*time.Minute))
	s.Flush(manifest.Authority)
	s.WantRows("SELECT n FROM v", "[2]")
}

func windowIsCarriedUntilItExpires(s stocked, r *rand.Rand) {
	s.flip(r, s.file("logs", "sorted"), "")
	s.Reopen()
	s.Must(s.goOn())
	const held = "it held rows of table logs from uploads 13 to 14, with times from 2006-03-15T20:01:00Z to " +
		"2006-03-15T20:11:00Z"
	s.Refuse("SELECT min(message) FROM logs", refusal.Internal, held+"; take it from a backup")
	s.wantText(s.Query("SELECT stage, damage FROM hitherto.storage WHERE damage NOT NULL").Rows,
		`["authority",`, held+`, of sources between \"a\" and \"b\" (2 in all)"]`)
	s.refuseWatch("SELECT host, max(message) FROM logs GROUP BY ALL", held)
	s.WantRows("SELECT DISTINCT stage FROM hitherto.storage WHERE table_name = 'logs'", `["authority"]`)

	s.SetClock(s.Now().Add(30*24*time.Hour - 25*time.Minute))
	s.Flush(manifest.Authority)
	s.WantRows("SELECT message FROM logs ORDER BY time", `["in the log"] ["later"]`)
	if damage := s.Damage(); damage != nil {
		s.T.Errorf("the damage is still %v", damage)
	}
}

func lostUpdatesLeaveAGap(s stocked, r *rand.Rand) {
	s.flip(r, s.file("jobs", "sorted"), "")
	s.Reopen()
	s.Must(s.goOn())
	// No fold can get around it, but the merges do.
	for k := range schedule.MaxFanIn {
		_, err := s.Upload(db.UploadOptions{}, "jobs", fmt.Sprintf(`{"k": %d}`, 10+k))
		s.Must(err)
		s.Flush(manifest.Sorted)
	}
	s.Must(s.Pipeline().Advance(s.T.Context(), schedule.Default))
	s.WantRows("SELECT count(*) < 16 FROM hitherto.storage WHERE table_name = 'jobs'", "[true]")
	seen := s.Seq()

	s.acceptLoss("rows of table jobs from uploads 11 to 12 (2 in all), which may replace or delete older rows")
	s.Flush(manifest.Authority)
	const sql = "FROM jobs WHERE k < 10 ORDER BY k"
	s.WantRows(sql, `[1,"again"] [2,"idle"] [3,"idle"] [4,"idle"]`)
	lost, other := s.Query(sql).Answer.Report, s.Query("FROM other").Answer.Report
	if lost.Final || !other.Final {
		s.T.Errorf("the reports are %+v and %+v", lost, other)
	}
	s.Refuse(fmt.Sprintf("FROM changes('jobs', %d)", seen), refusal.Gone, "read the table again")
	_, err := s.Try(query.Request{SQL: sql, AsOf: &storage.AsOf{Seq: seen}})
	s.WantRefusal(err, refusal.Gone, "the history of table jobs starts there")
}

func lostSourcesAreExpectedAgain(s stocked, r *rand.Rand) {
	s.flip(r, s.file("hitherto.streams", "sorted"), "")
	s.Reopen()
	s.wantText(s.Damage(), `of sources between "a" and "b"`)
	// Its last batch is in that file. Were it told to start again, its rows would be doubled.
	s.WantRefusal(s.sendLog("b", 2, 5, "refused"), refusal.Unavailable, "the sources is not whole")
	s.refuseWatch("SELECT host, count(*) FROM logs GROUP BY ALL", "the sources is not whole")
	s.Refuse("DROP TABLE other", refusal.Unavailable, "the sources is not whole")
	_, err := s.Upload(db.UploadOptions{}, "other", `{"k": 8}`)
	s.Must(err)
	a, err := s.Try(query.Request{SQL: "FROM logs", Report: report.Options{Mode: report.Off}, Warn: true})
	if s.Must(err); a.Answer.Warning == nil {
		s.T.Error("an answer with no report has no warning")
	}

	s.acceptLoss("recency and batch numbers of sources, from uploads")
	got := s.Query("FROM logs").Answer.Report
	if got.Final || got.Rejected != 1 || got.NeverReported.Stalest.Source != "b" {
		s.T.Errorf("the report is %+v", got)
	}
	s.Must(s.sendLog("a", 4, 10, "later"))
	s.Flush(manifest.Authority)
}

func logIsCutAtItsHole(s stocked, r *rand.Rand) {
	s.Reopen()
	s.Must(s.sendLog("a", 4, 10, "newer than the backup"))
	s.Run("INSERT INTO other VALUES (8)")
	s.Shut()
	s.flip(r, s.glob("log/*"), "in the log")
	_, left := s.repair(stock(s.T, time.Second).archive, false) // another database's, with the same seqs
	s.wantText(left.Notes, "gives up uploads 15 to 18",
		"The log lacks upload 15 (acknowledged at 2006-03-15T20:41:00.002Z, rows for table logs: 1). ")

	s.flip(r, s.glob("log/*"), "newer than")
	said, left := s.repair(s.archive, true)
	s.wantText(fmt.Sprint(said, left.Problems), "gives up uploads 17 to 18", "Suspended the tokens", "\n[]")
	s.Reopen()
	s.WantRows("SELECT max(time), (FROM other) FROM logs", `["2006-03-15T20:21:00Z",7]`)
	s.wantLost("FROM other", 18)
	s.Must(s.sendLog("a", 4, 10, "sent again"))
}
