package pgfunc

import (
	"errors"
	"fmt"
	"strings"
)

// The SQLSTATEs.
const (
	notSupported     = "0A000"
	numberOutOfRange = "22003"
	nullNotAllowed   = "22004"
	badDatetime      = "22007"
	datetimeOverflow = "22008"
	divisionByZero   = "22012"
	badParameter     = "22023"
	badText          = "22P02"
	limitExceeded    = "54000"
	internalError    = "XX000"
)

var (
	// errNull is how a function returns NULL.
	errNull          = errors.New("the result is NULL")
	errTooLarge      = Errorf(limitExceeded, "a function's result is larger than %d MiB", MaxResultBytes>>20)
	errIntervalRange = Errorf(datetimeOverflow, "interval out of range")
)

// Error is an error as PostgreSQL's clients get it.
type Error struct{ State, Message string }

func (e *Error) Error() string { return e.Message }

// Errorf returns an *Error.
func Errorf(state, format string, args ...any) error {
	return &Error{state, fmt.Sprintf(format, args...)}
}

const statePrefix = "SQLSTATE "

// Spell returns the text in which an error passes through the engine: "SQLSTATE 22012: division by zero".
func Spell(err error) string {
	state := internalError
	if e, ok := errors.AsType[*Error](err); ok {
		state = e.State
	}
	return statePrefix + state + ": " + err.Error()
}

// Spelled undoes Spell, and returns nil for any other text.
func Spelled(text string) *Error {
	rest, ok := strings.CutPrefix(text, statePrefix)
	state, message, found := strings.Cut(rest, ": ")
	if !ok || !found || len(state) != 5 || strings.Trim(state, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") != "" {
		return nil
	}
	return &Error{state, message}
}
