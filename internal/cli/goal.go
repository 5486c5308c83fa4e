package cli

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

func goalCommand() *cobra.Command {
	var conn connection
	cmd := &cobra.Command{
		Use:   "goal",
		Short: "Add, list or remove goals, which say how fresh and how quick a query must be",
		Long: "The pipeline does the least work that meets the goals. A query that is sent again and again becomes\n" +
			"one by itself; declare it to have it quick from its first run, or to give it priority.",
		Example: "  hitherto goal add all 'SELECT count(*) FROM activity' --target-latency 200ms\n  hitherto goal list",
		Args:    cobra.NoArgs,
		RunE:    showHelp,
	}
	conn.addFlags(cmd)

	var goal client.Goal
	add := &cobra.Command{
		Use: "add NAME SQL", Short: "Have the pipeline keep a query quick", Args: cobra.ExactArgs(2),
		Example: `  hitherto goal add idle "SELECT count(*) FROM activity WHERE state = 'idle'" \
    --max-staleness 5m --target-latency 200ms`,
		RunE: conn.action(func(ctx context.Context, c *client.Client, args []string) error {
			goal.Name, goal.SQL = args[0], args[1]
			return addGoal(ctx, c, goal)
		}),
	}
	stalenessFlag(add, &goal.MaxStaleness, "the staleness that the query allows (default 1m)")
	targetFlag(add, &goal.TargetLatency, "how long the query may take")
	add.Flags().IntVar(&goal.Priority, "priority", 0, "when not all goals can be met, the higher wins")
	requireFlags(add, "target-latency")

	var output string
	list := &cobra.Command{
		Use: "list", Short: "List the goals, and how each stands", Example: "  hitherto goal list", Args: cobra.NoArgs,
		RunE: listing(&conn, "goals", &output, (*client.Client).Goals, func(goals []client.GoalStatus) error {
			defer fmt.Fprintf(os.Stderr, "%s.\n", terminal.Count(len(goals), "goal"))
			return terminal.Goals(os.Stdout, goals)
		}),
	}
	choiceFlag(list, &output, "output", "how to print the goals", "table", "json")

	cmd.AddCommand(add, list, &cobra.Command{
		Use: "remove NAME", Short: "Remove a goal", Example: "  hitherto goal remove idle", Args: cobra.ExactArgs(1),
		RunE: conn.action(removeGoal),
	})
	return cmd
}

func addGoal(ctx context.Context, c *client.Client, goal client.Goal) error {
	if err := c.AddGoal(ctx, goal); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "Added the goal %s.\n", terminal.Escape(goal.Name))
	goals, _ := c.Goals(ctx) // it is added, whether or not more can be said
	i := slices.IndexFunc(goals, func(g client.GoalStatus) bool { return g.Name == goal.Name })
	if i >= 0 && goals[i].Why != "" {
		fmt.Fprint(os.Stderr, terminal.Trouble(goals[i]))
	}
	return nil
}

func removeGoal(ctx context.Context, c *client.Client, args []string) error {
	return confirm(c.DropGoal(ctx, args[0]), "Removed the goal %s.", terminal.Escape(args[0]))
}
