// Package agentcmd has the flags of hitherto-agent. Unlike package cli, it needs no cgo.
package agentcmd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	_ "time/tzdata" // timezone works on machines that have no zone files

	"github.com/spf13/pflag"

	"github.com/hitherto-db/hitherto/internal/agent"
	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/base/version"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

// Exit statuses.
const (
	exitFailed = 1
	exitUsage  = 2
)

const usage = `Send logs, file inventories and the output of commands to a Hitherto server:
each record once, with heartbeats.

Usage:
  hitherto-agent --config FILE
  hitherto-agent --state DIR --tail GLOB --format F [flags]
  hitherto-agent --state DIR --scan DIR [flags]
  hitherto-agent --state DIR --exec COMMAND --format F [flags]
  hitherto-agent --state DIR --journal system [flags]

Examples:
  hitherto-agent --check --tail '/var/log/nginx/access.log' --format access
  hitherto-agent --server http://db:7420 --state /var/lib/hitherto-agent \
    --tail '/var/log/app/*.log' --format json --table app

Flags:
`

// Main runs the agent as os.Args say, and exits.
func Main() {
	// A panic would else exit with 2, which a supervisor takes for wrong usage.
	debug.SetTraceback("crash")
	os.Exit(run(os.Args[1:]))
}

func run(args []string) int {
	flags := newFlags()
	file := flags.String("config", "", "read the settings and any number of inputs from this YAML `file`")
	check := flags.Bool("check", false, "print the rows that would be sent, and change nothing")
	once := flags.Bool("once", false, "send what is there, and exit")
	logFormat := flags.String("log-format", "text", "write the log as `text`, which is key=value pairs, or as json")
	showVersion := flags.Bool("version", false, "print the version")
	help := flags.BoolP("help", "h", false, "print this text")

	err := flags.Parse(args)
	switch {
	case err == nil && *help:
		fmt.Print(usage, flags.FlagUsagesWrapped(120))
		return 0
	case err == nil && *showVersion:
		fmt.Println("hitherto-agent", version.String())
		return 0
	}
	if err == nil && *logFormat != "text" && *logFormat != "json" {
		err = fmt.Errorf("--log-format: %q is not text or json", *logFormat)
	}
	var c *config.Config
	if err == nil {
		c, err = configure(flags, *file)
	}
	if err == nil {
		err = c.Validate(!*check)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "hitherto-agent: %s\nSee 'hitherto-agent --help'.\n", terminal.EscapeLines(err.Error()))
		return exitUsage
	}

	// A second signal kills the process, which loses nothing.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	options := agent.Options{Once: *once, Log: slog.New(slog.NewTextHandler(os.Stderr, nil))}
	if *logFormat == "json" {
		options.Log = slog.New(slog.NewJSONHandler(os.Stderr, nil))
	}
	if *check {
		err = agent.Check(ctx, c, options, os.Stdout)
	} else {
		err = agent.Run(ctx, c, options)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "hitherto-agent:", terminal.EscapeLines(err.Error()))
		return exitFailed
	}
	return 0
}

func flagName(setting string) string { return strings.ReplaceAll(setting, "_", "-") }

// newFlags returns a flag for each setting.
// All that take a value can be repeated, so that one which must not be can be refused.
func newFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("hitherto-agent", pflag.ContinueOnError)
	flags.SortFlags, flags.Usage = false, func() {}
	for _, settings := range [][]config.Setting{config.Settings, config.InputSettings} {
		for _, s := range settings {
			if s.Shape == config.Switch {
				flags.Bool(flagName(s.Name), false, s.Usage)
			} else {
				flags.StringArray(flagName(s.Name), nil, s.Usage)
			}
		}
	}
	return flags
}

// configure reads the file, if there is one. Flags override its settings, but cannot add to its inputs.
func configure(flags *pflag.FlagSet, file string) (c *config.Config, err error) {
	if flags.NArg() > 0 {
		return nil, fmt.Errorf("%q is not a flag; if the shell expanded a glob, put that in quotes", flags.Arg(0))
	}
	if file != "" {
		c, err = config.Read(file)
	} else {
		c, err = config.New(".")
	}
	if err != nil {
		return nil, err
	}
	given := func(s config.Setting) []string {
		flag := flags.Lookup(flagName(s.Name))
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			return list.GetSlice()
		} else if flag.Changed {
			return []string{flag.Value.String()}
		}
		return nil
	}
	for _, s := range config.Settings {
		for _, value := range given(s) {
			if err := c.SetFlag(s.Name, value); err != nil {
				return nil, fmt.Errorf("--%s: %w", s.Name, err)
			}
		}
	}
	input := map[string][]string{}
	for _, s := range config.InputSettings {
		switch values := given(s); {
		case len(values) == 0:
		case file != "":
			return nil, fmt.Errorf("--%s is a setting of an input; with --config, those are in the file",
				flagName(s.Name))
		case len(values) > 1 && (s.Shape == config.Single || s.Name == "exec"):
			return nil, fmt.Errorf("--%s is given twice; for several inputs, use --config", flagName(s.Name))
		default:
			input[s.Name] = values
		}
	}
	if len(input) > 0 {
		err = c.AddInput(input)
	}
	if wrong, ok := errors.AsType[*config.SettingError](err); ok {
		err = fmt.Errorf("--%s: %w", flagName(wrong.Name), wrong.Cause)
	}
	return c, err
}
