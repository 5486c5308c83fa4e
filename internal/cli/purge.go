package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

func purgeCommand() *cobra.Command {
	var conn connection
	var dropped bool
	cmd := &cobra.Command{
		Use:   "purge TABLE",
		Short: "Erase the rows that were deleted from a table from every file",
		Long: "Erase what was deleted from a table, or replaced in it, from every file, log, index and cache.\n" +
			"It also removes the contents of all the table's rejects, so retry those first.",
		Example: "  hitherto query \"DELETE FROM visits WHERE email = 'ann@example.org'\"\n  hitherto purge visits",
		Args:    cobra.ExactArgs(1),
		RunE: conn.action(func(ctx context.Context, c *client.Client, args []string) error {
			p, err := c.Purge(ctx, args[0], dropped)
			if err != nil {
				return err
			}
			text := fmt.Sprintf("What was deleted from %s before upload %d is in no file of the database.\n",
				terminal.Escape(args[0]), p.Seq)
			if p.Rejects > 0 {
				text += fmt.Sprintf("The contents of %s are gone too.\n", terminal.Count(p.Rejects, "reject"))
			}
			text += "A purge cannot reach:\n"
			for _, place := range p.Unreached {
				text += "  " + terminal.Escape(place) + "\n"
			}
			_, err = fmt.Print(text)
			return err
		}),
	}
	conn.addFlagsWithData(cmd)
	cmd.Flags().BoolVar(&dropped, "dropped", false, "purge a table that has been dropped")
	return cmd
}
