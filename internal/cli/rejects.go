package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

// rejects has the flags that its commands share.
type rejects struct {
	table, source, output string
}

const chosenRejects = " FROM hitherto.rejects WHERE " + db.RejectsOf

func rejectsCommand() *cobra.Command {
	var conn connection
	var r rejects
	cmd := &cobra.Command{
		Use:   "rejects",
		Short: "List, retry or clear the rows that were quarantined, and the gaps that were found",
		Long: "List, retry or clear the rows of hitherto.rejects.\n" +
			"While any are there, reports say that rows are missing, and --wait-through ends as incomplete.",
		Example: "  hitherto rejects list\n  hitherto rejects retry --table jobs",
		Args:    cobra.NoArgs,
		RunE:    showHelp,
	}
	conn.addFlagsWithData(cmd)
	cmd.PersistentFlags().StringVar(&r.table, "table", "", "only the rejects for this `table`")
	cmd.PersistentFlags().StringVar(&r.source, "source", "", "only the rejects of this `source`")
	add := func(verb, short string, work func(context.Context, *client.Client, []string) error) *cobra.Command {
		sub := &cobra.Command{
			Use: verb, Short: short, Example: "  hitherto rejects " + verb + " --table jobs", Args: cobra.NoArgs,
			RunE: conn.action(work),
		}
		cmd.AddCommand(sub)
		return sub
	}
	choiceFlag(add("list", "List them, oldest first", r.list), &r.output, "output", "how to print the list", "table",
		"csv", "json")
	add("retry", "Move those that now fit into their tables; exit with 1 if any are left", r.retry)
	add("clear", "Delete them, and so accept that their rows are missing", r.clear)
	return cmd
}

func (r *rejects) query(sql string) client.Query {
	return client.Query{SQL: sql, Params: []any{r.table, r.source}, Report: "off"}
}

func (r *rejects) list(ctx context.Context, c *client.Client, _ []string) error {
	rows, err := c.Query(ctx, r.query("SELECT time, source, table_name, file, line, column_name, error, record"+
		chosenRejects+" ORDER BY time, file, line"))
	if err != nil {
		return err
	}
	defer rows.Close()
	count, err := printRows(rows, r.output, nil)
	if err == nil && r.output != "json" {
		fmt.Fprintln(os.Stderr, terminal.Count(count, "reject")+".")
	}
	return err
}

func (r *rejects) retry(ctx context.Context, c *client.Client, _ []string) error {
	retried, err := c.RetryRejects(ctx, r.table, r.source)
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "Stored %s.\n", terminal.Count(retried.Rows-retried.Superseded, "row"))
	if retried.Superseded > 0 {
		fmt.Fprintln(os.Stderr, terminal.Superseded(retried.Superseded))
	}
	if retried.Left > 0 {
		return errors.New(terminal.Count(retried.Left, "reject") +
			" could not be stored; 'hitherto rejects list' says why")
	}
	return nil
}

func (r *rejects) clear(ctx context.Context, c *client.Client, _ []string) error {
	rows, err := c.Query(ctx, r.query("DELETE"+chosenRejects))
	if err != nil {
		return err
	}
	defer rows.Close()
	summary, err := rows.Summary()
	return confirm(err, "Cleared %s.", terminal.Count(summary.Affected, "reject"))
}
