package journal

import (
	"fmt"
	"strings"
	"testing"
)

func TestNoEntryIsPassedOver(t *testing.T) {
	long := `"MESSAGE":"` + strings.Repeat("x", 2*maxEntryBytes) + `"`
	for printed, want := range map[string]string{
		`{"__CURSOR":"a"}|-- No entries --|{"__CURSOR":"b"}|{"__CURSOR":"c"`: "a b <nil>",
		`{ "__CURSOR" : "a", "MESSAGE" : "__CURSOR" }|`:                      "a <nil>",
		`{"__CURSOR":"a","MESSAGE":"\"__CURSOR\":\"b\""}|`:                   "a <nil>",
		`{"__CURSOR":"a",LONG}|{LONG,"__CURSOR":"b"}|`:                       "a b <nil>",
		`{"__CURSOR":"a"}|{"MESSAGE":"b"}|{"__CURSOR":"c"}|`:                 "a journalctl has printed an entry",
	} {
		var got string
		text := strings.NewReplacer("|", "\n", "LONG", long).Replace(printed)
		err := readEntries(strings.NewReader(text), func(e Entry) { got += string(e.Cursor) + " " })
		if got += fmt.Sprint(err); !strings.HasPrefix(got, want) {
			t.Errorf("%s gave %q, want %q", printed, got, want)
		}
	}
}
