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
	token, err := s.CreateToken(t.Context(), client.Token{Name: "viewer", Role: "read"})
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
}
