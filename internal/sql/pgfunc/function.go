// Package pgfunc has those of PostgreSQL's functions, operators and casts that the engine has no exact equivalent of.
//
// Each gives PostgreSQL 15's answer or an error, never another answer.
// All are deterministic, and give NULL for a NULL argument.
package pgfunc

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unsafe"
)

// MaxResultBytes bounds a result. A function that can multiply the size of its arguments checks it as it goes.
const MaxResultBytes = 64 << 20

// Function is one entry of PostgreSQL's catalog.
type Function struct {
	// Signature is like "to_char(timestamp, text) text", "->>(jsonb, text) text" or, for a cast, "::(text) date".
	// A result that is "setof" a type is a list.
	// A name that starts with _ is not PostgreSQL's, but a part from which some are built.
	Signature string
	// Name is the engine's, and is unique.
	Name string
	// A Zoned function takes the session's TimeZone first. Params has that argument, and Signature does not.
	Zoned  bool
	Params []Type
	Result Type

	// OnWords, unless it is nil, is Call for a function whose arguments and result are all of 64 bits.
	// It is several times as quick.
	OnWords func(a, b, c int64) (int64, error)

	call func(args []Value) (Value, error)
}

// Functions has them all. Each file declares its own.
var Functions []*Function

// Call takes arguments that are not NULL. Any error is an *Error.
func (f *Function) Call(args []Value) (result Value, err error) {
	defer f.Recover(&err)
	if f.Zoned {
		if args[0].zone, err = LoadZone(args[0].Text); err != nil {
			return result, err
		}
	}
	switch result, err = f.call(args); {
	case err == nil && result.Size() > MaxResultBytes:
		err = errTooLarge
	case errors.Is(err, errNull):
		return Value{Null: true}, nil
	}
	return result, err
}

// Recover is deferred, and turns a panic of the function into an error. Any query can call one with any arguments.
func (f *Function) Recover(err *error) {
	if problem := recover(); problem != nil {
		*err = Errorf(internalError, "%s failed: %v", f.Signature, problem)
	}
}

// fn1 and its like declare a function, in an init. Its Go types are those of kindOf, and it returns errNull for NULL.
// It is Zoned if its first parameter is a *time.Location.
func fn1[A, R any](signature string, f func(A) (R, error)) {
	declare[R](signature, func(v []Value) (Value, error) {
		return put(f(get[A](&v[0])))
	}, kindOf[A]()).onWords(func(a, _, _ int64) (int64, error) {
		return toWord(f(fromWord[A](a)))
	})
}

func fn2[A, B, R any](signature string, f func(A, B) (R, error)) {
	declare[R](signature, func(v []Value) (Value, error) {
		return put(f(get[A](&v[0]), get[B](&v[1])))
	}, kindOf[A](), kindOf[B]()).onWords(func(a, b, _ int64) (int64, error) {
		return toWord(f(fromWord[A](a), fromWord[B](b)))
	})
}

func fn3[A, B, C, R any](signature string, f func(A, B, C) (R, error)) {
	declare[R](signature, func(v []Value) (Value, error) {
		return put(f(get[A](&v[0]), get[B](&v[1]), get[C](&v[2])))
	}, kindOf[A](), kindOf[B](), kindOf[C]()).onWords(func(a, b, c int64) (int64, error) {
		return toWord(f(fromWord[A](a), fromWord[B](b), fromWord[C](c)))
	})
}

func fn4[A, B, C, D, R any](signature string, f func(A, B, C, D) (R, error)) {
	declare[R](signature, func(v []Value) (Value, error) {
		return put(f(get[A](&v[0]), get[B](&v[1]), get[C](&v[2]), get[D](&v[3])))
	}, kindOf[A](), kindOf[B](), kindOf[C](), kindOf[D]())
}

// fnN declares a function of any number of arguments.
func fnN[R any](signature string, f func([]Value) (R, error)) {
	declare[R](signature, func(v []Value) (Value, error) { return put(f(v)) })
}

// fnZonedN is fnN for a Zoned function.
func fnZonedN[R any](signature string, f func(*time.Location, []Value) (R, error)) {
	declare[R](signature, func(v []Value) (Value, error) { return put(f(v[0].zone, v[1:])) }, zoneKind, anyKinds)
}

var nameSpelling = strings.NewReplacer(
	"::", "cast", "(", "_", ", ", "_", ") ", "_", " ", "_", "[]", "s",
	"+", "plus", "-", "minus", "*", "star", "/", "slash", "%", "percent", "^", "caret", "<", "lt", ">", "gt", "=", "eq",
	"~", "tilde", "!", "not", "@", "at", "#", "hash", "&", "and", "|", "bar", "?", "has")

// declare panics if the Go types, of which there may be none, are not those of the signature.
func declare[R any](signature string, call func([]Value) (Value, error), kinds ...Kind) *Function {
	f := &Function{Signature: signature, Name: "hitherto_pg_" + nameSpelling.Replace(signature), call: call}
	if f.Zoned = len(kinds) > 0 && kinds[0] == zoneKind; f.Zoned {
		f.Params, kinds[0] = []Type{{Kind: TextKind}}, TextKind
	}
	_, params, result := f.Parts()
	for _, name := range params {
		f.Params = append(f.Params, typeOf(name))
	}
	f.Result = typeOf(result)
	unchecked := len(kinds) == 0 || slices.Contains(kinds, anyKinds)
	fits := f.Result.fits(kindOf[R]()) && (unchecked || slices.EqualFunc(f.Params, kinds, Type.fits))
	if !fits || slices.ContainsFunc(Functions, func(other *Function) bool { return other.Name == f.Name }) {
		panic(fmt.Sprintf("%s is declared twice, or with the wrong Go types", signature))
	}
	Functions = append(Functions, f)
	return f
}

// onWords keeps a way to call a function, if its types allow that. It must then never return errNull.
func (f *Function) onWords(call func(a, b, c int64) (int64, error)) {
	if !slices.ContainsFunc(append([]Type{f.Result}, f.Params...), func(t Type) bool {
		return t.List || t.Kind != IntKind && t.Kind != FloatKind && t.Kind != TimestamptzKind
	}) {
		f.OnWords = call
	}
}

func fromWord[T any](word int64) T { return *(*T)(unsafe.Pointer(&word)) }

func toWord[T any](x T, err error) (int64, error) { return *(*int64)(unsafe.Pointer(&x)), err }

// Parts takes the Signature apart.
func (f *Function) Parts() (name string, params []string, result string) {
	name, rest, _ := strings.Cut(f.Signature, "(")
	list, result, _ := strings.Cut(rest, ") ")
	return name, strings.Split(list, ", "), result
}
