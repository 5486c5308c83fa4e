package pgfunc

import (
	"math"
	"strings"
	"time"
)

// Kind is how the engine holds a value.
type Kind int

// The kinds. Every integer has 64 bits, and so has every float. TextKind also holds numeric, json and jsonb.
const (
	BoolKind Kind = iota + 1
	IntKind
	FloatKind
	TextKind
	DateKind
	TimeKind
	TimestampKind
	TimestamptzKind
	IntervalKind

	// These describe only the parameters of Go functions.
	listKind
	zoneKind
	anyKinds
)

var kinds = map[string]Kind{
	"bool": BoolKind, "int2": IntKind, "int4": IntKind, "int8": IntKind, "float4": FloatKind, "float8": FloatKind,
	"text": TextKind, "numeric": TextKind, "json": TextKind, "jsonb": TextKind,
	"date": DateKind, "time": TimeKind, "timestamp": TimestampKind, "timestamptz": TimestamptzKind,
	"interval": IntervalKind,
}

// Type is a kind, or a list of it.
type Type struct {
	Kind Kind
	List bool
}

func typeOf(name string) Type {
	item := strings.TrimSuffix(strings.TrimPrefix(name, "setof "), "[]")
	if kinds[item] == 0 {
		panic("the engine has no type for " + name)
	}
	return Type{kinds[item], item != name}
}

func (t Type) fits(k Kind) bool { return t.List && k == listKind || !t.List && k == t.Kind }

// Value is an argument or a result, as the engine has it.
type Value struct {
	Null bool
	// Word is 0 or 1, an integer, the bits of a float, or a count of days or microseconds.
	// An interval also has Months and Days.
	Word         int64
	Months, Days int32
	Text         string
	Items        []Value

	zone *time.Location
}

// Size is about the bytes that the engine needs for v.
func (v *Value) Size() int {
	size := 16 + len(v.Text)
	for i := range v.Items {
		size += v.Items[i].Size()
	}
	return size
}

func (v *Value) float() float64 { return math.Float64frombits(uint64(v.Word)) }

type (
	// date counts days from 1970.
	date int64
	// clock is a time of day, in microseconds.
	clock int64
	// timestamp is a reading of a calendar and a clock, in microseconds from 1970.
	timestamp int64
	// instant is a timestamptz: microseconds from 1970 in UTC.
	instant  int64
	interval struct{ months, days, micros int64 }
)

// These and their negatives are the engine's infinities.
const (
	infiniteDate = math.MaxInt32
	infinity     = math.MaxInt64
)

// kindOf lists the Go types that a function may have. A list is a []Value, or as a result also a []string.
func kindOf[T any]() Kind {
	switch any((*T)(nil)).(type) {
	case *bool:
		return BoolKind
	case *int64:
		return IntKind
	case *float64:
		return FloatKind
	case *string:
		return TextKind
	case *date:
		return DateKind
	case *clock:
		return TimeKind
	case *timestamp:
		return TimestampKind
	case *instant:
		return TimestamptzKind
	case *interval:
		return IntervalKind
	case *[]Value, *[]string:
		return listKind
	case **time.Location:
		return zoneKind
	}
	return 0
}

func get[T any](v *Value) (result T) {
	switch x := any(&result).(type) {
	case *bool:
		*x = v.Word != 0
	case *int64, *float64, *date, *clock, *timestamp, *instant:
		return fromWord[T](v.Word)
	case *string:
		*x = v.Text
	case *interval:
		*x = interval{int64(v.Months), int64(v.Days), v.Word}
	case *[]Value:
		*x = v.Items
	case **time.Location:
		*x = v.zone
	default:
		panic("a list must be taken as a []Value")
	}
	return result
}

func put[T any](result T, err error) (v Value, _ error) {
	if err != nil {
		return v, err
	}
	switch x := any(&result).(type) {
	case *bool:
		if *x {
			v.Word = 1
		}
	case *int64, *float64, *date, *clock, *timestamp, *instant:
		v.Word, _ = toWord(result, nil)
	case *string:
		v.Text = *x
	case *interval:
		v = Value{Months: int32(x.months), Days: int32(x.days), Word: x.micros}
		if int64(v.Months) != x.months || int64(v.Days) != x.days {
			err = errIntervalRange
		}
	case *[]Value:
		v.Items = *x
	case *[]string:
		v.Items = make([]Value, len(*x))
		for i, text := range *x {
			v.Items[i].Text = text
		}
	}
	return v, err
}
