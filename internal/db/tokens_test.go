package db_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/local"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

func (h *harness) newToken(name string) (secret string) {
	h.T.Helper()
	secret, err := h.CreateToken(h.T.Context(), access.Grant{Name: name, Role: access.Admin})
	h.Must(err)
	return secret
}

// admit asks from loopback, where a server with no token would let anybody in.
func (h *harness) admit(secret string) error {
	_, err := h.Admit(h.T.Context(), secret, true)
	return err
}

func TestRestoreRevivesNoToken(t *testing.T) {
	dbtest.Parallel(t)
	ctx, h := t.Context(), open(t, db.Options{})
	ann, bob, node := h.newToken("ann"), h.newToken("bob"), h.newToken("node")
	backup := h.backup()
	h.Must(h.RevokeToken(ctx, "bob"))

	r, restored := h.restore(backup)
	if restored.Suspended != 3 {
		t.Errorf("got %+v", restored)
	}
	r.WantRefusal(r.admit(""), refusal.Unauthorized, "needs one of its tokens")
	for _, secret := range []string{ann, bob, node} {
		r.WantRefusal(r.admit(secret), refusal.Unauthorized, "suspended, since the database was restored")
	}
	resume := func(want int, names ...string) {
		resumed, err := r.ResumeTokens(ctx, names)
		if err != nil || resumed != want {
			t.Errorf("resuming %q gave %d, %v", names, resumed, err)
		}
	}
	resume(1, "Ann")
	r.Reopen()
	r.Must(r.admit(ann))
	r.WantRefusal(r.admit(node), refusal.Unauthorized, "suspended")
	r.WantRefusal(r.RevokeToken(ctx, "ann"), refusal.BadRequest, "last admin's")
	r.Must(r.RevokeToken(ctx, "bob"))
	resume(1)
	for range 2 {
		r.Must(r.admit(node))
		r.WantRefusal(r.admit(bob), refusal.Unauthorized, "needs one of its tokens")
		r.Flush(manifest.Authority)
		r.Reopen()
	}
}

func TestNameComesBackInAnotherCase(t *testing.T) {
	dbtest.Parallel(t)
	ctx, h := t.Context(), open(t, db.Options{AdminToken: "given"})
	add := func(name string) (secret string) {
		_, err := h.AddView(ctx, client.View{Name: name, SQL: "SELECT '" + name + "'"})
		h.Must(err)
		_, err = h.AddGoal(ctx, db.Goal{Name: name, SQL: "SELECT 1", TargetLatency: time.Second})
		h.Must(err)
		return h.newToken(name)
	}
	revoked := add("bob")
	h.removeAllNamed("bob")
	kept := add("Bob")
	for _, stage := range []manifest.Stage{manifest.Sorted, manifest.Authority} {
		h.Flush(stage)
		h.Reopen()
		h.Must(h.admit(kept))
		h.WantRefusal(h.admit(revoked), refusal.Unauthorized, "needs one of its tokens")
		h.WantRows("SELECT *, (SELECT name FROM hitherto.goals) FROM bob", `["Bob","Bob"]`)
	}
	h.removeAllNamed("BOB")
}

func (h *harness) removeAllNamed(name string) {
	h.T.Helper()
	_, err := h.RemoveView(h.T.Context(), name)
	h.Must(err)
	_, err = h.RemoveGoal(h.T.Context(), name)
	h.Must(err)
	h.Must(h.RevokeToken(h.T.Context(), name))
}

// The first release could store a name twice: a token's after it had lost sight of the first, and any in a cluster.
func TestNameThatIsStoredInTwoCases(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{AdminToken: "given"})
	h.Shut()
	s, err := local.Backend{}.Open(t.Context(), h.Dir, h.Options.Store)
	h.Must(err)
	text := schema.TextValue
	for _, name := range []string{"bob", "Bob"} {
		for table, row := range map[*schema.Table]storage.NamedRow{
			schema.Tokens: {
				text(name), text("read"), text(""), text(""), text(string(access.DigestOf(name))),
				schema.TimeValue(h.Now()), {}, {}, {}, {},
			},
			schema.Views: {text(name), text("SELECT 1"), text("0"), text("0s"), {}},
			schema.Goals: {text(name), text("SELECT 1"), text("0s"), text("1s"), schema.IntValue(0)},
		} {
			_, err := s.EditNamedRows(t.Context(), table, 0, []storage.NamedRow{row}, nil)
			h.Must(err)
		}
	}
	h.Must(s.Close())

	h.Reopen()
	h.Must(h.admit("bob"))
	if h.Reopen(); h.Unprovable() != "Bob" {
		t.Errorf("the token with no verifier is %q", h.Unprovable())
	}
	h.Must(h.admit("Bob"))
	if listed := h.Tokens(); len(listed) != 2 {
		t.Errorf("the tokens are %v", listed)
	}
	h.removeAllNamed("bob")
	for range 2 {
		h.WantRefusal(h.admit("Bob"), refusal.Unauthorized, "needs one of its tokens")
		h.WantRows("SELECT name FROM hitherto.views UNION ALL SELECT name FROM hitherto.goals", "")
		h.Reopen()
	}
}

// Two servers are given one name at once, in two cases.
func nameIsTakenOnce(t *testing.T) {
	ctx, h := t.Context(), open(t, db.Options{AdminToken: "given"})
	for _, add := range []func(*harness, string) error{
		func(h *harness, name string) error {
			_, err := h.CreateToken(ctx, access.Grant{Name: name, Role: access.Read})
			return err
		},
		func(h *harness, name string) error {
			_, err := h.AddView(ctx, client.View{Name: name, SQL: "SELECT 1"})
			return err
		},
		func(h *harness, name string) error {
			_, err := h.AddGoal(ctx, db.Goal{Name: name, SQL: "SELECT 1", TargetLatency: time.Second})
			return err
		},
	} {
		other := make(chan error)
		go func() { other <- add(&harness{h.Peer}, "Bob") }()
		first, second := add(h, "bob"), <-other
		if first != nil {
			first, second = second, first
		}
		h.Must(first)
		h.WantRefusal(second, refusal.Exists, "exists already")
	}
}

// The sample has a stream with no source, which was written with one of its two tokens that have patterns.
func TestPatternsKeepTheirStreamsThroughTheUpgrade(t *testing.T) {
	dbtest.Parallel(t)
	backup, err := os.ReadFile("testdata/patterns1.tar")
	if err != nil {
		t.Fatal(err)
	}
	h, _ := open(t, db.Options{}).restore(backup)
	web := access.Grant{Role: access.Write, Sources: "web-%"}
	h.Send(db.UploadOptions{By: web, Stream: "logs", Batch: 2, Interval: time.Hour}, "lines", "host\nweb-1\n")
	h.Send(db.UploadOptions{By: access.Grant{Role: access.Write, Sources: "db-%"}, Stream: "logs", Batch: 2}, "lines",
		"host\ndb-1\n")
	for range 2 {
		for pattern, want := range map[string]string{"web-%": "2 read to 7", "": "1 read to 7", "new-%": "0 "} {
			p := h.PositionFor(access.Grant{Sources: pattern}, "", "logs")
			if fmt.Sprint(p.Batch, " ", p.State) != want {
				t.Errorf("%q has %+v, want %s", pattern, p, want)
			}
		}
		h.Flush(manifest.Authority)
		h.Reopen()
	}
}
