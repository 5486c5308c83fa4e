// Package logs reads the formats in which machines write their logs, and defines the tables for them.
//
// A Dialect says where a growing file can be cut, and reads files and the pieces cut from them.
// Wherever a file is cut, its pieces give the records that it gives whole. A record that does
// not parse has a Problem, and the fields that could be read before it.
package logs

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// The formats that are treated apart from the rest.
const (
	JSON     = "json"
	Logfmt   = "logfmt"
	CSV      = "csv"
	Regex    = "regex"
	Plain    = "plain"
	HTCondor = "htcondor"
)

// kind is what is fixed about a format. A new one needs a row in kinds, and a file with its parser.
type kind struct {
	name, table string
	// columns follow source and time in its table. If there are none, the table is inferred.
	columns   []schema.Column
	namesHost bool
	// multiline is set if the user may say which lines start a record.
	multiline bool
	grammar
	// fragments, for a container's log, takes the place of the grammar.
	fragments func() fragmentParser
}

var kinds = []kind{
	{name: JSON, table: "json_log", multiline: true, grammar: grammar{parse: (*fields).json, end: jsonEnd}},
	{name: Logfmt, table: "logfmt_log", grammar: grammar{parse: (*fields).logfmt}},
	{name: CSV, table: "csv_log"},
	{
		name: "syslog", table: "syslog", columns: syslogColumns, namesHost: true,
		grammar: grammar{parse: (*fields).syslog, joins: continuesSyslog, split: splitUnframed},
	},
	{
		name: "journald", table: "journald", columns: journaldColumns, namesHost: true,
		grammar: grammar{parse: (*fields).journald, end: jsonEnd},
	},
	{name: "access", table: "access_log", columns: accessColumns, grammar: grammar{parse: (*fields).access}},
	{
		name: "cri", table: "container_log", columns: containerColumns,
		fragments: func() fragmentParser { return parseCRI },
	},
	{name: "docker", table: "container_log", columns: containerColumns, fragments: newDockerParser},
	{name: Regex, table: "regex_log", multiline: true},
	{name: Plain, table: "plain_log", columns: plainColumns, multiline: true, grammar: grammar{parse: (*fields).plain}},
	{
		name: HTCondor, table: "condor_events", columns: eventColumns,
		grammar: grammar{parse: (*fields).condorEvent, joins: continuesEvent},
	},
}

// Names lists the formats.
func Names() []string {
	names := make([]string, len(kinds))
	for i, k := range kinds {
		names[i] = k.name
	}
	return names
}

// Dialect is a format with its options. It is safe for concurrent use.
type Dialect struct {
	kind
	// pattern is for regex. first matches the first line of each record, or is nil.
	pattern, first *regexp.Regexp
}

// New returns the dialect of a format. pattern, for regex, has a named group for each field.
// multiline, unless it is "", is a regular expression that matches the first line of each record.
func New(name, pattern, multiline string) (d *Dialect, err error) {
	folded := strings.ToLower(name)
	switch format.Named(name) {
	case format.JSON, format.NDJSON:
		folded = JSON
	case format.CSV:
		folded = CSV
	}
	i := slices.IndexFunc(kinds, func(k kind) bool { return k.name == folded })
	if i < 0 {
		return nil, fmt.Errorf("there is no format %q, only %s", name, strings.Join(Names(), ", "))
	}
	switch d = (&Dialect{kind: kinds[i]}); {
	case pattern != "" && d.name != Regex:
		return nil, fmt.Errorf("a pattern is for the format regex, not %s", d.name)
	case multiline != "" && !d.multiline:
		return nil, fmt.Errorf("multiline is for the formats plain, regex and json; %s finds its own records", d.name)
	case multiline != "":
		if d.first, err = regexp.Compile(multiline); err != nil {
			return nil, fmt.Errorf("multiline: %w", err)
		}
		if d.joins = func(_, line []byte) bool { return !d.first.Match(line) }; d.name == JSON {
			d.split = format.ObjectEnd // the lines of a panic have joined the record before them
		}
	}
	if d.name == Regex {
		if d.pattern, err = compilePattern(pattern); err != nil {
			return nil, err
		}
		d.parse = func(f *fields, text []byte) error { return f.match(d.pattern, text) }
	}
	return d, nil
}

func compilePattern(pattern string) (*regexp.Regexp, error) {
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("pattern: %w", err)
	}
	if strings.Join(compiled.SubexpNames(), "") == "" {
		return nil,
			errors.New(`the format regex needs a pattern with named groups, such as ^(?P<level>\w+) (?P<message>.*)`)
	}
	// A dot also matches the line ends inside a record.
	return regexp.Compile("(?s)" + pattern)
}

// Name returns the format's name, as Names spells it.
func (d *Dialect) Name() string { return d.name }

// String tells apart dialects that read a file differently.
func (d *Dialect) String() string { return fmt.Sprintf("%s %v %v", d.name, d.pattern, d.first) }

// Groups returns the names of the pattern's groups.
func (d *Dialect) Groups() []string {
	if d.pattern == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(d.pattern.SubexpNames()), func(name string) bool { return name == "" })
}

// Header looks at the start of a file.
// For CSV, its first size bytes are no data, and header goes with each of its pieces.
// Unless the file is final, ok is false while that cannot be told yet. previous is the header of the file that this
// one replaced, or nil. Other formats have no header.
func (d *Dialect) Header(start, previous []byte, final bool) (header []byte, size int, ok bool) {
	if d.name != CSV {
		return nil, 0, true
	}
	return format.FindCSVHeader(start, previous, final)
}

// Open returns a reader of a whole file.
func (d *Dialect) Open(r io.Reader, e charset.Encoding) (format.Reader, error) {
	if d.name == CSV {
		return format.NewCSVLog(r, e)
	}
	lines, err := format.NewLines(r, e)
	if err != nil {
		return nil, err
	}
	document := lines.JSONDocument()
	if document != nil && d.name == JSON && d.first == nil {
		return document, nil
	}
	return d.read(lines), nil
}

// Piece returns a reader of whole records from anywhere in a file, which never fails.
// Lines are numbered from first, and offsets are from the start of text.
func (d *Dialect) Piece(header, text []byte, first int64) format.Reader {
	if d.name == CSV {
		return format.CSVHeader(header).Piece(text, first)
	}
	return d.read(format.PieceLines(text, first))
}

func (d *Dialect) read(lines *format.Lines) format.Reader {
	if d.fragments != nil {
		return &containerReader{Lines: lines, parse: d.fragments()}
	}
	return &reader{Lines: lines, grammar: d.grammar}
}
