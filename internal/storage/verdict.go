package storage

import (
	"context"
	"math"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// Verdict is what is to be stored of an upload, if no other comes first. Close it.
type Verdict struct {
	// Body has the rows that are not superseded, and the deletes to remember.
	Body *wal.Body
	// Superseded counts the other rows, by table.
	Superseded map[*schema.Table]int64

	// sent is the upload's own body, which serves unless something is to be changed.
	sent    *wal.Body
	store   *Store
	seen    schema.Seq
	rulings []*ruling
}

// Judge takes the body whose rows were entered, and all the tables that those are for.
func (c *Contest) Judge(ctx context.Context, body *wal.Body, tables []*schema.Table) (_ *Verdict, err error) {
	verdict := &Verdict{Body: body, sent: body, store: c.store}
	if len(c.tables) == 0 {
		return verdict, nil
	}
	v := c.store.Snapshot()
	defer v.Leave()
	verdict.seen, verdict.Superseded = v.Head().Seq, map[*schema.Table]int64{}
	for _, e := range c.tables {
		r := newRuling(c, e, v, verdict)
		if err := r.make(ctx); err != nil {
			verdict.Close()
			return nil, err
		}
		if verdict.rulings = append(verdict.rulings, r); r.lost != nil {
			verdict.Superseded[e.table] = int64(r.lost.Len())
		}
	}
	if verdict.Body != body || len(verdict.Superseded) > 0 {
		if err := verdict.copyWinners(tables); err != nil {
			verdict.Close()
			return nil, Unwritable(err)
		}
	}
	return verdict, nil
}

// Close leaves the upload's own body open. The verdict may be nil.
func (v *Verdict) Close() {
	if v == nil {
		return
	}
	for _, r := range v.rulings {
		r.close()
	}
	if v.rulings = nil; v.Body != v.sent {
		_ = v.Body.Close() // the next start removes a spool that is left
	}
}

// Count returns how many rows are superseded.
func (v *Verdict) Count() (rows int64) {
	for _, n := range v.Superseded {
		rows += n
	}
	return rows
}

// Lost reports whether one of the upload's rows for a table, counted from 0, is superseded.
func (v *Verdict) Lost(t *schema.Table, row int64) bool {
	return slices.ContainsFunc(v.rulings, func(r *ruling) bool { return r.table == t && r.lost.Has(row) })
}

func (v *Verdict) ownBody() *wal.Body {
	if v.Body == v.sent {
		v.Body = v.store.NewBody()
	}
	return v.Body
}

func (v *Verdict) copyWinners(tables []*schema.Table) error {
	body := v.ownBody()
	for _, t := range tables {
		var lost bitset.Set
		if i := slices.IndexFunc(v.rulings, func(r *ruling) bool { return r.table == t }); i >= 0 {
			lost = v.rulings[i].lost
		}
		for rows, err := range compact.Live(t, v.sent.Batches(t, 0), lost, nil) {
			if err == nil {
				err = body.Add(t.ID, rows)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// groupWrites are those of an upload that a group has accepted.
type groupWrites struct {
	writesID
	*writes
	// cache is told of them once the group is committed.
	cache *writeCache
}

// uphold refuses a verdict, which may be nil, if the uploads since it was reached could have led to another.
func (v *Verdict) uphold(g *group) error {
	if v == nil {
		return nil
	}
	for _, r := range v.rulings {
		if r.terms.ByUpload || r.earliest == math.MaxInt64 {
			continue
		}
		upsets := func(w groupWrites) bool { return w.table == r.table && r.upsetBy(w.writes) }
		if slices.ContainsFunc(g.written, upsets) {
			return ErrContested
		}
		if v.store.replica.Changed(r.table) > v.seen {
			if err := v.upholdInLog(r); err != nil {
				return err
			}
		}
	}
	return nil
}

// maxUnknownBytes is how much of another server's upload the sequencer reads. More is left to the next Judge.
const maxUnknownBytes = 4 << 20

func (v *Verdict) upholdInLog(r *ruling) error {
	now, ledgers := v.store.Snapshot(), v.store.ledgers
	defer now.Leave()
	if now.state.Manifest.Sorted > v.seen {
		return ErrContested
	}
	for _, u := range now.state.uploads(v.seen, now.Head().Seq) {
		large := sizeOf(r.table, []*wal.Upload{u}).Bytes > maxUnknownBytes
		if large && ledgers.latestWrites.get(r.table, u.Seq) == nil {
			return ErrContested
		}
		w, err := ledgers.writesOf(now, r.table, u)
		if err != nil {
			return err
		} else if w != nil && r.upsetBy(w) {
			return ErrContested
		}
	}
	return nil
}

// record tells a group of the upload that has the verdict, which may be nil.
func (v *Verdict) record(g *group, seq schema.Seq) {
	if v == nil {
		return
	}
	for _, r := range v.rulings {
		g.written = append(g.written, groupWrites{writesID{r.table, seq}, r.writes, &v.store.ledgers.latestWrites})
	}
}
