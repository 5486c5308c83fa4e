// Package cli has the flags and the wiring of hitherto, with a file for each of its commands.
package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	_ "time/tzdata" // --timezone works on machines that have no zone files

	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

// Exit statuses.
const (
	exitFailed     = 1
	exitUsage      = 2
	exitIncomplete = 3
)

// Main runs the command in os.Args, and exits.
func Main() {
	// A panic would else exit with 2, which a supervisor takes for wrong usage.
	debug.SetTraceback("crash")
	os.Exit(run())
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "hitherto",
		Short: "A database for what many machines report, which says how late that is",
		Example: "  hitherto demo\n  hitherto load jobs.csv --data d --table jobs --source-column host\n" +
			"  hitherto query --data d 'FROM jobs'",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(demoCommand(), serveCommand(), workerCommand(), migrateCommand(), relayCommand(), loadCommand(),
		queryCommand(), explainCommand(),
		watchCommand(), tailCommand(), viewCommand(), goalCommand(), alertCommand(), sourcesCommand(),
		rejectsCommand(), statusCommand(), pipelineCommand(), purgeCommand(),
		tokenCommand(), dumpCommand(), backupCommand(), restoreCommand(), checkCommand(), versionCommand())
	return root
}

func run() int {
	cmd, err := rootCommand().ExecuteContextC(context.Background())
	if err == nil {
		return 0
	}
	printError(err)
	refused, ok := errors.AsType[*client.Error](err)
	if ok && refused.Status == http.StatusPreconditionFailed {
		return exitIncomplete
	}
	if _, failed := errors.AsType[failure](err); failed {
		return exitFailed
	}
	fmt.Fprintf(os.Stderr, "See '%s --help'.\n", cmd.CommandPath())
	return exitUsage
}

func printError(err error) {
	message := err.Error()
	dial, ok := errors.AsType[*net.OpError](err)
	if ok && dial.Op == "dial" {
		message = fmt.Sprintf("cannot reach the server: %v\n"+
			"Start one with 'hitherto serve --data DIR', or name another with --server.", dial)
	}
	fmt.Fprintln(os.Stderr, "hitherto:", terminal.EscapeLines(message))
}

// failure marks an error of a command's work. Any other comes from its flags and arguments.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

// action adapts a command's work to cobra.
func action(work func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := work(cmd.Context(), args); err != nil {
			return failure{err}
		}
		return nil
	}
}

// interruptibleAction is action for work that Ctrl-C ends as a whole.
func interruptibleAction(work func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return action(func(ctx context.Context, args []string) error {
		ctx, stop := interruptible(ctx)
		defer stop()
		return work(ctx, args)
	})
}

// showHelp is the work of a command that only groups others. With none, cobra would let a misspelt one pass.
func showHelp(cmd *cobra.Command, _ []string) error { return cmd.Help() }

// interruptible returns a context that ends at Ctrl-C or SIGTERM. A second signal kills the process.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
