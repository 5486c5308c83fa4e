package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/backup/repository"
	"github.com/hitherto-db/hitherto/internal/storage/local"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

func restoreCommand() *cobra.Command {
	var dir string
	var asOf *storage.AsOf
	cmd := &cobra.Command{
		Use:   "restore BACKUP --data DIR",
		Short: "Make a data directory from a backup",
		Example: "  hitherto restore fleet.backup --data /var/lib/hitherto\n" +
			"  hitherto restore s3://vault/fleet --as-of -3h --data /var/lib/hitherto\n" +
			"  zstd -dc fleet.backup.zst | hitherto restore - --data /var/lib/hitherto",
		Args: cobra.ExactArgs(1),
		RunE: interruptibleAction(func(ctx context.Context, args []string) error {
			return restore(ctx, args[0], asOf, dir)
		}),
	}
	cmd.Flags().StringVar(&dir, "data", "", "the `directory`, which must be empty or absent")
	addFlag(cmd, "as-of", "TIME|-2h|SEQ", "of a directory's or a bucket's backups, take the last that is no later",
		func(text string) (err error) {
			asOf, err = query.ParseAsOf(text, time.Now(), nil)
			return err
		})
	requireFlags(cmd, "data")
	return cmd
}

// openBackup returns an archive. asOf is nil for the latest.
func openBackup(ctx context.Context, place string, asOf *storage.AsOf) (io.ReadCloser, error) {
	switch {
	case repository.Is(place):
	case asOf != nil:
		return nil, errors.New("--as-of chooses among the backups of a directory or a bucket, and a file has only one")
	case place == "-":
		return os.Stdin, nil
	default:
		return os.Open(place)
	}
	r, err := repository.Open(ctx, place)
	if err != nil {
		return nil, err
	}
	chosen, err := chooseBackup(ctx, r, asOf)
	if err != nil {
		r.Close()
		return nil, fmt.Errorf("%s: %w", place, err)
	}
	archive, w := io.Pipe()
	go func() {
		defer r.Close()
		w.CloseWithError(r.Archive(ctx, w, chosen))
	}()
	return archive, nil
}

func chooseBackup(ctx context.Context, r repository.Repository, asOf *storage.AsOf) (repository.Entry, error) {
	all, err := r.Backups(ctx)
	if err != nil || len(all) == 0 {
		return repository.Entry{}, cmp.Or(err, errors.New("there is no backup"))
	}
	for _, e := range slices.Backward(all) {
		if asOf == nil || asOf.Time.IsZero() && e.Seq <= asOf.Seq || !e.Taken.After(asOf.Time) {
			return e, nil
		}
	}
	return repository.Entry{}, fmt.Errorf("the oldest backup is of %s, and has the uploads up to %d",
		all[0].Taken.Local().Format(time.RFC3339), all[0].Seq)
}

func restore(ctx context.Context, path string, asOf *storage.AsOf, dir string) error {
	backup, err := openBackup(ctx, path, asOf)
	if err != nil {
		return err
	}
	defer backup.Close() //nolint:errcheck // nothing was written
	if path == "-" {
		path = "standard input"
	}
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
