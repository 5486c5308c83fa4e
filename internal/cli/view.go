package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

func viewCommand() *cobra.Command {
	var conn connection
	cmd := &cobra.Command{
		Use:   "view",
		Short: "Add, list, show or remove views, which are watches that the server keeps",
		Long: "A view is a named watch that survives restarts. The server and its relays serve its answer\n" +
			"from memory at /v1/views/NAME, and SQL can select from it.",
		Example: "  hitherto view add idle \"SELECT count(*) FROM activity WHERE state = 'idle'\" --tolerance 5\n" +
			"  hitherto view show idle",
		Args: cobra.NoArgs,
		RunE: showHelp,
	}
	conn.addFlags(cmd)
	command := func(
		use, short string, args int, work func(context.Context, *client.Client, []string) error,
	) *cobra.Command {
		sub := &cobra.Command{
			Use: use, Short: short, Example: "  hitherto view " + strings.Replace(use, "NAME", "ssh", 1),
			Args: cobra.ExactArgs(args), RunE: conn.action(work),
		}
		cmd.AddCommand(sub)
		return sub
	}

	var view client.View
	add := command("add NAME SQL",
		"Keep a query's answer under a name", 2, func(ctx context.Context, c *client.Client, args []string) error {
			view.Name, view.SQL = args[0], args[1]
			return confirm(c.AddView(ctx, view), "Added the view %s.", terminal.Escape(view.Name))
		})
	add.Example = "  hitherto view add ssh 'SELECT count(*) AS packets FROM packets WHERE dst_port = 22' --tolerance 1%"
	addBoundFlags(add, &view.Tolerance, &view.MaxDelay)

	command("list", "List the views", 0, listViews)
	command("show NAME", "Print a view's present answer; fail if it is degraded", 1, showView)
	command("remove NAME", "Remove a view", 1, removeView)
	return cmd
}

func listViews(ctx context.Context, c *client.Client, _ []string) error {
	views, err := c.Views(ctx)
	if err != nil {
		return err
	}
	defer fmt.Fprintf(os.Stderr, "%s.\n", terminal.Count(len(views), "view"))
	return terminal.Views(os.Stdout, views)
}

func showView(ctx context.Context, c *client.Client, args []string) error {
	v, err := c.View(ctx, args[0])
	if err != nil {
		return err
	}
	return printAnswer(terminal.ValueTable(v.Columns, v.Rows), terminal.ViewSummary(&v, time.Now()))
}

func removeView(ctx context.Context, c *client.Client, args []string) error {
	return confirm(c.DropView(ctx, args[0]), "Removed the view %s.", terminal.Escape(args[0]))
}
