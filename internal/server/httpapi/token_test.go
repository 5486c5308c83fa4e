package httpapi_test

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/server/httpapi"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

// startGuarded has an admin's token.
func startGuarded(t *testing.T) server {
	s := start(t)
	s.Token = s.as(client.Token{Name: "root", Role: "admin"}).Token
	return s
}

// as returns the server as the holder of a new token sees it.
func (s server) as(token client.Token) server {
	s.t.Helper()
	secret, err := s.CreateToken(s.t.Context(), token)
	s.must(err)
	s.Client = &client.Client{Server: s.Server, Token: secret}
	return s
}

func (s server) wantSQL(want, sql string) {
	s.t.Helper()
	s.want(want, "POST /v1/query", fmt.Sprintf(`{"sql": %q}`, sql))
}

func TestEveryRouteChecksTheRole(t *testing.T) {
	// A route that is not named here must be for admins.
	open := map[string]string{"GET /{$}": "", "GET /console/{dir}/{file}": "", "GET /healthz": ""}
	for roles, routes := range map[string]string{
		"write":      "POST /v1/tables/{table}/rows,POST /v1/upload,POST /v1/heartbeat,GET /v1/streams",
		"read write": "POST /v1/query,GET /v1/tables/{table},GET /v1/tables/{table}/rows",
		"read": "POST /v1/explain,POST /v1/dump,POST /v1/watch,GET /v1/views,GET /v1/views/{name},GET /v1/goals," +
			"GET /v1/alerts,GET /v1/alerts/{name},POST /v1/test-alert,GET " +
			"/v1/sources,GET /v1/status,GET /metrics,GET /v1/tables/{table}/changes," +
			"POST /v1/relay/1/feed,GET /v1/relay/1/access,GET /v1/relay/1/views/{name},GET /v1/relay/trees",
	} {
		for route := range strings.SplitSeq(routes, ",") {
			open[route] = roles
		}
	}
	admin := startGuarded(t)
	holders := map[string]server{
		"admin": admin, "read": admin.as(client.Token{Name: "r", Role: "read"}),
		"write": admin.as(client.Token{Name: "w", Role: "write"}),
	}
	for _, secret := range []string{"", "hitherto_wrong"} {
		holders[secret] = server{Client: &client.Client{Server: admin.Server, Token: secret}, t: t}
	}
	for _, route := range httpapi.Routes(dbtest.Open(t, db.Options{}).DB) {
		roles, named := open[route]
		// The parameter is unknown, so whoever is let in is refused for that, and nothing is done.
		request := strings.NewReplacer("{$}", "", "{", "", "}", "").Replace(route) + "?unknown=1"
		for role, holder := range holders {
			switch {
			case named && roles == "", role == "admin", slices.Contains(strings.Fields(roles), role):
				holder.want(`400 {"error":{"code":"bad_request"`, request, "")
			case role == "read", role == "write":
				holder.want(`403 {"error":{"code":"denied"`, request, "")
			default:
				holder.want(`401 {"error":{"code":"unauthorized"`, request, "")
			}
		}
	}
}

func TestRolesLimitStatements(t *testing.T) {
	admin := startGuarded(t)
	reader, writer := admin.as(client.Token{Name: "r", Role: "read"}), admin.as(client.Token{Name: "w", Role: "write"})
	for _, c := range []struct{ sql, byReader, byWriter string }{
		{"INSERT INTO notes VALUES ('m1', upper('a'))", "403", "200"},
		{"CREATE TABLE made (k BIGINT)", "403", "200"},
		{"SHOW TABLES", "200", "200"},
		{"FROM notes", "200", "403"},
		{"SELECT 1", "200", "403"},
		{"DESCRIBE SELECT * FROM notes", "200", "403"},
		{"INSERT INTO made SELECT count(*) FROM notes", "403", "403"},
		{"INSERT INTO made VALUES ((SELECT count(*) FROM hitherto.sources))", "403", "403"},
		{"INSERT INTO made SELECT count(*) FROM recency($$FROM notes$$)", "403", "403"},
		{"CREATE TABLE copied AS FROM notes", "403", "403"},
		{"DELETE FROM jobs WHERE true", "403", "403"},
		{"ALTER TABLE notes ADD more TEXT", "403", "403"},
		{"DROP TABLE notes", "403", "403"},
	} {
		reader.wantSQL(c.byReader+" ", c.sql)
		writer.wantSQL(c.byWriter+" ", c.sql)
	}
	got := writer.do("POST /v1/query", `{"sql": "SHOW TABLES", "report": "all"}`)
	if !strings.HasPrefix(got, "200") || strings.Contains(got, "m1") {
		t.Errorf("a writer got %s", got)
	}
	admin.wantRows("SELECT note, (SELECT count(*) FROM made) FROM notes", `[["A",0]]`)
	admin.wantSQL("there is no table", "FROM hitherto.tokens")
	admin.want("404", "POST /v1/tables/hitherto.tokens/rows", `{"name": "x", "role": "admin"}`)
}

func TestPatternsShareNoStreams(t *testing.T) {
	admin := startGuarded(t)
	holder := func(name, pattern string) server {
		return admin.as(client.Token{Name: name, Role: "write", Sources: pattern})
	}
	web, other := holder("web", "m1%"), holder("other", "m%")
	for _, s := range []server{admin, web, other} {
		s.want(`"batch":0`, "GET /v1/streams?stream=s", "")
		part := client.Part{Table: "notes", Body: strings.NewReader("host,note\nm1,a\n")}
		receipt, err := s.Upload(t.Context(), client.Upload{
			Stream: "s", Batch: 1, State: s.Token, Parts: []client.Part{part},
		})
		if s.must(err); receipt.Duplicate {
			t.Error("another's batch made this one a duplicate")
		}
	}
	admin.wantRows("SELECT count(*) FROM notes", "[[3]]")
	admin.must(admin.RevokeToken(t.Context(), "web"))
	for state, s := range map[string]server{admin.Token: admin, other.Token: other, web.Token: holder("next", "m1%")} {
		s.want(state, "GET /v1/streams?stream=s", "")
		s.want(`"duplicate":false`, "POST /v1/tables/notes/rows?stream=s&batch=2", "host,note\nm1,b\n")
		s.want(`"duplicate":true`, "POST /v1/tables/notes/rows?stream=s&batch=2", "host,note\nm1,b\n")
	}
}

func TestBoundTokenChangesOnlyItsOwnSources(t *testing.T) {
	admin := startGuarded(t)
	admin.wantSQL("200", "CREATE TABLE rooms (name TEXT)")
	admin.want("200", "POST /v1/tables/jobs/rows?source=m21&stream=s&batch=1", `{"job": 7, "at": "2006-03-01"}`)
	for _, token := range []client.Token{{Name: "one", Source: "m_1"}, {Name: "some", Sources: "m_1_%"}} {
		token.Role = "write"
		own, w := token.Source+strings.TrimSuffix(token.Sources, "%"), admin.as(token)
		part := func(name, rows string) (body, header, value string) {
			return "--b\r\nContent-Disposition: form-data; name=" + name + "\r\n\r\n" + rows +
				"\r\n--b--\r\n", "Content-Type", "multipart/form-data; boundary=b"
		}
		w.want("200", "POST /v1/tables/jobs/rows", "host,job\n"+own+",1\n"+own+",2\n")
		w.want("200", "POST /v1/heartbeat?source="+own, "")
		w.want(`"rows":[["`+own+`",1,null],["`+own+`",2,null]]`, "GET /v1/tables/jobs/rows?source="+own, "")
		for request, body := range map[string]string{
			"POST /v1/tables/jobs/rows":              "host,job\n" + own + ",3\n" + own + ",4\nm21,5\n",
			"POST /v1/tables/jobs/rows?through=none": `{"_op": "delete", "host": "m21", "job": 7}`,
			"POST /v1/tables/jobs/rows?source=m21":   `{"job": 6}`,
			"POST /v1/heartbeat?source=m21":          "",
			"POST /v1/tables/rooms/rows":             `{"name": "a"}`,
			"POST /v1/tables/hitherto.rejects/rows":  `{"source": "m21"}`,
			"POST /v1/query":                         `{"sql": "INSERT INTO jobs VALUES ('m21', 8, now())"}`,
			"GET /v1/streams?source=m21&stream=s":    "",
			"GET /v1/tables/jobs/rows?source=m21":    "",
		} {
			w.want(`403 {"error":{"code":"denied"`, request, body)
		}
		body, header, value := part("_through", "source,through\nm21,2006-03-15")
		got := w.do("POST /v1/upload", body, header, value)
		if got[0] != '4' || !strings.Contains(got, "m21") {
			t.Errorf("vouching for another gave %s", got)
		}
		// One stranger's line must not hold up a log server.
		w.want(`"rows":1,"rejected":1`, "POST /v1/tables/notes/rows?on_error=quarantine",
			"host,note\nm21,a\n"+own+",b\n")
		if token.Source != "" {
			w.want(`"rows":1`, "POST /v1/tables/notes/rows", `{"note": "filled in"}`)
		}
	}
	admin.wantRows("SELECT host, count(*) FROM (SELECT host FROM jobs UNION ALL SELECT host FROM notes) GROUP "+
		"BY 1 ORDER BY 1", `[["m21",1],["m_1",4],["m_1_",3]]`)
	admin.wantRows("SELECT recency FROM hitherto.sources WHERE source = 'm21'", `[["2006-03-01T00:00:00Z"]]`)
}

func TestRevokingATokenEndsItsUpload(t *testing.T) {
	admin := startGuarded(t)
	body, sender := io.Pipe()
	request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/v1/tables/notes/rows?source=a", body)
	request.Header.Set("Authorization", "Bearer "+admin.as(client.Token{Name: "w", Role: "write"}).Token)
	reply, done := httptest.NewRecorder(), make(chan struct{})
	go func() {
		defer close(done)
		defer body.Close() //nolint:errcheck // never fails
		admin.handler.ServeHTTP(reply, request)
	}()
	rows := strings.Repeat(`{"note": "x"}`+"\n", 1000)
	_, err := io.WriteString(sender, rows)
	admin.must(err)
	admin.want("200", "DELETE /v1/tokens/w", "")
	for i := 0; err == nil && i < 1000; i++ {
		_, err = io.WriteString(sender, rows)
	}
	admin.must(sender.Close())
	<-done
	if err == nil || reply.Code != http.StatusUnauthorized {
		t.Errorf("sending ended with %v, and the reply was %s", err, reply.Body)
	}
	admin.wantRows("SELECT count(*) FROM notes", "[[0]]")
}

func TestOwnRows(t *testing.T) {
	s := start(t)
	s.wantSQL("200",
		"CREATE TABLE f (path TEXT, host TEXT, body TEXT, PRIMARY KEY (host, path)) WITH (source = 'host')")
	s.wantSQL("200",
		"INSERT INTO f VALUES ('/a%/2', 'm1', NULL), ('/a%/1', 'm1', 'x'), ('/ab/1', 'm1', 'x'), ('/a%/3', 'm2', 'x')")
	s.want(`"rows":[["/a%/1","m1",true],["/a%/2","m1",false]]`,
		"GET /v1/tables/f/rows?source=m1&prefix=/a%25/&presence=body", "")
	for request, want := range map[string]string{
		"f/rows": "source is required", "notes/rows?source=m1": "needs a source and a key",
		"jobs/rows?source=m1&prefix=1": "has no text", "f/rows?source=m1&presence=x": "no column",
	} {
		s.want(want, "GET /v1/tables/"+request, "")
	}
}

func TestTokensComeAndGo(t *testing.T) {
	ctx, open := t.Context(), start(t)
	// ends reports whether a watch comes to be degraded for its token.
	watch := func(s server) (ends func() bool) {
		w, err := s.Watch(ctx, client.Watch{SQL: "SELECT count(*) FROM notes"})
		s.must(err)
		t.Cleanup(w.Close)
		return func() bool {
			e, err := w.Next()
			for err == nil && e.Kind != client.EventAlive && !strings.Contains(e.Reason, "token") {
				e, err = w.Next()
			}
			return err == nil && strings.Contains(e.Reason, "token")
		}
	}
	open.want("first token must have the role admin", "PUT /v1/tokens/r", `{"role": "read"}`)
	ends := watch(open)
	admin := open.as(client.Token{Name: "root", Role: "admin"})
	if !ends() {
		t.Error("a watch with no token outlived the first")
	}
	for body, want := range map[string]string{
		`{"role": "boss"}`: "not admin, read or write", `{"role": "admin", "source": "m1"}`: "only a read or",
		`{"role": "write", "sources": "web-*"}`: "with %",
	} {
		admin.want(want, "PUT /v1/tokens/bad", body)
	}
	reader := admin.as(client.Token{Name: "r", Role: "read"})
	admin.want("409", "PUT /v1/tokens/R", `{"role": "read"}`)
	admin.want(
		`200 {"tokens":[{"name":"r","role":"read","created":"2006-03-15T20:41:00Z"},{"name":"root","role":"admin",`,
		"GET /v1/tokens", "")
	ends = watch(reader)
	if admin.must(admin.RevokeToken(ctx, "r")); !ends() {
		t.Error("a watch outlived its token")
	}
	reader.wantSQL("401", "SELECT 1")
	admin.want("404", "DELETE /v1/tokens/r", "")
	admin.want("last admin's", "DELETE /v1/tokens/root", "")
}

func TestTokensAreKeptHashedAndNeverLogged(t *testing.T) {
	dir, log, secrets := t.TempDir(), &strings.Builder{}, map[string]string{}
	for _, stage := range []client.Stage{client.Unsorted, client.Sorted, client.Authority, ""} {
		database, err := db.Open(t.Context(), dir, db.Options{AdminToken: "given from outside"})
		if err != nil {
			t.Fatal(err)
		}
		listening := httptest.NewServer(httpapi.Handler(database, "test",
			slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))))
		admin := server{Client: &client.Client{Server: listening.URL, Token: "given from outside"}, t: t}
		for secret, want := range secrets {
			server{Client: &client.Client{Server: listening.URL, Token: secret}, t: t}.want(want, "GET /v1/status", "")
		}
		secrets[admin.as(client.Token{Name: "kept " + string(stage) + ".", Role: "read"}).Token] = "200"
		secrets[admin.as(client.Token{Name: "gone", Role: "read"}).Token] = "401"
		if stage == client.Sorted || stage == client.Authority {
			admin.must(admin.Flush(t.Context(), stage))
		}
		admin.must(admin.RevokeToken(t.Context(), "gone"))
		listening.Close()
		admin.must(database.Close())
		admin.must(filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
			content, _ := os.ReadFile(path) // a directory has none
			for secret := range secrets {
				if strings.Contains(string(content)+log.String(), secret[len(secret)-20:]) {
					t.Errorf("%s, or the log, has a token", path)
				}
			}
			return err
		}))
	}
	if !strings.Contains(log.String(), `"a token was revoked" name=gone`) {
		t.Errorf("the log has:\n%s", log)
	}
}

func TestWithoutATokenOnlyThisMachinesProgramsGetIn(t *testing.T) {
	s := start(t)
	for _, header := range [][]string{
		{"Origin", "https://elsewhere.example"}, {"Sec-Fetch-Site", "cross-site"}, {"Origin", "null"},
	} {
		s.want("403", "GET /v1/status", "", header...)
	}
	s.want("200", "GET /v1/status", "", "Origin", s.Server)
	s.want("200", "GET /", "", "Sec-Fetch-Site", "cross-site") // as for a link
	for _, c := range []struct {
		host, arrivedAt string
		want            int
	}{
		{"localhost:7420", "127.0.0.1", http.StatusOK}, {"[::1]", "::1", http.StatusOK},
		{"rebound.example:7420", "127.0.0.1", http.StatusForbidden},
		{"localhost", "192.0.2.1", http.StatusUnauthorized},
	} {
		ctx := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.ParseIP(c.arrivedAt)})
		request, reply := httptest.NewRequestWithContext(ctx, http.MethodGet, "/v1/status", nil), httptest.NewRecorder()
		request.Host = c.host
		if s.handler.ServeHTTP(reply, request); reply.Code != c.want {
			t.Errorf("%+v gave %d %s", c, reply.Code, reply.Body)
		}
	}
}
