package metric

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/zeebo/xxh3"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Limits on one series.
const (
	MaxLabels      = 1000
	maxSeriesBytes = 64 << 10
)

// Label is one of a series.
type Label struct{ Name, Value []byte }

// Series is a name and labels. Fill it in, and then seal it.
type Series struct {
	Name, Source []byte
	Labels       []Label
	// Unowned is set if the labels name no source, so that it is the sender's own.
	Unowned bool

	// Key tells it from every other series. Its lower half is stored, and has only to do so among those that
	// have the same name and source.
	Key    xxh3.Uint128
	hashed []byte
}

// Reset empties the series, and keeps its memory.
func (s *Series) Reset() { s.Name, s.Source, s.Labels, s.Unowned = nil, nil, s.Labels[:0], false }

// AddLabel leaves it to Check to refuse those that are too many.
func (s *Series) AddLabel(name, value []byte) {
	if len(s.Labels) <= MaxLabels {
		s.Labels = append(s.Labels, Label{name, value})
	}
}

// Label returns the value of one, or nil.
func (s *Series) Label(name string) []byte {
	for i := range s.Labels {
		if string(s.Labels[i].Name) == name {
			return s.Labels[i].Value
		}
	}
	return nil
}

func byName(a, b Label) int { return bytes.Compare(a.Name, b.Name) }

// Seal sorts the labels, and sets the key. The key is part of the stored format.
func (s *Series) Seal() {
	if !slices.IsSortedFunc(s.Labels, byName) {
		slices.SortFunc(s.Labels, byName)
	}
	b := appendSized(appendSized(s.hashed[:0], s.Name), s.Source)
	for i := 0; i < len(s.Labels) && len(b) <= maxSeriesBytes; i++ {
		b = appendSized(appendSized(b, s.Labels[i].Name), s.Labels[i].Value)
	}
	s.Key, s.hashed = xxh3.Hash128(b), b
}

func appendSized(dst, text []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

// Check says what keeps a sealed series from being stored. Another with the same key need not be checked.
func (s *Series) Check() error {
	switch {
	case len(s.Name) == 0:
		return errors.New("the series has no name")
	case !utf8.Valid(s.Name) || bytes.IndexByte(s.Name, 0) >= 0:
		return errors.New("the name is not valid UTF-8, or has a NUL")
	case len(s.Labels) > MaxLabels || len(s.hashed) > maxSeriesBytes:
		return fmt.Errorf("a series has at most %d labels, and %d KiB", MaxLabels, maxSeriesBytes>>10)
	}
	for i, l := range s.Labels {
		switch {
		case len(l.Name) == 0:
			return errors.New("a label has no name")
		case !utf8.Valid(l.Name) || !utf8.Valid(l.Value):
			return fmt.Errorf("label %s is not valid UTF-8", refusal.Excerpt(l.Name))
		case i > 0 && bytes.Equal(l.Name, s.Labels[i-1].Name):
			return fmt.Errorf("label %s is there twice", refusal.Excerpt(l.Name))
		}
	}
	return nil
}

// AppendLabels appends them as a JSON object. It stops soon after the size that a series may have.
func (s *Series) AppendLabels(dst []byte) []byte {
	dst, size := append(dst, '{'), 0
	for i := 0; i < len(s.Labels) && size <= maxSeriesBytes; i++ {
		l := s.Labels[i]
		if size += len(l.Name) + len(l.Value); i > 0 {
			dst = append(dst, ',')
		}
		dst = append(schema.AppendJSONString(dst, charset.Mend(l.Name)), ':')
		dst = schema.AppendJSONString(dst, charset.Mend(l.Value))
	}
	return append(dst, '}')
}
