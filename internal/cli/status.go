package cli

import (
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

func statusCommand() *cobra.Command {
	var conn connection
	var output string
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show the server's sources, tables and goals, and what the pipeline does next",
		Example: "  hitherto status\n  hitherto status --output json",
		Args:    cobra.NoArgs,
		RunE: conn.action(func(ctx context.Context, c *client.Client, _ []string) error {
			status, err := c.Status(ctx)
			switch {
			case err != nil:
				return err
			case output == "json":
				return terminal.JSONLine(os.Stdout, status)
			}
			return terminal.Status(os.Stdout, status, time.Now())
		}),
	}
	conn.addFlags(cmd)
	choiceFlag(cmd, &output, "output", "how to print the status", "table", "json")
	return cmd
}
