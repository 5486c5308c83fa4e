package storage

import (
	"context"
	"io"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// Backend opens a store: it makes a Replica on its Files, and gives that to Open with its Log and its Runner.
// Packages local and cluster each have one, and backend_test.go has what all must pass.
type Backend interface {
	Open(ctx context.Context, dir string, options Options) (*Store, error)
}

// Files is where table files are kept. Each is written and read at its path in the store's directory, which may have
// only a copy. A filecache.Cache makes Files of anything that can get and put an object.
type Files interface {
	// FS has those paths. Its Open fetches a file that is not at hand.
	disk.FS
	// Keep is called for a file that has been written and synced. With the next SyncDir, it is then durable.
	Keep(ctx context.Context, path string) error
	// Pin has files at their paths until release is called, which is needed after an error too.
	Pin(ctx context.Context, paths []string) (release func(), err error)
	// Refetch replaces a damaged copy. If the file is kept nowhere else, it returns errors.ErrUnsupported.
	Refetch(path string) error
	// AtHand reports whether a file can be read with no fetch.
	AtHand(path string) bool
	// Original reads a file where it is kept, and makes no copy. Its error too may be errors.ErrUnsupported.
	Original(ctx context.Context, path string) (io.ReadCloser, error)
}

// Log puts the two events that change a database, a group of uploads and a step, in one order, and makes them durable.
// It moves the replica by each event, after that is durable, and nothing else does.
type Log interface {
	Peers
	Notebook
	// Recover brings a new replica to the present.
	Recover(ctx context.Context) error
	// NewBody returns an empty body, and Prepare does for a full one what would hold up its group.
	// Call done once its request is answered, or Prepare has failed.
	NewBody() *wal.Body
	Prepare(ctx context.Context, body *wal.Body) (done func(), err error)
	// Append has the replica Decide requests, and commits the uploads. An error is that of them all.
	// It is called for one group at a time, and says how long to let the next one gather.
	Append(requests []*Request) (linger time.Duration, err error)
	// MarkCut returns the head, at which every replica will have a cut.
	MarkCut(ctx context.Context) (schema.Seq, error)
	// CommitStep commits a change that base.Apply has accepted, and whose files some jobs have made.
	CommitStep(base *manifest.Manifest, change manifest.Change, freed []tablefile.File, jobs []*Job) error
	// Trim frees at once what it has of sorted uploads, as it would in time.
	Trim()
	// Wipe returns once it has no trace of the files that steps have freed, nor of the uploads that are sorted.
	// A file that has later uploads too may stay, but takes no more. The replica has removed its own by then.
	Wipe(ctx context.Context) error
	// Now reads the clock that all replicas go by.
	Now() time.Time
	// Close is called last, even if Recover has failed.
	Close() error
}

// Peers is what a process has to do with the others that write to its Log. There may be none.
type Peers interface {
	// Reach makes sure that the next Snapshot lacks no upload that was acknowledged more than staleness before a
	// request was asked. It returns that time by the store's clock, and how far before it the Snapshot may end.
	Reach(ctx context.Context, asked time.Time, staleness time.Duration) (now time.Time, lag time.Duration, err error)
	// OutOfTouch reports whether nothing has been heard for so long that the store may well lack uploads.
	OutOfTouch() bool
	// Changed returns no less than the last upload with rows for a table that another process has made.
	Changed(t *schema.Table) schema.Seq
	// AskToWait shuts the others' gates for some tables until open is called, and WaitIfAsked waits at its own.
	// Some will hear too late, so a commit that rests on those tables must also say when it has Read them.
	AskToWait(ctx context.Context, tables []*schema.Table) (open func())
	WaitIfAsked(ctx context.Context, tables []*schema.Table) error
	// Health returns why the store can acknowledge nothing until somebody steps in, or nil.
	Health() error
	// Meters measures all that.
	Meters() []Meter
}

// Meter is a figure for monitoring. A Counter only grows.
type Meter struct {
	Name, Help string
	Counter    bool
	Value      float64
}

// Notebook keeps what the scheduler has learned, by subject. No answer depends on it.
type Notebook interface {
	Learned(ctx context.Context) (map[string]string, error)
	SaveLearned(ctx context.Context, learned map[string]string) error
}

// Runner says which process chooses the steps, its leader, and has their jobs run.
type Runner interface {
	// Run has each job Run by some worker, and sets its Output. Unless all succeed, the caller must discard those.
	// Call end once the step is committed or given up, also after an error.
	Run(ctx context.Context, v *Snapshot, worker compact.Worker, jobs []*Job) (end func(), err error)
	// Crew does not wait.
	Crew() Crew
	// TakeLead returns when this process leads. ShareLead is called between its steps: it takes the lead if that is
	// free, and gives it to another who wants it, unless it is needed here.
	TakeLead(ctx context.Context) error
	ShareLead(needed bool)
	// SetPaused stops or starts the leader's own policy.
	SetPaused(ctx context.Context, paused bool) error
	// Members lists the processes, unless there can be only this one.
	Members(ctx context.Context) ([]Member, error)
}

// Crew is who runs the steps, as far as a process knows.
type Crew struct {
	// Workers is how many jobs can run at once, and Capacity how many on average.
	Workers  int
	Capacity float64
	// Stretches is into how many a sort may divide the uploads.
	Stretches int
	// Wanted is set while another process waits for the lead.
	Leads, Wanted, Paused bool
	// Journal is the leader's, if that is another process.
	Journal *Journal
}

// Member describes a live process.
type Member struct {
	Name  string
	Slots int
	Leads bool
	// No ID is used twice in a cluster. Self is set for the process that asks.
	ID   int64
	Self bool
}

var (
	// ErrClosed is for what comes after Close, or is cut short by it.
	ErrClosed = refusal.Errorf(refusal.Unavailable, "the server is shutting down")
	// ErrGoneBack is from a Log that has lost some of what it had. The replica still has that.
	ErrGoneBack = refusal.Errorf(refusal.Unavailable,
		"the cluster is halted, since its catalog has gone back, as after a failover to a standby that lagged; "+
			"bring back the PostgreSQL that has everything, "+
			"or take a backup from a server that is still running, and restore that into a new cluster")
	// ErrNoWorker means that a Crew has none.
	ErrNoWorker = refusal.Errorf(refusal.Unavailable, "the cluster has no worker; start one with hitherto worker")
	// ErrGivenUp means that a step, or a job of it, is no longer wanted from whoever has it.
	ErrGivenUp = refusal.Errorf(refusal.Unavailable, "another process has taken over the step")
)
