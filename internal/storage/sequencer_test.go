package storage

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/pace"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

func TestGroupsGoByPriority(t *testing.T) {
	table := schema.NewTable("t", schema.Column{Name: "v", Type: schema.Text})
	priorities := map[byte]pace.Priority{'l': pace.Low, 'n': pace.Normal, 'h': pace.High, 'b': pace.Heartbeat}
	// A request is the first letter of its priority, and its size in KiB. A bar ends each group.
	for waiting, want := range map[string]string{
		"l1 n1 h1 b0":                        "h1 b0 n1 l1|",
		"l900 n900 h1 b0":                    "h1 b0|n900|l900|",
		"l900 l900 l1 b0":                    "l900 b0|l900 l1|",
		"n40 n40 h1":                         "h1 n40|n40|",
		"n9000 n9000 n1 b0":                  "n9000 b0|n9000 n1|",
		"l900" + strings.Repeat(" n9000", 6): "n9000|n9000|n9000|n9000|l900 n9000|n9000|",
	} {
		q, names := &sequencer{replica: &Replica{Life: t.Context()}}, map[*Request]string{}
		for i := range q.requests {
			q.requests[i] = make(chan *Request, 10)
		}
		for name := range strings.FieldsSeq(waiting) {
			var kib int
			_, _ = fmt.Sscan(name[1:], &kib)
			r, rows := &Request{Body: &wal.Body{}}, schema.NewBatch(table)
			if kib > 0 {
				rows.Append([]schema.Value{schema.TextValue(strings.Repeat("x", kib<<10))}, false)
			}
			r.Body.AddInMemory(table.ID, rows)
			names[r] = name
			*q.requests.Of(priorities[name[0]]) <- r
		}
		var got string
		for left := len(names); left > 0 && q.await(); {
			var group []string
			for _, r := range q.gather() {
				group, left = append(group, names[r]), left-1
			}
			got += strings.Join(group, " ") + "|"
		}
		if got != want {
			t.Errorf("%s went as %s, want %s", waiting, got, want)
		}
	}
}
