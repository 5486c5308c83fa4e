package parquetfile

import (
	"fmt"
	"strings"

	"github.com/parquet-go/parquet-go"
	thrift "github.com/parquet-go/parquet-go/format"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// node is a part of a file's schema.
type node struct {
	*parquet.Column
	children []*node
	// leaves are the numbers of the columns that are stored for it.
	leaves []int
	// value is for a leaf.
	value valueType
	shape shape
}

// shape is how a group is written as JSON.
type shape uint8

const (
	structure shape = iota
	// wrapper is a level that Parquet puts around a list, or its element, or a map. Only its child is written.
	wrapper
	// entry is a map's repeated key and value.
	entry
)

func newNode(c *parquet.Column) (n *node, err error) {
	n = &node{Column: c, shape: structure}
	if c.Leaf() {
		n.leaves = []int{c.Index()}
		if n.value, err = valueTypeOf(c.Type()); err != nil {
			return nil, fmt.Errorf("column %s: %w", refusal.Excerpt(strings.Join(c.Path(), ".")), err)
		}
		return n, nil
	}
	for _, column := range c.Columns() {
		child, err := newNode(column)
		if err != nil {
			return nil, err
		}
		n.children, n.leaves = append(n.children, child), append(n.leaves, child.leaves...)
	}
	if len(n.children) != 1 || !n.children[0].Repeated() || c.Depth() == 0 {
		return n, nil
	}
	switch child := n.children[0]; logicalType(c.Type()).(type) {
	case *thrift.ListType:
		// Old writers repeat the element itself, under these names if it is a structure of one field.
		n.shape = wrapper
		if len(child.children) == 1 && child.Name() != "array" && child.Name() != c.Name()+"_tuple" {
			child.shape = wrapper
		}
	case *thrift.MapType:
		if len(child.children) == 2 {
			n.shape, child.shape = wrapper, entry
		}
	}
	return n, nil
}

// columnType returns the type that holds the node's values in a new table.
func (n *node) columnType() schema.Type {
	t := schema.JSON
	if n.Leaf() {
		t = n.value.column
	} else if n.shape == wrapper {
		t = n.children[0].columnType()
	}
	if !n.Repeated() {
		return t
	} else if list, ok := schema.ListOf(t); ok {
		return list
	}
	return schema.JSON
}

func (n *node) readBytesAsText() {
	if n.value.column == schema.Bytea {
		n.value = unmarkedText
	}
	for _, child := range n.children {
		child.readBytesAsText()
	}
}

// assembler makes JSON of a row's values and their levels, as in Dremel.
// The library's own way loses the types of nested values.
type assembler struct {
	// values holds what is left of the row in each column.
	values [][]parquet.Value
	json   []byte
}

func (a *assembler) assemble(root *node, row parquet.Row) []byte {
	row.Range(func(column int, values []parquet.Value) bool {
		a.values[column] = values
		return true
	})
	a.json = a.json[:0]
	a.element(root)
	return a.json
}

// field writes a node that may be missing or repeated.
func (a *assembler) field(n *node) {
	next := &a.values[n.leaves[0]]
	missing := (*next)[0].DefinitionLevel() < n.MaxDefinitionLevel()
	if missing {
		for _, leaf := range n.leaves {
			a.values[leaf] = a.values[leaf][1:]
		}
	}
	switch {
	case n.Repeated():
		brackets := "[]"
		if n.shape == entry {
			brackets = "{}"
		}
		a.json = append(a.json, brackets[0])
		for more := !missing; more; {
			a.element(n)
			if more = len(*next) > 0 && (*next)[0].RepetitionLevel() == n.MaxRepetitionLevel(); more {
				a.json = append(a.json, ',')
			}
		}
		a.json = append(a.json, brackets[1])
	case missing:
		a.json = append(a.json, "null"...)
	default:
		a.element(n)
	}
}

// element writes one instance of a node.
func (a *assembler) element(n *node) {
	switch {
	case n.Leaf():
		next := &a.values[n.leaves[0]]
		a.json, *next = n.value.append(a.json, (*next)[0]), (*next)[1:]
	case n.shape == wrapper:
		a.field(n.children[0])
	case n.shape == entry:
		start := len(a.json)
		if a.field(n.children[0]); a.json[start] != '"' {
			a.json = schema.AppendJSONString(a.json[:start], string(a.json[start:]))
		}
		a.json = append(a.json, ':')
		a.field(n.children[1])
	default:
		a.json = append(a.json, '{')
		for i, child := range n.children {
			if i > 0 {
				a.json = append(a.json, ',')
			}
			a.json = append(schema.AppendJSONString(a.json, charset.Mend([]byte(child.Name()))), ':')
			a.field(child)
		}
		a.json = append(a.json, '}')
	}
}
