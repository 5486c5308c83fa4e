package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

func explainCommand() *cobra.Command {
	var conn connection
	var q client.Query
	var output string
	cmd := &cobra.Command{
		Use:     "explain SQL",
		Short:   "Say what a query would read, and why each source matters to it",
		Example: "  hitherto explain \"SELECT * FROM routing r JOIN activity a ON a.host = r.neighbor WHERE r.host = 'm1'\"",
		Args:    cobra.ExactArgs(1),
		RunE: conn.action(func(ctx context.Context, c *client.Client, args []string) error {
			q.SQL = args[0]
			e, err := c.Explain(ctx, q)
			switch {
			case err != nil:
				return err
			case output == "json":
				return json.NewEncoder(os.Stdout).Encode(e)
			}
			_, err = fmt.Print(terminal.Explanation(e, time.Now()))
			return err
		}),
	}
	conn.addFlagsWithData(cmd)
	addQueryFlags(cmd, &q)
	choiceFlag(cmd, &output, "output", "how to print the explanation", "table", "json")
	return cmd
}
