package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/cespare/xxhash/v2"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/agent/journal"
	"github.com/hitherto-db/hitherto/internal/agent/scan"
	"github.com/hitherto-db/hitherto/internal/agent/tail"
	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/ingest/logs"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// The kinds of input. Each is also the setting that says what to read.
const (
	Tail    = "tail"
	Scan    = "scan"
	Exec    = "exec"
	Journal = "journal"
)

const (
	// defaultHold leaves a source time to catch up within the three intervals after which it counts as behind.
	defaultHold    = 15 * time.Second
	defaultTimeout = time.Minute
)

// InputSettings are those of one input.
var InputSettings = []Setting{
	{Name: Tail, Usage: "follow the files that match this `glob`"},
	{Name: Scan, Usage: "list the files below this `directory`"},
	{Name: Exec, Usage: "run this shell `command` on a timer", Shape: List},
	{Name: Journal, Usage: "follow systemd's journal: 'system', or that in a `directory`"},
	{Name: "format", Usage: "the `format`: " + strings.Join(logs.Names(), ", ")},
	{Name: "table", Usage: "the `table` to fill, which is made if need be (default: the format's own)"},
	{Name: "pattern", Usage: "for the format regex, an `expression` with a named group for each field"},
	{Name: "multiline", Usage: "an `expression` that matches the first line of each record"},
	{Name: "source_column", Usage: "the `column` in which each row names its own source, as on a log server"},
	{Name: "time", Usage: "the `column` with each row's time"},
	{Name: "key", Usage: "the `columns` that, with the source, identify a row", Shape: List},
	{
		Name:  "set",
		Usage: "give a column one value in all rows, as `COL=VALUE`; {stem} is the file's name (repeatable)",
		Shape: Pairs,
	},
	{Name: "timezone", Usage: "the `zone` of times that have none (default: this machine's)"},
	{Name: "time_format", Usage: "how times are written, as a `format` such as '%d/%m/%Y %H:%M'"},
	{Name: "encoding", Usage: "the `encoding` of text with no byte order mark, such as windows-1252 (default: UTF-8)"},
	{Name: "exclude", Usage: "leave out the files and directories that match this `glob` (repeatable)", Shape: List},
	{
		Name: "hold", Usage: "send an unfinished last record once its file has been still for this `time` (default: " +
			"15s, but never half a line)",
	},
	{
		Name: "lateness", Usage: "promise that no record is written more than this `time` after the time that " +
			"it bears (default: the server learns it)",
	},
	{Name: "priority", Usage: "the `priority` when the server is behind: low, normal or high (default normal)"},
	{
		Name: "tolerance", Shape: Pairs, Usage: "send a reading only once it has moved by this `amount`, such as " +
			"0.5 or 1%; COL=AMOUNT is for one column (repeatable)",
	},
	{Name: "every", Usage: "the `time` between scans or runs (default: the interval)"},
	{Name: "timeout", Usage: "the `time` after which a command is stopped (default 1m)"},
	{Name: "text", Usage: "in a scan, also send the text of text files", Shape: Switch},
}

// onlyFor lists the settings that not every kind takes.
var onlyFor = map[string][]string{
	"format": {Tail, Exec}, "pattern": {Tail, Exec}, "multiline": {Tail, Exec},
	"source_column": {Tail, Exec}, "time": {Tail, Exec}, "key": {Tail, Exec}, "lateness": {Tail, Exec, Journal},
	"tolerance": {Tail, Exec}, "encoding": {Tail, Scan, Exec}, "time_format": {Tail, Scan, Exec},
	"exclude": {Tail, Scan}, "hold": {Tail}, "every": {Scan, Exec}, "timeout": {Exec}, "text": {Scan},
}

// Input is one thing to read, and what becomes of it.
type Input struct {
	// Settings are as they were given, but with absolute paths.
	Settings map[string][]string
	Kind     string
	// Rows lacks the source, which is the agent's.
	Rows ingest.Options
	// Tolerances is nil if every change is sent.
	Tolerances                     Tolerances
	Exclude                        []string
	Hold, Every, Timeout, Lateness time.Duration
	Text                           bool
	Priority                       client.Priority
}

// Get returns a setting as it was given, or "".
func (in *Input) Get(name string) string { return strings.Join(in.Settings[name], " ") }

// Target is the glob, the directory or the command.
func (in *Input) Target() string { return in.Get(in.Kind) }

// systemJournal stands for the machine's own.
const systemJournal = "system"

// Journal returns the one that an input of that kind follows.
func (in *Input) Journal() journal.Journal {
	if in.Target() == systemJournal {
		return journal.Journal{}
	}
	return journal.Journal{Directory: in.Target()}
}

// Table returns the folded name of the first that it fills.
func (in *Input) Table() string { return in.Tables()[0] }

// Central reports whether its rows name their own sources, as on a log server.
func (in *Input) Central() bool { return in.Rows.SourceColumn != "" }

// Tables returns the folded names of all that it fills.
func (in *Input) Tables() (names []string) {
	for _, name := range in.Rows.TableNames() {
		names = append(names, schema.FoldCase(name))
	}
	return names
}

// Fills reports whether a table is one of Tables.
func (in *Input) Fills(table string) bool { return slices.Contains(in.Tables(), table) }

// Key tells an input from the others, and stays the same while its lesser settings change.
func (in *Input) Key() string { return Digest(Describe(in.Kind, in.Target(), in.Table())) }

// Describe returns what a Key is the digest of.
func Describe(kind, target, table string) string {
	return fmt.Sprintf("%s %q into %q", kind, target, table)
}

// Digest is a short name for some texts.
func Digest(parts ...string) string {
	return fmt.Sprintf("%016x", xxhash.Sum64String(strings.Join(parts, "\x00")))
}

// Reader names what reads it. The tails of a table have one, so that a file which several match is read once.
func (in *Input) Reader() string {
	if in.Kind == Tail {
		return in.Table()
	}
	return in.Key()
}

// ScanTable returns the table that a scan makes if there is none.
func (in *Input) ScanTable() *schema.Table {
	t := scan.Table(in.Rows.Table)
	for _, s := range in.Rows.Set {
		if t.Find(s.Column) == schema.None {
			t.Columns = append(t.Columns, schema.Column{Name: s.Column, Type: schema.Text})
		}
	}
	return t
}

// NewInput returns the input that some of InputSettings describe, without adding it.
func (c *Config) NewInput(settings map[string][]string) (*Input, error) {
	in := &Input{Settings: maps.Clone(settings), Hold: defaultHold, Timeout: defaultTimeout, Priority: client.Normal}
	in.Rows.Times.Zone = time.Local
	for _, kind := range []string{Tail, Scan, Exec, Journal} {
		_, given := settings[kind]
		if given && in.Kind != "" {
			return nil, &SettingError{kind, fmt.Errorf("an input is either %s or %s", in.Kind, kind)}
		} else if given {
			in.Kind = kind
		}
	}
	switch {
	case in.Kind == "":
		return nil, errors.New("an input needs one of tail, scan, exec and journal")
	case in.Target() == "":
		return nil, &SettingError{in.Kind, errors.New("it is empty")}
	case in.Kind == Scan, in.Kind == Journal && in.Target() != systemJournal:
		in.Settings[in.Kind] = []string{filepath.Clean(c.path(in.Target()))}
	case in.Kind == Tail && !filepath.IsAbs(in.Target()):
		in.Settings[Tail] = []string{filepath.Join(tail.Escape(c.Dir), in.Target())}
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		kinds, limited := onlyFor[name]
		if limited && !slices.Contains(kinds, in.Kind) {
			those := strings.Replace(strings.Join(kinds, " and "), " and ", ", ", max(0, len(kinds)-2))
			return nil, &SettingError{name, fmt.Errorf("it is for %s, not %s", those, in.Kind)}
		}
		if err := in.set(name); err != nil {
			return nil, &SettingError{name, err}
		}
	}
	return in, in.setDialect()
}

func (in *Input) set(name string) (err error) {
	switch value, o := in.Get(name), &in.Rows; name {
	case Tail:
		err = tail.CheckPattern(value)
	case "table":
		o.Table = value
		err = schema.NewTable(value, schema.Column{Name: "any"}).Validate()
	case "source_column":
		o.SourceColumn = value
	case "time":
		o.TimeColumn = value
	case "key":
		for column := range strings.SplitSeq(strings.Join(in.Settings[name], ","), ",") {
			o.Key = append(o.Key, strings.TrimSpace(column))
		}
	case "set":
		for _, pair := range in.Settings[name] {
			column, text, ok := strings.Cut(pair, "=")
			if o.Set = append(o.Set, ingest.Setting{Column: column, Value: text}); !ok {
				return errors.New("write it as COL=VALUE")
			}
		}
	case "timezone":
		o.Times.Zone, err = format.ParseZone(value)
	case "time_format":
		o.Times.Layout, err = format.ParseLayout(value)
	case "encoding":
		o.Encoding, err = charset.Named(value)
	case "exclude":
		in.Exclude = in.Settings[name]
		err = in.checkExclusions()
	case "hold":
		in.Hold, err = duration.Parse(value)
	case "lateness":
		in.Lateness, err = duration.Parse(value)
	case "priority":
		in.Priority, err = client.ParsePriority(value)
	case "tolerance":
		in.Tolerances, err = parseTolerances(in.Settings[name])
	case "every":
		in.Every, err = positiveDuration(value)
	case "timeout":
		in.Timeout, err = positiveDuration(value)
	case "text":
		if in.Text, err = strconv.ParseBool(value); err != nil {
			err = fmt.Errorf("%q is not true or false", value)
		}
	}
	return err
}

func (in *Input) checkExclusions() error {
	if in.Kind == Scan {
		return scan.CheckExclusions(in.Exclude)
	}
	for _, glob := range in.Exclude {
		if slashed := filepath.ToSlash(glob); !doublestar.ValidatePattern(slashed) {
			return fmt.Errorf("%q is not a glob", glob)
		} else if strings.Contains(slashed, "/") && !filepath.IsAbs(glob) {
			return fmt.Errorf("%q is neither a name nor an absolute path", glob)
		}
	}
	return nil
}

// Excludes reports whether a tail leaves a path out.
func (in *Input) Excludes(path string) bool {
	return slices.ContainsFunc(in.Exclude, func(glob string) bool {
		if filepath.IsAbs(glob) {
			return doublestar.PathMatchUnvalidated(glob, path)
		}
		return doublestar.MatchUnvalidated(glob, filepath.Base(path))
	})
}

func (in *Input) setDialect() (err error) {
	name := in.Get("format")
	switch {
	case in.Kind == Scan:
		name, in.Rows.Table = logs.JSON, cmp.Or(in.Rows.Table, scan.Table("").Name)
	case in.Kind == Journal:
		name = "journald"
	case name == "":
		return &SettingError{"format", errors.New("it is required: one of " + strings.Join(logs.Names(), ", "))}
	}
	if in.Rows.Dialect, err = logs.New(name, in.Get("pattern"), in.Get("multiline")); err != nil {
		return &SettingError{"format", err}
	}
	if in.Kind == Exec && in.Central() && len(in.Rows.Key) > 0 {
		return &SettingError{"source_column", ErrKeyedCommand}
	}
	if in.Tolerances != nil && (in.Central() || in.Rows.DerivesRows()) {
		return &SettingError{"tolerance", errors.New("it is for this machine's own readings, " +
			"and goes with neither source_column nor HTCondor's events")}
	}
	return nil
}

// ErrKeyedCommand is for a command whose table has a key, and rows of other sources.
var ErrKeyedCommand = errors.New("a command can keep a keyed table only for the agent's own source, " +
	"since it deletes the rows that it no longer prints")
