package httpapi_test

import (
	"fmt"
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

func TestParametersSayWhichRowsWin(t *testing.T) {
	s := start(t)
	hour := 12
	for _, c := range []struct{ params, want string }{
		{"", `"superseded":0`}, {"", `"superseded":1`}, {"&wins=upload", `"superseded":0`},
		{"&stream=agent", `"superseded":1`}, {"&stream=agent&on_error=quarantine", `"superseded":0`},
		{"&stream=agent&on_error=quarantine&wins=table", `"superseded":1`},
		{"&wins=time", "is not table or upload"}, {"&undelete=yes", "is not true or false"},
	} {
		hour--
		s.want(c.want, "POST /v1/tables/jobs/rows?source=a"+c.params, fmt.Sprintf("job,at\n1,2006-03-15 %02d:00", hour))
	}
	summary, err := s.Exec(t.Context(), "INSERT INTO jobs VALUES ('a', 1, '2006-03-14')")
	if s.must(err); summary.Superseded != 1 {
		t.Errorf("got %+v", summary)
	}
}
