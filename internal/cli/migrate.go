package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/internal/storage/cluster"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

func migrateCommand() *cobra.Command {
	var dir string
	var to cluster.Backend
	cmd := &cobra.Command{
		Use:   "migrate --data DIR --catalog URL --store URL",
		Short: "Copy a data directory into a new cluster",
		Example: `  hitherto migrate --data /var/lib/hitherto \
    --catalog postgres://hitherto@db/hitherto --store s3://fleet/hitherto`,
		Args: cobra.NoArgs,
		RunE: interruptibleAction(func(ctx context.Context, _ []string) error {
			if _, err := os.Stat(dir); err != nil { // or an empty one would be made
				return err
			}
			moved, err := cluster.Migrate(ctx, dir, to)
			if err == nil {
				_, err = fmt.Printf("The cluster has every upload up to %d, in %d files of %s. "+
					"It has no more need of %s.\n", moved.Seq, moved.Files, terminal.ByteSize(moved.Bytes), dir)
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&dir, "data", "", "the data `directory`, whose server must be stopped")
	clusterFlags(cmd, &to)
	requireFlags(cmd, "data", "catalog")
	return cmd
}
