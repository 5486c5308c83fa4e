package storage_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/cluster"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/cost"
	"github.com/hitherto-db/hitherto/internal/storage/local"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/testutil/clustertest"
)

// These are the promises of a store, which every backend must keep.
var promises = map[string]func(*site){
	"uploads have one order":           uploadsHaveOneOrder,
	"a refusal leaves nothing":         refusalLeavesNothing,
	"every stage survives a restart":   everyStageSurvivesARestart,
	"a sort stops at a cut":            sortStopsAtACut,
	"a snapshot keeps its files":       snapshotKeepsItsFiles,
	"a damaged file is never read":     damagedFileIsNeverRead,
	"changes outlast a sort":           changesOutlastASort,
	"changes say what they miss":       changesSayWhatTheyMiss,
	"the policy runs unless paused":    policyRunsUnlessPaused,
	"a backup has all":                 backupHasAll,
	"a closed store refuses":           closedStoreRefuses,
	"what is learned survives a close": learningSurvives,
}

func TestLocal(t *testing.T) {
	keepsPromises(t, func(*testing.T) storage.Backend { return local.Backend{} })
}

func TestCluster(t *testing.T) {
	backends := clustertest.For(t)
	keepsPromises(t, func(t *testing.T) storage.Backend {
		catalogURL, storeURL, err := backends.NewCluster(t.Context())
		must(t, err)
		return cluster.Backend{Catalog: catalogURL, Store: storeURL}
	})
}

func keepsPromises(t *testing.T, newBackend func(*testing.T) storage.Backend) {
	for name, test := range promises {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := &site{t: t, backend: newBackend(t), dir: t.TempDir(), options: storage.Options{Paused: true}}
			s.reopen()
			defer s.close()
			table, err := statement.ParseTable("CREATE TABLE t (k BIGINT PRIMARY KEY, v TEXT)", 0, 0)
			must(t, err)
			create := storage.Upload{Body: s.NewBody(), Definitions: []storage.Definition{{New: table}}}
			_, err = s.Commit(t.Context(), create)
			must(t, err)
			test(s)
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site is a store with a paused pipeline, and one table.
type site struct {
	*storage.Store
	t       *testing.T
	backend storage.Backend
	dir     string
	options storage.Options
}

// rows has the text for each key.
type rows map[int64]string

func (s *site) close() {
	if s.Store != nil {
		must(s.t, s.Close())
		s.Store = nil
	}
}

func (s *site) reopen() {
	s.close()
	var err error
	s.Store, err = s.backend.Open(s.t.Context(), s.dir, s.options)
	must(s.t, err)
}

func (s *site) table() *schema.Table { return s.Head().Tables.ByName("t") }

func (s *site) try(u storage.Upload, r rows) (storage.Receipt, error) {
	t := s.table()
	u.Body, u.Tables = s.NewBody(), []*schema.Table{t}
	for _, k := range slices.Sorted(maps.Keys(r)) {
		b := schema.NewBatch(t)
		b.Append([]schema.Value{schema.IntValue(k), schema.TextValue(r[k])}, false)
		if err := u.Body.Add(t.ID, b); err != nil {
			return storage.Receipt{}, err
		}
	}
	receipt, err := s.Commit(s.t.Context(), u)
	return receipt, errors.Join(err, u.Body.Close())
}

func (s *site) put(r rows) schema.Seq {
	s.t.Helper()
	receipt, err := s.try(storage.Upload{}, r)
	must(s.t, err)
	return receipt.Seq
}

func (s *site) flush(to manifest.Stage) {
	s.t.Helper()
	must(s.t, s.Pipeline().Flush(s.t.Context(), to))
}

func read(stream compact.Stream) (rows, error) {
	found := rows{}
	for b, err := range stream {
		if err != nil {
			return nil, err
		}
		for i := range b.Len() {
			found[b.Vectors[0].Words[i]] = string(b.Vectors[1].Bytes(i))
		}
	}
	return found, nil
}

func (s *site) wantIn(stream compact.Stream, want rows) {
	s.t.Helper()
	found, err := read(stream)
	if err != nil || !maps.Equal(found, want) {
		s.t.Errorf("found %.20v, %v; want %.20v", found, err, want)
	}
}

func (s *site) want(want rows) {
	s.t.Helper()
	v := s.Snapshot()
	defer v.Release()
	s.wantIn(v.Rows(s.t.Context(), s.table()), want)
}

func batch(source string, n int64) storage.Upload {
	return storage.Upload{Delivery: recency.Delivery{Source: source, Stream: "s", Batch: n}}
}

// Each batch is sent twice at once.
func uploadsHaveOneOrder(s *site) {
	const sources = 20
	var receipts [sources][2]storage.Receipt
	var sending sync.WaitGroup
	first, want := s.Head().Seq+1, rows{}
	for i := range int64(sources) {
		want[i] = "v"
		for twin := range 2 {
			sending.Go(func() {
				receipt, err := s.try(batch(fmt.Sprint("m", i), 1), rows{i: "v"})
				receipts[i][twin] = receipt
				if err != nil || s.Head().Seq < receipt.Seq {
					s.t.Errorf("upload %d is not visible: %v", receipt.Seq, err)
				}
			})
		}
	}
	sending.Wait()
	taken := map[schema.Seq]bool{}
	for _, twins := range receipts {
		a, b := twins[0], twins[1]
		if a.Seq != b.Seq || a.Duplicate == b.Duplicate || taken[a.Seq] || a.Seq < first || a.Seq >= first+sources {
			s.t.Errorf("a batch got %+v and %+v", a, b)
		}
		taken[a.Seq] = true
	}
	s.want(want)
}

func refusalLeavesNothing(s *site) {
	head := s.Head().Seq
	for _, text := range []string{"small", strings.Repeat("x", 2<<20)} {
		_, err := s.try(storage.Upload{Needs: []schema.TableID{99}}, rows{1: text})
		if !errors.Is(err, storage.ErrDropped) {
			s.t.Errorf("got %v", err)
		}
	}
	if seq := s.put(rows{2: "taken"}); seq != head+1 {
		s.t.Errorf("upload %d follows %d", seq, head)
	}
	s.reopen()
	s.want(rows{2: "taken"})
}

func everyStageSurvivesARestart(s *site) {
	want := rows{}
	for i, stage := range []manifest.Stage{manifest.Unsorted, manifest.Sorted, manifest.Merged, manifest.Authority} {
		n := int64(i + 1)
		sent := rows{0: string(stage), n: "new"}
		if i == 0 { // which outgrows memory
			sent[-1] = strings.Repeat("x", 4<<20)
		}
		original, err := s.try(batch("m", n), sent)
		must(s.t, err)
		if maps.Copy(want, sent); stage != manifest.Unsorted {
			s.flush(stage)
		}
		s.reopen()
		s.want(want)
		again, err := s.try(batch("m", n), sent)
		if err != nil || !again.Duplicate || again.Seq != original.Seq {
			s.t.Errorf("at stage %s, upload %d came again as %+v, %v", stage, original.Seq, again, err)
		}
	}
}

// Uploads keep coming while each sort aims at the head.
func sortStopsAtACut(s *site) {
	const uploads = 60
	ctx, sent := context.WithCancel(s.t.Context())
	var sorting sync.WaitGroup
	defer sorting.Wait()
	defer sent()
	sorting.Go(func() {
		for ctx.Err() == nil {
			if err := s.Pipeline().Flush(s.t.Context(), manifest.Sorted); err != nil {
				s.t.Error(err)
				return
			}
		}
	})
	first, want := s.Head().Seq, rows{}
	for k := range int64(uploads) {
		s.put(rows{k: "v"})
		want[k] = "v"
		v := s.Snapshot()
		for _, cut := range v.Cuts([]*schema.Table{s.table()}) {
			var found int64
			for _, size := range v.Stages(s.table(), cut) {
				found += size.Rows
			}
			if found != int64(cut.Seq-first) {
				s.t.Errorf("the cut after upload %d has %d rows", cut.Seq, found)
			}
		}
		m := v.Manifest()
		if m.Sorted < v.Head().Seq && v.Backlog().Since.IsZero() {
			s.t.Errorf("there is no cut at upload %d, where a sort has stopped", m.Sorted)
		}
		v.Release()
	}
	s.want(want)
}

func (s *site) lend(v *storage.Snapshot) []storage.LocalFile {
	files, err := v.Lend(s.t.Context(), manifest.Files(v.Runs(s.table(), v.Head())))
	must(s.t, err)
	return files
}

func snapshotKeepsItsFiles(s *site) {
	s.put(rows{1: "sorted"})
	s.flush(manifest.Sorted)
	s.put(rows{2: "unsorted"})
	old := s.Snapshot()
	path := s.lend(old)[0].Path
	s.put(rows{1: "new", 2: "new"})
	s.flush(manifest.Authority)
	s.wantIn(old.Rows(s.t.Context(), s.table()), rows{1: "sorted", 2: "unsorted"})
	old.Release()
	s.want(rows{1: "new", 2: "new"})
	s.close() // a job may still have had a snapshot
	if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
		s.t.Errorf("the file that was replaced is still there: %v", err)
	}
}

// Files that have another copy mend it, and others name it.
func damagedFileIsNeverRead(s *site) {
	s.put(rows{1: "needle"})
	s.flush(manifest.Authority)
	v := s.Snapshot()
	defer v.Release()
	f := s.lend(v)[0]
	data, err := os.ReadFile(f.Path)
	must(s.t, errors.Join(err, os.WriteFile(f.Path, bytes.ReplaceAll(data, []byte("needle"), []byte("noodle")), 0o600)))
	found, err := read(v.Rows(s.t.Context(), s.table()))
	mended := err == nil && found[1] == "needle" && s.Damage() == nil
	named := strings.Contains(fmt.Sprint(err), f.Name+": it is damaged") && len(s.Damage()) == 1
	if !mended && !named {
		s.t.Errorf("found %v, %v, with the damage %v", found, err, s.Damage())
	}
}

func changesOutlastASort(s *site) {
	after := s.Head().Seq
	s.put(rows{0: "v"})
	var k int64
	for c := range s.Changes(s.t.Context(), after) {
		if c.After != after || c.Missed() {
			s.t.Errorf("after upload %d come changes from %d; missed: %v", after, c.After, c.Missed())
		}
		s.wantIn(c.Rows(s.table()), rows{k: "v"})
		if after, k = c.Head().Seq, k+1; k == 3 {
			break
		}
		s.put(rows{k: "v"})
		s.flush(manifest.Sorted)
	}
}

func changesSayWhatTheyMiss(s *site) {
	before := s.Head().Seq
	last := s.put(rows{1: "v"})
	s.flush(manifest.Sorted)
	ctx, stop := context.WithCancel(s.t.Context())
	defer stop()
	var seen []string
	for c := range s.Changes(ctx, before) {
		seen = append(seen, fmt.Sprint(c.After, c.Head().Seq, c.Missed()))
		stop()
	}
	if want := []string{fmt.Sprint(before, last, true)}; !slices.Equal(seen, want) {
		s.t.Errorf("got %q, want %q", seen, want)
	}
}

func policyRunsUnlessPaused(s *site) {
	asked := make(chan struct{}, 1)
	s.options.Policy = func(schedule.State) []schedule.Step {
		select {
		case asked <- struct{}{}:
		default:
		}
		return nil
	}
	s.reopen()
	p := s.Pipeline()
	must(s.t, p.Pause(s.t.Context()))
	if !p.Paused() || len(asked) > 0 {
		s.t.Error("it is not paused")
	}
	if must(s.t, p.Resume(s.t.Context())); p.Paused() {
		s.t.Fatal("it is still paused")
	}
	<-asked
}

func backupHasAll(s *site) {
	s.put(rows{1: "in a file"})
	s.flush(manifest.Sorted)
	large := strings.Repeat("x", 2<<20)
	s.put(rows{2: "in the log"})
	s.put(rows{3: large})
	var archive bytes.Buffer
	must(s.t, s.Backup(s.t.Context(), &archive))
	s.backend, s.dir = local.Backend{}, s.t.TempDir()
	_, err := local.Restore(s.t.Context(), &archive, s.dir, storage.Options{})
	must(s.t, err)
	s.reopen()
	s.want(rows{1: "in a file", 2: "in the log", 3: large})
}

func closedStoreRefuses(s *site) {
	ctx, closed := s.t.Context(), s.Store
	s.close()
	_, committed := closed.Commit(ctx, storage.Upload{Body: closed.NewBody()})
	_, waited := closed.HeadAfter(ctx, closed.Head().Seq)
	flushed := closed.Pipeline().Flush(ctx, manifest.Sorted)
	for _, err := range []error{committed, waited, flushed, closed.Backup(ctx, nil)} {
		if !errors.Is(err, storage.ErrClosed) {
			s.t.Errorf("got %v", err)
		}
	}
}

func learningSurvives(s *site) {
	key, work := cost.StepKey{Kind: "merge", Table: s.table().ID, Worker: "test"}, cost.Work{Bytes: 1 << 20}
	guessed := s.Models().Step(key).Time(work)
	s.Models().LearnStep(key, work, time.Minute)
	learned := s.Models().Step(key).Time(work)
	s.reopen()
	got := s.Models().Step(key).Time(work)
	if got != learned || got == guessed {
		s.t.Errorf("it guessed %v, learned %v, and now predicts %v", guessed, learned, got)
	}
}
