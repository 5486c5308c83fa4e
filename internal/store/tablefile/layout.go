package tablefile

import (
	"slices"

	"github.com/parquet-go/parquet-go"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// The layout of every file. Pages are the extents of the index that Parquet
// keeps for each column; row groups are what the engine scans in parallel.
const (
	pageBytes       = 64 << 10
	dictionaryBytes = 256 << 10
	rowGroupRows    = 60 * 2048
	rowGroupBytes   = 32 << 20
)

// orderedGroup keeps columns in the table's order, where parquet.Group sorts them by name.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

// fileSchema has a column for each vector of a batch, in the same order.
func fileSchema(t *schema.Table, compress bool) *parquet.Schema {
	columns := append(slices.Clone(t.Columns),
		schema.Column{Name: schema.SeqName, Type: schema.BigInt},
		schema.Column{Name: schema.DeletedName, Type: schema.Boolean})
	group := orderedGroup{Group: parquet.Group{}}
	for i, c := range columns {
		node := columnNode(c.Type, compress)
		if isOptional(t, i) {
			node = parquet.Optional(node)
		}
		node = parquet.FieldID(node, fieldID(t, i))
		group.Group[c.Name] = node
		group.fields = append(group.fields, parquet.Group{c.Name: node}.Fields()[0])
	}
	return parquet.NewSchema("hitherto", group)
}

// fieldID gives each column a number that outlasts its name, and the adding of others.
func fieldID(t *schema.Table, vector int) int {
	const firstHidden = 1_000_001
	if vector >= len(t.Columns) {
		return firstHidden + vector - len(t.Columns)
	}
	return vector + 1
}

// isOptional ignores NOT NULL, because a delete leaves out all but its key and source.
func isOptional(t *schema.Table, vector int) bool {
	return vector < len(t.Columns) && !t.Identifies(vector)
}

func columnNode(t schema.Type, compress bool) parquet.Node {
	var node parquet.Node
	switch t {
	case schema.Boolean:
		node = parquet.Leaf(parquet.BooleanType)
	case schema.BigInt:
		node = parquet.Encoded(parquet.Int(64), &parquet.DeltaBinaryPacked)
	case schema.Timestamp:
		node = parquet.Encoded(parquet.Timestamp(parquet.Microsecond), &parquet.DeltaBinaryPacked)
	case schema.Double:
		node = parquet.Leaf(parquet.DoubleType)
	case schema.Text:
		node = parquet.Encoded(parquet.String(), &parquet.RLEDictionary)
	default:
		node = parquet.Encoded(parquet.JSON(), &parquet.RLEDictionary)
	}
	switch {
	case !compress:
		return node
	case t.HasBytes():
		return parquet.Compressed(node, &parquet.Zstd)
	}
	return parquet.Compressed(node, &parquet.Snappy)
}
