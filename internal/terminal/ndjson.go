package terminal

import (
	"bufio"
	"cmp"
	"io"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/distinct"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// NDJSON prints each row as an object on a line, and returns their number.
// An answer that breaks off ends with half a line, so that whatever reads it fails too.
func NDJSON(w io.Writer, rows *client.Rows) (count int64, err error) {
	var keys []string
	for _, c := range rows.Columns {
		keys = append(keys, c.Name)
	}
	keys = distinct.Names(keys)
	out := bufio.NewWriter(w)
	for line := []byte(nil); err == nil && rows.Next(); count++ {
		line = line[:0]
		for i, cell := range rows.Values() {
			line = append(append(schema.AppendJSONString(append(line, ','), keys[i]), ':'), cell...)
		}
		line = append(line, "}\n"...)
		line[0] = '{'
		_, err = out.Write(EscapeJSON(line))
	}
	if err != nil {
		return count, err
	}
	if _, broken := rows.Summary(); broken != nil {
		_, err = out.WriteString(`{"the answer broke off"` + "\n")
	}
	return count, cmp.Or(err, out.Flush())
}
