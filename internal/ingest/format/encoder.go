package format

import "github.com/hitherto-db/hitherto/internal/schema"

// RowEncoder writes rows as NDJSON. It holds `,"name":` for each column, or nil for one that is left out.
type RowEncoder [][]byte

// NewRowEncoder returns one for the rows of t.
func NewRowEncoder(t *schema.Table, withSource bool) RowEncoder {
	e := make(RowEncoder, len(t.Columns))
	for i, c := range t.Columns {
		if withSource || i != t.Source {
			e[i] = append(schema.AppendJSONString([]byte{','}, c.Name), ':')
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
		if !v.IsNull() && e[i] != nil {
			dst = v.AppendJSON(append(dst, e[i]...))
		}
	}
	if len(dst) == start {
		return append(dst, "{}\n"...)
	}
	dst[start] = '{'
	return append(dst, "}\n"...)
}
