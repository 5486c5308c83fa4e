package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/internal/base/version"
)

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  hitherto version",
		Args:    cobra.NoArgs,
		Run:     func(*cobra.Command, []string) { fmt.Println("hitherto", version.String()) },
	}
}
