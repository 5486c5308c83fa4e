package httpapi_test

import (
	"strings"
	"testing"
)

func TestLineOfTextIsNoEmptyUpload(t *testing.T) {
	s := start(t)
	for _, body := range []string{"host=old&n=5", "hello world", "null", "old,hello\n", "host,noteold,hello"} {
		for _, onError := range []string{"reject", "quarantine"} {
			got := s.do("POST /v1/tables/notes/rows?source=old&on_error="+onError, body, "Content-Type",
				"application/x-www-form-urlencoded")
			if !strings.HasPrefix(got, "400") || !strings.Contains(got, "table notes has no column") {
				t.Errorf("%q gave %s", body, got)
			}
		}
	}
	got := s.do("GET /v1/sources", "")
	if !strings.HasPrefix(got, "200") || strings.Contains(got, `"old"`) {
		t.Errorf("a refused upload vouched: %s", got)
	}
	if got := s.do("POST /v1/tables/notes/rows?source=old", "host,note\n"); !strings.HasPrefix(got, "200") {
		t.Errorf("the table's own header gave %s", got)
	}
}
