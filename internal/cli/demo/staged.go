package demo

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/retry"
)

// These uploads pass through no agent: the real thing would take days, and millions of files on disk.

const filesPerMachine = 125_000

// stageDeath sends the last that was heard of the dead machine.
func (g *grid) stageDeath(ctx context.Context) error {
	last := client.Upload{
		Source: deadMachine, Through: time.Now().Add(-69 * time.Hour), Tables: []string{"running", "files", "power"},
		Stream: "agent", Interval: interval,
	}
	return g.sendInventory(ctx, last, g.random.Uint64(), 1)
}

// stageFiles gives every step-th file of each living execute machine a size.
func (g *grid) stageFiles(ctx context.Context, step int) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for _, m := range g.executors {
		seed := g.random.Uint64()
		group.Go(func() error {
			return g.sendInventory(ctx, client.Upload{Source: m.name, Through: time.Now(), Tables: []string{"files"}},
				seed, step)
		})
	}
	return group.Wait()
}

func (g *grid) sendInventory(ctx context.Context, u client.Upload, seed uint64, step int) error {
	return g.upload(ctx, u, func() client.Part { return inventory(seed, step) })
}

// upload waits for as long as the server is behind, as it can be on a slow machine.
func (g *grid) upload(ctx context.Context, u client.Upload, part func() client.Part) error {
	for backoff := (retry.Backoff{Limit: time.Second}); ; {
		u.Parts = []client.Part{part()}
		_, err := g.client.Upload(ctx, u)
		refused, ok := errors.AsType[*client.Error](err)
		if !ok || refused.Status != http.StatusTooManyRequests {
			return err
		}
		if err := backoff.Wait(ctx, refused.RetryAfter); err != nil {
			return err
		}
	}
}

func inventory(seed uint64, step int) client.Part {
	random, rows := rand.New(rand.NewPCG(seed, 0)), []byte("inode,bytes\n")
	for inode := random.IntN(step); inode < filesPerMachine; inode += step {
		rows = append(strconv.AppendInt(rows, int64(inode), 10), ',')
		rows = append(strconv.AppendInt(rows, random.Int64N(1<<22), 10), '\n')
	}
	return client.Part{Table: "files", Format: client.CSV, Body: bytes.NewReader(rows)}
}
