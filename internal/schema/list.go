package schema

import (
	"encoding/binary"
	"errors"
	"iter"
)

// AppendItem adds one to the bytes of a list.
// An item is 0 for NULL, or 1 and a word, or one more than its size and its bytes.
func AppendItem(list []byte, item Value) []byte {
	switch {
	case item.IsNull():
		return append(list, 0)
	case item.Type.HasBytes():
		return append(binary.AppendUvarint(list, 1+uint64(len(item.Bytes))), item.Bytes...)
	}
	return binary.LittleEndian.AppendUint64(append(list, 1), uint64(item.Word))
}

// cutItem takes the first from the bytes of a list. It reports false if they do not start with one.
func cutItem(list []byte, t Type) (item Value, rest []byte, ok bool) {
	head, n := binary.Uvarint(list)
	switch rest = list[max(0, n):]; {
	case n <= 0:
	case head == 0:
		return Value{}, rest, true
	case t.HasBytes() && head-1 <= uint64(len(rest)):
		return Value{Type: t, Bytes: rest[: head-1 : head-1]}, rest[head-1:], true
	case !t.HasBytes() && head == 1 && len(rest) >= 8:
		return Value{Type: t, Word: int64(binary.LittleEndian.Uint64(rest))}, rest[8:], true
	}
	return Value{}, nil, false
}

// Items yields those of a list. Their bytes are the list's own.
func (v Value) Items() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		item, rest, ok := cutItem(v.Bytes, v.Type.Item())
		for ok && yield(item) {
			item, rest, ok = cutItem(rest, v.Type.Item())
		}
	}
}

func (v Value) validateItems() error {
	for rest := v.Bytes; len(rest) > 0; {
		item, after, ok := cutItem(rest, v.Type.Item())
		if !ok {
			return errors.New("the list is malformed")
		}
		if err := item.Validate(); err != nil {
			return err
		}
		rest = after
	}
	return nil
}

func (v Value) appendList(dst []byte) []byte {
	dst = append(dst, '[')
	start := len(dst)
	for item := range v.Items() {
		if len(dst) > start {
			dst = append(dst, ',')
		}
		dst = item.AppendJSON(dst)
	}
	return append(dst, ']')
}
