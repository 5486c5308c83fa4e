package load

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

// trackedKeys bounds the memory for noticing rows that share a key.
const trackedKeys = 1 << 20

// checker holds what decoding every row has shown.
type checker struct {
	*loader
	latest ingest.Latest
	keys   keyTracker
	// unseen has the first rows of the files of which no stream knows.
	unseen []*firstRow
	// rejects, unparsed and misfits are the records that are no rows, are only a message, and have a value beside its column.
	rejects, unparsed, misfits tally
}

// tally counts the records that have some problem.
type tally struct {
	count int64
	first string
}

func (t *tally) add(f *file, problem error) {
	if t.count++; t.count == 1 {
		t.first = fmt.Sprintf("%s %v", f.name, problem)
	}
}

// checkFiles decodes every row, and finds which are stored already. Unless bad rows are to be quarantined, it fails at the first.
func (l *loader) checkFiles(ctx context.Context) (ingest.Latest, error) {
	c := checker{loader: l, latest: ingest.Latest{}, keys: keyTracker{table: l.tables[0], seed: maphash.MakeSeed(), times: map[uint64]int64{}}}
	if err := l.pass(ctx, "checking", func(f *file, r *records) error { return c.checkFile(ctx, f, r) }); err != nil {
		return nil, err
	}
	if err := l.findGrown(ctx, c.unseen); err != nil {
		return nil, err
	}
	if c.rejects.count > 0 {
		l.console.Note("The first reject is " + c.rejects.first)
	}
	if t := c.unparsed; t.count > 0 {
		l.console.Note(fmt.Sprintf("Records that do not parse are stored whole, as a message (records: %d). The first is %s", t.count, t.first))
	}
	if t := c.misfits; t.count > 0 {
		l.console.Note(fmt.Sprintf("Values that do not fit their columns are kept in _extra or fields (records: %d). The first is %s", t.count, t.first))
	}
	if c.keys.replaced > 0 {
		l.console.Note(c.keys.describe())
	}
	return c.latest, nil
}

func (c *checker) checkFile(ctx context.Context, f *file, r *records) (err error) {
	if err := c.findFirstSource(ctx, f); err != nil {
		return err
	}
	if f.past, err = c.fetchPast(ctx, f); err != nil {
		return err
	}
	f.follows = c.timeBefore(f)
	if err := c.start(f); err != nil {
		return err
	}
	var first *firstRow
	var badTime *format.RowError
	t, dated := c.tables[0], false
	err = r.each(func(record *format.Record) error {
		row, problem := c.converter.Decode(record)
		f.past.add(record, c.Dialect == nil || problem == nil && !row.Undated && !c.converter.LastTime().IsZero())
		if problem != nil && !c.Quarantine {
			return problem
		}
		if c.count(f, record, row, problem); problem != nil {
			return nil //nolint:nilerr // it is to be quarantined
		}
		if err := c.checkEnding(f, record, row); err != nil {
			return err
		}
		if !dated && !c.converter.LastTime().IsZero() {
			dated, f.firstTime = true, c.converter.LastTime()
		}
		if row.Misfit == nil && first == nil {
			first = c.newFirstRow(f, row)
		} else if row.Misfit != nil && t.Time != schema.None && row.Misfit.Column == t.Columns[t.Time].Name {
			badTime = cmp.Or(badTime, row.Misfit)
		}
		return nil
	})
	switch f.lastTime = c.converter.LastTime(); {
	case err != nil:
		return err
	case badTime != nil && !dated && c.Dialect.Infers():
		return badTime // with no time to go by, each row's would be made up
	}
	if err := format.CheckHeader(t, r.Reader); err != nil {
		return err
	}
	return c.checkPast(ctx, f, first)
}

func (c *checker) count(f *file, record *format.Record, row *format.Row, problem *format.RowError) {
	switch {
	case problem != nil:
		c.rejects.add(f, problem)
		return
	case record.Problem != nil:
		c.unparsed.add(f, row.Misfit)
	case row.Misfit != nil:
		c.misfits.add(f, row.Misfit)
	}
	c.latest.Add(c.tables[0], row, c.began)
	c.keys.add(row.Values)
}

// checkEnding notes a row that may be half of one. It refuses a row whose first half was stored under another key.
func (c *checker) checkEnding(f *file, record *format.Record, row *format.Row) error {
	if record.End != format.Ended {
		f.openRow = c.keys.identity(row.Values)
	}
	p := f.past
	if c.Again || !c.tables[0].Keyed() || !p.hasHalfRow() || p.chain.Records != p.match.state.Records {
		return nil
	}
	if c.keys.identity(row.Values) != p.match.state.OpenRow {
		return fmt.Errorf(halfRow+", with another key than it has now.\nDELETE that row, and load the file with --again", p.grownLine)
	}
	return nil
}

func (c *checker) checkPast(ctx context.Context, f *file, first *firstRow) (err error) {
	p, t := f.past, c.tables[0]
	switch {
	case c.Again, t.ID == 0, p.chain.Records == 0, p.match != nil && t.Keyed():
		return nil
	case p.match != nil:
		return cmp.Or(p.checkHalfRow(), c.checkCopied(ctx, p.match.state, first))
	}
	if !t.Keyed() {
		if err := cmp.Or(p.checkChanged(), p.checkShorter()); err != nil {
			return err
		}
	}
	if !t.Keyed() || !p.named.isUsed() {
		p.undigested, err = c.findWhole(ctx, f)
	}
	// If files like this one have left their prefixes, it would have one too.
	if seen := slices.ContainsFunc(p.copies, copyStream.isUsed) || p.named.isUsed(); !seen && !t.Keyed() && p.undigested == 0 && first != nil {
		c.unseen = append(c.unseen, first)
	}
	return err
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

// keyOf is valid until it is called again.
func (k *keyTracker) keyOf(row []schema.Value) []byte {
	k.key = k.key[:0]
	for _, column := range k.table.Key {
		v := row[column]
		k.key = append(binary.LittleEndian.AppendUint64(k.key, uint64(v.Word)+uint64(len(v.Bytes))), v.Bytes...)
	}
	return k.key
}

// identity is the same for rows that replace each other, in any load, and is never "".
func (k *keyTracker) identity(row []schema.Value) string {
	return fmt.Sprintf("%x", xxhash.Sum64(k.keyOf(row)))
}

func (k *keyTracker) add(row []schema.Value) {
	if !k.table.Keyed() {
		return
	}
	var at int64
	if k.table.Time != schema.None {
		at = row[k.table.Time].Word
	}
	hash := maphash.Bytes(k.seed, k.keyOf(row))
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
