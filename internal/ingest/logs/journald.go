package logs

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// journalColumns says which fields can fill each column. The first that fits does, as in journalctl's own display.
var journalColumns = []struct {
	column string
	from   []string
	// numeric is set if only a number fits, and names lists what the numbers stand for, if anything.
	numeric bool
	names   []string
}{
	{"time", []string{"_SOURCE_REALTIME_TIMESTAMP", "__REALTIME_TIMESTAMP"}, true, nil},
	{"host", []string{"_HOSTNAME"}, false, nil},
	{"app", []string{"SYSLOG_IDENTIFIER", "_COMM"}, false, nil},
	{"pid", []string{"_PID", "SYSLOG_PID"}, true, nil},
	{"unit", []string{"_SYSTEMD_UNIT"}, false, nil},
	{"severity", []string{"PRIORITY"}, true, severities},
	{"facility", []string{"SYSLOG_FACILITY"}, true, facilities},
	{"message", []string{"MESSAGE"}, false, nil},
}

// journald reads an entry as journalctl -o json prints it.
func (f *fields) journald(b []byte) error {
	entry, err := f.object.Parse(b)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(entry, func(e format.Field) bool { return e.Kind == format.Null }) {
		f.withheld++
	}
	for _, c := range journalColumns {
		for _, name := range c.from {
			i := slices.IndexFunc(entry, func(e format.Field) bool { return string(e.Name) == name })
			if i < 0 {
				continue
			}
			text, repeated := journalText(entry[i], c.column == "message")
			if f.journalColumn(c.column, text, c.numeric, c.names) {
				if !repeated {
					entry = slices.Delete(entry, i, i+1)
				}
				break
			}
		}
	}
	for _, e := range entry {
		f.others = appendJournalValue(format.AppendName(f.others, e.Name), e)
	}
	return nil
}

// journalColumn reports whether text fits the column.
func (f *fields) journalColumn(column string, text []byte, numeric bool, names []string) bool {
	switch {
	case text == nil, numeric && !isNumber(text):
		return false
	case column == "time":
		// Microseconds are written out as a date, since a machine without a clock starts in 1970.
		micros, _ := strconv.ParseInt(string(text), 10, 64)
		start := len(f.made)
		f.made = schema.Value{Type: schema.Timestamp, Word: micros}.AppendText(f.made)
		f.text(column, f.made[start:])
	case names != nil:
		n, _ := strconv.Atoi(string(text))
		if n >= len(names) {
			return false
		}
		f.text(column, f.keep(names[n]))
	case numeric:
		f.number(column, text)
	default:
		f.add(column, format.String, text)
	}
	return true
}

// journalText returns a field's text, or nil. Of a repeated field it takes the first value, or joins them all as lines.
func journalText(e format.Field, join bool) (text []byte, repeated bool) {
	if e.Kind != format.Nested {
		return e.Text, false
	}
	switch values := journalValues(e.Text); {
	case len(values) == 0:
		return nil, false
	case join:
		return []byte(strings.Join(values, "\n")), false
	default:
		return []byte(values[0]), len(values) > 1
	}
}

// journalValues reads an array: the bytes of a value that is not plain text, or the values of a repeated field.
// It returns nil for anything else.
func journalValues(array []byte) []string {
	var raw []byte
	if array[0] == '[' && json.Unmarshal(array, &raw) == nil {
		return []string{escapeInvalid(raw)}
	}
	var elements []json.RawMessage
	if json.Unmarshal(array, &elements) != nil {
		return nil
	}
	values := make([]string, len(elements))
	for i, element := range elements {
		if element[0] == '[' && json.Unmarshal(element, &raw) == nil {
			values[i] = escapeInvalid(raw)
		} else if json.Unmarshal(element, &values[i]) != nil {
			return nil
		}
	}
	return values
}

func appendJournalValue(dst []byte, e format.Field) []byte {
	if e.Kind == format.Nested {
		switch values := journalValues(e.Text); {
		case len(values) == 1:
			return schema.AppendJSONString(dst, values[0])
		case len(values) > 1:
			array, _ := json.Marshal(values) // strings always have a JSON form
			return append(dst, array...)
		}
	}
	return appendValue(dst, e)
}

// appendValue writes a field from JSON as JSON again.
func appendValue(dst []byte, e format.Field) []byte {
	switch e.Kind {
	case format.Null:
		return append(dst, "null"...)
	case format.String:
		return schema.AppendJSONString(dst, e.Text)
	}
	return append(dst, e.Text...)
}
