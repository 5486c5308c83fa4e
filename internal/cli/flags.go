package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/duration"
)

// repeatable ends the usage of a flag that takes a list in a file.
const repeatable = "; it can be repeated"

// parsedFlag is a flag whose text is checked as it is read, so that a bad value is wrong usage.
type parsedFlag struct {
	text, kind string
	parse      func(string) error
}

func (f *parsedFlag) String() string { return f.text }
func (f *parsedFlag) Type() string   { return f.kind }

func (f *parsedFlag) Set(text string) error {
	f.text = text
	return f.parse(text)
}

func addFlag(cmd *cobra.Command, name, kind, usage string, parse func(string) error) {
	cmd.Flags().Var(&parsedFlag{kind: kind, parse: parse}, name, usage)
}

func durationFlag(cmd *cobra.Command, target *time.Duration, name, usage string) {
	addFlag(cmd, name, "duration", usage, func(text string) (err error) {
		*target, err = duration.Parse(text)
		return err
	})
}

// stalenessFlag tells 0 from a flag that was left out.
func stalenessFlag(cmd *cobra.Command, target *time.Duration, usage string) {
	addFlag(cmd, "max-staleness", "duration", usage, func(text string) (err error) {
		if *target, err = duration.Parse(text); *target == 0 {
			*target = client.Fresh
		}
		return err
	})
}

func targetFlag(cmd *cobra.Command, target *time.Duration, usage string) {
	addFlag(cmd, "target-latency", "duration", usage, func(text string) (err error) {
		*target, err = duration.Parse(text)
		if err == nil && *target == 0 {
			return errors.New("it must be above 0")
		}
		return err
	})
}

// choiceFlag takes one of the choices, of which the first is the default.
func choiceFlag(cmd *cobra.Command, target *string, name, usage string, choices ...string) {
	*target = choices[0]
	cmd.Flags().Var(&parsedFlag{choices[0], strings.Join(choices, "|"), func(text string) error {
		if *target = text; !slices.Contains(choices, text) {
			return fmt.Errorf("it is not one of %s", strings.Join(choices, ", "))
		}
		return nil
	}}, name, usage)
	completeWith(cmd, name, choices...)
}

func requireFlags(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		_ = cmd.MarkFlagRequired(name) // the flag exists
	}
}

func completeWith(cmd *cobra.Command, flag string, choices ...string) {
	// the flag exists
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}

// logFlag returns what gives a process that keeps running its log, once the flags are read.
func logFlag(cmd *cobra.Command) func() *slog.Logger {
	var format string
	choiceFlag(cmd, &format, "log-format", "how to write the log: as key=value pairs, or as JSON", "text", "json")
	return func() *slog.Logger {
		if format == "json" {
			return slog.New(slog.NewJSONHandler(os.Stderr, nil))
		}
		return slog.New(slog.NewTextHandler(os.Stderr, nil))
	}
}
