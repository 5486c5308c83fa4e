package storage

import (
	"context"
	"math"
	"math/bits"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
)

const (
	// FarFuture is how far ahead of the clock a row's time must be to be taken for a mistake.
	FarFuture = 5 * time.Minute
	// manyRows are worth taking in bulk, if they are in order and newer than all that is stored.
	manyRows = 1 << 14
)

// ruling decides which of an upload's rows for one table are superseded.
type ruling struct {
	*entries
	contest *Contest
	terms   Terms
	// snapshot is released once the ruling is made.
	snapshot *Snapshot
	verdict  *Verdict
	// ledger is nil for a table that the snapshot does not have.
	ledger *ledger
	now    int64

	// lost has the rows that are superseded, or is nil.
	lost   bitset.Set
	writes *writes
	// field is that of the last slice.
	*field
}

// field has a contender for each key of a slice.
type field struct {
	contenders []contender
	// contenderOf has that of each row.
	contenderOf []int32
	// places is a hash table that is small enough for the processor's cache. Each counts from 1, after a tag.
	places []struct{ tag, place uint32 }
}

// fields has those of past uploads. New memory would cost as much as the work that is done in it.
var fields = sync.Pool{New: func() any { return new(field) }}

// find returns a key's contender. If there is none, it returns where to note one.
func (f *field) find(key fingerprint) (contender int32, slot uint64) {
	for mask, slot := uint64(len(f.places)-1), key.Lo; ; slot++ {
		p := f.places[slot&mask]
		if p.place == 0 || p.tag == uint32(key.Hi) && f.contenders[p.place-1].key == key {
			return int32(p.place) - 1, slot & mask
		}
	}
}

// contender is the rows of one key.
type contender struct {
	// stamp has the first of them until they are judged, and then the last that has won.
	// The time of a delete that has none is noTime at first.
	stamp
	// first and winner are rows of the slice. The latter is -1 until one has won.
	first, winner int32
	// bar is the time that the next has to reach.
	bar int64
	// The stored time has superseded rows up to lostAt, or none with noTime. It has let one pass at wonAt.
	lostAt, wonAt int64
}

func newRuling(c *Contest, e *entries, v *Snapshot, verdict *Verdict) *ruling {
	return &ruling{
		entries: e, contest: c, terms: c.terms, snapshot: v, verdict: verdict, now: v.Now().UnixMicro(),
		writes: &writes{latest: noTime}, field: fields.Get().(*field),
	}
}

// supersedes is the rule. A bar in the far future would shut out every report, and so yields to one of the present.
func (r *ruling) supersedes(bar, at int64) bool {
	return at != noTime && at < bar && !r.terms.ByUpload && (!r.isFar(bar) || !r.isPresent(at))
}

func (r *ruling) isFar(at int64) bool { return at > r.now+FarFuture.Microseconds() }

func (r *ruling) isPresent(at int64) bool {
	return !r.isFar(at) && at >= r.now-FarFuture.Microseconds()
}

func (r *ruling) make(ctx context.Context) (err error) {
	ledgers, latestStored := r.contest.store.ledgers, int64(noTime)
	if !r.terms.ByUpload && r.snapshot.Head().Tables.ByID(r.table.ID) == r.table {
		if r.ledger, err = ledgers.ledgerOf(ctx, r.snapshot, r.table); err != nil {
			return err
		}
		latestStored = ledgers.latest(r.ledger)
	}
	switch {
	case r.plain && r.earliest >= latestStored && (r.rows > manyRows || r.kept == nil):
		r.writes.latest = r.latest
		return nil
	case r.kept != nil:
		r.writes.listed = true
		return r.judge(ctx, r.kept)
	}
	if err := ledgers.large.acquire(ctx); err != nil {
		return err
	}
	defer ledgers.large.release()
	if r.earliest >= latestStored && compact.AreDistinct(r.table, r.verdict.sent.Batches(r.table, 0), r.rows) {
		r.writes.latest = r.latest
		return nil
	}
	for slice, err := range r.contest.inSlices(ctx, r.entries, r.verdict.sent) {
		if err == nil {
			err = r.judge(ctx, slice)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// judge takes the next slice of the entries.
func (r *ruling) judge(ctx context.Context, slice *schema.Batch) error {
	var carried contender
	if n := len(r.contenders); n > 0 {
		carried = r.contenders[n-1]
	}
	r.gather(slice)
	if r.ledger != nil {
		if err := r.setBars(ctx, slice); err != nil {
			return err
		}
	}
	if first := &r.contenders[0]; first.key == carried.key {
		first.bar = carried.bar
	}
	times := slice.Column(r.timeColumn())
	for row, i := range r.contenderOf {
		switch c, at := &r.contenders[i], compact.TimeAt(times, row); {
		case r.supersedes(c.bar, at):
			if c.winner < 0 {
				c.lostAt = max(c.lostAt, at)
			}
			if r.lost == nil {
				r.lost = bitset.New(r.rows)
			}
			r.lost.Add(slice.Column(r.numberColumn()).Words[row])
		default:
			if c.winner < 0 && at != noTime {
				c.wonAt = at
			}
			c.winner, c.bar = int32(row), at
		}
	}
	r.stampWinners(slice)
	return r.rememberDeletes(slice)
}

// gather makes the field of a slice.
func (r *ruling) gather(slice *schema.Batch) {
	rows, stamper, times := slice.Len(), r.stamper(), slice.Column(r.timeColumn())
	places := 2 << bits.Len(uint(rows))
	r.contenders, r.contenderOf = slices.Grow(r.contenders[:0], rows), slices.Grow(r.contenderOf[:0], rows)
	r.places = slices.Grow(r.places[:0], places)[:places]
	clear(r.places)
	var keys [warmedKeys]fingerprint
	for row := range rows {
		if row%warmedKeys == 0 {
			r.warm(keys[:min(warmedKeys, rows-row)], stamper, slice, row)
		}
		key := keys[row%warmedKeys]
		i, slot := r.find(key)
		if i < 0 {
			i = int32(len(r.contenders))
			r.places[slot].tag, r.places[slot].place = uint32(key.Hi), uint32(i+1)
			first := standing{time: compact.TimeAt(times, row), owner: stamper.ownerOf(slice, row)}
			r.contenders = append(r.contenders, contender{
				stamp: stamp{key, first},
				first: int32(row), winner: -1, bar: noTime, lostAt: noTime, wonAt: math.MaxInt64,
			})
		}
		r.contenderOf = append(r.contenderOf, i)
	}
}

// warm fills keys with those of the rows from one on, and reads their places as keyMap's does.
func (f *field) warm(keys []fingerprint, stamper *stamper, slice *schema.Batch, from int) {
	for i := range keys {
		keys[i] = stamper.fingerprint(slice, from+i)
	}
	var sum uint32
	for _, key := range keys {
		sum += f.places[key.Lo&uint64(len(f.places)-1)].tag
	}
	runtime.KeepAlive(sum)
}

// close gives up the field, after which the ruling cannot be upheld.
func (r *ruling) close() {
	r.contenders = r.contenders[:0]
	fields.Put(r.field)
	r.field = nil
}

func (r *ruling) stampWinners(slice *schema.Batch) {
	w := r.writes
	if w.listed {
		w.stamps = make([]stamp, 0, len(r.contenders))
	}
	for i := range r.contenders {
		c := &r.contenders[i]
		if c.winner < 0 {
			continue
		}
		c.time, c.deleted = c.bar, slice.IsDelete(int(c.winner))
		if c.deleted && c.time == noTime {
			c.time = r.now
		}
		if w.latest = max(w.latest, c.time); w.listed {
			w.stamps = append(w.stamps, c.stamp)
		}
	}
}

// upsetBy reports whether the ruling might have been another, had some writes been stored before it.
func (r *ruling) upsetBy(w *writes) bool {
	harmless := func(time int64) bool { return r.lost == nil && time <= r.earliest }
	if harmless(w.latest) {
		return false
	} else if !w.listed || !r.writes.listed {
		return true
	}
	return slices.ContainsFunc(w.stamps, func(s stamp) bool {
		if harmless(s.time) {
			return false
		}
		i, _ := r.find(s.key)
		if i < 0 {
			return false
		}
		c := &r.contenders[i]
		return s.time > c.wonAt || c.lostAt != noTime && (s.time <= c.lostAt || s.deleted || r.isFar(s.time))
	})
}
