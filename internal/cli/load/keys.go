package load

import (
	"fmt"
	"runtime"

	"github.com/zeebo/xxh3"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

// trackedKeys bounds the memory for noticing rows that share a key.
const (
	trackedKeys = 1 << 20
	keySlots    = 2 * trackedKeys
)

// hashKey is the same for rows that replace each other, in any load.
// It rises with a key's last column, if that is a number.
func hashKey(t *schema.Table, row []schema.Value) (hash uint64) {
	for i, column := range t.Key {
		if i > 0 {
			hash = mix(hash, 0)
		}
		if v := &row[column]; v.Type.HasBytes() {
			hash += xxh3.Hash(v.Bytes)
		} else {
			hash += uint64(v.Word)
		}
	}
	return hash
}

// keyTracker counts the rows that a later row of the same load replaces: often a sign of the wrong --key.
type keyTracker struct {
	// While hashes rise, as in a sorted file, no two are the same. The first wait in rising, and last is the latest.
	rising []keyTime
	last   int64
	// slots is then a hash table with the last time of each key.
	// A map would take longer than all else that is done in turn.
	slots           []keyTime
	used            int
	replaced, older int64
}

type keyTime struct {
	key  uint64
	time int64
}

func (k *keyTracker) add(traces []trace) {
	for i := range traces {
		if k.slots != nil && i%prefetched == 0 {
			k.prefetch(traces[i:min(i+prefetched, len(traces))])
		}
		switch r := &traces[i]; {
		case r.rejected:
		case k.slots == nil && (k.rising == nil || int64(r.key) > k.last):
			if k.rising == nil {
				k.rising = make([]keyTime, 0, trackedKeys)
			}
			if k.last = int64(r.key); len(k.rising) < trackedKeys {
				k.rising = append(k.rising, keyTime{r.key, r.time})
			}
		case k.slots == nil:
			k.slots = make([]keyTime, keySlots)
			for _, earlier := range k.rising {
				k.put(earlier)
			}
			k.rising = nil
			fallthrough
		default:
			k.put(keyTime{r.key, r.time})
		}
	}
}

const prefetched = 64

// prefetch reads the slots of some keys with no branch in between, so that the misses of the cache overlap.
func (k *keyTracker) prefetch(traces []trace) {
	var sum uint64
	for i := range traces {
		sum += k.slots[mix(traces[i].key, 0)>>1%keySlots].key
	}
	runtime.KeepAlive(sum)
}

func (k *keyTracker) put(row keyTime) {
	row.key = mix(row.key, 0) | 1 // 0 is for a slot that is free
	at := row.key >> 1 % keySlots
	for k.slots[at].key != 0 && k.slots[at].key != row.key {
		at = (at + 1) % keySlots
	}
	switch slot := &k.slots[at]; {
	case slot.key == row.key:
		if k.replaced++; row.time < slot.time {
			k.older++
		}
		slot.time = row.time
	case k.used < trackedKeys:
		*slot, k.used = row, k.used+1
	}
}

func (k *keyTracker) describe(t *schema.Table) string {
	count := fmt.Sprint(k.replaced)
	if k.used == trackedKeys {
		count = "at least " + count
	}
	if t.ByTime() {
		return fmt.Sprintf("rows that share a key: the latest time wins, over %s more", count)
	}
	text := fmt.Sprintf("rows that share a key: the last wins, and replaces %s before it", count)
	if k.older > 0 {
		text += fmt.Sprintf("\nWarning: in %s the later row has the older time; "+
			"sort the input by time if the newest should win.", terminal.Count(k.older, "case"))
	}
	return text
}
