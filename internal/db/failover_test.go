package db_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

// Senders do as the agent does: after a 503 they give the same batch to the other server. The table has no key, so
// it would show a batch that was stored twice. It leaves the backends without their primary.
func failoverLosesNothing(t *testing.T) {
	const senders, rows, beforeAndAfter = 6, 50, 150
	ctx, backend := t.Context(), dbtest.NewCluster(t)
	standby, err := dbtest.Backends.AddStandby(ctx, t)
	if err != nil {
		t.Fatal(err)
	}
	failed := dbtest.Backends.FlakyS3(t, 0.1, 1)
	backend.Catalog, backend.InlineBytes = standby.Before(backend.Catalog), 1
	join := func() *harness {
		return open(t, db.Options{Backend: new(*backend), Store: storage.Options{FileBytes: 64 << 10}})
	}
	servers := []*harness{join(), join()}
	servers[0].Run("CREATE TABLE t (sender BIGINT, batch BIGINT, line BIGINT)")

	going, stop := context.WithCancel(ctx)
	var sending sync.WaitGroup
	defer sending.Wait()
	defer stop()
	var acknowledged, refused atomic.Int64
	var want [senders]string
	for sender := range senders {
		sending.Go(func() {
			var batch int64
			for at := sender; going.Err() == nil; {
				batch++
				csv := "sender,batch,line\n"
				for line := range rows {
					csv += fmt.Sprintf("%d,%d,%d\n", sender, batch, line)
				}
				for options := (db.UploadOptions{Source: fmt.Sprint("s", sender), Stream: "s", Batch: batch}); ; at++ {
					err := servers[at%2].CatchUp(ctx)
					if err == nil {
						_, err = servers[at%2].Upload(options, "t", csv)
					}
					if err == nil {
						break
					} else if refusal.CodeOf(err) != refusal.Unavailable {
						t.Error(err)
						return
					}
					refused.Add(1)
					time.Sleep(20 * time.Millisecond)
				}
				acknowledged.Add(1)
			}
			want[sender] = fmt.Sprintf("[%d,%d,%d,%[2]d]", sender, batch*rows, batch)
		})
	}
	await := func() {
		target := acknowledged.Load() + beforeAndAfter
		eventually(t, func() error {
			err := servers[0].Pipeline().Flush(ctx, manifest.Authority)
			if err != nil || acknowledged.Load() >= target {
				return err
			}
			return fmt.Errorf("%d uploads were acknowledged, of %d", acknowledged.Load(), target)
		})
	}
	await()
	servers[0].Must(standby.TakeOver(ctx))
	await()
	stop()
	sending.Wait()

	t.Logf("%d uploads, %d refusals, %d failed calls to S3", acknowledged.Load(), refused.Load(), failed.Load())
	if refused.Load() == 0 || failed.Load() < 20 {
		t.Error("too little has failed")
	}
	for _, h := range append(servers, join()) { // the last has no file yet
		h.WantRows("SELECT sender, count(*), max(batch), count(DISTINCT (batch, line)) FROM t GROUP BY 1 ORDER BY 1",
			strings.Join(want[:], " "))
	}
}
