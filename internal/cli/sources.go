package cli

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

func sourcesCommand() *cobra.Command {
	var conn connection
	var output string
	cmd := &cobra.Command{
		Use:     "sources",
		Short:   "List the sources, stalest first",
		Example: "  hitherto sources\n  hitherto sources retire node17",
		Args:    cobra.NoArgs,
		RunE: listing(&conn, "sources", &output, (*client.Client).Sources, func(sources []client.Source) error {
			states := map[string]int{}
			for _, s := range sources {
				states[s.State]++
			}
			defer fmt.Fprintln(os.Stderr, terminal.States(states))
			return terminal.Sources(os.Stdout, sources, time.Now())
		}),
	}
	conn.addFlagsWithData(cmd)
	choiceFlag(cmd, &output, "output", "how to print the list", "table", "json")

	cmd.AddCommand(expectCommand(&conn), retireCommand(&conn))
	return cmd
}

func expectCommand(conn *connection) *cobra.Command {
	var tables []string
	cmd := &cobra.Command{
		Use:     "expect NAME...",
		Short:   "Make sources known before they report, so that reports name them as missing",
		Example: "  hitherto sources expect node17 node18",
		Args:    cobra.MinimumNArgs(1),
		RunE: conn.action(func(ctx context.Context, c *client.Client, names []string) error {
			return confirm(c.ExpectFor(ctx, tables, names...), "Expecting %s.", terminal.Count(len(names), "source"))
		}),
	}
	cmd.Flags().StringArrayVar(&tables, "table", nil,
		"expect them only for this `table`; it can be repeated (default: for all)")
	return cmd
}

func retireCommand(conn *connection) *cobra.Command {
	var r client.Retirement
	cmd := &cobra.Command{
		Use:     "retire NAME|PATTERN...",
		Short:   "Leave sources out of reports until they report again; their rows stay",
		Example: "  hitherto sources retire node17 node18\n  hitherto sources retire 'pod-%' --silent-for 1h",
		Args: func(cmd *cobra.Command, names []string) error {
			if r.SilentFor > 0 {
				return nil
			}
			return cobra.MinimumNArgs(1)(cmd, names)
		},
		RunE: conn.action(func(ctx context.Context, c *client.Client, names []string) error {
			r.Sources = names
			retired, err := c.RetireMatching(ctx, r)
			return confirm(err, "Retired %s.", terminal.Count(retired, "source"))
		}),
	}
	cmd.Flags().StringArrayVar(&r.Tables, "table", nil,
		"retire them only from this `table`; it can be repeated (default: from all)")
	durationFlag(cmd, &r.SilentFor, "silent-for", "retire only those that have been out of contact for this `time`")
	return cmd
}
