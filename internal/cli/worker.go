package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/internal/base/version"
	"github.com/hitherto-db/hitherto/internal/storage"
)

func workerCommand() *cobra.Command {
	var dir string
	var log func() *slog.Logger
	var joining membership
	var memory func() budget
	cmd := &cobra.Command{
		Use:   "worker --catalog URL --store URL --data DIR",
		Short: "Sort, merge and fold for a cluster",
		Example: `  hitherto worker --data /var/cache/hitherto \
    --catalog postgres://hitherto@db/hitherto --store s3://fleet/hitherto`,
		Args: cobra.NoArgs,
		RunE: interruptibleAction(func(ctx context.Context, _ []string) error {
			joining.workers = cmp.Or(joining.workers, runtime.GOMAXPROCS(0))
			if joining.workers == storage.NoWorkers || joining.Catalog == "" {
				return errors.New("a worker needs a cluster, and at least --workers 1")
			}
			options := storage.Options{Log: log(), WorkOnly: true}
			memory().shareStore(&options)
			limitHeap(memory().part(4) * 3)
			backend, err := joining.apply(&options, "worker")
			if err != nil {
				return err
			}
			s, err := backend.Open(ctx, dir, options)
			if err != nil {
				return err
			}
			options.Log.Info("working", "workers", options.Workers, "data", dir, "version", version.String())
			go paceCollector(ctx, func() int { return 0 })
			return errors.Join(keepCache(ctx, s.CacheLost()), s.Close())
		}),
	}
	cmd.Flags().StringVar(&dir, "data", "", "a `directory` for its cache, which is made if need be")
	log, memory = logFlag(cmd), memoryFlag(cmd)
	joining.addFlags(cmd)
	requireFlags(cmd, "data", "catalog")
	takeSettings(cmd)
	return cmd
}
