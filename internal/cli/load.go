package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/cli/load"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/ingest/logs"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

func loadCommand() *cobra.Command {
	conn := connection{bulk: true}
	var options load.Options
	options.Times = format.Times{Zone: time.Local, Now: time.Now()}
	var input inputFlags
	cmd := &cobra.Command{
		Use:   "load FILE... [--table T] [--format F]",
		Short: "Load logs, or CSV, JSON or Parquet files, into a table, which is made if need be",
		Long: "Load logs, or CSV, JSON or Parquet files. Text may be compressed with gzip or zstd. " +
			"The file - is standard input. A directory from hitherto dump is loaded whole.\n" +
			"A bad row stores nothing, but no line of a log is lost for its content.\n" +
			"A file that is loaded again, or has grown, stores no row twice.",
		Example: "  hitherto load /var/log/syslog --format syslog\n" +
			"  hitherto load events.csv --table events --source-column host --time ts\n" +
			"  hitherto load jobs.ndjson.gz --table jobs --source sched-1 --key job\n" +
			"  hitherto load cpu/*.csv --table cpu --set host={stem} --source-column host",
		Args: cobra.MinimumNArgs(1),
		PreRunE: func(cmd *cobra.Command, files []string) error {
			if slices.ContainsFunc(files, load.IsDump) {
				return checkDumpUsage(cmd, files)
			}
			if options.Shared && len(options.Key) == 0 {
				return errors.New("--shared needs --key")
			}
			return input.apply(&options)
		},
		RunE: conn.action(func(ctx context.Context, c *client.Client, files []string) error {
			var totals load.Totals
			var err error
			if load.IsDump(files[0]) {
				totals, err = load.Dump(ctx, c, files[0], options.Priority, console{})
			} else {
				totals, err = load.Run(ctx, c, files, options, console{})
			}
			if err == nil || totals.Read > 0 {
				printTotals(totals)
			}
			_, badRow := errors.AsType[*format.RowError](err)
			if badRow && options.Dialect == nil && options.Format != format.Unknown {
				return fmt.Errorf("%w\nIf it is a log, give --log, which keeps every line", err)
			}
			return err
		}),
	}
	conn.addFlagsWithData(cmd)
	addLoadFlags(cmd, &options)
	input.add(cmd)
	return cmd
}

func checkDumpUsage(cmd *cobra.Command, files []string) (err error) {
	if len(files) > 1 {
		return errors.New("a dump is loaded by itself, with no other files")
	}
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if cmd.PersistentFlags().Lookup(f.Name) == nil && f.Name != "priority" {
			err = fmt.Errorf("a dump has its own definitions, and takes no --%s", f.Name)
		}
	})
	return err
}

// inputFlags say together whether the files are logs, and how to read them.
type inputFlags struct {
	format, pattern, multiline, onError string
	log                                 bool
}

func (in *inputFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&in.format, "format",
		"", "the `format`: "+formatNames+" (default: CSV, JSON or Parquet, by the name or the first bytes)")
	flags.StringVar(&in.pattern, "pattern", "", "for the format regex, a `regexp` with a named group for each column")
	flags.StringVar(&in.multiline, "multiline", "", "a `regexp` that matches the first line of each record")
	flags.BoolVar(&in.log, "log", false, "read the format csv or json as a log, although --table is given")
	usage := "whether a bad row stops the load, or goes to hitherto.rejects (default: " +
		"quarantine for logs, otherwise reject)"
	addFlag(cmd, "on-error", "reject|quarantine", usage, func(text string) error {
		in.onError = text
		if text != "reject" && text != "quarantine" {
			return errors.New("it is not one of reject, quarantine")
		}
		return nil
	})
}

var formatNames = strings.Join(append(logs.Names(), "parquet"), ", ")

func (in *inputFlags) apply(o *load.Options) (err error) {
	o.Format, o.Parquet = format.Named(in.format), strings.EqualFold(in.format, "parquet")
	shaped := in.pattern != "" || in.multiline != "" || in.log
	switch {
	case (in.format == "" || o.Parquet) && shaped:
		return errors.New("--log, --pattern and --multiline need a --format of text, such as regex")
	case (in.format == "" || o.Parquet) && o.Table == "":
		return errors.New("give the --table to load into, or the --format of a log, which brings its own")
	case in.format == "", o.Parquet, o.Format != format.Unknown && o.Table != "" && !shaped:
		o.Quarantine = in.onError == "quarantine"
		return nil
	case o.Format == format.Unknown && !slices.Contains(logs.Names(), strings.ToLower(in.format)):
		return fmt.Errorf("--format: there is no format %q, only %s", in.format, formatNames)
	}
	o.Quarantine = in.onError != "reject"
	o.Dialect, err = logs.New(in.format, in.pattern, in.multiline)
	if err != nil || o.Source != "" {
		return err
	}
	o.Host, err = ingest.Host()
	return err
}

func addLoadFlags(cmd *cobra.Command, o *load.Options) {
	flags := cmd.Flags()
	flags.StringVar(&o.Table, "table", "", "the `table` to load into (default: the format's own)")
	flags.StringVar(&o.SourceColumn, "source-column", "", "the `column` in which each row names its source")
	flags.StringVar(&o.Source, "source", "", "the `name` of the source of all rows")
	flags.StringVar(&o.TimeColumn, "time", "", "the `column` with each row's time, from which recency is taken")
	flags.StringSliceVar(&o.Key, "key", nil, "the `columns` that, with the source, identify a row")
	flags.BoolVar(&o.Shared, "shared", false, "leave the source out of the key, so that any source can replace any row")
	flags.BoolVar(&o.Again, "again", false, "load files even if they were loaded before")
	addFlag(cmd, "priority", "low|normal|high", "which uploads are slowed first when the server is behind "+
		"(default: normal)", func(text string) (err error) {
		o.Priority, err = client.ParsePriority(text)
		return err
	})
	addFlag(cmd, "set", "COL=VALUE", "give a column one value in all rows; {stem} is the file's name (repeatable)",
		func(text string) error {
			column, value, ok := strings.Cut(text, "=")
			if o.Set = append(o.Set, ingest.Setting{Column: column, Value: value}); !ok {
				return errors.New("write it as COL=VALUE")
			}
			return nil
		})
	addFlag(cmd, "timezone", "zone",
		"the zone of times that have none, such as UTC, Europe/Paris or -06:00 (default: this machine's)",
		func(text string) (err error) {
			o.Times.Zone, err = format.ParseZone(text)
			return err
		})
	const encodingUsage = "the encoding of text with no byte order mark, such as windows-1252 (default: UTF-8)"
	addFlag(cmd, "encoding", "name", encodingUsage, func(text string) (err error) {
		o.Encoding, err = charset.Named(text)
		return err
	})
	addFlag(cmd, "time-format", "format", "how times are written, such as '%d/%m/%Y %H:%M'",
		func(text string) (err error) {
			o.Times.Layout, err = format.ParseLayout(text)
			return err
		})
	cmd.MarkFlagsMutuallyExclusive("source", "source-column")
}

func printTotals(t load.Totals) {
	line := fmt.Sprintf("%s read, %d stored, %d rejected", terminal.Count(t.Read, "record"), t.Stored, t.Rejected)
	if t.Earlier > 0 {
		line += fmt.Sprintf(" (%d of them by an earlier load)", t.Earlier)
	}
	if t.Rejected > 0 {
		line += "; see hitherto.rejects"
	}
	fmt.Println(line + ".")
	if t.Superseded > 0 {
		fmt.Println(terminal.Superseded(t.Superseded))
	}
	if t.Late > 0 {
		fmt.Printf("%s came late, from before a time that was reported as complete; see hitherto.revisions.\n",
			terminal.Count(t.Late, "row"))
	}
}
