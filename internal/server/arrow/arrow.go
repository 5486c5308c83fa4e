// Package arrow writes an answer as an Arrow IPC stream. Most vectors are Arrow's buffers already, and are only copied.
package arrow

import (
	"io"
	"slices"

	"github.com/parquet-go/bitpack/unsafecast"

	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// From Arrow's Message.fbs.
const (
	version5          = 4
	headerSchema      = 1
	headerRecordBatch = 3
)

// continuation starts each message.
const continuation = 1<<32 - 1

// Writer writes one stream. End it with Finish or Break.
type Writer struct {
	out io.Writer
	err error
	// These describe the batch that is being written.
	nodes, buffers pairs
	body           []byte
}

// NewWriter starts a stream, whose schema has one pair of metadata.
func NewWriter(out io.Writer, fields []query.Field, key, value string) *Writer {
	w := &Writer{out: out}
	w.message(headerSchema, schemaOf(fields, key, value))
	return w
}

func (w *Writer) put(data []byte) {
	if w.err == nil {
		_, w.err = w.out.Write(data)
	}
}

func prefix(length int) []byte {
	return little.AppendUint32(little.AppendUint32(nil, continuation), uint32(length))
}

func (w *Writer) message(kind int, header table) {
	metadata := flatten(table{version5, kind, header, len(w.body)})
	w.put(append(prefix(len(metadata)), metadata...))
	w.put(w.body)
}

// Write adds a record batch.
func (w *Writer) Write(page []schema.Vector) error {
	w.nodes, w.buffers, w.body = w.nodes[:0], w.buffers[:0], w.body[:0]
	for i := range page {
		w.array(&page[i])
	}
	w.message(headerRecordBatch, table{page[0].Len(), w.nodes, w.buffers})
	return w.err
}

// Finish marks the end.
func (w *Writer) Finish() error {
	w.put(prefix(0))
	return w.err
}

// Break ends with a message that is cut short, since readers take a stream that just stops for a whole one.
func (w *Writer) Break(why error) {
	w.put(append(prefix(len(why.Error())+8), why.Error()...))
}

// buffer adds one of zeros, to be filled before the next is added.
func (w *Writer) buffer(size int) []byte {
	start := len(w.body)
	w.buffers, w.body = append(w.buffers, [2]int{start, size}), append(w.body, make([]byte, size+(-size&7))...)
	return w.body[start : start+size]
}

// copy adds a buffer that is ready.
func (w *Writer) copy(data []byte) {
	w.buffers = append(w.buffers, [2]int{len(w.body), len(data)})
	w.body = append(append(w.body, data...), make([]byte, -len(data)&7)...)
}

func (w *Writer) array(v *schema.Vector) {
	w.validity(v)
	switch t := v.Type; {
	case t.IsList():
		items, offsets := schema.Vector{Type: t.Item()}, w.buffer(4+4*v.Len())
		for row := range v.Len() {
			for item := range v.At(row).Items() {
				items.Append(item)
			}
			little.PutUint32(offsets[4+4*row:], uint32(items.Len()))
		}
		w.array(&items)
	case t.IsDecimal():
		data := w.buffer(16 * v.Len())
		for row := range v.Len() {
			n := v.At(row).Int128()
			little.PutUint64(data[16*row:], n.Low)
			little.PutUint64(data[16*row+8:], uint64(n.High))
		}
	case t == schema.UUID:
		data := w.buffer(16 * v.Len())
		for row := range v.Len() {
			copy(data[16*row:], v.Bytes(row))
		}
	case t.HasBytes():
		copy(w.buffer(4 + 4*v.Len())[4:], unsafecast.Slice[byte](v.Ends))
		w.copy(v.Data)
	case t == schema.Boolean:
		bits := w.buffer((v.Len() + 7) / 8)
		for row, word := range v.Words {
			bits[row/8] |= byte(word&1) << (row % 8)
		}
	case t == schema.Date:
		data := w.buffer(4 * v.Len())
		for row, word := range v.Words {
			little.PutUint32(data[4*row:], uint32(word))
		}
	default:
		w.copy(unsafecast.Slice[byte](v.Words))
	}
}

func (w *Writer) validity(v *schema.Vector) {
	nulls := 0
	if slices.Contains(v.Nulls, true) {
		bits := w.buffer((v.Len() + 7) / 8)
		for row := range v.Len() {
			if v.IsNull(row) {
				nulls++
			} else {
				bits[row/8] |= 1 << (row % 8)
			}
		}
	} else {
		w.buffer(0)
	}
	w.nodes = append(w.nodes, [2]int{v.Len(), nulls})
}
