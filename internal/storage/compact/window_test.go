package compact

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// ticker is a table to which each of some hosts adds a row at every tick, and that is folded after each.
type ticker struct {
	*bench
	table     *schema.Table
	r         *rand.Rand
	authority manifest.Run
	ticks     int64
	// written counts the rows of all the files that steps have made.
	written int64
}

const tickerHosts, windowTicks = 20, 16

func newTicker(t *testing.T) *ticker {
	k := &ticker{bench: newBench(t), r: rand.New(rand.NewPCG(1, 0)), table: schema.NewTable("",
		schema.Column{Name: "host", Type: schema.Text}, schema.Column{Name: "time", Type: schema.Timestamp})}
	const rowBytes = 31
	k.table.Source, k.table.Time, k.worker.FileBytes = 0, 1, 2*windowTicks*tickerHosts*rowBytes
	k.worker.SortBytes = int(k.worker.FileBytes)
	return k
}

func (k *ticker) count(files []tablefile.File, err error) []tablefile.File {
	if err != nil {
		k.Fatal(err)
	}
	for _, f := range files {
		k.written += f.Rows
	}
	return files
}

// tick has one row in a hundred late, by any part of the history.
func (k *ticker) tick() {
	k.ticks++
	rows := schema.NewBatch(k.table)
	for host := range tickerHosts {
		time := schema.Value{Type: schema.Timestamp, Word: k.ticks}
		if k.r.IntN(100) == 0 {
			time.Word = k.r.Int64N(k.ticks)
		}
		rows.Append([]schema.Value{schema.TextValue(fmt.Sprintf("h%02d", host)), time}, false)
	}
	sorted := manifest.Run{Stage: manifest.Sorted, Order: k.table.SortOrder(), Through: schema.Seq(k.ticks)}
	sorted.Files = k.count(k.worker.Sort(k.Context(), k.table,
		func(yield func(*schema.Batch, error) bool) { yield(rows, nil) }, tickerHosts))
	run, rewrites, err := k.worker.Arrange(k.Context(), k.table, []manifest.Run{k.authority, sorted}, true)
	k.count(nil, err)
	for _, r := range rewrites {
		run.Files = append(run.Files, k.count(k.worker.Rewrite(k.Context(), k.table, r))...)
	}
	k.authority = run
}

func TestWindowsCostTheSameHoweverLongTheHistory(t *testing.T) {
	t.Parallel()
	k := newTicker(t)
	var writes []float64
	for range 3 {
		before := k.written
		for range 24 * windowTicks {
			k.tick()
		}
		writes = append(writes, float64(k.written-before)/(24*windowTicks*tickerHosts))
	}
	if slices.Max(writes) >= 5 || writes[2] > 1.1*writes[1] {
		t.Errorf("in each third of the history a row was written %.2f times", writes)
	}
	if rows, _ := k.authority.Size(); rows != k.ticks*tickerHosts {
		t.Errorf("there are %d rows, want %d", rows, k.ticks*tickerHosts)
	}
	// The late rows have not stretched the windows.
	for _, instant := range []int64{k.ticks / 4, k.ticks / 2, k.ticks} {
		var read int64
		for _, f := range k.authority.Files {
			if f.Times.Overlaps(tablefile.Times{Least: instant, Greatest: instant}) {
				read += f.Rows
			}
		}
		if windows := read / (windowTicks * tickerHosts); windows > int64(manifest.Widening(k.table))+4 {
			t.Errorf("a query for the tick %d reads as much as %d windows", instant, windows)
		}
	}
}

func TestSamplesOfASeriesComeTogether(t *testing.T) {
	t.Parallel()
	const series, scrapes, rowBytes = 500, 40, 50
	b, table := newBench(t), schema.Samples.Clone()
	table.Retain = 100 * time.Hour // whose expiries are an hour apart
	if manifest.MayWiden(table, &tablefile.File{Times: &tablefile.Times{Greatest: 2 * time.Minute.Microseconds()}}) {
		t.Error("windows are to be joined into one that two expiries cut into")
	}
	b.worker.FileBytes = 2 * series * rowBytes // so a window has one scrape
	var authority manifest.Run
	for scrape := range int64(scrapes) {
		rows := schema.NewBatch(table)
		for id := range int64(series) {
			rows.Append([]schema.Value{
				schema.TextValue("m"), schema.TextValue("a"), schema.IntValue(id),
				{Type: schema.Timestamp, Word: scrape}, schema.FloatValue(0),
			}, false)
		}
		files, err := b.worker.Sort(t.Context(), table,
			func(yield func(*schema.Batch, error) bool) { yield(rows, nil) }, series)
		sorted := manifest.Run{
			Stage: manifest.Sorted, Order: table.SortOrder(), Files: files,
			After: schema.Seq(scrape), Through: schema.Seq(scrape + 1),
		}
		run, rewrites, arrangeErr := b.worker.Arrange(t.Context(), table, []manifest.Run{authority, sorted}, true)
		for _, r := range rewrites {
			files, rewriteErr := b.worker.Rewrite(t.Context(), table, r)
			run.Files, err = append(run.Files, files...), errors.Join(err, rewriteErr)
		}
		if authority, err = run, errors.Join(err, arrangeErr); err != nil {
			t.Fatal(err)
		}
	}
	oldest := slices.MinFunc(authority.Files, tablefile.ByTime)
	if rows, _ := authority.Size(); rows != series*scrapes {
		t.Errorf("there are %d rows", rows)
	} else if *oldest.Times != (tablefile.Times{Column: table.Time, Greatest: 31}) {
		t.Errorf("the oldest file has the times %v", oldest.Times)
	}
}
