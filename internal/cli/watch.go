package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

// frameTime is the least time between frames. Nobody reads faster, and a watch keeps only its latest value meanwhile.
const frameTime = 50 * time.Millisecond

func watchCommand() *cobra.Command {
	var conn connection
	var watch client.Watch
	var output string
	cmd := &cobra.Command{
		Use:   "watch SQL",
		Short: "Keep a query's answer up to date, within a tolerance",
		Long: "Keep a query's answer up to date until Ctrl-C. In a terminal it changes in place.\n" +
			"Otherwise each new answer goes to standard output, and its recency report to standard error.\n" +
			"While the answer cannot be kept within its bound, the watch says DEGRADED, and goes on trying.",
		Example: `  hitherto watch --tolerance 1% \
    'SELECT sum(h.shares * p.price) FROM holdings h JOIN prices p USING (symbol)'
  hitherto watch --output json "SELECT source FROM hitherto.sources WHERE state = 'silent'"`,
		Args: cobra.ExactArgs(1),
		RunE: conn.action(func(ctx context.Context, c *client.Client, args []string) error {
			watch.SQL = args[0]
			watcher, err := c.Watch(ctx, watch)
			if err != nil && ctx.Err() != nil {
				return nil // Ctrl-C is how a watch ends
			} else if err != nil {
				return err
			}
			defer watcher.Close()
			watched := &terminal.Watched{Watch: watch}
			if output == "table" && isTerminal(os.Stdout) && os.Getenv("TERM") != "dumb" {
				return showInPlace(watcher, watched)
			}
			return printEach(watcher, watched, output)
		}),
	}
	conn.addFlags(cmd)
	addBoundFlags(cmd, &watch.Tolerance, &watch.MaxDelay)
	choiceFlag(cmd, &output, "output", "how to print each answer", "table", "json")
	return cmd
}

// addBoundFlags adds those that say how closely a watch or a view follows its query.
func addBoundFlags(cmd *cobra.Command, tolerance *client.Tolerance, maxDelay *time.Duration) {
	addFlag(cmd, "tolerance", "amount", "let each number be this far off, such as 80 or 1%",
		func(text string) (err error) {
			*tolerance, err = client.ParseTolerance(text)
			return err
		})
	durationFlag(cmd, maxDelay, "max-delay", "let a change wait this long; with --tolerance, only a change within it")
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		// No change is within a tolerance of 0, which the client would send as none at all.
		if cmd.Flags().Changed("tolerance") && tolerance.Amount == 0 {
			*maxDelay = 0
		}
	}
}

// printEach prints events until the watch ends.
func printEach(watcher *client.Watcher, watched *terminal.Watched, output string) (err error) {
	for err == nil {
		e, ended := watcher.Next()
		if ended != nil {
			return nil //nolint:nilerr // only its context ends a watch
		}
		switch watched.Note(e, time.Now()); {
		case e.Kind == client.EventDegraded:
			_, err = fmt.Fprint(os.Stderr, watched.Warning())
		case e.Kind == client.EventValue && output == "json":
			err = terminal.JSONLine(os.Stdout, e.Value)
		case e.Kind == client.EventValue:
			err = printAnswer(watched.Rows(), watched.Summary())
		}
	}
	return err
}

func printAnswer(rows, summary string) error {
	_, err := fmt.Print(rows)
	if err == nil {
		_, err = fmt.Fprint(os.Stderr, summary)
	}
	return err
}

// showInPlace keeps the answer on the screen until the watch ends, and then prints the last one whole.
func showInPlace(watcher *client.Watcher, watched *terminal.Watched) error {
	events := make(chan client.Event)
	go func() {
		defer close(events)
		for e, err := watcher.Next(); err == nil; e, err = watcher.Next() {
			events <- e
		}
	}()
	screen := terminal.NewScreen(os.Stdout)
	err := errors.Join(draw(screen, events, watched), screen.Leave())
	watcher.Close()
	for e := range events {
		watched.Note(e, time.Now())
	}
	if err != nil {
		return err
	}
	return printAnswer(watched.Rows(),
		watched.Summary()+watched.Warning()+time.Now().Format("Stopped watching at 15:04:05.\n"))
}

// draw makes a frame for each event, even a sign of life, which wipes out what was typed over the last one.
func draw(screen *terminal.Screen, events <-chan client.Event, watched *terminal.Watched) error {
	redraw, suspended := make(chan os.Signal, 1), make(chan os.Signal, 1)
	notifyOfWindow(redraw, suspended)
	defer signal.Stop(redraw)
	defer signal.Stop(suspended)
	for {
		select {
		case e, running := <-events:
			if !running {
				return nil
			}
			watched.Note(e, time.Now())
		case <-redraw:
		case <-suspended:
			// The shell gets its own screen back, with no answer on it to grow old.
			if err := errors.Join(screen.Leave(), suspend()); err != nil {
				return err
			}
			continue // the stop may come a moment after the call, so drawing waits for SIGCONT
		}
		width, height, err := term.GetSize(int(os.Stdout.Fd()))
		if err != nil || width == 0 || height == 0 { // a serial line has no size
			width, height = 80, 24
		}
		if err := screen.Draw(watched.Frame(width, height-1)); err != nil {
			return err
		}
		time.Sleep(frameTime)
	}
}
