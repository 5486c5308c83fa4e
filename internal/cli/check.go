package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/backup"
	"github.com/hitherto-db/hitherto/internal/storage/backup/repository"
	"github.com/hitherto-db/hitherto/internal/storage/cluster"
	"github.com/hitherto-db/hitherto/internal/storage/local"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

// checking has the flags of the command.
type checking struct {
	dir                string
	cluster            cluster.Backend
	repair, acceptLoss bool
}

func checkCommand() *cobra.Command {
	c := checking{cluster: cluster.Backend{Name: "check"}}
	cmd := &cobra.Command{
		Use:   "check --data DIR [--repair [BACKUP]]",
		Short: "Verify every file of a data directory or a cluster, and repair it",
		Example: "  hitherto check --data /var/lib/hitherto\n  hitherto check --data d --repair s3://vault/fleet\n" +
			"  hitherto check --data d --accept-loss",
		Args: cobra.MaximumNArgs(1),
		PreRunE: action(func(_ context.Context, args []string) error {
			if len(args) > 0 && !c.repair {
				return errors.New("a backup is for --repair; name the directory with --data")
			}
			return nil
		}),
		RunE: interruptibleAction(func(ctx context.Context, args []string) error {
			if c.repair || c.acceptLoss {
				if err := c.mend(ctx, args); err != nil {
					return err
				}
			}
			return c.check(ctx)
		}),
	}
	cmd.Flags().StringVar(&c.dir, "data", "", "the data `directory`, whose server must be stopped")
	cmd.Flags().BoolVar(&c.repair, "repair", false, "mend what is damaged, from the backup if one is named")
	cmd.Flags().BoolVar(&c.acceptLoss, "accept-loss", false, "give up for good what cannot be mended")
	clusterFlags(cmd, &c.cluster)
	cmd.MarkFlagsOneRequired("data", "catalog")
	cmd.MarkFlagsMutuallyExclusive("data", "catalog")
	return cmd
}

func (c checking) mend(ctx context.Context, backups []string) error {
	remedies := storage.Remedies{AcceptLoss: c.acceptLoss, Say: func(format string, args ...any) {
		fmt.Fprintln(os.Stderr, terminal.Escape(fmt.Sprintf(format, args...)))
	}}
	switch {
	case len(backups) == 0:
	case repository.Is(backups[0]):
		r, err := repository.Open(ctx, backups[0])
		if err != nil {
			return err
		}
		defer r.Close()
		if _, err := chooseBackup(ctx, r, nil); err != nil {
			return fmt.Errorf("%s: %w", backups[0], err)
		}
		remedies.Spares = r.Spares
	default:
		archive, err := openBackup(ctx, backups[0], nil)
		if err != nil {
			return err
		}
		defer archive.Close() //nolint:errcheck // nothing was written
		remedies.Spares = backup.SparesIn(archive)
	}
	if c.cluster.Catalog != "" {
		return c.cluster.Repair(ctx, remedies)
	}
	return local.Repair(ctx, c.dir, remedies)
}

func (c checking) check(ctx context.Context) (err error) {
	var checked storage.Checked
	name, log := c.dir, "its log up to upload %d"
	if c.cluster.Catalog != "" {
		name, log = c.cluster.Store, "which has sorted the uploads up to %d"
		checked, err = c.cluster.Check(ctx)
	} else {
		checked, err = local.Check(ctx, c.dir)
	}
	for _, problem := range checked.Problems {
		fmt.Println(terminal.Escape(problem.Error()))
	}
	for _, note := range checked.Notes {
		fmt.Println(terminal.Escape(note))
	}
	switch n := len(checked.Problems); {
	case err != nil:
		return err
	case n == 1:
		return fmt.Errorf("%s has a problem", name)
	case n > 1:
		return fmt.Errorf("%s has %d problems", name, n)
	}
	_, err = fmt.Printf("%s is sound: its catalog, "+log+", and %s of table files.\n",
		name, checked.Seq, terminal.ByteSize(checked.Bytes))
	return err
}
