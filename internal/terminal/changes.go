package terminal

import (
	"strconv"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// ChangeLine describes a change: its seq, what it does, and each value that is not NULL.
func ChangeLine(c client.Change, columns []client.Column) string {
	line := strconv.FormatInt(c.Seq, 10) + " " + c.Op
	for _, column := range columns {
		text, present := cellText(c.Row[column.Name], column, nil)
		if !present {
			continue
		}
		if column.Type == "TEXT" && (text == "" || strings.ContainsAny(text, ` "=`)) {
			text = `"` + strings.ReplaceAll(text, `"`, `\"`) + `"`
		}
		line += " " + Escape(column.Name+"="+text)
	}
	return line + "\n"
}

// ChangeJSON is a change as a line of JSON, with its columns in their order.
func ChangeJSON(c client.Change, columns []client.Column) []byte {
	line := strconv.AppendInt([]byte(`{"_seq":`), c.Seq, 10)
	line = schema.AppendJSONString(append(line, `,"_op":`...), c.Op)
	for _, column := range columns {
		line = append(append(schema.AppendJSONString(append(line, ','), column.Name), ':'), c.Row[column.Name]...)
	}
	return append(EscapeJSON(append(line, '}')), '\n')
}

// Troubles says who is far behind in a table that is being followed, and whether it has rejects. It may be "".
func Troubles(r *client.Report, now time.Time) string {
	var text string
	if r.Rejected > 0 {
		text = Rejected(r.Rejected) + "\n"
	}
	return text + report{r, now, now}.farBehind()
}
