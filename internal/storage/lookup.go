package storage

import (
	"math"
	"slices"
	"sort"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// Lookup asks for the rows of a keyed table that are in a range of its order.
type Lookup struct {
	Table *schema.Table
	Keys  schema.KeyRange
	// Vectors lists those of a batch that are wanted, with the key's among them.
	Vectors []int
	// Most is how many versions are worth reading so.
	Most int
}

// Lookup returns a batch with only the wanted vectors filled, and which of its rows are those of the cut,
// in the table's order.
// The batch is nil if the rows are too many, or a scan is needed for another reason.
func (v *Snapshot) Lookup(l Lookup, cut Cut) (found *schema.Batch, rows []int, err error) {
	if found, rows, err = v.newestVersions(l, cut, v.Runs(l.Table, cut)); found == nil {
		return nil, nil, err
	}
	return found, slices.DeleteFunc(rows, found.IsDelete), nil
}

// Count counts the rows that Lookup would return.
// It reads only their updates, and takes the authority's number from its index.
func (v *Snapshot) Count(l Lookup, cut Cut) (n int64, ok bool, err error) {
	var authority manifest.Run
	runs := v.Runs(l.Table, cut)
	if len(runs) > 0 && runs[0].Stage == manifest.Authority {
		authority, runs = runs[0], runs[1:]
	}
	updates, rows, err := v.newestVersions(l, cut, runs)
	_, ok = reached(&authority, l.Table, l.Keys)
	if updates == nil || !ok {
		return 0, false, err
	}
	n, err = v.countIn(&authority, l.Table, l.Keys)
	for i := 0; i < len(rows) && err == nil; i++ {
		var replaced int64
		key := l.Table.SortOrder().Key(updates, rows[i])
		replaced, err = v.countIn(&authority, l.Table, schema.KeyRange{Low: key, High: key})
		if !updates.IsDelete(rows[i]) {
			n++
		}
		n -= replaced
	}
	return n, err == nil, err
}

func (v *Snapshot) countIn(run *manifest.Run, t *schema.Table, keys schema.KeyRange) (n int64, err error) {
	search := v.replica.Worker.Files.Search(t, keys)
	defer search.Close()
	for files, _ := reached(run, t, keys); len(files) > 0 && err == nil; files = files[1:] {
		if keys.Has(files[0].Min) && keys.Has(files[0].Max) {
			n += files[0].Rows
			continue
		}
		var span tablefile.Span
		span, err = search.Find(&files[0], false)
		n += int64(span.Len())
	}
	return n, err
}

// reached returns those of a run's files that may have keys in a range, or false if some are in another order.
func reached(run *manifest.Run, t *schema.Table, keys schema.KeyRange) (files []tablefile.File, ok bool) {
	order := t.SortOrder()
	if run.ChainedIn(order) {
		files = run.Files[sort.Search(len(run.Files), func(i int) bool { return !keys.Follows(run.Files[i].Max) }):]
		return files[:sort.Search(len(files), func(i int) bool { return keys.Precedes(files[i].Min) })], true
	}
	times := tablefile.Times{Least: math.MinInt64, Greatest: math.MaxInt64}
	i := slices.Index(order, t.Time)
	if 0 <= i && i <= keys.Fixed() {
		if i < len(keys.Low) {
			times.Least = keys.Low[i].Word
		}
		if i < len(keys.High) {
			times.Greatest = keys.High[i].Word
		}
	}
	for i := range run.Files {
		switch f := &run.Files[i]; {
		case f.Times != nil && f.Times.Column == t.Time && !f.Times.Nulls && !f.Times.Overlaps(times):
		case !run.InOrder(f, t):
			return nil, false
		case f.Reaches(keys):
			files = append(files, *f)
		}
	}
	return files, true
}

// newestVersions is Lookup in some runs and the unsorted rows, with the deletes.
func (v *Snapshot) newestVersions(l Lookup, cut Cut, runs []manifest.Run) (found *schema.Batch, rows []int, err error) {
	if len(v.Expiries(l.Table, cut)) > 0 {
		return nil, nil, nil
	}
	// Versions are gathered newest first, so of those with one key the first counts.
	order, found := l.Table.SortOrder(), schema.NewBatch(l.Table)
	point, deletes := l.Keys.IsPoint(order), found.Deletes()
	if ok, err := v.lookUpUnsorted(l, cut, found); !ok {
		return nil, nil, err
	}
	search := v.replica.Worker.Files.Search(l.Table, l.Keys)
	defer search.Close()
	for i := len(runs) - 1; i >= 0 && (!point || deletes.Len() == 0); i-- {
		if ok, err := lookUpRun(l, &runs[i], search, found); !ok {
			return nil, nil, err
		}
	}
	rows = make([]int, deletes.Len())
	for i := range rows {
		rows[i] = i
	}
	compare := func(a, b int) int { return order.Compare(found, a, found, b) }
	slices.SortStableFunc(rows, compare)
	return found, slices.CompactFunc(rows, func(a, b int) bool { return compare(a, b) == 0 }), nil
}

func lookUpRun(l Lookup, run *manifest.Run, search *tablefile.Search, found *schema.Batch) (ok bool, err error) {
	files, ok := reached(run, l.Table, l.Keys)
	if !ok {
		return false, nil
	}
	updates := run.Stage != manifest.Authority
	for i := range files {
		span, err := search.Find(&files[i], updates)
		if err != nil || found.Deletes().Len()+span.Len() > l.Most {
			return false, err
		}
		if span.Len() == 0 {
			continue
		}
		vectors := l.Vectors
		if updates {
			vectors = append(slices.Clip(vectors), len(found.Vectors)-1)
		} else {
			found.Deletes().AppendRepeated(schema.BoolValue(false), span.Len())
		}
		if err := search.Read(&files[i], span, found, vectors); err != nil {
			return false, err
		}
	}
	return true, nil
}
