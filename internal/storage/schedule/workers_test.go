package schedule_test

import (
	"math"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/cost"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

const (
	rowBytes      = 32
	fileRows      = 3_000_000
	sortStepBytes = 64 << 20
)

// job is a step in a world.
type job struct {
	schedule.Step
	ends    time.Time
	took    time.Duration
	sortsTo schema.Seq
}

// stepSeconds is the truth that the scheduler has to learn. It is unlike the first guess, and has not quite its form.
func stepSeconds(kind schedule.Kind, w cost.Work) float64 {
	if kind == schedule.Sort {
		return 0.02 + 20e-9*w.Bytes
	}
	return 0.02 + 0.002*float64(w.Runs) + 15e-9*w.Bytes + 4e-9*w.Base/math.Pow(float64(max(1, w.Shares)), 0.8)
}

func (w *world) start(step schedule.Step) {
	w.checkValid(step)
	j, work := job{Step: step}, step.Work()
	switch step.Kind {
	case schedule.Expire:
		t := w.manifest.Tables.ByID(step.Table)
		w.commit(upload{
			expiry: map[schema.TableID]schema.Expiry{t.ID: {Column: t.Time, Before: w.now.Add(-t.Retain).UnixMicro()}},
		})
	case schedule.Sort:
		for _, u := range w.log {
			if u.afterCut && work.Bytes >= sortStepBytes {
				break
			}
			for _, size := range u.sizes {
				work.Bytes += float64(size.Bytes)
			}
			j.sortsTo = u.seq
		}
	}
	j.took = w.vary(w.slowness * stepSeconds(step.Kind, work))
	j.ends = w.now.Add(j.took)
	for _, other := range w.jobs {
		if other.Task == (schedule.Task{Kind: schedule.Fold, Table: step.After}) && other.ends.After(j.ends) {
			j.ends = other.ends
		}
	}
	w.jobs = append(w.jobs, j)
}

// checkValid holds a step to what a Policy promises.
func (w *world) checkValid(step schedule.Step) {
	all, updates := w.manifest.Runs[step.Table], schedule.Stretch{Runs: step.Runs}.Updates()
	valid, busy := step.Why != "" && !slices.Contains(w.failed, step.Task), max(1, step.Workers)
	if step.Kind == schedule.Merge || step.Kind == schedule.Fold {
		first := slices.IndexFunc(all, func(r manifest.Run) bool { return r.Through == step.Runs[0].Through })
		valid = valid && first >= 0 && all[first+len(step.Runs)-1].Through == step.Runs[len(step.Runs)-1].Through &&
			len(updates) > 0 && len(updates) <= schedule.MaxFanIn && (step.Kind == schedule.Fold && first == 0 ||
			step.Kind == schedule.Merge && len(updates) == len(step.Runs))
	}
	for _, j := range w.jobs {
		if j.Kind == schedule.Fold {
			busy += max(1, j.Workers)
		}
		for _, run := range j.Runs {
			valid = valid && !slices.ContainsFunc(step.Runs, func(r manifest.Run) bool {
				return r.Table == run.Table && r.Through == run.Through
			})
		}
		valid = valid && (j.Task != step.Task || step.Kind == schedule.Merge)
	}
	if !valid || step.Kind == schedule.Fold && busy > w.workers {
		w.Fatalf("at %s, with %d steps running, this is not valid: %v of %d runs on %d workers (%s)",
			w.now, len(w.jobs), step.Task, len(step.Runs), step.Workers, step.Why)
	}
}

func (w *world) finishJobs() {
	w.jobs = slices.DeleteFunc(w.jobs, func(j job) bool {
		if j.ends.After(w.now) {
			return false
		}
		switch w.done = append(w.done, j); j.Kind {
		case schedule.Sort:
			w.finishSort(j)
		case schedule.Merge, schedule.Fold:
			w.models.LearnStep(stepKey(j.Task), j.Work(), j.took)
			w.apply(manifest.Change{
				Remove: j.Runs, Add: []manifest.Run{combined(w.manifest.Tables.ByID(j.Table), j.Step)},
			})
		}
		return true
	})
}

func (w *world) apply(change manifest.Change) {
	manifest, _, err := w.manifest.Apply(change)
	if err != nil {
		w.Fatal(err)
	}
	w.manifest = manifest
}

func (w *world) finishSort(j job) {
	uploads := w.log[:j.sortsTo-w.manifest.Sorted]
	sizes, from, to := sizesIn(uploads), uploads[0], uploads[len(uploads)-1]
	change := manifest.Change{Sorted: to.seq, Tables: w.manifest.Tables}
	sizes[schema.Streams.ID] = schedule.Size{Rows: 1}
	for _, t := range w.manifest.Tables.All() {
		run := manifest.Run{
			Table: t.ID, After: from.seq - 1, Through: to.seq, Stage: manifest.Sorted, Since: from.at,
			Order: t.SortOrder(), Expiries: expiriesIn(uploads, t.ID),
		}
		if size := sizes[t.ID]; size.Rows > 0 {
			run.Files = []tablefile.File{keyedFile(size.Rows, 0, math.MaxInt64)}
			if !t.Keyed() {
				run.Files[0] = logFile(size.Rows, from.at.UnixMicro(), to.at.UnixMicro())
			}
			w.models.LearnStep(stepKey(schedule.Task{Kind: schedule.Sort, Table: t.ID}),
				cost.Work{Bytes: float64(size.Bytes)}, w.vary(w.slowness*(0.005+20e-9*float64(size.Bytes))))
		}
		if len(run.Files)+len(run.Expiries) > 0 {
			change.Add = append(change.Add, run)
		}
	}
	delete(sizes, schema.Streams.ID)
	w.models.LearnStep(stepKey(j.Task), schedule.SortWork(w.stepModel, sizes, w.workers, 0), j.took)
	w.log = w.log[len(uploads):]
	w.apply(change)
}

func keyedFile(rows, least, greatest int64) tablefile.File {
	key := func(word int64) schema.Key { return schema.Key{{Type: schema.BigInt, Word: word}} }
	return tablefile.File{Rows: rows, RawBytes: rows * rowBytes, Min: key(least), Max: key(greatest)}
}

// logFile has rows that came in the order of their times.
func logFile(rows, least, greatest int64) tablefile.File {
	f := keyedFile(rows, least, greatest)
	f.Times, f.Traits.Layout = &tablefile.Times{Least: least, Greatest: greatest}, tablefile.Window
	if rows < fileRows/2 {
		f.Traits.Layout = tablefile.Partial
	}
	return f
}

// combined returns the output of a merge or fold. The updates of a keyed table replace rows, all over its authority.
func combined(t *schema.Table, step schedule.Step) manifest.Run {
	out, expiries := step.Runs[0], manifest.Expiries(step.Runs)
	out.Through, out.Stage, out.Files, out.Expiries =
		step.Runs[len(step.Runs)-1].Through, manifest.Merged, nil, expiries
	if step.Kind == schedule.Fold {
		out.Stage, out.Expiries = manifest.Authority, nil
	}
	for _, run := range step.Runs {
		out.Level = max(out.Level, run.Level+1)
		if t.Keyed() && run.Stage == manifest.Authority {
			out.Files = run.Files
			break
		}
		for _, f := range run.Files {
			if step.Kind == schedule.Fold && run.Fate(f, expiries) == manifest.Thinned {
				before := expiries[len(expiries)-1].Before
				f = logFile(
					int64(float64(f.Rows)*float64(f.Times.Greatest-before)/float64(f.Times.Greatest-f.Times.Least+1)),
					before, f.Times.Greatest)
			}
			if step.Kind == schedule.Merge || run.Fate(f, expiries) != manifest.Expired {
				out.Files = appendFile(out.Files, f, t.Keyed())
			}
		}
	}
	for i := 0; step.Kind == schedule.Fold && out.Untidy(t, isUnreadable); i++ {
		out.Files[i].Traits.Layout = tablefile.Wide
	}
	return out
}

func isUnreadable(tablefile.File) bool { return false }

func appendFile(files []tablefile.File, f tablefile.File, keyed bool) []tablefile.File {
	if len(files) == 0 || !keyed && files[len(files)-1].Rows >= fileRows/2 {
		return append(files, f)
	}
	last := &files[len(files)-1]
	if keyed {
		*last = keyedFile(last.Rows+f.Rows, 0, math.MaxInt64)
	} else {
		*last = logFile(last.Rows+f.Rows, last.Times.Least, f.Times.Greatest)
	}
	return files
}
