package load_test

import (
	"crypto/rand"
	"fmt"
	"testing"

	"github.com/hitherto-db/hitherto/client"
)

// writer returns a client with a new write token, which is bound as the one given. From then on, admin has a token too.
func writer(t *testing.T, admin *client.Client, bound client.Token) *client.Client {
	create := func(token client.Token) string {
		secret, err := admin.CreateToken(t.Context(), token)
		if err != nil {
			t.Fatal(err)
		}
		return secret
	}
	if admin.Token == "" {
		admin.Token = create(client.Token{Name: "root", Role: "admin"})
	}
	bound.Name, bound.Role = rand.Text(), "write"
	return &client.Client{Server: admin.Server, Token: create(bound)}
}

func TestFileIsKnownUnderAnyToken(t *testing.T) {
	const line = `{"host":"web1","n":%d}`
	admin := serve(t, nil)
	d := newDesk(t, admin, "t", "")
	d.options.SourceColumn = "host"
	d.load("a.json", lines(line, 1, 2), "Created")
	for i, bound := range []client.Token{
		{Sources: "web%"}, {Sources: "web_"}, {}, {Source: "web1"}, {Sources: "web%"},
	} {
		d.server = writer(t, admin, bound)
		d.load("a.json", lines(line, 1, i+3), fmt.Sprintf("resumed after the %d records", i+2))
	}
	d.server = writer(t, admin, client.Token{Sources: "w%"})
	d.load("a.json", lines(line, 2, 8), changed)
	d.server = admin
	d.has(counts, "7|7")
}

// remake changes the type of n as the manual says, and keeps the rows that meet a condition.
func (d *desk) remake(kept string) {
	for _, sql := range []string{
		"CREATE TABLE copy AS SELECT * FROM t WHERE " + kept, "DROP TABLE t", "CREATE TABLE t (n DOUBLE)",
		"INSERT INTO t SELECT * FROM copy", "DROP TABLE copy",
	} {
		query(d.T, d.server, sql)
	}
}

func TestLoadFollowsAnAlteredTable(t *testing.T) {
	d := newDesk(t, serve(t, nil), "t", "")
	query(t, d.server, "CREATE TABLE t (gone BIGINT, n BIGINT, m BIGINT DEFAULT 7, seen TIMESTAMPTZ DEFAULT now())")
	query(t, d.server, "ALTER TABLE t DROP gone")
	d.load("a.csv", "n\n1\n2\n", "")
	d.load("b.json", `{"n":10,"m":null}`+"\n"+`{"n":20}`+"\n", "")
	query(t, d.server, "ALTER TABLE t RENAME TO u")
	query(t, d.server, "ALTER TABLE u ALTER n TYPE DOUBLE")
	d.options.Table = "u"
	d.load("a.csv", "n\n1\n2\n3\n", "resumed after the 2 records")
	d.has("count(seen), sum(n), sum(m)", "5|36|28")
}

func TestFileIsKnownAfterItsTableWasRefilledFromACopy(t *testing.T) {
	const line, unsure = `{"n":%d}`, "!was loaded into an earlier table"
	admin := serve(t, nil)
	d := newDesk(t, admin, "t", "")
	d.load("a.json", lines(line, 1, 3), "Created")
	d.load("b.json", lines(line, 11, 13), "")
	d.load("c.json", lines(line, 21, 23), "")
	d.remake("true")
	d.load("a.json", lines(line, 1, 5), "resumed after the 3 records")
	d.load("b.json", lines(line, 11, 13), "already loaded")
	d.load("c.json", lines(line, 22, 24), changed)
	d.load("d.json", lines(line, 31, 33), "")
	d.has(counts, "14|14")

	// A token that cannot look is refused, until one that can has looked.
	d.server = writer(t, admin, client.Token{})
	d.load("a.json", lines(line, 1, 6), "resumed after the 5 records")
	d.load("c.json", lines(line, 21, 24), unsure)
	d.server = admin
	d.has(counts, "15|15")

	query(t, admin, "CREATE TABLE copy AS SELECT * FROM t")
	query(t, admin, "DROP TABLE t")
	query(t, admin, "CREATE TABLE t AS SELECT * FROM copy")
	query(t, admin, "DROP TABLE copy")
	d.load("c.json", lines(line, 21, 24), "resumed after the 3 records")

	d.remake("n BETWEEN 2 AND 11")
	d.load("a.json", lines(line, 1, 7), unsure)
	d.remake("n = 11")
	d.load("b.json", lines(line, 11, 14), unsure)
	d.has(counts, "1|1")

	query(t, admin, "DROP TABLE t")
	query(t, admin, "CREATE TABLE t (n BIGINT)")
	d.load("a.json", lines(line, 1, 4), "")
	query(t, admin, "INSERT INTO t VALUES (0)")
	d.load("a.json", lines(line, 1, 7), "resumed after the 4 records")
	d.has(counts, "8|8")
}
