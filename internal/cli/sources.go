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

	change := func(
		verb, done, short string, apply func(context.Context, *client.Client, []string) error,
	) *cobra.Command {
		sub := &cobra.Command{
			Use:     verb + " NAME...",
			Short:   short,
			Example: "  hitherto sources " + verb + " node17 node18",
			Args:    cobra.MinimumNArgs(1),
			RunE: conn.action(func(ctx context.Context, c *client.Client, names []string) error {
				return confirm(apply(ctx, c, names), "%s %s.", done, terminal.Count(len(names), "source"))
			}),
		}
		cmd.AddCommand(sub)
		return sub
	}
	var tables []string
	expect := func(ctx context.Context, c *client.Client, names []string) error {
		return c.ExpectFor(ctx, tables, names...)
	}
	retire := func(ctx context.Context, c *client.Client, names []string) error {
		return c.RetireFrom(ctx, tables, names...)
	}
	change("expect", "Expecting",
		"Make sources known before they report, so that reports name them as missing", expect).
		Flags().StringArrayVar(&tables, "table", nil,
		"expect them only for this `table`; it can be repeated (default: for all)")
	change("retire", "Retired", "Leave sources out of reports until they report again; their rows stay", retire).
		Flags().StringArrayVar(&tables, "table", nil,
		"retire them only from this `table`; it can be repeated (default: from all)")
	return cmd
}
