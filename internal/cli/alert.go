package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/alert"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

const exampleAlert = `'SELECT host, count(*) AS n FROM errors
    WHERE time >= $from AND time < $to GROUP BY host HAVING n > 100'`

func alertCommand() *cobra.Command {
	var conn connection
	cmd := &cobra.Command{
		Use:   "alert",
		Short: "Add, list, show, test or remove alerts",
		Long: "An alert is a query over a window, from $from to $to. Each row that it returns fires, labelled by\n" +
			"its text columns, once data that is still on its way cannot take that row away.",
		Example: "  hitherto alert add errors " + exampleAlert + "\n  hitherto alert list",
		Args:    cobra.NoArgs,
		RunE:    showHelp,
	}
	conn.addFlagsWithData(cmd)

	var rule client.AlertRule
	add := &cobra.Command{
		Use: "add NAME SQL", Short: "Add an alert", Args: cobra.ExactArgs(2),
		Example: "  hitherto alert add errors " + exampleAlert + " --window 5m --every 1m",
		RunE: conn.action(func(ctx context.Context, c *client.Client, args []string) error {
			rule.Name, rule.SQL = args[0], args[1]
			return confirm(c.AddAlert(ctx, rule), "Added the alert %s.", terminal.Escape(rule.Name))
		}),
	}
	ruleFlags(add, &rule)

	var output string
	list := &cobra.Command{
		Use: "list", Short: "List the alerts, and how each stands", Args: cobra.NoArgs,
		Example: "  hitherto alert list",
		RunE: listing(&conn, "alerts", &output, (*client.Client).Alerts, func(rules []client.AlertRule) error {
			defer fmt.Fprintf(os.Stderr, "%s, besides the built-in %s.\n",
				terminal.Count(len(rules), "alert"), client.AlertSourceSilent)
			return terminal.AlertRules(os.Stdout, rules)
		}),
	}
	show := &cobra.Command{
		Use: "show NAME", Short: "Show an alert's rule, and what is firing", Args: cobra.ExactArgs(1),
		Example: "  hitherto alert show errors\n  hitherto alert show " + client.AlertSourceSilent,
		RunE: conn.action(func(ctx context.Context, c *client.Client, args []string) error {
			return showAlert(ctx, c, args[0], output)
		}),
	}
	choiceFlag(list, &output, "output", "how to print the alerts", "table", "json")
	choiceFlag(show, &output, "output", "how to print it", "table", "json")

	cmd.AddCommand(add, list, show, alertTestCommand(&conn), &cobra.Command{
		Use: "remove NAME", Short: "Remove an alert, and resolve what it has firing", Args: cobra.ExactArgs(1),
		Example: "  hitherto alert remove errors",
		RunE: conn.action(func(ctx context.Context, c *client.Client, args []string) error {
			return confirm(c.DropAlert(ctx, args[0]), "Removed the alert %s.", terminal.Escape(args[0]))
		}),
	})
	return cmd
}

func ruleFlags(cmd *cobra.Command, rule *client.AlertRule) {
	durationFlag(cmd, &rule.Window, "window", "how long before $to is $from (default 5m)")
	durationFlag(cmd, &rule.Every, "every", "how often a window ends (default 1m)")
	durationFlag(cmd, &rule.Deadline, "deadline",
		"how long a window may stay undecided, before "+client.AlertIncomplete+" fires (default 10m)")
}

func showAlert(ctx context.Context, c *client.Client, name, output string) error {
	rule, err := c.Alert(ctx, name)
	switch {
	case err != nil:
		return err
	case output == "json":
		return terminal.JSONLine(os.Stdout, rule)
	}
	fmt.Print(terminal.AlertRule(rule))
	return terminal.Alerts(os.Stdout, rule.Firing, time.Now())
}

func alertTestCommand(conn *connection) *cobra.Command {
	var given client.AlertRule
	var from, to, output string
	cmd := &cobra.Command{
		Use: "test [NAME] [SQL]", Short: "Run an alert or a query over the past, and show what would have fired",
		Example: "  hitherto alert test errors --from -24h\n  hitherto alert test " + exampleAlert,
		Args:    cobra.RangeArgs(1, 2),
		RunE: conn.action(func(ctx context.Context, c *client.Client, args []string) error {
			rule, err := ruleToTest(ctx, c, args)
			if err != nil {
				return err
			}
			rule.Window, rule.Every = cmp.Or(given.Window, rule.Window), cmp.Or(given.Every, rule.Every)
			rule.Deadline = cmp.Or(given.Deadline, rule.Deadline)
			test, err := c.TestAlert(ctx, rule, from, to)
			switch {
			case err != nil:
				return err
			case output == "json":
				return terminal.JSONLine(os.Stdout, test)
			}
			defer fmt.Fprintf(os.Stderr, "%s in %s, of which %d not final. Nothing was sent.\n",
				terminal.Count(len(test.Alerts), "alert"), terminal.Count(test.Windows, "window"), test.Undecided)
			return terminal.Alerts(os.Stdout, test.Alerts, time.Now())
		}),
	}
	ruleFlags(cmd, &given)
	cmd.Flags().StringVar(&from, "from", "", "the `time` at which the first window ends (default an hour before --to)")
	cmd.Flags().StringVar(&to, "to", "", "the `time` at which the last ends, such as -6h (default now)")
	choiceFlag(cmd, &output, "output", "how to print the alerts", "table", "json")
	return cmd
}

func ruleToTest(ctx context.Context, c *client.Client, args []string) (client.AlertRule, error) {
	if len(args) == 2 {
		return client.AlertRule{Name: args[0], SQL: args[1]}, nil
	}
	rule, err := c.Alert(ctx, args[0])
	if err != nil && strings.ContainsAny(args[0], " \n") {
		return client.AlertRule{SQL: args[0]}, nil
	}
	return rule, err
}

func receiverFlag(
	cmd *cobra.Command, all *[]alert.Receiver, name, usage string, parse func(string) (alert.Receiver, error),
) {
	addFlag(cmd, name, "URL", usage+repeatable, func(text string) error {
		receiver, err := parse(text)
		*all = append(*all, receiver)
		return err
	})
}
