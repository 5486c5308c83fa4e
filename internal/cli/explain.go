package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

func explainCommand() *cobra.Command {
	var conn connection
	var q client.Query
	var output string
	var tolerance *client.Tolerance
	cmd := &cobra.Command{
		Use:     "explain SQL",
		Short:   "Say what a query would read, and why each source matters to it",
		Example: `  hitherto explain "FROM routing r JOIN activity a ON a.host = r.neighbor WHERE r.host = 'm1'"`,
		Args:    cobra.ExactArgs(1),
		RunE: conn.action(func(ctx context.Context, c *client.Client, args []string) error {
			q.SQL = args[0]
			var e client.Explanation
			var err error
			if tolerance == nil {
				e, err = c.Explain(ctx, q)
			} else {
				e, err = c.ExplainWatch(ctx, q, *tolerance)
			}
			switch {
			case err != nil:
				return err
			case output == "json":
				return terminal.JSONLine(os.Stdout, e)
			}
			text := terminal.Explanation(e, nowFor(q))
			if e.Watch != nil {
				text += "\n" + terminal.WatchPlan(e.Watch)
			}
			_, err = fmt.Print(text)
			return err
		}),
	}
	conn.addFlagsWithData(cmd)
	addQueryFlags(cmd, &q)
	addFlag(cmd, "tolerance", "amount", "also say how a watch within this, such as 80 or 1%, would be served",
		func(text string) error {
			parsed, err := client.ParseTolerance(text)
			tolerance = &parsed
			return err
		})
	choiceFlag(cmd, &output, "output", "how to print the explanation", "table", "json")
	return cmd
}
