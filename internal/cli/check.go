package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/internal/storage/local"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

func checkCommand() *cobra.Command {
	var dir, backup string
	cmd := &cobra.Command{
		Use:     "check --data DIR",
		Short:   "Verify every file of a data directory",
		Example: "  hitherto check --data /var/lib/hitherto\n  hitherto check --data d --repair s3://vault/fleet",
		Args:    cobra.NoArgs,
		RunE: interruptibleAction(func(ctx context.Context, _ []string) error {
			checked, err := local.Check(ctx, dir)
			if err == nil && backup != "" && checked.Damaged != nil {
				if err = repair(ctx, dir, checked.Damaged, backup); err == nil {
					checked, err = local.Check(ctx, dir)
				}
			}
			for _, problem := range checked.Problems {
				fmt.Println(terminal.Escape(problem.Error()))
			}
			switch n := len(checked.Problems); {
			case err != nil:
				return err
			case n == 1:
				return fmt.Errorf("%s has a problem", dir)
			case n > 1:
				return fmt.Errorf("%s has %d problems", dir, n)
			}
			_, err = fmt.Printf("%s is sound: its catalog, its log up to upload %d, and %s of table files.\n",
				dir, checked.Seq, terminal.ByteSize(checked.Bytes))
			return err
		}),
	}
	cmd.Flags().StringVar(&dir, "data", "", "the data `directory`, whose server must be stopped")
	cmd.Flags().StringVar(&backup, "repair", "", "take damaged table files from this `backup`; else nothing is changed")
	requireFlags(cmd, "data")
	return cmd
}
