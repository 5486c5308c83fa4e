package httpapi_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/relay"
	"github.com/hitherto-db/hitherto/internal/server/httpapi"
	"github.com/hitherto-db/hitherto/internal/server/pgwire"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
	"github.com/hitherto-db/hitherto/internal/testutil/metrictest"
)

// site is a database with all of its ports, and a relay.
type site struct {
	*dbtest.Harness
	admin           server
	postgres, relay string
}

func openSite(t *testing.T) site { return openSiteWith(t, db.Options{}) }

func openSiteWith(t *testing.T, options db.Options) site {
	h, log := dbtest.Open(t, options), slog.New(slog.DiscardHandler)
	listening := httptest.NewServer(httpapi.Handler(h.DB, "test", log))
	t.Cleanup(listening.Close)
	s := site{Harness: h, admin: server{Client: &client.Client{Server: listening.URL}, t: t}}
	s.admin = s.admin.as(client.Token{Name: "root", Role: "admin"})

	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	h.Must(err)
	served := make(chan error)
	go func() { served <- pgwire.Serve(t.Context(), listener, h.DB, pgwire.Options{Log: log}) }()
	t.Cleanup(func() { h.Must(<-served) })

	relaying := httptest.NewUnstartedServer(nil)
	config := relay.Config{Server: listening.URL, Token: s.admin.Token, Fanout: 1}
	r := relay.Start(t.Context(), config, relaying.Listener.Addr().String(), log)
	relaying.Config.Handler = httpapi.RelayHandler(r, log)
	relaying.Start()
	t.Cleanup(relaying.Close)
	t.Cleanup(r.Close)
	s.postgres, s.relay = listener.Addr().String(), relaying.URL
	return s
}

// holder has one token, and uses it at each port.
type holder struct {
	server
	relay    server
	postgres *pgconn.PgConn
	// notices has those of the last statement.
	notices *[]string
}

func (s site) holder(token client.Token) holder {
	h := holder{server: s.admin.as(token), notices: new([]string)}
	h.relay = server{Client: &client.Client{Server: s.relay, Token: h.Token}, t: s.T}
	config, err := pgconn.ParseConfig("postgres://u:" + h.Token + "@" + s.postgres + "/hitherto?sslmode=disable")
	s.Must(err)
	config.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) { *h.notices = append(*h.notices, n.Message) }
	h.postgres, err = pgconn.ConnectConfig(s.T.Context(), config)
	s.Must(err)
	s.T.Cleanup(func() { _ = h.postgres.Close(context.Background()) })
	return h
}

// sight is a token's limit, with what it has spelled out, so that the test does not rest on the product's patterns.
type sight struct {
	client.Token
	tables, sources string
}

const (
	allTables  = "bill_log bill_keyed bill_shared ref other_log other_keyed samples series"
	allSources = "db-1 db-2 web-1 web-2 web-3 xeb-1"
	// Every note outside the sight has this, and none inside.
	marker = "classified"
)

var sights = []sight{
	{
		client.Token{Tables: "bill%,samples,series", Sources: "%-1"},
		"bill_log bill_keyed bill_shared samples series", "db-1 web-1 xeb-1",
	},
	{client.Token{Tables: "BILL%, ref"}, "bill_log bill_keyed bill_shared ref", allSources},
	{client.Token{Sources: "web-%"}, allTables, "web-1 web-2 web-3"},
	{client.Token{Tables: "%log", Source: "web-2"}, "bill_log other_log", "web-2"},
}

// has takes "" for a table or a source that does not matter.
func (s sight) has(table, source string) bool {
	return strings.Contains(s.tables, table) && strings.Contains(s.sources, source)
}

// twins are a database, and a second that is sent only what is within a sight.
type twins struct {
	sight
	whole, part site
	r           *rand.Rand
	// steady has the sources with an open stream or a heartbeat in the second.
	// Their last contact is not kept by table, so the second has to hear of each.
	steady map[string]bool
	// beats has each source's last heartbeat.
	beats map[string]time.Time
}

func (w twins) each(shown bool, do func(site)) {
	if do(w.whole); shown {
		do(w.part)
	}
}

func openTwins(t *testing.T, r *rand.Rand, s sight) twins {
	w := twins{s, openSite(t), openSite(t), r, map[string]bool{}, map[string]time.Time{}}
	const columns = "(host TEXT, k BIGINT, time TIMESTAMPTZ, note TEXT, doc JSON"
	const options = "source = 'host', time = 'time'"
	for _, table := range [][2]string{
		{"other_log", ") WITH (" + options + ")"},
		{"bill_log", ") WITH (text = 'note', " + options + ")"},
		{"bill_keyed", ", PRIMARY KEY (host, k)) WITH (" + options + ")"},
		{"other_keyed", ", PRIMARY KEY (k, time, host)) WITH (" + options + ")"},
		{"bill_shared", ", PRIMARY KEY (k)) WITH (" + options + ")"},
		{"ref", ")"},
	} {
		w.each(s.has(table[0], ""), func(s site) { s.Run("CREATE TABLE " + table[0] + columns + table[1]) })
	}
	w.each(s.has("ref", ""), func(s site) { s.Run("INSERT INTO ref (host, k) VALUES ('web-1', 1), ('db-2', 2)") })
	w.sendMetrics(strings.Fields(s.sources)[0])
	return w
}

// define adds views, a goal and an alert. That comes last, so that no view's value is an old one.
func (w twins) define() {
	t, s := w.whole.T, w.sight
	bills, others := s.has("bill_keyed", ""), s.has("other_keyed", "")
	for _, v := range []struct {
		name, sql string
		shown     bool
	}{
		{"bill_view", "SELECT host, sum(k) AS k FROM bill_log GROUP BY 1 ORDER BY 1", bills},
		{"bill_peek", "SELECT count(*) AS k FROM other_keyed", others},
		{"bill_deep", "FROM bill_peek", others},
		{"bill_told", "SELECT count(*) AS k FROM recency($$FROM other_keyed$$)", others},
		{"other_view", "SELECT count(*) AS k FROM bill_log", others},
	} {
		w.each(v.shown, func(s site) {
			_, err := s.AddView(t.Context(), client.View{Name: v.name, SQL: v.sql})
			s.Must(err)
		})
	}
	w.each(bills, func(s site) { s.Run("CREATE VIEW bill_plain AS SELECT k FROM bill_keyed") })
	w.each(others, func(s site) { s.Run("CREATE VIEW bill_sly AS SELECT k FROM other_keyed") })
	const sql = "SELECT count(*) FROM bill_log WHERE note = '" + marker + "'"
	w.whole.Must(w.whole.admin.AddGoal(t.Context(), client.Goal{Name: "g", SQL: sql, TargetLatency: time.Hour}))
	w.whole.Must(w.whole.admin.AddAlert(t.Context(), client.AlertRule{
		Name: "g", SQL: sql + " AND time >= $from AND time < $to",
	}))
}

func (w twins) sendMetrics(source string) {
	sample := metrictest.Sample{
		Series: fmt.Sprintf("load instance=%s disk=%d", source, w.r.IntN(3)), Millis: w.whole.Now().UnixMilli(),
		Value: float64(w.r.IntN(9)),
	}
	w.each(w.has("samples", source), func(s site) { s.WriteMetrics(sample) })
	w.noteContact(source, w.has("samples", source))
}

// step changes the databases in some random way.
func (w twins) step() {
	now := w.whole.Now().Add(time.Duration(1+w.r.IntN(20)) * time.Second)
	w.each(true, func(s site) { s.SetClock(now) })
	sources := strings.Fields(allSources)
	number := w.r.IntN(len(sources))
	source, table := sources[number], dbtest.Pick(w.r, "bill_log", "bill_log", "bill_keyed", "bill_shared", "other_log",
		"other_keyed")
	if source == "web-3" { // which so is hidden with those tables
		table = dbtest.Pick(w.r, "other_log", "other_keyed")
	}
	shown := w.has(table, source)
	switch n := w.r.IntN(40); {
	case n < 2:
		stage := dbtest.Pick(w.r, manifest.Sorted, manifest.Merged, manifest.Authority)
		w.each(true, func(s site) { s.Flush(stage) })
	case n < 3 && source != "web-3":
		w.steady[source], w.beats[source] = w.has("", source), now
		w.each(w.has("", source), func(s site) { s.Send(db.UploadOptions{Source: source}) })
	case n < 5:
		w.each(shown, func(s site) {
			_, err := s.Expect(s.T.Context(), []string{source}, table)
			s.Must(err)
		})
	case n < 7:
		edit := dbtest.Pick(w.r, "DELETE FROM "+table, "UPDATE "+table+" SET doc = NULL")
		w.each(shown, func(s site) { s.Run(edit + " WHERE host = '" + source + "' AND k % 2 = 0") })
	case n < 10:
		w.sendMetrics(source)
	default:
		options, rows := w.upload(source, table, number, shown)
		w.each(shown, func(s site) { s.Send(options, table, rows) })
		w.steady[source] = w.steady[source] || shown && options.Interval > 0
		w.noteContact(source, shown)
	}
}

func (w twins) noteContact(source string, shown bool) {
	if !shown && w.steady[source] {
		w.part.Send(db.UploadOptions{Source: source, Through: new(recency.Never)})
	}
}

// upload may have late rows, rejects, a promise and a stream with a problem.
func (w twins) upload(source, table string, number int, shown bool) (db.UploadOptions, string) {
	now, options := w.whole.Now(), db.UploadOptions{Source: source, Quarantine: true}
	note := fmt.Sprint(w.r.IntN(5))
	if !shown {
		note += " " + marker
	}
	switch w.r.IntN(6) {
	case 0, 2:
		options.Through, options.Tables = new(recency.At(now)), []string{table}
	case 1:
		options.Stream, options.Interval, options.Problem = table, time.Minute, "stuck at "+note
	}
	var rows strings.Builder
	for range 1 + w.r.IntN(4) {
		age := min(time.Duration(w.r.IntN(100))*time.Second, now.Sub(w.beats[source]))
		// No two sources have one key, since in a shared table the second database would keep the replaced row.
		fmt.Fprintf(&rows, `{"k": %d, "time": %q, "note": %q, "doc": {"a": %[3]q}}`+"\n", 10*number+w.r.IntN(4),
			now.Add(-age).UTC().Format(time.RFC3339), note)
	}
	if w.r.IntN(12) == 0 {
		fmt.Fprintf(&rows, `{"k": "bad", "note": %q}`+"\n", note)
	}
	return options, rows.String()
}
