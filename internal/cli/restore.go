package cli

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/local"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

func restoreCommand() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:   "restore FILE --data DIR",
		Short: "Make a data directory from a backup",
		Example: "  hitherto restore fleet.backup --data /var/lib/hitherto\n" +
			"  zstd -dc fleet.backup.zst | hitherto restore - --data /var/lib/hitherto",
		Args: cobra.ExactArgs(1),
		RunE: interruptibleAction(func(ctx context.Context, args []string) error {
			return restore(ctx, args[0], dir)
		}),
	}
	cmd.Flags().StringVar(&dir, "data", "", "the `directory`, which must be empty or absent")
	requireFlags(cmd, "data")
	return cmd
}

func restore(ctx context.Context, path, dir string) (err error) {
	backup := os.Stdin
	if path == "-" {
		path = "standard input"
	} else if backup, err = os.Open(path); err != nil {
		return err
	}
	defer backup.Close() //nolint:errcheck // nothing was written
	restored, err := local.Restore(ctx, backup, dir, storage.Options{})
	if err != nil {
		return fmt.Errorf("%s was not restored: %w", path, err)
	}
	fmt.Fprintf(os.Stderr, "Restored every upload up to %d, as of %s. New uploads are numbered from %d.\n",
		restored.Backup, restored.Taken.Local().Format(time.RFC3339), restored.Restore+1)
	if restored.Suspended > 0 {
		fmt.Fprintf(os.Stderr, "Suspended %s, since the backup cannot know which were revoked after it. "+
			"Revoke those again, and then run:\n"+
			"  hitherto token resume --all --data %s\n", terminal.Count(restored.Suspended, "token"),
			terminal.Escape(dir))
	}
	if time.Until(restored.Taken) > time.Minute {
		fmt.Fprintln(os.Stderr, "This machine's clock is before that time. If it is wrong, set it and restore again, "+
			"or a seq may be given out twice.")
	}
	return nil
}
