//go:build unix && cgo

package agent_test

import (
	"crypto/rand"
	"os"
	"testing"

	"github.com/hitherto-db/hitherto/client"
)

// give has the agent use a new write token, which is bound as the one given.
func (m *machine) give(bound client.Token) {
	m.Helper()
	var err error
	if m.client.Token == "" {
		m.client.Token, err = m.client.CreateToken(m.Context(), client.Token{Name: "root", Role: "admin"})
		m.must(err)
	}
	bound.Name, bound.Role = rand.Text(), "write"
	secret, err := m.client.CreateToken(m.Context(), bound)
	m.must(err)
	m.inputs = tailCentral + "\ntoken: " + secret
}

func TestLogServerGoesOnUnderAnyToken(t *testing.T) {
	m, n := newSite(t).machine(tailCentral), 1
	m.append("app.log", hostLine("m1", 1))
	m.once()
	for _, bound := range []client.Token{
		{Sources: "m%"}, {Sources: "m_"}, {}, {Tables: "app"}, {Source: "m1"}, {Sources: "m%"},
	} {
		m.loseReply(hostLine("m1", n+1))
		m.give(bound)
		m.append("app.log", hostLine("m1", n+2))
		m.once()
		n += 2
		m.wantNumbers(n)
	}
	m.give(client.Token{Sources: "%1"})
	m.must(os.RemoveAll(m.at("state")))
	m.once()
	m.wantNumbers(n)
	m.want(rejects, "0")
}

func TestLogServerMendsARestoreToBeforeItsTokenChanged(t *testing.T) {
	m := newSite(t).machine(tailCentral)
	m.append("app.log", hostLine("m5", 1))
	m.once()
	restore := m.backup()
	m.give(client.Token{Sources: "m%"})
	m.append("app.log", hostLine("m5", 2))
	m.once()
	restore()
	m.client.Token = ""
	m.give(client.Token{Sources: "m_"})
	_ = m.tryOnce() // it fails if it had batches to set aside
	m.wantNumbers(2)
	m.want("SELECT count(*) > 0 FROM hitherto.rejects WHERE error LIKE 'possible gap:%backup%'", "true")
}

func TestRenamedLogServerGetsATokenThatIsNotForItsOldName(t *testing.T) {
	m := newSite(t).machine(tailCentral)
	for i, change := range []func(){
		func() {},
		func() { m.source = "web0" },
		func() {
			_, err := m.database.Retire(t.Context(), []string{"m1"})
			m.must(err)
		},
		func() { m.give(client.Token{Sources: "web%"}) },
		func() {},
	} {
		change()
		m.append("app.log", hostLine("web1", i+1))
		m.once()
		m.wantNumbers(i + 1)
	}
	m.want(rejects, "0")
}
