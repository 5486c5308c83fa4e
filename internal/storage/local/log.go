package local

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/backup"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// keepLogBytes is the most log that is kept when every upload is sorted.
const keepLogBytes = 1 << 20

// log implements storage.Log: uploads go to the write-ahead log, and steps to the catalog.
type log struct {
	storage.Notebook
	replica   *storage.Replica
	wal       *wal.Log
	catalog   *manifest.Catalog
	recovered bool
	// renumbering takes a log that falls short of the catalog's mark, and leaves that mark as it is.
	renumbering bool

	// marked is the head that MarkCut last returned. The lock keeps the head from moving past it unseen.
	mu     sync.Mutex
	marked schema.Seq
}

// It has no peers.

func (*log) OutOfTouch() bool                                   { return false }
func (*log) Changed(*schema.Table) schema.Seq                   { return 0 }
func (*log) AskToWait(context.Context, []*schema.Table) func()  { return func() {} }
func (*log) WaitIfAsked(context.Context, []*schema.Table) error { return nil }
func (*log) Meters() []storage.Meter                            { return nil }

func (l *log) Reach(context.Context, time.Time, time.Duration) (time.Time, time.Duration, error) {
	return l.replica.Now(), 0, nil
}

func (*log) Now() time.Time       { return time.Now() }
func (l *log) Health() error      { return l.replica.Dir.Check() }
func (l *log) NewBody() *wal.Body { return l.wal.NewBody() }

// Prepare writes a large body by itself while high uploads are expected, as they would wait for that in the sequencer.
func (l *log) Prepare(_ context.Context, body *wal.Body) (done func(), err error) {
	const largeBytes = 256 << 10
	if body.Size() >= largeBytes && l.replica.Cores.Turns.Sparing() {
		if err = body.Spool(); err != nil {
			err = storage.Unwritable(err)
		}
	}
	return func() {}, err
}

// Append decides once, since only it moves the head.
func (l *log) Append(requests []*storage.Request) (_ time.Duration, err error) {
	d := l.replica.Decide(requests)
	if len(d.Entries) == 0 {
		err = l.replica.Dir.Root.Check() // "duplicate" is an acknowledgement too
	} else if err = l.wal.Append(d.Entries); err == nil {
		l.apply(d)
	}
	if err != nil {
		l.replica.Options.Log.Error("commit failed", "error", err)
		if errors.Is(err, wal.ErrLeft) {
			return 0, storage.InDoubt(storage.Unwritable(err))
		}
		return 0, storage.Unwritable(err)
	}
	return 0, nil
}

func (l *log) apply(d storage.Decided) {
	uploads := make([]*wal.Upload, len(d.Entries))
	for i, e := range d.Entries {
		uploads[i] = e.Upload
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	d.Cut = d.Cut || l.marked == d.After
	l.replica.ApplyDecided(d, uploads)
}

func (l *log) MarkCut(context.Context) (schema.Seq, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.marked = l.replica.State().Head.Seq
	return l.marked, nil
}

// CommitStep may have reached the disk though it reports an error. So it keeps the output, and the next start removes
// whichever files the catalog does not list.
func (l *log) CommitStep(base *manifest.Manifest, change manifest.Change, _ []tablefile.File, _ []*storage.Job) error {
	err := l.catalog.Commit(context.WithoutCancel(l.replica.Life), base, change)
	if manifest.IsFull(err) { // this one has not, and each retry would take more room
		return errors.Join(err, l.replica.Worker.Files.Remove(change.Written()...))
	} else if err != nil {
		return err
	}
	return l.replica.ApplyStep(change, l.release)
}

func (l *log) release(m *manifest.Manifest, sorted []*wal.Upload) error {
	if len(sorted) == 0 {
		return nil
	}
	return l.wal.Trim(m.Sorted, keepLogBytes)
}

// Trim also takes the last segment, which a sort spares.
func (l *log) Trim() {
	sorted := l.replica.State().Manifest.Sorted
	l.replica.Retire(func() error { return l.wal.Trim(sorted, 0) })
}

func (l *log) Wipe(ctx context.Context) error { return l.catalog.Vacuum(ctx) }

func (l *log) Close() (err error) {
	r := l.replica
	if l.recovered && !l.renumbering {
		st := r.State()
		// Without the mark, as on a full disk, the next start is like one after a crash.
		if err := l.catalog.MarkClosed(context.WithoutCancel(r.Life), st.Head.Seq); err != nil {
			r.Options.Log.Warn("the clean shutdown was not recorded", "error", err)
		}
		contents := backup.Contents{Seq: st.Head.Seq, Taken: r.Now(), Manifest: st.Manifest}
		if err := leaveCopy(r.Dir, contents); err != nil {
			r.Options.Log.Warn("no copy of the catalog was left", "error", err)
		}
	}
	if l.wal != nil {
		err = l.wal.Close()
	}
	if l.catalog != nil {
		err = errors.Join(err, l.catalog.Close())
	}
	return err
}
