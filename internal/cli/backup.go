package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/storage/backup"
	"github.com/hitherto-db/hitherto/internal/storage/backup/repository"
	"github.com/hitherto-db/hitherto/internal/storage/datadir"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

func backupCommand() *cobra.Command {
	var conn connection
	var plan backupPlan
	cmd := &cobra.Command{
		Use:   "backup FILE | DIR/ | s3://BUCKET/PREFIX",
		Short: "Copy every upload so far, while the server runs",
		Long: "Copy every upload so far, while the server runs.\n" +
			"A file gets a whole backup. A directory or a bucket keeps many, and gets only the files that it lacks.",
		Example: "  hitherto backup fleet.backup\n  hitherto backup s3://vault/fleet --every 1h --keep 30d\n" +
			"  hitherto backup - | ssh spare hitherto restore - --data /var/lib/hitherto",
		Args: cobra.ExactArgs(1),
		PreRunE: action(func(_ context.Context, args []string) error {
			switch {
			// A mistyped directory would become an empty database, and its backup might replace a good one.
			case conn.data != "" && datadir.IsNew(conn.data):
				return fmt.Errorf("there is no data directory at %s", conn.data)
			case plan != backupPlan{} && !repository.Is(args[0]):
				return errors.New("--every, --keep and --verify are for a bucket, or a directory with / at its end")
			}
			return nil
		}),
		RunE: conn.action(func(ctx context.Context, c *client.Client, args []string) error {
			if repository.Is(args[0]) {
				return plan.follow(ctx, c, args[0])
			}
			return backUp(ctx, c, args[0])
		}),
	}
	conn.addFlagsWithData(cmd)
	durationFlag(cmd, &plan.every, "every", "keep running, and take one so often")
	durationFlag(cmd, &plan.keep, "keep", "then remove those that are older than this (default: keep all)")
	cmd.Flags().BoolVar(&plan.verify, "verify", false, "read back the files that are there, and replace damaged ones")
	cmd.MarkFlagsMutuallyExclusive("every", "data") // no server could start meanwhile
	return cmd
}

// backupPlan has the flags for a repository.
type backupPlan struct {
	every, keep time.Duration
	verify      bool
}

func (p backupPlan) follow(ctx context.Context, c *client.Client, place string) error {
	if !datadir.IsNew(place) {
		return fmt.Errorf("%s is a data directory; backups need a directory of their own", place)
	}
	r, err := repository.Open(ctx, place)
	if err != nil {
		return err
	}
	defer r.Close()
	// If the first fails, it is most likely set up wrongly.
	began := time.Now()
	err = p.take(ctx, c, r)
	if err != nil || p.every == 0 {
		return err
	}
	for pause := p.every; bell.Sleep(ctx, time.Until(began.Add(pause))) == nil; {
		began, pause = time.Now(), p.every
		err := p.take(ctx, c, r)
		if err != nil && ctx.Err() == nil {
			printError(err)
			pause = min(p.every, time.Since(began)+time.Minute)
		}
	}
	return nil
}

func (p backupPlan) take(ctx context.Context, c *client.Client, r repository.Repository) error {
	taken, err := r.Take(ctx, c.BackupWithout, p.verify)
	if err != nil {
		return fmt.Errorf("no backup was taken: %w", err)
	}
	for _, name := range taken.Damaged {
		fmt.Fprintf(os.Stderr, "The copy of %s was damaged or gone. It is replaced, if the server still had it.\n",
			terminal.Escape(name))
	}
	fmt.Fprintf(os.Stderr, "Backed up every upload up to %d: %s, of which %s is new.\n",
		taken.Seq, terminal.ByteSize(taken.Bytes), terminal.ByteSize(taken.Moved))
	if p.keep == 0 {
		return nil
	}
	return r.Expire(ctx, taken.Taken.Add(-p.keep))
}

func backUp(ctx context.Context, c *client.Client, path string) (err error) {
	var contents backup.Contents
	download := func(w io.Writer) error {
		body, err := c.Backup(ctx)
		if err != nil {
			return err
		}
		defer body.Close() //nolint:errcheck // nothing was written
		contents, err = backup.Verify(io.TeeReader(body, w))
		return err
	}
	switch {
	case path != "-":
		err = disk.Replace(path, download)
	case isTerminal(os.Stdout):
		err = errors.New("a backup is not text; name a file, or send it into a pipe")
	default:
		err = download(os.Stdout)
	}
	return confirm(err, "Backed up every upload up to %d.", contents.Seq)
}
