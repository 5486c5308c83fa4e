// Package refusal names the ways in which a request can be turned down, so that
// every protocol can tell a user's mistake from a fault of the server.
package refusal

import (
	"errors"
	"fmt"
	"time"
	"unicode/utf8"
)

// Code is the stable, machine-readable name of a refusal.
type Code string

// The codes. Only Overloaded and Unavailable are worth a retry.
const (
	BadRequest   Code = "bad_request"
	BadRow       Code = "bad_row"
	BadSQL       Code = "bad_sql"
	NotFound     Code = "not_found"
	Forbidden    Code = "forbidden"
	Unauthorized Code = "unauthorized"
	Denied       Code = "denied"
	WrongBatch   Code = "wrong_batch"
	Exists       Code = "exists"
	Incomplete   Code = "incomplete"
	Gone         Code = "gone"
	TooLarge     Code = "too_large"
	Timeout      Code = "timeout"
	OutOfMemory  Code = "out_of_memory"
	Overloaded   Code = "overloaded"
	Unavailable  Code = "unavailable"
	Conflict     Code = "conflict"
	// Only a transaction meets these: it cannot hold a statement, or has lost its snapshot.
	InTransaction Code = "in_transaction"
	Lapsed        Code = "lapsed"
	// Internal is the code of every error that is not a refusal.
	Internal Code = "internal"
)

type coded struct {
	error
	Kind
}

func (e coded) Unwrap() error { return e.error }

// Errorf is fmt.Errorf with a kind.
func Errorf(kind Kind, format string, args ...any) error {
	return coded{fmt.Errorf(format, args...), kind}
}

type delayed struct {
	error
	wait time.Duration
}

func (e delayed) Unwrap() error { return e.error }

// Later adds to a refusal how long to wait before a retry.
func Later(wait time.Duration, err error) error { return delayed{err, wait} }

// RetryAfter returns the wait that Later added, and at least a second.
func RetryAfter(err error) time.Duration {
	d, _ := errors.AsType[delayed](err)
	return max(time.Second, d.wait)
}

// CodeOf returns the code of the outermost error in err's chain that has one.
func CodeOf(err error) Code {
	var c interface{ Code() Code }
	if errors.As(err, &c) {
		return c.Code()
	}
	return Internal
}

// Excerpt quotes a user's text for a message, shortened and with control
// characters escaped.
func Excerpt[T string | []byte](text T) string {
	const most = 60
	if len(text) <= most {
		return fmt.Sprintf("%q", text)
	}
	end := most
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return fmt.Sprintf("%q…", text[:end])
}
