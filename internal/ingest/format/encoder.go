package format

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// RowEncoder writes rows as NDJSON. It leaves the DEFAULTs to the server.
type RowEncoder struct {
	table *schema.Table
	// names holds `,"name":` for each column, or nil for one that is left out.
	names [][]byte
}

// NewRowEncoder returns one for the rows of t.
func NewRowEncoder(t *schema.Table, withSource bool) RowEncoder {
	e := RowEncoder{t, make([][]byte, len(t.Columns))}
	for i, c := range t.Visible() {
		if withSource || i != t.Source {
			e.names[i] = AppendName(nil, c.Name)
		}
	}
	return e
}

// Append appends a row and a line end.
func (e RowEncoder) Append(dst []byte, row *Row) []byte {
	start := len(dst)
	if row.Delete {
		dst = append(dst, `,"_op":"delete"`...)
	}
	for i := range row.Values {
		v := &row.Values[i]
		if e.names[i] != nil && (!v.IsNull() || row.saysNull(e.table, i)) && !slices.Contains(row.Defaulted, i) {
			dst = v.AppendJSON(append(dst, e.names[i]...))
		}
	}
	if len(dst) == start {
		return append(dst, "{}\n"...)
	}
	dst[start] = '{'
	return append(dst, "}\n"...)
}
