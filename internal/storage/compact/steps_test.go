package compact

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

var pairs = &schema.Table{Key: []int{0}, Source: schema.None, Time: schema.None,
	Columns: []schema.Column{{Name: "k", Type: schema.BigInt}, {Name: "v", Type: schema.BigInt}}}

// bench is one table's runs, and the map that they should amount to.
type bench struct {
	*testing.T
	worker  Worker
	scratch string
	runs    []manifest.Run
	want    map[int64]int64
	version int64
	shares  int
}

func newBench(t *testing.T) *bench {
	scratch := t.TempDir()
	return &bench{T: t, scratch: scratch, want: map[int64]int64{}, worker: Worker{
		Files: tablefile.NewScratchDir(disk.OS{}, t.TempDir()), Scratch: tablefile.NewScratchDir(disk.OS{}, scratch),
		SortBytes: 256, FileBytes: 3200,
	}}
}

// sort adds a run that writes the keys in this order. The key -k deletes k.
func (b *bench) sort(keys ...int64) {
	files, err := b.worker.Sort(b.Context(), pairs, func(yield func(*schema.Batch, error) bool) {
		for _, k := range keys {
			b.version++
			if b.want[k] = b.version; k < 0 {
				delete(b.want, k)
				delete(b.want, -k)
			}
			rows := schema.NewBatch(pairs)
			rows.Append([]schema.Value{schema.IntValue(max(k, -k)), schema.IntValue(b.version)}, k < 0)
			if !yield(rows, nil) {
				return
			}
		}
	}, int64(len(keys)))
	if err != nil {
		b.Fatal(err)
	}
	b.runs = append(b.runs, manifest.Run{Stage: manifest.Sorted, Order: pairs.SortOrder(), Files: files})
}

// fold checks the new authority against the map, and returns how many of its files are new.
func (b *bench) fold() (written int) {
	b.Helper()
	run, shares, err := b.worker.Divide(b.Context(), pairs, b.runs, b.shares)
	if err != nil {
		b.Fatal(err)
	}
	for _, share := range shares {
		files, err := b.worker.Fold(b.Context(), pairs, share)
		if err != nil {
			b.Fatal(err)
		}
		run.Files = append(run.Files, files...)
	}
	count, last := 0, int64(-1)
	for rows, err := range ReadFiles(b.worker.Files, pairs, run.Files...) {
		if err != nil {
			b.Fatal(err)
		}
		for i, k := range rows.Column(0).Words {
			v := rows.Column(1).Words[i]
			if k <= last || v != b.want[k] || rows.IsDelete(i) {
				b.Fatalf("after key %d comes %d = %d, want %d", last, k, v, b.want[k])
			}
			count, last = count+1, k
		}
	}
	left, _ := os.ReadDir(b.scratch)
	if count != len(b.want) || len(left) > 0 {
		b.Fatalf("%d rows, want %d; %d scratch files are left", count, len(b.want), len(left))
	}
	for _, f := range run.Files {
		if !slices.ContainsFunc(b.runs, func(old manifest.Run) bool {
			return slices.ContainsFunc(old.Files, func(old tablefile.File) bool { return old.Name == f.Name })
		}) {
			written++
		}
	}
	b.runs = []manifest.Run{run}
	return written
}

func keys(from, to int64) (keys []int64) {
	for k := from; k < to; k++ {
		keys = append(keys, k)
	}
	return keys
}

func TestFoldRewritesOnlyRangesThatChanged(t *testing.T) {
	b := newBench(t)
	b.sort(keys(1000, 3000)...)
	if b.fold(); len(b.runs[0].Files) < 15 {
		t.Fatalf("the authority has only %d files", len(b.runs[0].Files))
	}
	for _, c := range []struct {
		keys    []int64
		written int
	}{{[]int64{1500}, 1}, {[]int64{-1010, 2500, 2501}, 2}, {[]int64{5000}, 1}, {[]int64{7}, 1}, {[]int64{8}, 1}} {
		b.sort(c.keys...)
		if written := b.fold(); written != c.written {
			t.Errorf("keys %v wrote %d files, want %d", c.keys, written, c.written)
		}
	}
}

func TestFoldAdoptsFilesThatChangeNothingElse(t *testing.T) {
	b := newBench(t)
	b.sort(keys(1000, 2000)...)
	b.sort(keys(3000, 4000)...)
	if written := b.fold(); written > 0 {
		t.Errorf("a load in order wrote %d files again", written)
	}
	b.sort(append(keys(1990, 2990), -2500)...)
	written := b.fold()
	if written < 2 || written > 4 {
		t.Errorf("%d files were written for an overlap and a delete", written)
	}
}

func TestTrickleLeavesFewFiles(t *testing.T) {
	b := newBench(t)
	for k := range int64(200) {
		b.sort(1000+k, 1000-k)
		b.fold()
	}
	if files := len(b.runs[0].Files); files > 16 {
		t.Errorf("400 rows, of which 100 fill a file, are in %d files", files)
	}
}

// TestStepsAgreeWithAMap sorts far more than fits in memory, so that spills are merged in levels.
func TestStepsAgreeWithAMap(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			b, r := newBench(t), rand.New(rand.NewPCG(seed, 0))
			for range 12 {
				from, written := 1+r.Int64N(2000), make([]int64, 1+r.IntN(400))
				for i := range written {
					if written[i] = from + r.Int64N(300); r.IntN(3) == 0 {
						written[i] = -written[i]
					}
				}
				b.sort(written...)
				switch n := len(b.runs); {
				case r.IntN(4) == 0:
					b.shares = 1 + r.IntN(4)
					b.fold()
				case n > 2 && r.IntN(2) == 0:
					merged, err := Merged(pairs, b.runs[n-2:]), error(nil)
					if merged.Files, err = b.worker.Merge(t.Context(), pairs, b.runs[n-2:]); err != nil {
						t.Fatal(err)
					}
					b.runs = append(b.runs[:n-2], merged)
				}
			}
			b.sort(1)
			b.fold()
		})
	}
}
