package storage

import (
	"context"
	"maps"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// ledgers spare most rows a search for the stored row with their key. They know the times of the keys that were
// written last, and for the others a time that none is after. All follows from the log and the files.
type ledgers struct {
	mu      sync.Mutex
	byTable map[*schema.Table]*ledger
	// The keys of all tables go into young. When that is full it becomes old, and of that only ceilings are left.
	young, old generation
	// ceilings has, by a hash of table and owner, the latest time of the keys that were dropped so.
	// Those were written by uploads up to dropped.
	// latestOf has that of all keys.
	ceilings, latestOf []int64
	dropped            schema.Seq

	latestWrites writeCache

	// A generation has so many keys, and so many rows of an upload are judged at once.
	generationKeys, sliceRows int
	// large is held by the one upload of more rows that is being judged, which takes as much memory as a sort.
	large mutex
}

func newLedgers(o Options) *ledgers {
	keys := max(1, int(o.CacheBytes/512))
	return &ledgers{
		byTable: map[*schema.Table]*ledger{}, latestWrites: writeCache{writes: map[writesID]*writes{}, room: keys},
		generationKeys: keys, sliceRows: max(8, o.SortBytes/entryBytes), large: newMutex(),
	}
}

type generation struct {
	keyMap[standing]
	through schema.Seq
}

// ledger is what is known of one definition of a table. It changes under both its own lock and that of the ledgers.
type ledger struct {
	table *schema.Table
	lock  mutex
	// salt sets its keys apart from those of other tables, and from those that it has forgotten.
	salt uint64
	// It has taken in the uploads up to through, but not the keys of those up to unlisted.
	through, unlisted schema.Seq
	// No time is after ceiling in the latter, or after latest in the rest.
	ceiling, latest int64
	// measured is the manifest from which the ceiling was last taken.
	measured *manifest.Manifest
}

// ledgerOf returns a table's, once that has taken in all of a snapshot.
func (all *ledgers) ledgerOf(ctx context.Context, v *Snapshot, t *schema.Table) (*ledger, error) {
	all.mu.Lock()
	l := all.byTable[t]
	if l == nil {
		if all.ceilings == nil {
			all.ceilings, all.latestOf = slices.Repeat([]int64{noTime}, 1<<16), slices.Repeat([]int64{noTime}, 1<<16)
		}
		maps.DeleteFunc(all.byTable, func(t *schema.Table, _ *ledger) bool { return v.Head().Tables.ByID(t.ID) != t })
		l = &ledger{table: t, lock: newMutex(), salt: rand.Uint64(), ceiling: noTime, latest: noTime}
		all.byTable[t] = l
	}
	all.mu.Unlock()
	if err := l.lock.acquire(ctx); err != nil {
		return nil, err
	}
	defer l.lock.release()
	return l, all.catchUp(v, l)
}

func (all *ledgers) catchUp(v *Snapshot, l *ledger) error {
	t, files := l.table, v.state.Manifest
	if v.replica.Changed(t) > l.through {
		if l.through < files.Sorted {
			all.take(l, files.Sorted, &writes{latest: math.MaxInt64})
			all.measure(v, l)
		}
		for _, u := range v.state.uploadsFor(t, l.through, v.Head().Seq) {
			w, err := all.writesOf(v, t, u)
			if err != nil {
				return err
			} else if w != nil {
				all.take(l, u.Seq, w)
			}
		}
	}
	all.measure(v, l)
	all.mu.Lock()
	defer all.mu.Unlock()
	l.through = max(l.through, v.Head().Seq)
	return nil
}

// measure lowers the ceiling to that of the files, if they have all the rows that it stands for.
func (all *ledgers) measure(v *Snapshot, l *ledger) {
	if l.measured == v.state.Manifest || l.unlisted > v.state.Manifest.Sorted {
		return
	}
	inFiles := max(v.latestInFiles(l.table, schema.KeyRange{}), v.latestInFiles(schema.Deletes, deletesFrom(l.table)))
	all.mu.Lock()
	defer all.mu.Unlock()
	l.ceiling, l.measured = min(l.ceiling, inFiles), v.state.Manifest
}

// take enters what the uploads up to one have written.
func (all *ledgers) take(l *ledger, seq schema.Seq, w *writes) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if l.through = seq; !w.listed { // so any key that is known may have changed
		l.salt, l.unlisted, l.measured = rand.Uint64(), seq, nil
		l.ceiling, l.latest = max(l.ceiling, l.latest, w.latest), noTime
		return
	}
	l.latest = max(l.latest, w.latest)
	for some := range slices.Chunk(w.stamps, warmedKeys) {
		if all.young.len+len(some) > all.generationKeys {
			all.age()
		}
		var sum uint64
		for i := range some {
			sum += all.young.warm(l.salted(some[i]).key)
		}
		runtime.KeepAlive(sum)
		for _, s := range some {
			s = l.salted(s)
			*all.young.put(s.key), all.latestOf[s.owner] = s.standing, max(all.latestOf[s.owner], s.time)
		}
		all.young.through = max(all.young.through, seq)
	}
}

func (l *ledger) salted(s stamp) stamp {
	s.key.Lo, s.owner = s.key.Lo^l.salt, s.owner^uint16(l.salt)
	return s
}

func (all *ledgers) age() {
	for i := range all.old.slots {
		if slot := &all.old.slots[i]; slot.key != (fingerprint{}) {
			all.ceilings[slot.value.owner] = max(all.ceilings[slot.value.owner], slot.value.time)
		}
	}
	all.dropped = max(all.dropped, all.old.through)
	clear(all.old.slots)
	all.old, all.young = all.young, generation{keyMap: keyMap[standing]{slots: all.old.slots}}
}

// latest returns a time that no row or remembered delete of a table is after.
func (all *ledgers) latest(l *ledger) int64 {
	all.mu.Lock()
	defer all.mu.Unlock()
	return max(l.ceiling, l.latest)
}

// consult sets the bars that it knows, and returns the contenders whose rivals have to be looked for: those that were
// deleted last, and those that it has no word of. The latter have not been written after the upload that it returns.
func (all *ledgers) consult(l *ledger, contenders []contender) (deleted, unknown []int32, _ schema.Seq) {
	all.mu.Lock()
	defer all.mu.Unlock()
	var doubtful []int32
	for i := range contenders {
		s := l.salted(contenders[i].stamp)
		if s.time != noTime && s.time < max(l.ceiling, min(l.latest, all.latestOf[s.owner])) {
			doubtful = append(doubtful, int32(i))
		}
	}
	for n, i := range doubtful {
		if n%warmedKeys == 0 {
			all.warm(l, contenders, doubtful[n:min(n+warmedKeys, len(doubtful))])
		}
		c := &contenders[i]
		s := l.salted(c.stamp)
		known := all.young.get(s.key)
		if known == nil {
			known = all.old.get(s.key)
		}
		switch {
		case known == nil:
			if c.time < max(l.ceiling, all.ceilings[s.owner]) {
				unknown = append(unknown, i)
			}
		case !known.deleted:
			c.bar = known.time
		case c.time < known.time:
			deleted = append(deleted, i)
		}
	}
	return deleted, unknown, max(l.unlisted, all.dropped)
}

func (all *ledgers) warm(l *ledger, contenders []contender, some []int32) {
	var sum uint64
	for _, i := range some {
		key := l.salted(contenders[i].stamp).key
		sum += all.young.warm(key) + all.old.warm(key)
	}
	runtime.KeepAlive(sum)
}

// writes is what one upload has written to a table.
type writes struct {
	latest int64
	// listed is set if stamps has them all, in order.
	listed bool
	stamps []stamp
}

// writesOf returns nil for an upload that has no rows for the table. It reads those of another process from the log.
func (all *ledgers) writesOf(v *Snapshot, t *schema.Table, u *wal.Upload) (*writes, error) {
	rows := sizeOf(t, []*wal.Upload{u}).Rows
	if rows == 0 {
		return nil, nil
	}
	if w := all.latestWrites.get(t, u.Seq); w != nil {
		return w, nil
	}
	w, err := stampAll(newStamper(t, u.Acknowledged.UnixMicro()), v.replica.readUploads(t, []*wal.Upload{u}),
		rows <= int64(all.sliceRows))
	if err == nil {
		all.latestWrites.add(t, u.Seq, w)
	}
	return w, err
}

func stampAll(stamper *stamper, rows compact.Stream, listed bool) (*writes, error) {
	w := &writes{latest: noTime, listed: listed}
	for b, err := range rows {
		if err != nil {
			return nil, err
		}
		for row := range b.Len() {
			standing := stamper.standing(b, row)
			if w.latest = max(w.latest, standing.time); w.listed {
				w.stamps = append(w.stamps, stamp{stamper.fingerprint(b, row), standing})
			}
		}
	}
	return w, nil
}

// writeCache keeps the writes of the latest uploads, which those that were under way beside them are checked against.
type writeCache struct {
	mu     sync.Mutex
	writes map[writesID]*writes
	// order is oldest first. Their size is in stamps, of which there is room for so many.
	order      []writesID
	size, room int
}

type writesID struct {
	table *schema.Table
	seq   schema.Seq
}

// size counts an entry's own memory as some stamps.
func (w *writes) size() int { return 4 + cap(w.stamps) }

func (c *writeCache) get(t *schema.Table, seq schema.Seq) *writes {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.writes[writesID{t, seq}]
}

func (c *writeCache) add(t *schema.Table, seq schema.Seq, w *writes) {
	c.mu.Lock()
	defer c.mu.Unlock()
	id := writesID{t, seq}
	if c.writes[id] != nil {
		return
	}
	for ; len(c.order) > 0 && c.size+w.size() > c.room; c.order = c.order[1:] {
		c.size -= c.writes[c.order[0]].size()
		delete(c.writes, c.order[0])
	}
	c.writes[id], c.order, c.size = w, append(c.order, id), c.size+w.size()
}
