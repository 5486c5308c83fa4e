package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/storage/backup"
	"github.com/hitherto-db/hitherto/internal/storage/datadir"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
)

func backupCommand() *cobra.Command {
	var conn connection
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write every upload so far to one file, while the server runs",
		Example: "  hitherto backup fleet.backup\n" +
			"  hitherto backup - | ssh spare hitherto restore - --data /var/lib/hitherto",
		Args: cobra.ExactArgs(1),
		PreRunE: action(func(context.Context, []string) error {
			// A mistyped directory would become an empty database, and its backup might replace a good one.
			if conn.data != "" && datadir.IsNew(conn.data) {
				return fmt.Errorf("there is no data directory at %s", conn.data)
			}
			return nil
		}),
		RunE: conn.action(func(ctx context.Context, c *client.Client, args []string) error {
			return backUp(ctx, c, args[0])
		}),
	}
	conn.addFlagsWithData(cmd)
	return cmd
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
		err = replaceFile(path, download)
	case isTerminal(os.Stdout):
		err = errors.New("a backup is not text; name a file, or send it into a pipe")
	default:
		err = download(os.Stdout)
	}
	return confirm(err, "Backed up every upload up to %d.", contents.Seq)
}

// replaceFile gives a file its name only once it is whole and synced. Only its owner can read it.
func replaceFile(path string, write func(io.Writer) error) error {
	info, err := os.Lstat(path)
	if err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; name one, or - for standard output", path)
	}
	dir := filepath.Dir(path)
	file, err := os.CreateTemp(dir, filepath.Base(path)+".*.partial")
	if err != nil {
		return err
	}
	if err = write(file); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("%s was not written: %w", path, err), os.Remove(file.Name()))
	}
	return disk.OS{}.SyncDir(dir)
}
