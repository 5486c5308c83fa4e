package agent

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
	tailKind = "tail"
	scanKind = "scan"
	execKind = "exec"
)

const (
	// defaultHold leaves a source time to catch up within the three intervals after which it counts as behind.
	defaultHold    = 15 * time.Second
	defaultTimeout = time.Minute
)

// InputSettings are those of one input.
var InputSettings = []Setting{
	{Name: tailKind, Usage: "follow the files that match this `glob`"},
	{Name: scanKind, Usage: "list the files below this `directory`"},
	{Name: execKind, Usage: "run this shell `command` on a timer", Shape: List},
	{Name: "format", Usage: "the `format`: " + strings.Join(logs.Names(), ", ")},
	{Name: "table", Usage: "the `table` to fill, which is made if need be (default: the format's own)"},
	{Name: "pattern", Usage: "for the format regex, an `expression` with a named group for each field"},
	{Name: "multiline", Usage: "an `expression` that matches the first line of each record"},
	{Name: "source_column", Usage: "the `column` in which each row names its own source, as on a log server"},
	{Name: "time", Usage: "the `column` with each row's time"},
	{Name: "key", Usage: "the `columns` that, with the source, identify a row", Shape: List},
	{Name: "set", Usage: "give a column one value in all rows, as `COL=VALUE`; {stem} is the file's name (repeatable)", Shape: Pairs},
	{Name: "timezone", Usage: "the `zone` of times that have none (default: this machine's)"},
	{Name: "time_format", Usage: "how times are written, as a `format` such as '%d/%m/%Y %H:%M'"},
	{Name: "encoding", Usage: "the `encoding` of text with no byte order mark, such as windows-1252 (default: UTF-8)"},
	{Name: "exclude", Usage: "leave out the files and directories that match this `glob` (repeatable)", Shape: List},
	{Name: "hold", Usage: "send an unfinished last record once its file has been still for this `time` (default: 15s, but never half a line)"},
	{Name: "lateness", Usage: "promise that no record is written more than this `time` after the time that it bears (default: the server learns it)"},
	{Name: "every", Usage: "the `time` between scans or runs (default: the interval)"},
	{Name: "timeout", Usage: "the `time` after which a command is stopped (default 1m)"},
	{Name: "text", Usage: "in a scan, also send the text of text files", Shape: Switch},
}

// onlyFor lists the settings that not every kind takes.
var onlyFor = map[string][]string{
	"format": {tailKind, execKind}, "pattern": {tailKind, execKind}, "multiline": {tailKind, execKind},
	"source_column": {tailKind, execKind}, "time": {tailKind, execKind}, "key": {tailKind, execKind}, "lateness": {tailKind, execKind},
	"exclude": {tailKind, scanKind}, "hold": {tailKind}, "every": {scanKind, execKind}, "timeout": {execKind}, "text": {scanKind},
}

// input is one thing to read, and what becomes of it.
type input struct {
	// settings are as they were given, but with absolute paths.
	settings map[string][]string
	kind     string
	// rows lacks the source, which is the agent's.
	rows                           ingest.Options
	exclude                        []string
	hold, every, timeout, lateness time.Duration
	text                           bool
}

func (in *input) get(name string) string { return strings.Join(in.settings[name], " ") }

// target is the glob, the directory or the command.
func (in *input) target() string { return in.get(in.kind) }
func (in *input) table() string  { return in.rows.TableNames()[0] }
func (in *input) central() bool  { return in.rows.SourceColumn != "" }

// tables returns the folded names of all that it fills.
func (in *input) tables() (names []string) {
	for _, name := range in.rows.TableNames() {
		names = append(names, schema.Fold(name))
	}
	return names
}

func (in *input) fills(table string) bool { return slices.Contains(in.tables(), table) }

// learnsLateness reports whether it is not known how long after its time a record may be written.
func (in *input) learnsLateness() bool { return in.kind != scanKind && in.get("lateness") == "" }

func (in *input) sharesTable(other *input) bool {
	return schema.Fold(in.table()) == schema.Fold(other.table())
}

// key tells an input from the others, and stays the same while its lesser settings change.
func (in *input) key() string { return inputKey(in.kind, in.target(), schema.Fold(in.table())) }

func inputKey(kind, target, table string) string {
	return fmt.Sprintf("%s %q into %q", kind, target, table)
}

func (c *Config) newInput(settings map[string][]string) (*input, error) {
	in := &input{settings: maps.Clone(settings), hold: defaultHold, timeout: defaultTimeout}
	in.rows.Times.Zone = time.Local
	for _, kind := range []string{tailKind, scanKind, execKind} {
		if _, given := settings[kind]; given && in.kind != "" {
			return nil, &SettingError{kind, fmt.Errorf("an input is either %s or %s", in.kind, kind)}
		} else if given {
			in.kind = kind
		}
	}
	switch {
	case in.kind == "":
		return nil, errors.New("an input needs one of tail, scan and exec")
	case in.target() == "":
		return nil, &SettingError{in.kind, errors.New("it is empty")}
	case in.kind == scanKind:
		in.settings[scanKind] = []string{filepath.Clean(c.path(in.target()))}
	case in.kind == tailKind && !filepath.IsAbs(in.target()):
		in.settings[tailKind] = []string{filepath.Join(tail.Escape(c.dir), in.target())}
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if kinds, limited := onlyFor[name]; limited && !slices.Contains(kinds, in.kind) {
			return nil, &SettingError{name, fmt.Errorf("it is for %s, not %s", strings.Join(kinds, " and "), in.kind)}
		}
		if err := in.set(name); err != nil {
			return nil, &SettingError{name, err}
		}
	}
	return in, in.setDialect()
}

func (in *input) set(name string) (err error) {
	switch value, o := in.get(name), &in.rows; name {
	case tailKind:
		err = tail.CheckPattern(value)
	case "table":
		o.Table = value
		err = schema.NewTable(value, schema.Column{Name: "any"}).Validate()
	case "source_column":
		o.SourceColumn = value
	case "time":
		o.TimeColumn = value
	case "key":
		for column := range strings.SplitSeq(strings.Join(in.settings[name], ","), ",") {
			o.Key = append(o.Key, strings.TrimSpace(column))
		}
	case "set":
		for _, pair := range in.settings[name] {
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
		in.exclude = in.settings[name]
		err = in.checkExclusions()
	case "hold":
		in.hold, err = duration.Parse(value)
	case "lateness":
		in.lateness, err = duration.Parse(value)
	case "every":
		in.every, err = positiveDuration(value)
	case "timeout":
		in.timeout, err = positiveDuration(value)
	case "text":
		if in.text, err = strconv.ParseBool(value); err != nil {
			err = fmt.Errorf("%q is not true or false", value)
		}
	}
	return err
}

func (in *input) checkExclusions() error {
	if in.kind == scanKind {
		return scan.CheckExclusions(in.exclude)
	}
	for _, glob := range in.exclude {
		if slashed := filepath.ToSlash(glob); !doublestar.ValidatePattern(slashed) {
			return fmt.Errorf("%q is not a glob", glob)
		} else if strings.Contains(slashed, "/") && !filepath.IsAbs(glob) {
			return fmt.Errorf("%q is neither a name nor an absolute path", glob)
		}
	}
	return nil
}

// excludes reports whether a tail leaves a path out.
func (in *input) excludes(path string) bool {
	return slices.ContainsFunc(in.exclude, func(glob string) bool {
		if filepath.IsAbs(glob) {
			return doublestar.PathMatchUnvalidated(glob, path)
		}
		return doublestar.MatchUnvalidated(glob, filepath.Base(path))
	})
}

func (in *input) setDialect() (err error) {
	name := in.get("format")
	if in.kind == scanKind {
		name, in.rows.Table = logs.JSON, cmp.Or(in.rows.Table, scan.Table("").Name)
	} else if name == "" {
		return &SettingError{"format", errors.New("it is required: one of " + strings.Join(logs.Names(), ", "))}
	}
	if in.rows.Dialect, err = logs.New(name, in.get("pattern"), in.get("multiline")); err != nil {
		return &SettingError{"format", err}
	}
	if in.kind == execKind && in.central() && len(in.rows.Key) > 0 {
		return &SettingError{"source_column", errVanishing}
	}
	return nil
}

var errVanishing = errors.New("a command can keep a keyed table only for the agent's own source, since it deletes the rows that it no longer prints")
