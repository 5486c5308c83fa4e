package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

// asker runs statements with the options of the command line, and prints their answers.
type asker struct {
	client *client.Client
	query  client.Query
	output string
	// progressive has each query answered again and again, until it is fresh.
	progressive bool
}

func queryCommand() *cobra.Command {
	var conn connection
	var a asker
	cmd := &cobra.Command{
		Use:   "query [SQL]",
		Short: "Run SQL, and say which sources could change the answer",
		Long: "Run SQL. With none, read statements from standard input, or prompt for them in a terminal.\n" +
			"Rows go to standard output, and the recency report to standard error.",
		Example: "  hitherto query \"SELECT * FROM activity WHERE state = 'idle'\"\n" +
			"  hitherto query --max-staleness 5m --output csv 'SELECT host, count(*) FROM logs GROUP BY 1'",
		Args: cobra.MaximumNArgs(1),
		PreRunE: func(*cobra.Command, []string) error {
			if a.query.AllowIncomplete && a.query.WaitThrough == "" && !a.query.WaitFinal {
				return errors.New("--allow-incomplete goes with --wait-final or --wait-through")
			}
			if a.progressive && (a.output == "parquet" || a.output == "ndjson") {
				return errors.New("--progressive gives several answers, and --output " + a.output + " holds one")
			}
			if a.output == "parquet" && isTerminal(os.Stdout) {
				return errors.New("a Parquet file is not text; send it to a file with >, or into a pipe")
			}
			return nil
		},
		RunE: action(func(ctx context.Context, args []string) error {
			return conn.use(ctx, func(c *client.Client) error {
				a.client = c
				return a.run(ctx, args)
			})
		}),
	}
	conn.addFlagsWithData(cmd)
	addQueryFlags(cmd, &a.query)
	addFlag(cmd, "wait-through", "now|TIME|-30s",
		"wait until the sources that matter have reported through then; exit with 3 at the timeout",
		func(text string) error {
			_, err := recency.ParseInstant(text, time.Now(), nil)
			a.query.WaitThrough = text // the server's clock says when now is
			return err
		})
	cmd.Flags().BoolVar(&a.query.WaitFinal, "wait-final", false,
		"wait until the answer is final; exit with 3 at the timeout")
	cmd.Flags().BoolVar(&a.query.AllowIncomplete, "allow-incomplete", false,
		"answer at the timeout of a wait, with a warning")
	cmd.Flags().BoolVar(&a.progressive, "progressive", false,
		"print the cheapest answer first, and a fresh one last; Ctrl-C stops early")
	choiceFlag(cmd, &a.query.Engine, "engine", "what runs a query: the server, or its cluster's Trino",
		"local", "trino")
	choiceFlag(cmd, &a.output, "output", "how to print the answer", "table", "csv", "json", "ndjson", "parquet")
	return cmd
}

// addQueryFlags adds those that choose a query's time zone, its snapshot and its report.
func addQueryFlags(cmd *cobra.Command, q *client.Query) {
	addFlag(cmd, "timezone", "zone",
		"the zone of days, and of times without an offset, such as Europe/Paris (default: UTC)",
		func(text string) error {
			_, err := query.NamedZone(text)
			q.TimeZone = text
			return err
		})
	stalenessFlag(cmd, &q.MaxStaleness, "allow an answer that leaves out uploads younger than this, if it is faster")
	targetFlag(cmd, &q.TargetLatency,
		"take the freshest answer that is predicted to take no longer; alone, it allows any staleness")
	durationFlag(cmd, &q.Timeout, "timeout", "cancel a statement after this long (default: the server's)")
	choiceFlag(cmd, &q.Report, "report", "which sources the report lists", "joint", "single", "all", "off")
	choiceFlag(cmd, &q.Outliers, "outliers", "the rule for who is far behind", "robust", "zscore")
	cmd.Flags().Int64Var(&q.After, "after", 0, "include at least the upload with this `seq`")
	addFlag(cmd, "as-of", "TIME|-2h|SEQ", "give the rows and the report that a fresh query gave then",
		func(text string) error {
			_, err := query.ParseAsOf(text, time.Now(), nil)
			q.AsOf = text // the server's clock says when now is
			return err
		})
	addFlag(cmd, "list", "N", "give the report in full, with up to N sources of each group; -1 lists all",
		func(text string) (err error) {
			q.List, err = strconv.Atoi(text)
			if err != nil || q.List < -1 {
				return errors.New("it takes a number of sources, or -1 for all")
			}
			return nil
		})
}

// zoneOf returns that of --timezone, or nil.
func zoneOf(q client.Query) *time.Location {
	zone, _ := query.NamedZone(q.TimeZone) // the flag has checked it
	return zone
}

// nowFor is in the zone in which a query's report is printed.
func nowFor(q client.Query) time.Time { return time.Now().In(cmp.Or(zoneOf(q), time.Local)) }

func (a *asker) run(ctx context.Context, args []string) error {
	switch {
	case len(args) == 1:
		return a.script(ctx, args[0])
	case isTerminal(os.Stdin) && a.output != "parquet":
		return a.prompt(ctx)
	}
	script, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	return a.script(ctx, string(script))
}

// script runs statements in turn, and stops at the first that fails.
func (a *asker) script(ctx context.Context, script string) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	statements := sqltext.Statements(script)
	if len(statements) == 0 {
		return errors.New("there is no statement to run")
	}
	if len(statements) > 1 && a.output == "parquet" {
		return fmt.Errorf("a Parquet file holds the answer to one query, not to %d statements", len(statements))
	}
	for _, sql := range statements {
		if err := a.ask(ctx, sql); err != nil {
			if ctx.Err() != nil {
				return errors.New("cancelled")
			}
			refused, ok := errors.AsType[*client.Error](err)
			if ok && refused.Report != nil && refused.Snapshot != nil {
				return errors.Join(err, a.printIncomplete(refused))
			}
			return err
		}
	}
	return nil
}

// printIncomplete prints the report of a query whose sources did not catch up.
func (a *asker) printIncomplete(e *client.Error) error {
	if a.output == "json" {
		return terminal.JSONLine(os.Stdout, map[string]any{"error": e, "snapshot": e.Snapshot, "report": e.Report})
	}
	_, err := fmt.Fprint(os.Stderr, terminal.Report(e.Report, *e.Snapshot, nowFor(a.query), a.query.List != 0))
	return err
}

func (a *asker) ask(ctx context.Context, sql string) error {
	q := a.query
	q.SQL = sql
	if a.output == "parquet" {
		exported, err := a.client.Export(ctx, q, client.Parquet, os.Stdout)
		if err != nil {
			return err
		}
		return a.printSummary(exported.Summary, exported.Rows)
	}
	answers := a.client.Progressive(ctx, q)
	if !a.progressive {
		answers = func(yield func(*client.Rows, error) bool) { yield(a.client.Query(ctx, q)) }
	}
	printed := 0
	for rows, err := range answers {
		if err != nil && printed > 0 && ctx.Err() != nil {
			fmt.Fprintln(os.Stderr, "Stopped before the fresh answer.")
			return nil
		}
		if err == nil {
			err = a.print(rows, printed > 0)
		}
		if printed++; err != nil {
			return err
		}
	}
	return nil
}

func (a *asker) print(rows *client.Rows, follows bool) error {
	defer rows.Close()
	if follows && a.output != "json" {
		fmt.Println()
	}
	count, err := printRows(rows, a.output, zoneOf(a.query))
	if err != nil {
		return err
	}
	summary, err := rows.Summary()
	if err != nil {
		return err
	}
	return a.printSummary(summary, count)
}

func (a *asker) printSummary(summary client.Summary, rows int64) (err error) {
	switch {
	case a.output == "json":
	case a.output == "ndjson" && !isTerminal(os.Stderr): // it has no place among the rows
		err = terminal.JSONLine(os.Stderr, summary)
	default:
		_, err = fmt.Fprint(os.Stderr, terminal.Summary(summary, rows, nowFor(a.query), a.query.List != 0))
	}
	return err
}

// printRows prints an answer as --output says, and counts its rows unless that is json.
func printRows(rows *client.Rows, output string, zone *time.Location) (int64, error) {
	switch output {
	case "json":
		return 0, terminal.JSON(os.Stdout, rows)
	case "csv":
		count, disarmed, err := terminal.CSV(os.Stdout, rows, zone, isTerminal(os.Stdout))
		if disarmed > 0 {
			fmt.Fprint(os.Stderr, terminal.Disarmed(disarmed))
		}
		return count, err
	case "ndjson":
		return terminal.NDJSON(os.Stdout, rows)
	}
	return terminal.Table(os.Stdout, rows, zone)
}
