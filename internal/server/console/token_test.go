package console_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/client"
)

func TestConsoleAsksForTheToken(t *testing.T) {
	b, s := browse(t), newFleet(t, 3)
	var err error
	s.Token, err = s.CreateToken(t.Context(), client.Token{Name: "admin", Role: "admin"})
	s.must(err)
	token, err := s.CreateToken(t.Context(), client.Token{Name: "viewer", Role: "read", Tables: "act%", Sources: "%2"})
	s.must(err)
	for path, want := range map[string]int{
		"/": http.StatusOK, "/healthz": http.StatusOK, "/v1/status": http.StatusUnauthorized,
		"/metrics": http.StatusUnauthorized,
	} {
		if status, _, _ := s.get(path); status != want {
			t.Errorf("%s gives %d without the token, want %d", path, status, want)
		}
	}
	b.open(s, link("query", "sql", "SELECT max(host) FROM activity"))
	b.write("#token input", "wrong")
	b.click("#token button", "Continue")
	b.see("#token", "did not accept")
	b.write("#token input", token)
	b.click("#token button", "Continue")
	b.see("td", "node-000002")

	b.reload()
	b.see("td", "node-000002")
	address, err := b.evaluate("location.href")
	if err != nil || strings.Contains(address, token) {
		t.Errorf("the address is %s, %v", address, err)
	}
	// Each page works with only what the token sees.
	b.follow(link("sources"))
	b.want("tbody .name", "node-000002")
	b.follow(link("pipeline"))
	b.see("main", "activity")
	b.follow(link("watches", "sql", "SELECT count(*) FROM activity"))
	b.see("main", "No relay has joined")
}
