package load

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/maphash"

	"github.com/hitherto-db/hitherto/internal/format"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

// trackedKeys bounds the memory for noticing rows that share a key.
const trackedKeys = 1 << 20

// checkFiles decodes every row. Unless bad rows are to be quarantined, it fails at the first.
func (l *loader) checkFiles(ctx context.Context) (ingest.Latest, error) {
	t, latest := l.tables[0], ingest.Latest{}
	var firstReject string
	keys := keyTracker{table: t, seed: maphash.MakeSeed(), times: map[uint64]int64{}}
	err := l.pass(ctx, "checking", func(f *file, r *records) error {
		if err := l.converter.Start(f.name, f.owner, l.began, f.undated); err != nil {
			return err
		}
		err := r.each(func(record *format.Record) error {
			row, problem := l.converter.Decode(record)
			switch {
			case problem == nil:
				latest.Add(t, row)
				keys.add(row.Values)
			case !l.Quarantine:
				return problem
			case firstReject == "":
				firstReject = fmt.Sprintf("The first reject is %s %v", f.name, problem)
			}
			return nil
		})
		if err != nil {
			return err
		}
		return format.CheckHeader(t, r.Reader)
	})
	if err == nil && firstReject != "" {
		l.console.Note(firstReject)
	}
	if err == nil && keys.replaced > 0 {
		l.console.Note(keys.describe())
	}
	return latest, err
}

// keyTracker counts the rows that a later row of the same load replaces: often a sign of the wrong --key.
type keyTracker struct {
	table *schema.Table
	seed  maphash.Seed
	// times holds the time of the last row with each hash of a key.
	times           map[uint64]int64
	key             []byte
	replaced, older int64
}

func (k *keyTracker) add(row []schema.Value) {
	if !k.table.Keyed() {
		return
	}
	k.key = k.key[:0]
	for _, column := range k.table.Key {
		v := row[column]
		k.key = append(binary.LittleEndian.AppendUint64(k.key, uint64(v.Word)+uint64(len(v.Bytes))), v.Bytes...)
	}
	var at int64
	if k.table.Time != schema.None {
		at = row[k.table.Time].Word
	}
	hash := maphash.Bytes(k.seed, k.key)
	before, seen := k.times[hash]
	if seen {
		if k.replaced++; at < before {
			k.older++
		}
	}
	if seen || len(k.times) < trackedKeys {
		k.times[hash] = at
	}
}

func (k *keyTracker) describe() string {
	count := fmt.Sprint(k.replaced)
	if len(k.times) == trackedKeys {
		count = "at least " + count
	}
	text := fmt.Sprintf("rows that share a key: the last wins, and replaces %s before it", count)
	if k.older > 0 {
		text += fmt.Sprintf("\nWarning: in %s the later row has the older time; sort the input by time if the newest should win.", terminal.Count(k.older, "case"))
	}
	return text
}
