package spool

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/hitherto-db/hitherto/internal/agent/config"
)

// FuzzSpool opens a directory with any batch and route. With resum, the batch gets a right checksum, to get past that.
// A batch that is taken must be the sum of its parts, at whichever mark the route or the server names.
func FuzzSpool(f *testing.F) {
	const route = `{"version":1,"stream":"agent-1","after":{"run":"r","number":1,"upto":{"entry":0,"at":2}}}`
	const id = `{"id":{"run":"r","number":1},`
	const state = `"state":"{\"hitherto_agent\":1,\"tails\":[{\"glob\":\"/a\",\"table\":\"t\",` +
		`\"files\":[{\"name\":\"/a\",\"inode\":1,\"offset\":9}]}]}",`
	for _, entries := range []string{
		`[{"file":"a","line":1,"bytes":4,"bookmark":{"inode":1}},{"bytes":2,"cause":"no"}]`,
		`[{"bytes":6,"wide":true}]`, `[{"bytes":6,"encoding":"shift_jis"}]`, `[{"bytes":6,"encoding":"utf-16be"}]`,
		`[{"bytes":6,"whole":true,"first":1}]`, `[{"bytes":9}]`, `[{"bytes":1}]`,
	} {
		f.Add([]byte(id+state+`"entries":`+entries+"}\na\nb\nc\n"), true, []byte(route))
	}
	sample, err := os.ReadFile("../testdata/format1/spool/m1+agent/000000000001.batch")
	must(f, err)
	f.Add(sample, false, []byte(`{"stream":"a","earlier":[{"source":"m0","stream":"a"}]}`))
	f.Add(sample[:len(sample)/2], false, []byte(route[:20]))

	c, err := config.New("/")
	must(f, err)
	in, err := c.NewInput(map[string][]string{"tail": {"/a"}, "format": {"plain"}, "table": {"t"}})
	must(f, err)
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, batch []byte, resum bool, route []byte) {
		if resum {
			batch = append(fmt.Appendf(nil, firstLine, version, xxhash.Sum64(batch)), batch...)
		}
		must(t, errors.Join(
			os.WriteFile(filepath.Join(dir, "000000000001"+extension), batch, 0o600),
			os.WriteFile(filepath.Join(dir, routeFile), route, 0o600)))
		s, err := Open(options(dir))
		if err != nil {
			return
		}
		if s.Route().Stream == "" {
			t.Fatal("it has no stream")
		}
		stored, _, err := s.Find(s.Route().After)
		must(t, err)
		for b := range s.After(0) {
			if stored.Upto == (Mark{}) {
				stored.Upto.Entry = 1
			}
			first, err := b.EarlyPart(in, Mark{}, stored.Upto)
			must(t, err)
			parts := append(textOf(first), textOf(b.Part(stored.Upto, Mark{}))...)
			if whole := textOf(b); !bytes.Equal(parts, whole) {
				t.Fatalf("at %v, the parts of %q are %q", stored.Upto, whole, parts)
			}
		}
	})
}

// textOf leaves out a command's output, of which each part has all.
func textOf(b *Batch) (text []byte) {
	for p := range b.Pieces {
		if !p.Whole {
			text = append(text, p.Text...)
		}
	}
	return text
}
