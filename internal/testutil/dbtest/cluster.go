package dbtest

import (
	"path/filepath"
	"reflect"
	"runtime"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/cluster"
	"github.com/hitherto-db/hitherto/internal/testutil/clustertest"
)

// Backends is set while OnCluster runs. Each harness is then one of two servers of a new cluster, which has a worker.
var Backends *clustertest.Backends

// OnCluster runs tests on clusters, if those are asked for.
func OnCluster(t *testing.T, tests ...func(*testing.T)) {
	Backends = clustertest.For(t)
	defer func() { Backends = nil }()
	for _, test := range tests {
		t.Run(filepath.Ext(runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name())[1:], test)
	}
}

// Parallel lets a test run beside others, except in a cluster, whose back ends some tests kill.
func Parallel(t *testing.T) {
	if Backends == nil {
		t.Parallel()
	}
}

// NewCluster returns the backend of an empty one.
func NewCluster(t *testing.T) *cluster.Backend {
	catalogURL, storeURL, err := Backends.NewCluster(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return &cluster.Backend{Catalog: catalogURL, Store: storeURL, Name: "a test", Lease: 15 * time.Second}
}

// Cluster returns the backend of a server in one.
func (h *Harness) Cluster() *cluster.Backend { return h.Options.Backend.(*cluster.Backend) }

func (h *Harness) joinNewCluster() {
	h.Options.Backend = NewCluster(h.T)
	h.Peer = &Harness{T: h.T, Dir: h.T.TempDir(), Options: h.Options}
	// One server puts all rows in objects, and the other few of them.
	h.Peer.Options.Store.Workers, h.Peer.Options.Backend = storage.NoWorkers, new(*h.Cluster())
	h.Cluster().InlineBytes = 1
	h.Peer.Reopen()
	h.T.Cleanup(h.Peer.Shut)

	h.AddWorker(h.Options.Store.Workers, 4096)
}

// AddWorker starts one more in its cluster.
func (h *Harness) AddWorker(slots int, diskBytes int64) *storage.Store {
	options, working := h.Options.Store, *h.Cluster()
	options.Workers, options.WorkOnly, working.DiskBytes = slots, true, diskBytes
	worker, err := working.Open(h.T.Context(), h.T.TempDir(), options)
	h.Must(err)
	h.T.Cleanup(func() { h.Must(worker.Close()) })
	return worker
}
