package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/format"
	"github.com/hitherto-db/hitherto/internal/load"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

func loadCommand() *cobra.Command {
	conn := connection{bulk: true}
	options := load.Options{Times: format.Times{Zone: time.Local, Now: time.Now()}}
	var onError string
	cmd := &cobra.Command{
		Use:   "load FILE... --table T",
		Short: "Load CSV or JSON files into a table, which is made if need be",
		Long: "Load CSV, NDJSON or JSON files, plain or compressed with gzip or zstd. The file - is standard input.\n" +
			"A bad row stores nothing. A file that is loaded again, or resumed, stores no row twice.",
		Example: "  hitherto load events.csv --table events --source-column host --time ts\n" +
			"  hitherto load jobs.ndjson.gz --table jobs --source sched-1 --key job\n" +
			"  hitherto load cpu/*.csv --table cpu --set host={stem} --source-column host",
		Args: cobra.MinimumNArgs(1),
		PreRunE: func(*cobra.Command, []string) error {
			if options.Quarantine = onError == "quarantine"; options.Shared && len(options.Key) == 0 {
				return errors.New("--shared needs --key")
			}
			return nil
		},
		RunE: conn.action(func(ctx context.Context, c *client.Client, files []string) error {
			totals, err := load.Run(ctx, c, files, options, console{})
			if err == nil || totals.Read > 0 {
				printTotals(totals)
			}
			return err
		}),
	}
	conn.addFlagsWithData(cmd)
	addLoadFlags(cmd, &options)
	choiceFlag(cmd, &onError, "on-error", "whether a bad row stops the load, or goes to hitherto.rejects", "reject", "quarantine")
	return cmd
}

func addLoadFlags(cmd *cobra.Command, o *load.Options) {
	flags := cmd.Flags()
	flags.StringVar(&o.Table, "table", "", "the `table` to load into")
	flags.StringVar(&o.SourceColumn, "source-column", "", "the `column` in which each row names its source")
	flags.StringVar(&o.Source, "source", "", "the `name` of the source of all rows")
	flags.StringVar(&o.TimeColumn, "time", "", "the `column` with each row's time, from which recency is taken")
	flags.StringSliceVar(&o.Key, "key", nil, "the `columns` that, with the source, identify a row")
	flags.BoolVar(&o.Shared, "shared", false, "leave the source out of the key, so that any source can replace any row")
	flags.BoolVar(&o.Again, "again", false, "load files even if they were loaded before")
	addFlag(cmd, "format", "csv|ndjson|json", "the format (default: from the name, or the first bytes)", func(text string) error {
		if o.Format = format.Named(text); o.Format == format.Unknown {
			return errors.New("it is not one of csv, ndjson, json")
		}
		return nil
	})
	addFlag(cmd, "set", "COL=VALUE", "give a column one value in all rows; {stem} is the file's name (repeatable)", func(text string) error {
		column, value, ok := strings.Cut(text, "=")
		if o.Set = append(o.Set, load.Setting{Column: column, Value: value}); !ok {
			return errors.New("write it as COL=VALUE")
		}
		return nil
	})
	addFlag(cmd, "timezone", "zone", "the zone of times that have none, such as UTC, Europe/Paris or -06:00 (default: this machine's)", func(text string) (err error) {
		o.Times.Zone, err = parseZone(text)
		return err
	})
	addFlag(cmd, "time-format", "format", "how times are written, such as '%d/%m/%Y %H:%M'", func(text string) (err error) {
		o.Times.Layout, err = format.ParseLayout(text)
		return err
	})
	_ = cmd.MarkFlagRequired("table") // the flag exists
	cmd.MarkFlagsMutuallyExclusive("source", "source-column")
}

func parseZone(text string) (*time.Location, error) {
	for _, layout := range []string{"-07:00", "-0700", "-07"} {
		if t, err := time.Parse(layout, text); err == nil {
			_, offset := t.Zone()
			return time.FixedZone(text, offset), nil
		}
	}
	return time.LoadLocation(text)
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
}
