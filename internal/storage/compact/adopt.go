package compact

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// adopt moves those files of the updates to the base that a fold would only copy.
// So a bulk load in the table's order is written once.
// Small runs are rewritten all the same, or the authority would come to have many small files.
func (f *fold) adopt() {
	if slices.ContainsFunc(f.Updates, func(run manifest.Run) bool { return !run.ChainedIn(f.order) }) {
		return
	}
	runs := append(slices.Clone(f.Updates), f.Base)
	for i, run := range runs[:len(f.Updates)] {
		if run.RawBytes() < f.FileBytes/4 && !slices.ContainsFunc(run.Files, f.Files.Unreadable) {
			continue
		}
		f.Updates[i].Files = nil
		for _, file := range run.Files {
			to := &f.Updates[i].Files
			if f.canAdopt(file, i, runs) {
				to = &f.Base.Files
			}
			*to = append(slices.Clip(*to), file)
		}
	}
	// Without a key, the files of one run may start and end alike.
	slices.SortStableFunc(f.Base.Files, func(a, b tablefile.File) int { return a.Min.Compare(b.Min) })
}

// canAdopt is for a file of one of the runs.
func (f *fold) canAdopt(file tablefile.File, own int, runs []manifest.Run) bool {
	for i, run := range runs {
		next, _ := slices.BinarySearchFunc(run.Files, file, func(other, file tablefile.File) int {
			return other.Max.Compare(file.Min)
		})
		if i != own && next < len(run.Files) && run.Files[next].Min.Compare(file.Max) <= 0 {
			return false
		}
	}
	return !f.loses(f.Base, file) && file.Traits.NoDeletes && !file.LacksIndex(f.table) &&
		!file.LacksInitial(f.table)
}
