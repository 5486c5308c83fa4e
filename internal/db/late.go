package db

import (
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// A row is late if it is from before its source's mark at the commit. Only the sequencer knows that, and it must not
// go through rows. So they are counted as they are read, against the mark of that time, which has seldom moved since.

// tally counts the late ones among the rows of one source for one table.
type tally struct {
	mark recency.Mark
	// times has all that were sent, and late only those that are not superseded.
	times, late span
}

func newTally(mark recency.Mark) tally { return tally{mark, noSpan, noSpan} }

func (t *tally) add(at recency.Instant) {
	if t.times.add(at); at < t.mark.Recency {
		t.late.add(at)
	}
}

// moveTo holds the rows to another mark, and reports false if they must be counted again for that.
// With thinned, some may be superseded.
func (t *tally) moveTo(mark recency.Mark, thinned bool) bool {
	moved := mark.Recency != t.mark.Recency
	switch t.mark = mark; {
	case mark.Recency <= t.times.earliest:
		t.late = noSpan
	case mark.Recency > t.times.latest && !thinned:
		t.late = t.times
	case moved:
		return false
	}
	return true
}

// revisions tells which of the upload's rows are late. It runs in the sequencer, in a cluster perhaps several times.
func (u *Upload) revisions(highest func(source, table string) recency.Mark) (revisions []recency.Revision, _ error) {
	err := u.recount(func(source string, tc *tableClaim) bool {
		return !tc.moveTo(highest(source, tc.name), u.verdict.Superseded[tc.table] > 0)
	})
	if err != nil {
		return nil, err
	}
	for _, c := range u.vouches.claims {
		for i := range c.tables {
			if tc := &c.tables[i]; tc.late.count > 0 {
				revisions = append(revisions, tc.revision(c.source))
			}
		}
	}
	return append(revisions, u.revised.all...), nil
}

// recount goes through the rows that are to be stored, for the tallies that are outdated.
func (u *Upload) recount(outdated func(source string, tc *tableClaim) bool) error {
	tallies := map[*schema.Table]map[string]*tally{}
	for _, c := range u.vouches.claims {
		for i := range c.tables {
			tc := &c.tables[i]
			if tc.times.count > 0 && outdated(c.source, tc) {
				if tallies[tc.table] == nil {
					tallies[tc.table] = map[string]*tally{}
				}
				tc.late, tallies[tc.table][c.source] = noSpan, &tc.tally
			}
		}
	}
	for t, bySource := range tallies {
		if err := u.countLate(t, bySource); err != nil {
			return err
		}
	}
	return nil
}

func (u *Upload) countLate(t *schema.Table, tallies map[string]*tally) error {
	row, revised := int64(-1), u.appenders[t.ID].revised
	for rows, err := range u.body.Batches(t, 0) {
		if err != nil {
			return err
		}
		sources, times := rows.Column(t.Source), rows.Column(t.Time)
		for i := range rows.Len() {
			row++
			if revised.Has(row) || u.verdict.Lost(t, row) {
				continue
			}
			tally, at := tallies[string(sources.Bytes(i))], recency.Instant(times.Words[i])
			if tally != nil && !times.IsNull(i) && at < tally.mark.Recency {
				tally.late.add(at)
			}
		}
	}
	return nil
}

func (tc *tableClaim) revision(source string) recency.Revision {
	r := recency.Revision{
		Pair: recency.Pair{Source: source, Table: tc.name}, Basis: recency.Assumed, Copied: !tc.sent,
		Rows: tc.late.count, Earliest: tc.late.earliest, Latest: tc.late.latest,
	}
	if r.Earliest < tc.mark.Promised {
		r.Basis = recency.Promised
	}
	return r
}
