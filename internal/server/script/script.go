// Package script writes a dump as SQL, which psql takes back.
package script

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"strings"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
)

// psql takes the end of a file for the end of a COPY, and for success. So each COPY waits for a COMMIT,
// and all is inside an \if, which psql does not let go unclosed.
const (
	opening = `-- A dump of Hitherto, as of upload %d. Take it back with psql -f.
\set ON_ERROR_STOP on
\if true
SET client_encoding = 'UTF8';
SET TimeZone = 'UTC';
SET hitherto.restoring = on;

`
	closing = "RESET hitherto.restoring;\n\\endif\n"
	endCopy = "\\.\nCOMMIT;\n\n"
)

// copyBytes is about the most that one COPY has, since it is one upload.
const copyBytes = 16 << 20

// Definitions returns the statements that make a dump's tables and views.
func Definitions(d *db.Dump) string {
	var b strings.Builder
	for _, t := range d.Tables {
		b.WriteString(t.SQL() + ";\n\n")
	}
	for _, v := range d.Views {
		b.WriteString(v.Statement() + "\n;\n\n") // it may end with a comment
	}
	return b.String()
}

// Write writes the whole script, and counts its rows.
func Write(ctx context.Context, w io.Writer, d *db.Dump) (total int64, _ error) {
	if _, err := fmt.Fprintf(w, opening+"%s", d.Snapshot.Seq, Definitions(d)); err != nil {
		return 0, err
	}
	for _, t := range d.Tables {
		rows, err := writeRows(ctx, w, d, t)
		if total += rows; err != nil {
			return total, err
		}
	}
	_, err := io.WriteString(w, closing)
	return total, err
}

func writeRows(ctx context.Context, w io.Writer, d *db.Dump, t *schema.Table) (rows int64, _ error) {
	result, err := d.Rows(ctx, t)
	if err != nil {
		return 0, err
	}
	defer result.Close()
	var out []byte
	copied := 0
	for page, err := range result.Answer.Pages() {
		if err != nil {
			return rows, err
		}
		if out = out[:0]; copied == 0 {
			out = fmt.Appendf(out, "BEGIN;\nCOPY %s FROM STDIN;\n", schema.QuoteName(t.Name))
		}
		out, rows = appendLines(out, page), rows+int64(page[0].Len())
		if copied += len(out); copied >= copyBytes {
			out, copied = append(out, endCopy...), 0
		}
		if _, err := w.Write(out); err != nil {
			return rows, err
		}
	}
	if copied > 0 {
		_, err = io.WriteString(w, endCopy)
	}
	return rows, err
}

var style = format.CopyStyle{Delimiter: '\t', Null: `\N`}

func appendLines(dst []byte, page []schema.Vector) []byte {
	var text []byte
	for row := range page[0].Len() {
		for i := range page {
			if v := page[i].At(row); v.IsNull() {
				dst = append(dst, style.Null...)
			} else {
				text = appendText(text[:0], v)
				dst = style.AppendField(dst, text)
			}
			dst = append(dst, style.Delimiter)
		}
		dst[len(dst)-1] = '\n'
	}
	if bytes.IndexByte(dst, 0) >= 0 { // at which psql would cut the line
		dst = bytes.ReplaceAll(dst, []byte{0}, []byte(`\000`))
	}
	return dst
}

// appendText spells a value as PostgreSQL reads it.
func appendText(dst []byte, v schema.Value) []byte {
	switch {
	case v.Type == schema.Bytea:
		return hex.AppendEncode(append(dst, `\x`...), v.Bytes)
	case v.Type.IsList():
		var items []pgfunc.Value
		for item := range v.Items() {
			items = append(items, pgfunc.Value{Text: string(appendText(nil, item)), Null: item.IsNull()})
		}
		return pgfunc.AppendArray(dst, items)
	}
	return v.AppendText(dst)
}
