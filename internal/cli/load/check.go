package load

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// checker holds what decoding every row has shown.
type checker struct {
	*loader
	keys keyTracker
	// unseen has the first rows of the files of which no stream knows.
	unseen []*firstRow
	// rejects, unparsed and misfits are the records that are no rows, are only a message,
	// and have a value beside its column.
	rejects, unparsed, misfits tally
	// badTime is the first time in the present file that could not be read.
	badTime *format.RowError
}

func (l *loader) newChecker() *checker {
	l.stash.clear()
	l.idle = nil
	return &checker{loader: l}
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

// conclude follows the check of every file. It finds which rows are stored already, and returns each source's latest.
func (c *checker) conclude(ctx context.Context) (ingest.Latest, error) {
	l, latest := c.loader, ingest.Latest{}
	for _, w := range l.idle {
		latest.Join(w.latest)
	}
	for _, f := range l.files {
		if err := c.checkPast(ctx, f, f.firstRow); err != nil {
			return nil, f.blame(err)
		}
	}
	if err := l.findGrown(ctx, c.unseen); err != nil {
		return nil, err
	}
	if c.rejects.count > 0 {
		l.console.Note("The first reject is " + c.rejects.first)
	}
	if t := c.unparsed; t.count > 0 {
		l.console.Note(
			fmt.Sprintf("Records that do not parse are stored whole, as a message (records: %d). The first is %s",
				t.count, t.first))
	}
	if t := c.misfits; t.count > 0 {
		l.console.Note(
			fmt.Sprintf("Values that do not fit their columns are kept in _extra or fields (records: %d). "+
				"The first is %s", t.count, t.first))
	}
	if c.keys.replaced > 0 {
		l.console.Note(c.keys.describe(l.tables[0]))
	}
	return latest, nil
}

// checkFile decodes every row, and stashes them. Unless bad rows are to be quarantined, it fails at the first.
func (c *checker) checkFile(ctx context.Context, f *file, r *records, others ...job) (err error) {
	if err := c.readFirst(ctx, f); err != nil {
		return err
	}
	if f.past, err = c.fetchPast(ctx, f); err != nil {
		return err
	}
	f.follows, f.firstTime, f.openRow, f.stashed, c.badTime = c.timeBefore(f), time.Time{}, "", nil, nil
	// What follows from the rows for other tables depends on what those hold by then.
	stashing, startsUndated := len(c.tables) == 1, false
	p := &packing{loader: c.loader, file: f, chain: f.past.chain}
	p.follow = func(traces []trace) error {
		startsUndated = startsUndated || p.chain.Records == 0 && len(traces) > 0 && !traces[0].telling
		return c.follow(f, traces)
	}
	p.emit = func(b *batch) error {
		if stashing = stashing && (f.past.match == nil || c.Again); stashing {
			var stashed stashedBatch
			stashed, stashing = c.stash.put(b)
			f.stashed = append(f.stashed, stashed)
		}
		return nil
	}
	err = p.run(r, others...)
	if stashing = c.stash.isWhole() && stashing; err != nil {
		return err
	}
	f.firstRow, f.firstTime, f.lastTime = p.firstRow, p.firstTime, p.lastTime
	// A log's first lines are to take its first time, which was not known.
	if !stashing || startsUndated && !f.firstTime.IsZero() {
		f.stashed = nil
	}
	if c.badTime != nil && f.firstTime.IsZero() && c.Dialect.Infers() {
		return c.badTime // with no time to go by, each row's would be made up
	}
	return format.CheckHeader(c.tables[0], r.Reader)
}

func (c *checker) follow(f *file, traces []trace) error {
	t := c.tables[0]
	if t.Keyed() {
		c.keys.add(traces)
	}
	for i := range traces {
		r := &traces[i]
		switch f.past.add(r); {
		case r.rejected:
			c.rejects.add(f, r.problem)
			continue
		case r.unparsed:
			c.unparsed.add(f, r.problem)
		case r.problem != nil:
			c.misfits.add(f, r.problem)
		}
		if r.problem != nil && t.Time != schema.None && r.problem.Column == t.Columns[t.Time].Name {
			c.badTime = cmp.Or(c.badTime, r.problem)
		}
		if err := c.checkEnding(f, r); err != nil {
			return err
		}
	}
	return nil
}

// checkEnding notes a row that may be half of one. It refuses a row whose first half was stored under another key.
func (c *checker) checkEnding(f *file, r *trace) error {
	if r.unended {
		f.openRow = strconv.FormatUint(r.key, 16)
	}
	p := f.past
	if !p.hasHalfRow() || c.Again || !c.tables[0].Keyed() || p.chain.Records != p.match.state.Records {
		return nil
	}
	if strconv.FormatUint(r.key, 16) != p.match.state.OpenRow {
		return fmt.Errorf(halfRow+
			", with another key than it has now.\nDELETE that row, and load the file with --again", p.grownLine)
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
	seen := slices.ContainsFunc(p.copies, copyStream.isUsed) || p.named.isUsed()
	if !seen && !t.Keyed() && p.undigested == 0 && first != nil {
		c.unseen = append(c.unseen, first)
	}
	return err
}
