package schema

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/decimal"
)

// Type is a column's type. The numbers are stored on disk.
//
// Each type is held as a word or as bytes. But for DOUBLE, one that is Ordered is so as that word or those bytes are.
// So the log, the sorts and the searches need know no more of a type than HasBytes.
type Type uint32

// The types that take no arguments. Null is the type of the NULL value only.
const (
	Null Type = iota
	Boolean
	BigInt
	Double
	Text
	Timestamp
	JSON
	Date
	UUID  = inBytes | iota
	Bytea = inBytes | iota

	anyDecimal = iota
)

// A type's number has its kind, two flags, and then a byte each for a DECIMAL's precision and scale.
const (
	kindMask Type = 1<<7 - 1
	inBytes  Type = 1 << 7
	inList   Type = 1 << 8

	precisionShift, scaleShift = 16, 24
)

// A DECIMAL of up to wordDigits is held as a word, and a longer one in wideBytes, as a UUID is.
const (
	wordDigits = 18
	wideBytes  = 16
)

var (
	simpleTypes = []Type{Null, Boolean, BigInt, Double, Text, Timestamp, JSON, Date, UUID, Bytea}
	simpleNames = strings.Fields("NULL BOOLEAN BIGINT DOUBLE TEXT TIMESTAMPTZ JSON DATE UUID BYTEA")
)

// DecimalOf returns DECIMAL(precision, scale), if there is such a type.
func DecimalOf(precision, scale int) (_ Type, ok bool) {
	if precision < 1 || precision > decimal.MaxDigits || scale < 0 || scale > precision {
		return Null, false
	}
	t := anyDecimal | Type(precision)<<precisionShift | Type(scale)<<scaleShift
	if precision > wordDigits {
		t |= inBytes
	}
	return t, true
}

// ListOf returns the type of lists of another, if there is one.
func ListOf(item Type) (_ Type, ok bool) { return item | inList, item != Null && item.Ordered() }

// ParseType undoes String.
func ParseType(name string) (_ Type, ok bool) {
	if item, isList := strings.CutSuffix(name, "[]"); isList {
		t, _ := ParseType(item)
		return ListOf(t)
	}
	if i := slices.Index(simpleNames, name); i > 0 {
		return simpleTypes[i], true
	}
	var precision, scale int
	_, err := fmt.Sscanf(name, "DECIMAL(%d,%d)", &precision, &scale)
	t, ok := DecimalOf(precision, scale)
	if err == nil && ok {
		return t, name == t.String()
	}
	return Null, false
}

// String returns the name, which the engine knows too.
func (t Type) String() string {
	switch {
	case t.IsList():
		return t.Item().String() + "[]"
	case t.IsDecimal():
		return fmt.Sprintf("DECIMAL(%d,%d)", t.Precision(), t.Scale())
	}
	return simpleNames[t&kindMask]
}

// HasBytes reports whether values of the type are held as bytes and not as a word.
func (t Type) HasBytes() bool { return t == Text || t == JSON || t&(inBytes|inList) != 0 }

// FixedSize returns how many bytes each value has, or 0 if they are held as words or vary.
func (t Type) FixedSize() int {
	if t == UUID || t.IsDecimal() && t.HasBytes() {
		return wideBytes
	}
	return 0
}

// Ordered reports whether Compare agrees with SQL, so that the type can be in keys, orders and predicates.
func (t Type) Ordered() bool { return t != JSON && !t.IsList() }

// IsList reports whether t is one.
func (t Type) IsList() bool { return t&inList != 0 }

// Item returns the type of a list's items, and any other type as it is.
func (t Type) Item() Type { return t &^ inList }

// IsDecimal reports whether t is a DECIMAL of any size.
func (t Type) IsDecimal() bool { return t&(kindMask|inList) == anyDecimal }

// IsNumber reports whether t is a BIGINT, a DOUBLE or a DECIMAL.
func (t Type) IsNumber() bool { return t == BigInt || t == Double || t.IsDecimal() }

// Precision returns how many digits a DECIMAL has.
func (t Type) Precision() int { return int(uint8(t >> precisionShift)) }

// Scale returns how many of those follow the point.
func (t Type) Scale() int { return int(uint8(t >> scaleShift)) }
