package compact

import (
	"cmp"
	"context"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

const (
	// A partial window of the authority waits for tierRatio times its size, so a row is written only a few times
	// on its way into a full one. One of under 1/trifleShare of a window never waits.
	tierRatio   = 8
	trifleShare = 256
	// A Rewrite has about rewriteFiles times FileBytes of rows. So much is also the most that one fold
	// brings into a new layout, which so needs little room on the disk, and holds up no update for long.
	rewriteFiles = 8
	// New windows are tangled if, at an average instant, more than so many overlap.
	tangledDepth = 3
)

// Arrange plans a merge or a fold of a table with windows. Its output is the run that it returns, which has
// the files that stay as they are, with those of the rewrites. Its Past has only the files that have expired whole.
//
// A full window is rewritten only if it loses rows, and once to be widened. Late rows gather in windows of their own.
func (w Worker) Arrange(
	ctx context.Context, t *schema.Table, runs []manifest.Run, fold bool,
) (manifest.Run, []Rewrite, error) {
	a := arrangement{Worker: w, table: t, out: Merged(t, runs)}
	if fold {
		a.out, a.expiries = span(t, runs, manifest.Authority), manifest.Expiries(runs)
	}
	bitmaps, err := w.marked(ctx, t, runs, fold)
	if err != nil {
		return a.out, nil, err
	}
	for _, run := range runs {
		for i, f := range run.Files {
			a.place(run, Input{f, bitmaps[i].Dead})
		}
		bitmaps = bitmaps[len(run.Files):]
	}
	a.takePartials()
	a.takeTangled()
	a.widen()
	a.divideTaken()
	a.out.Past = &manifest.Past{Files: a.expired}
	return a.out, a.rewrites, nil
}

// marked returns a bitmap for each file of some runs, as of the last.
// For a fold, their deletes are in it too, and only a fold carries out retractions.
func (w Worker) marked(ctx context.Context, t *schema.Table, runs []manifest.Run, fold bool) ([]*Bitmap, error) {
	bitmaps := BitmapsOf(t, runs)
	for _, m := range bitmaps {
		if w.Purge && m.File.HoldsDropped(t) {
			m.Dead = bitset.Set{} // any file that has one is rewritten
		}
	}
	switch {
	case !t.Keyed() && fold:
		_, err := w.Retract(ctx, t, w.RetractionsIn(t, runs, bitmaps), bitmaps, Logged{})
		return bitmaps, err
	case !t.Keyed() || !t.Windowed(): // a merge of its files tells the versions of a key apart
		return bitmaps, nil
	}
	rest := bitmaps
	for _, run := range runs {
		for _, m := range rest[:len(run.Files)] {
			if fold && run.MayHaveDeletes(m.File) {
				if err := w.MarkDeletes(t, m); err != nil {
					return nil, err
				}
			}
		}
		rest = rest[len(run.Files):]
	}
	return bitmaps, w.Mark(ctx, t, bitmaps, runs[len(runs)-1].Through, func(after, through schema.Seq) Stream {
		return w.RunKeys(t, runs, bitmaps, after, through)
	})
}

type arrangement struct {
	Worker
	table    *schema.Table
	expiries schema.Expiries

	out      manifest.Run
	rewrites []Rewrite
	// expired has the files that go to the history as they are.
	expired []tablefile.File
	// taken are cut into windows together, and have takenBytes. converted counts those that are of an older layout.
	taken                 []Input
	takenBytes, converted int64
	// These are undecided: the authority's partial and full windows, and the updates' full ones.
	partial, old, fresh []Input
}

func (a *arrangement) take(inputs ...Input) {
	for _, in := range inputs {
		a.taken, a.takenBytes = append(a.taken, in), a.takenBytes+in.RawBytes
	}
}

func (a *arrangement) keep(inputs ...Input) {
	for _, in := range inputs {
		a.out.Files = append(a.out.Files, in.File)
	}
}

func (a *arrangement) place(run manifest.Run, in Input) {
	fate, layout := run.Fate(in.File, a.expiries), in.Traits.Layout
	suits, folded := run.FileSuits(&in.File, a.table), run.Stage == manifest.Authority
	unreadable := a.Files.Unreadable(in.File) // and so stays as it is, unless it loses rows
	switch losing := in.Dead != nil || fate == manifest.Thinned; {
	case fate == manifest.Expired && !a.Remembers:
	case fate == manifest.Expired && in.Dead == nil:
		a.expired = append(a.expired, run.Expired(in.File, a.out.Through))
	case losing && suits && layout != tablefile.Partial:
		a.rewrites = append(a.rewrites, Rewrite{[]Input{in}, a.expiries, layout == tablefile.Wide})
	case losing, !folded && !unreadable && (!suits || layout == tablefile.Partial):
		a.take(in)
	case !folded && !unreadable:
		a.fresh = append(a.fresh, in)
	case !suits && a.converted < rewriteFiles*a.FileBytes && !unreadable:
		a.converted += in.RawBytes
		a.take(in)
	case !suits:
		if run.InOrder(&in.File, a.table) {
			in.Traits.Layout = tablefile.Ordered
		} else {
			in.Traits.Layout = tablefile.Unordered
		}
		a.keep(in)
	case layout == tablefile.Wide || unreadable:
		a.keep(in)
	case layout == tablefile.Partial:
		a.partial = append(a.partial, in)
	case !manifest.MayWiden(a.table, &in.File):
		a.keep(in)
	default:
		a.old = append(a.old, in)
	}
}

// takePartials takes the smallest, as far as that makes a full window, or one that is much larger than any of them.
func (a *arrangement) takePartials() {
	slices.SortFunc(a.partial, func(x, y Input) int { return cmp.Compare(x.RawBytes, y.RawBytes) })
	n, total := 0, a.takenBytes
	for i, in := range a.partial {
		total += in.RawBytes
		worth := total >= min(a.windowBytes(), tierRatio*in.RawBytes) || in.RawBytes < a.windowBytes()/trifleShare
		if worth && len(a.taken)+i > 0 {
			n = i + 1
		}
	}
	a.take(a.partial[:n]...)
	a.keep(a.partial[n:]...)
}

// takeTangled takes the windows of rows that did not come in the order of their times, as from an export by source.
func (a *arrangement) takeTangled() {
	var spans float64
	all := *tablefile.NewTimes(a.table)
	for _, in := range a.fresh {
		spans += width(in)
		all.Least, all.Greatest = min(all.Least, in.Times.Least), max(all.Greatest, in.Times.Greatest)
	}
	if all.Least < all.Greatest && spans > tangledDepth*float64(all.Greatest-all.Least) {
		a.take(a.fresh...)
	} else {
		a.keep(a.fresh...)
	}
}

// widen joins the oldest windows. A source's rows then lie in fewer places, and compress better.
func (a *arrangement) widen() {
	slices.SortFunc(a.old, byTime)
	if !manifest.Widens(a.table, len(a.old)) {
		a.keep(a.old...)
		return
	}
	oldest := a.old[:manifest.Widening(a.table)]
	a.keep(a.old[len(oldest):]...)
	slices.SortFunc(oldest, func(x, y Input) int { return cmp.Compare(width(x), width(y)) })
	// One of late rows is wide already, and would stretch the range of all the others.
	for usual := width(oldest[len(oldest)/2]); width(oldest[len(oldest)-1]) > tangledDepth*usual; {
		wide := oldest[len(oldest)-1]
		wide.Traits.Layout, oldest = tablefile.Wide, oldest[:len(oldest)-1]
		a.keep(wide)
	}
	slices.SortFunc(oldest, byTime)
	a.rewrites = append(a.rewrites, Rewrite{Inputs: oldest, Widen: true})
}

func width(in Input) float64 { return max(0, float64(in.Times.Greatest)-float64(in.Times.Least)) }

func (a *arrangement) divideTaken() {
	slices.SortStableFunc(a.taken, byTime)
	for len(a.taken) > 0 {
		n, size := 0, int64(0)
		for ; n < len(a.taken) && size < rewriteFiles*a.FileBytes; n++ {
			size += a.taken[n].RawBytes
		}
		a.rewrites, a.taken = append(a.rewrites, Rewrite{Inputs: a.taken[:n], Expiries: a.expiries}), a.taken[n:]
	}
}

func byTime(a, b Input) int { return tablefile.ByTime(a.File, b.File) }
