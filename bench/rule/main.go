// Command rule is a server whose pipeline follows a fixed rule, for the scheduler to be compared with.
//
//	rule always-fold|never-fold DIR ADDRESS
//
// Both rules sort once a second, and neither waits for queries.
package main

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query/engine/duckdb"
	"github.com/hitherto-db/hitherto/internal/server/httpapi"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
)

const mergeRuns = 4

// policy merges runs of one level four at a time. With fold, it also folds whenever there is an update.
func policy(fold bool) schedule.Policy {
	return func(s schedule.State) (steps []schedule.Step) {
		sort := (schedule.Task{Kind: schedule.Sort})
		if s.Unsorted.Uploads > 0 && s.Now.Sub(s.Unsorted.Since) >= time.Second && !s.Busy(sort) {
			steps = append(steps, schedule.Step{Task: sort})
		}
		for _, t := range s.Tables {
			for _, stretch := range t.Stretches {
				runs := stretch.Updates()
				if fold && stretch.First && len(runs) > 0 {
					steps = append(steps, schedule.Step{
						Task: schedule.Task{Kind: schedule.Fold, Table: t.ID}, Runs: stretch.Runs,
					})
				} else if n := len(runs); n >= mergeRuns {
					for i := range n - mergeRuns + 1 {
						if runs[i].Level <= runs[i+mergeRuns-1].Level {
							steps = append(steps, schedule.Step{
								Task: schedule.Task{Kind: schedule.Merge, Table: t.ID}, Runs: runs[i : i+mergeRuns],
							})
							break
						}
					}
				}
			}
		}
		return steps
	}
}

func main() {
	duckdb.Main()
	if len(os.Args) != 4 {
		log.Fatal("usage: rule always-fold|never-fold DIR ADDRESS")
	}
	if err := serve(policy(os.Args[1] == "always-fold"), os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func serve(policy schedule.Policy, dir, address string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	database, err := db.Open(ctx, dir, db.Options{Store: storage.Options{Policy: policy}})
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err == nil {
		err = httpapi.Serve(ctx, listener, httpapi.Handler(database, "rule", slog.Default()), slog.Default())
	}
	return errors.Join(err, database.Close())
}
