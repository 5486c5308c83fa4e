package cluster

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/base/retry"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/cluster/catalog"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// Each server has a sequencer. It stores a group's rows, decides the group against the head that it knows, and commits
// the frame if that is still the head. If not, it catches up and decides again; the stored rows serve for every try.

const (
	// A body of this size gets an object of its own before it joins a group, which it would hold up.
	ownObjectBytes = 1 << 20
	// A sequencer that has lost so often claims a turn, or one with much to decide would never win.
	patientTries = 2
	commitTime   = 15 * time.Second
	maxLinger    = 10 * time.Millisecond
)

var (
	errExpelled = refusal.Errorf(refusal.Unavailable, "this server has lost its place in the cluster for a moment")
	errCrowded  = refusal.Errorf(refusal.Unavailable, "other servers have kept the catalog busy")
)

// log implements storage.Log.
type log struct {
	*member
	storage.Notebook
	inlineBytes int64
	// gating guards the tables for which it asks others to wait.
	gating sync.Mutex
	gates  []schema.TableID
	// commits counts its frames, and lost those that had to be decided again since another came first.
	commits, lost atomic.Int64
}

// object is one of a member's, with rows for the log.
type object struct {
	by     catalog.MemberID
	number int64
}

func (o object) name() string { return catalog.LogObject(o.by, o.number) }

func (l *log) Now() time.Time     { return l.heard.Load().now() }
func (l *log) NewBody() *wal.Body { return l.wal.NewBody() }

// Trim has nothing to do: the leader removes what no member needs.
func (*log) Trim() {}

func (l *log) Prepare(ctx context.Context, body *wal.Body) (done func(), err error) {
	if body.Size() < ownObjectBytes {
		return func() {}, nil
	}
	return l.pack(ctx, []*wal.Body{body})
}

// pack stores bodies in one object. Call done when none of them can be committed any more, also after an error.
func (l *log) pack(ctx context.Context, bodies []*wal.Body) (done func(), err error) {
	l.own.Lock()
	l.own.objects++
	o := object{l.own.id, l.own.objects}
	l.own.pending = append(l.own.pending, o)
	l.own.Unlock()
	path, err := l.wal.Pack(o.name(), bodies)
	if err != nil {
		err = storage.Unwritable(err)
	} else if err = l.cache.Keep(ctx, path); err != nil {
		_ = l.cache.Remove(path) // or else it is evicted in time
	}
	return func() {
		for _, body := range bodies {
			body.Unpack()
		}
		l.own.Lock()
		defer l.own.Unlock()
		l.own.pending = slices.DeleteFunc(l.own.pending, func(other object) bool { return other == o })
	}, err
}

// Append lingers for as long as it took. Every member pays for each commit, so a busy server commits for only half of
// its time, which also leaves others their turn.
func (l *log) Append(requests []*storage.Request) (linger time.Duration, err error) {
	var size int64
	var loose []*storage.Request
	var bodies []*wal.Body
	for _, r := range requests {
		if r.Body.Object() == "" && r.Body.Size() > 0 {
			size, loose, bodies = size+r.Body.Size(), append(loose, r), append(bodies, r.Body)
		}
	}
	if size > l.inlineBytes {
		done, err := l.pack(l.replica.Life, bodies)
		defer done()
		for _, r := range loose {
			r.Err = err
		}
	}
	id, oldest := l.checkObjects(requests)
	requests = slices.DeleteFunc(slices.Clone(requests), func(r *storage.Request) bool { return r.Err != nil })
	l.moving.Lock()
	defer l.moving.Unlock()
	began := time.Now()
	err = l.commitUntilFirst(id, oldest, requests)
	return min(time.Since(began), maxLinger), err
}

// checkObjects refuses the requests whose objects are from before an expulsion, and returns the least of the others'.
func (l *log) checkObjects(requests []*storage.Request) (id catalog.MemberID, oldest int64) {
	l.own.Lock()
	defer l.own.Unlock()
	oldest = math.MaxInt64
	for _, o := range l.own.pending {
		name := o.name()
		for _, r := range requests {
			switch {
			case r.Body.Object() != name:
			case o.by != l.own.id:
				r.Err = errExpelled
			default:
				oldest = min(oldest, o.number)
			}
		}
	}
	return l.own.id, oldest
}

func (l *log) commitUntilFirst(id catalog.MemberID, oldest int64, requests []*storage.Request) error {
	backoff := retry.Backoff{First: time.Millisecond, Limit: followPause}
	for try, deadline := 1, time.Now().Add(commitTime); time.Now().Before(deadline); try++ {
		began, head := time.Now(), l.replica.State().Head.Seq
		err := l.tryCommit(id, oldest, requests)
		if !errors.Is(err, catalog.ErrLost) {
			return err
		}
		if try >= patientTries {
			if err := l.catalog.ClaimTurn(l.replica.Life, id, time.Second+2*time.Since(began)); err != nil {
				return err
			}
		}
		switch err := l.follow(); {
		case err != nil:
			return err
		case l.heard.Load().Expelled || l.id() != id:
			return errExpelled
		case l.replica.State().Head.Seq == head: // it is another's turn
			_ = backoff.Wait(l.replica.Life, 0) // at the end of the life, following fails
		}
	}
	return errCrowded
}

func (l *log) tryCommit(id catalog.MemberID, oldest int64, requests []*storage.Request) error {
	if err := l.Health(); err != nil {
		return err
	}
	d := l.replica.Decide(requests)
	if len(d.Entries) == 0 {
		return nil
	}
	f := catalog.Frame{Last: d.Entries[len(d.Entries)-1].Seq, Cut: d.Cut}
	f.Content, f.Objects = wal.EncodeFrame(d.Entries)
	uploads, err := l.wal.Take(f.Content, f.Objects)
	if err != nil {
		return storage.Unwritable(err)
	}
	if err := l.catalog.Append(context.WithoutCancel(l.replica.Life), id, d.After, l.stamp, oldest, &f); err != nil {
		_ = l.wal.DropOwn(uploads) // the next start empties the scratch directory
		if errors.Is(err, catalog.ErrLost) {
			l.lost.Add(1)
			return err
		}
		return storage.InDoubt(err)
	}
	l.commits.Add(1)
	l.stamp, d.Cut = f.Stamp(), f.Cut
	l.replica.ApplyDecided(d, uploads)
	return nil
}

func (l *log) MarkCut(ctx context.Context) (schema.Seq, error) {
	marked, err := l.catalog.MarkCut(ctx)
	if err == nil {
		err = l.sync(ctx, time.Now())
	}
	return marked, err
}

func (l *log) CommitStep(base *manifest.Manifest, c manifest.Change, freed []tablefile.File, by []*storage.Job) error {
	jobs := make([]catalog.JobID, len(by))
	for i, j := range by {
		jobs[i] = catalog.JobID(j.ID)
	}
	err := l.catalog.CommitStep(l.replica.Life, base, c, freed, jobs)
	return errors.Join(err, l.sync(l.replica.Life, time.Now()))
}
