package terminal

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

var (
	numericType = regexp.MustCompile(`^(\w*INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\))$`)
	timePattern = regexp.MustCompile(`[-\d]+T[\d:.]+Z`)
	harmless    = regexp.MustCompile(`^(.|[-+][\d.]+)$`)
)

// cellText returns a cell without JSON's quotes, except in a JSON column. It reports false for NULL.
func cellText(cell json.RawMessage, column client.Column, zone *time.Location) (string, bool) {
	text := string(cell)
	if zone != nil && strings.HasPrefix(column.Type, "TIMESTAMP") {
		text = timePattern.ReplaceAllStringFunc(text, func(utc string) string { return inZone(utc, column, zone) })
	}
	switch {
	case cell[0] != '"' || column.Type == "JSON":
		return text, text != "null"
	case bytes.IndexByte(cell, '\\') < 0:
		return text[1 : len(text)-1], true
	}
	_ = json.Unmarshal(cell, &text) // the client has checked the syntax
	return text, true
}

// inZone rewrites a time of an answer.
// A TIMESTAMP is on the zone's clocks already, and only loses the Z that JSON gives it.
func inZone(utc string, column client.Column, zone *time.Location) string {
	if !strings.HasPrefix(column.Type, "TIMESTAMPTZ") {
		return strings.TrimSuffix(utc, "Z")
	}
	t, err := time.Parse(time.RFC3339Nano, utc)
	_, east := t.In(zone).Zone()
	if err != nil || east%60 != 0 { // an offset is written without seconds
		return utc
	}
	return t.In(zone).Format(time.RFC3339Nano)
}

// Table prints rows in aligned columns, and returns their number. Times are in the zone, unless that is nil.
func Table(w io.Writer, rows *client.Rows, zone *time.Location) (count int64, err error) {
	if len(rows.Columns) == 0 {
		return 0, nil
	}
	g := newTable(w, rows.Columns)
	for ; g.err == nil && rows.Next(); count++ {
		g.add(tableCells(rows.Values(), rows.Columns, zone)...)
	}
	return count, g.flush()
}

func newTable(w io.Writer, columns []client.Column) *grid {
	header, right := make([]string, len(columns)), make([]bool, len(columns))
	for i, c := range columns {
		header[i], right[i] = c.Name, numericType.MatchString(c.Type)
	}
	return newGrid(w, header, right)
}

func tableCells(row []json.RawMessage, columns []client.Column, zone *time.Location) []string {
	cells := make([]string, len(columns))
	for i, cell := range row {
		var present bool
		if cells[i], present = cellText(cell, columns[i], zone); !present {
			cells[i] = "NULL"
		}
	}
	return cells
}

// CSV prints rows with a header, and counts them and the cells that it has disarmed. NULL is an empty field, and
// the empty string is "". If w is a terminal, set escape.
func CSV(w io.Writer, rows *client.Rows, zone *time.Location, escape bool) (count, disarmed int64, err error) {
	if len(rows.Columns) == 0 {
		return 0, 0, nil
	}
	disarm := func(text string) string {
		if !isFormula(text) {
			return text
		}
		disarmed++
		return "'" + text
	}
	out := bufio.NewWriter(w)
	fields := make([]string, len(rows.Columns))
	writeLine := func() {
		line := strings.Join(fields, ",")
		if escape {
			line = EscapeLines(line)
		}
		_, err = out.WriteString(line + "\n")
	}
	for i, c := range rows.Columns {
		fields[i] = csvField(disarm(c.Name))
	}
	for writeLine(); err == nil && rows.Next(); count++ {
		for i, cell := range rows.Values() {
			text, present := cellText(cell, rows.Columns[i], zone)
			kind := rows.Columns[i].Type
			if kind == "TEXT" || kind == "BYTEA" {
				text = disarm(text)
			}
			if fields[i] = ""; present {
				fields[i] = csvField(text)
			}
		}
		writeLine()
	}
	return count, disarmed, cmp.Or(err, out.Flush())
}

// isFormula reports whether a spreadsheet would run a text.
func isFormula(text string) bool {
	return text != "" && strings.ContainsAny(text[:1], "=+-@\t\r") && !harmless.MatchString(text)
}

// Disarmed tells of the cells that CSV has changed.
func Disarmed(cells int64) string {
	return "Put a ' before " + Count(cells, "cell") + " that a spreadsheet would run as a formula. " +
		"For exact values, use --output parquet, ndjson or json.\n"
}

func csvField(text string) string {
	// Some spreadsheets split at semicolons and tabs, which would start a new cell in mid-text.
	if text == "" || strings.ContainsAny(text, ",;\t\"\r\n") || text != strings.TrimSpace(text) {
		return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	return text
}

// JSON prints the whole answer as the server sends it. One that breaks off is left unfinished.
func JSON(w io.Writer, rows *client.Rows) error {
	out := bufio.NewWriter(w)
	var err error
	write := func(before string, value any, trim int) {
		line, failure := jsonLine(value)
		if err = cmp.Or(err, failure); err == nil {
			_, err = out.WriteString(before + string(bytes.TrimSpace(line)[trim:]))
		}
	}
	write(`{"columns":`, rows.Columns, 0)
	separator := `,"rows":[`
	for ; err == nil && rows.Next(); separator = "," {
		write(separator, rows.Values(), 0)
	}
	if err != nil {
		return err
	}
	if summary, broken := rows.Summary(); broken == nil {
		write(strings.TrimSuffix(separator, ",")+"],", summary, len("{"))
	}
	return cmp.Or(err, out.WriteByte('\n'), out.Flush())
}

// JSONLine prints a reply, or a watch's value, as the server sends it, on one line and in one write.
func JSONLine(w io.Writer, v any) error {
	line, err := jsonLine(v)
	if err == nil {
		_, err = w.Write(line)
	}
	return err
}

func jsonLine(v any) ([]byte, error) {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return EscapeJSON(line.Bytes()), err
}
