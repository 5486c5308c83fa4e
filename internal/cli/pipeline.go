package cli

import (
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

func pipelineCommand() *cobra.Command {
	var conn connection
	// Each of these commands ends by showing the pipeline.
	command := func(use, short string, first func(*client.Client, context.Context) error) *cobra.Command {
		return &cobra.Command{
			Use: use, Short: short, Example: "  hitherto pipeline " + use, Args: cobra.NoArgs,
			RunE: conn.action(func(ctx context.Context, c *client.Client, _ []string) error {
				if err := first(c, ctx); err != nil {
					return err
				}
				status, err := c.Status(ctx)
				if err != nil {
					return err
				}
				return terminal.Pipeline(os.Stdout, status, time.Now())
			}),
		}
	}
	cmd := command("pipeline", "Show, pause, resume or flush the pipeline",
		func(*client.Client, context.Context) error { return nil })
	cmd.Example = "  hitherto pipeline\n  hitherto pipeline flush --to sorted"
	conn.addFlags(cmd)

	var to string
	flush := command("flush", "Take every upload so far to a stage, even while paused",
		func(c *client.Client, ctx context.Context) error {
			return c.Flush(ctx, client.Stage(to))
		})
	choiceFlag(flush, &to, "to", "the stage", "authority", "merged", "sorted")
	cmd.AddCommand(flush,
		command("pause", "Stop sorting, merging and folding; uploads and queries go on", (*client.Client).Pause),
		command("resume", "Undo pause", (*client.Client).Resume))
	return cmd
}
