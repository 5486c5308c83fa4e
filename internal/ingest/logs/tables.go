package logs

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Columns that several tables have.
const (
	SourceColumn = "source"
	TimeColumn   = "time"
	HostColumn   = "host"
	// MessageColumn takes the whole text of a record that does not parse.
	MessageColumn = "message"
	// othersColumn holds, as one object, the rarer things that a record says.
	othersColumn = "fields"
)

var (
	syslogColumns = slices.Concat(texts(HostColumn, "app"), numbers("pid"), texts("severity", "facility", "message"),
		others, texts("file"))
	journaldColumns = slices.Concat(texts(HostColumn, "app"), numbers("pid"),
		texts("unit", "severity", "facility", "message"), others)
	accessColumns = slices.Concat(texts("client", "user_name", "method", "path", "protocol"),
		numbers("status", "bytes"),
		texts("referer", "user_agent"), others, texts("file"))
	containerColumns = slices.Concat(texts("namespace", "pod", "container", "stream", "message"), others)
	plainColumns     = texts("message", "file")
	eventColumns     = slices.Concat(numbers("cluster", "proc", "subproc", "code"), texts("owner", "execute_host"),
		numbers("cpu_seconds", "exit_code"), texts("message", "file"))
	jobColumns = slices.Concat(numbers("cluster", "proc", "subproc"), texts("owner", "status", "execute_host"),
		numbers("cpu_seconds", "exit_code", "exit_signal"),
		columns(schema.Timestamp, "submit_time", "end_time", "run_end_time"))

	others = columns(schema.JSON, othersColumn)
)

func texts(names ...string) []schema.Column   { return columns(schema.Text, names...) }
func numbers(names ...string) []schema.Column { return columns(schema.BigInt, names...) }

func columns(t schema.Type, names ...string) []schema.Column {
	list := make([]schema.Column, len(names))
	for i, name := range names {
		list[i] = schema.Column{Name: name, Type: t}
	}
	return list
}

func newTable(name string, rest []schema.Column) *schema.Table {
	t := schema.NewTable(name, slices.Concat(texts(SourceColumn), columns(schema.Timestamp, TimeColumn), rest)...)
	t.Source, t.Time = 0, 1
	return t
}

// TableName returns the name of the format's own table.
func (d *Dialect) TableName() string { return d.table }

// Table returns the format's own table under a name, or nil if its columns have to be inferred.
func (d *Dialect) Table(name string) *schema.Table {
	if d.Infers() {
		return nil
	}
	return newTable(name, d.columns)
}

// Infers reports whether the records, or the user's pattern, name the fields.
func (d *Dialect) Infers() bool { return d.columns == nil }

// OthersColumn names the JSON column in which the format's own table keeps what has no other, or is "".
func (d *Dialect) OthersColumn() string {
	if d.Infers() {
		return ""
	}
	return othersColumn
}

// NamesHost reports whether records say in HostColumn which machine they are from.
func (d *Dialect) NamesHost() bool { return d.namesHost }

// JobsTable returns the table that holds the present state of each HTCondor job.
func JobsTable(name string) *schema.Table {
	t := newTable(name, jobColumns)
	t.Key = []int{t.Source, t.Find("cluster"), t.Find("proc"), t.Find("subproc")}
	return t
}
