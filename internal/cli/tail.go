package cli

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

// tailer prints a table's changes, and what a person who reads them should know.
type tailer struct {
	following client.Following
	output    string
	// seq is how far it has got, or -1. troubles is what it last said of the sources.
	seq      int64
	troubles string
	lost     bool
}

func tailCommand() *cobra.Command {
	var conn connection
	t := tailer{seq: -1}
	cmd := &cobra.Command{
		Use:   "tail TABLE",
		Short: "Print a table's changes as they come",
		Long: "Print each row that is written to a table or taken from it, until Ctrl-C.\n" +
			"Standard error says when sources are far behind, since their changes are then still to come.",
		Example: "  hitherto tail jobs --where \"state = 'failed'\"\n" +
			"  hitherto tail logs --since -10m --output json",
		Args: cobra.ExactArgs(1),
		RunE: conn.action(func(ctx context.Context, c *client.Client, args []string) error {
			t.following.Table, t.following.Lost = args[0], t.noteLost
			return t.run(ctx, c)
		}),
	}
	conn.addFlags(cmd)
	cmd.Flags().StringVar(&t.following.Where, "where", "", "print only the changes that meet this `condition`, in SQL")
	addFlag(cmd, "since", "SEQ|TIME|-10m", "start after this upload or time; 0 is the table's start (default: now)",
		func(text string) error {
			_, err := query.ParseAsOf(text, time.Now(), nil)
			t.following.Since = text // the server's clock says when now is
			return err
		})
	choiceFlag(cmd, &t.output, "output", "how to print each change", "text", "json")
	return cmd
}

func (t *tailer) run(ctx context.Context, c *client.Client) error {
	out := bufio.NewWriter(os.Stdout)
	for changes, err := range c.Follow(ctx, t.following) {
		if err != nil && ctx.Err() == nil {
			return err
		} else if err != nil { // Ctrl-C is how it ends
			break
		}
		if t.lost {
			fmt.Fprintln(os.Stderr, "Connected again, with nothing missed.")
		}
		for _, change := range changes.Rows {
			if t.output == "json" {
				_, _ = out.Write(terminal.ChangeJSON(change, changes.Columns)) // the flush has any error
			} else {
				_, _ = out.WriteString(terminal.ChangeLine(change, changes.Columns))
			}
		}
		if err := out.Flush(); err != nil {
			return err
		}
		if t.seq, t.lost = changes.Seq, false; changes.Report != nil {
			t.noteSources(changes.Report)
		}
	}
	if t.seq >= 0 {
		fmt.Fprintf(os.Stderr, "Stopped. To go on from here, add --since %d\n", t.seq)
	}
	return nil
}

func (t *tailer) noteLost(err error) {
	if !t.lost {
		fmt.Fprintf(os.Stderr, "Lost the server, and trying again: %s\n", terminal.Escape(err.Error()))
	}
	t.lost = true
}

// noteSources speaks when the troubled sources are others than before, and not whenever their recency moves.
func (t *tailer) noteSources(r *client.Report) {
	troubles := ""
	if r.NeverReported.Count+r.Exceptional.Count > 0 || r.Rejected > 0 {
		troubles = fmt.Sprint(r.NeverReported.Count, r.Exceptional.Count, r.Rejected > 0)
	}
	switch troubles {
	case t.troubles:
	case "":
		fmt.Fprintln(os.Stderr, "No source is far behind any more.")
	default:
		fmt.Fprint(os.Stderr, terminal.Troubles(r, time.Now()))
	}
	t.troubles = troubles
}
