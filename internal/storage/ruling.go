package storage

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/schema"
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
	// contenders has one for each key of the last slice, and byKey their places.
	contenders []contender
	byKey      keyMap[int32]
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
		writes: &writes{latest: noTime},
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
	contenderOf := r.gather(slice)
	if r.ledger != nil {
		if err := r.setBars(ctx, slice); err != nil {
			return err
		}
	}
	if first := &r.contenders[0]; first.key == carried.key {
		first.bar = carried.bar
	}
	times := slice.Column(r.timeColumn())
	for row, i := range contenderOf {
		switch c, at := &r.contenders[i], timeAt(times, row); {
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

// gather makes the contenders of a slice, and returns that of each row.
func (r *ruling) gather(slice *schema.Batch) []int32 {
	stamper := r.stamper()
	contenderOf, times := make([]int32, slice.Len()), slice.Column(r.timeColumn())
	r.contenders, r.byKey = slices.Grow(r.contenders[:0], slice.Len()), keyMap[int32]{}
	r.byKey.reserve(slice.Len())
	for row := range contenderOf {
		key := stamper.fingerprint(slice, row)
		place, added := r.byKey.put(key)
		if added {
			*place = int32(len(r.contenders))
			r.contenders = append(r.contenders, contender{
				stamp: stamp{key, standing{time: timeAt(times, row), owner: stamper.ownerOf(slice, row)}},
				first: int32(row), winner: -1, bar: noTime, lostAt: noTime, wonAt: math.MaxInt64,
			})
		}
		contenderOf[row] = *place
	}
	return contenderOf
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
		place := r.byKey.get(s.key)
		if place == nil {
			return false
		}
		c := &r.contenders[*place]
		return s.time > c.wonAt || c.lostAt != noTime && (s.time <= c.lostAt || s.deleted || r.isFar(s.time))
	})
}
