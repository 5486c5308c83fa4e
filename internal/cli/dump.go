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
	"github.com/hitherto-db/hitherto/internal/storage/datadir"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

func dumpCommand() *cobra.Command {
	var conn connection
	var dir string
	cmd := &cobra.Command{
		Use:   "dump [TABLE | VIEW]... [--to DIR]",
		Short: "Write definitions and rows, as SQL for psql or as Parquet for load",
		Long: "Write the definitions and rows of some tables and views, or of all, as of one snapshot.\n" +
			"To keep recency, tokens and the agents' positions too, use backup.",
		Example: "  hitherto dump > fleet.sql          # psql -f fleet.sql takes it back\n" +
			"  hitherto dump jobs --to jobs.dump  # hitherto load jobs.dump does",
		PreRunE: action(func(context.Context, []string) error {
			if conn.data != "" && datadir.IsNew(conn.data) {
				return fmt.Errorf("there is no data directory at %s", conn.data)
			}
			return nil
		}),
		RunE: conn.action(func(ctx context.Context, c *client.Client, names []string) error {
			dumped, err := dump(ctx, c, names, dir)
			if err == nil {
				_, err = fmt.Fprintf(os.Stderr, "Dumped %s with %s, and %s, as of upload %d.\n",
					terminal.Count(dumped.Tables, "table"), terminal.Count(dumped.Rows, "row"),
					terminal.Count(dumped.Views, "view"), dumped.Snapshot.Seq)
			}
			return err
		}),
	}
	conn.addFlagsWithData(cmd)
	cmd.Flags().StringVar(&dir, "to", "", "make this `directory`, with schema.sql and a Parquet file for each table")
	return cmd
}

func dump(ctx context.Context, c *client.Client, names []string, dir string) (client.Dumped, error) {
	request := client.DumpRequest{Format: client.DumpSQL, Names: names}
	if dir == "" && isTerminal(os.Stdout) { // where the rows' control characters would be obeyed
		return client.Dumped{}, errors.New("send the dump to a file with >, or into a pipe, or give --to DIR")
	} else if dir == "" {
		return c.Dump(ctx, request, func(_ string, file io.Reader) error { return copyTo(file)(os.Stdout) })
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return client.Dumped{}, fmt.Errorf("--to takes a new directory: %w", err)
	}
	request.Format = client.DumpParquet
	dumped, err := c.Dump(ctx, request, func(name string, file io.Reader) error {
		return disk.Replace(filepath.Join(dir, name), copyTo(file))
	})
	if err != nil {
		return dumped, errors.Join(err, os.RemoveAll(dir))
	}
	return dumped, disk.OS{}.SyncDir(filepath.Dir(filepath.Clean(dir)))
}

func copyTo(from io.Reader) func(io.Writer) error {
	return func(to io.Writer) error {
		_, err := io.Copy(to, from)
		return err
	}
}
