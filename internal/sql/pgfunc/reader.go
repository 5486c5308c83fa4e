package pgfunc

import (
	"math"
	"strconv"
	"strings"
)

// reader takes pieces off the front of a text.
type reader struct{ rest string }

func isDigit(c byte) bool  { return c-'0' <= 9 }
func isLetter(c byte) bool { return c|0x20-'a' < 26 }
func isSpace(c byte) bool  { return c == ' ' || c-'\t' <= '\r'-'\t' }

// peek returns 0 at the end.
func (r *reader) peek() byte {
	if r.rest == "" {
		return 0
	}
	return r.rest[0]
}

func (r *reader) next(n int) (piece string) {
	piece, r.rest = r.rest[:n], r.rest[n:]
	return piece
}

func (r *reader) take(c byte) bool {
	found := r.rest != "" && r.rest[0] == c
	if found {
		r.rest = r.rest[1:]
	}
	return found
}

// takeFold takes a word in any case.
func (r *reader) takeFold(word string) bool {
	found := len(r.rest) >= len(word) && strings.EqualFold(r.rest[:len(word)], word)
	if found {
		r.next(len(word))
	}
	return found
}

func (r *reader) while(wanted func(byte) bool) string {
	n := 0
	for n < len(r.rest) && wanted(r.rest[n]) {
		n++
	}
	return r.next(n)
}

// number returns the greatest int64 for one that is greater still.
func (r *reader) number() (n int64, digits int) {
	text := r.while(isDigit)
	if text != "" {
		n, _ = strconv.ParseInt(text, 10, 64)
	}
	return n, len(text)
}

// fraction reads a point and digits, if they are next.
func (r *reader) fraction() (f float64, found bool) {
	if len(r.rest) < 2 || r.rest[0] != '.' || !isDigit(r.rest[1]) {
		return 0, false
	}
	start := r.rest
	r.next(1)
	f, _ = strconv.ParseFloat(start[:1+len(r.while(isDigit))], 64)
	return f, true
}

// sign reads one if it is next, and returns 1 or -1.
func (r *reader) sign() int64 {
	if !r.take('+') && r.take('-') {
		return -1
	}
	return 1
}

// afterHours reads what follows the first number and colon of 1:02, 1:02:03.4 or, with no hours, 2:03.4.
func (r *reader) afterHours(first int64) (hours, minutes, micros int64, ok bool) {
	minutes, digits := r.number()
	hours, seconds, hasSeconds := first, int64(0), digits > 0 && r.take(':')
	if hasSeconds {
		seconds, digits = r.number()
	}
	fraction, hasFraction := r.fraction()
	if hasFraction && !hasSeconds {
		hours, minutes, seconds = 0, first, minutes
	}
	return hours, minutes, seconds*perSecond + int64(math.RoundToEven(fraction*perSecond)), digits > 0 &&
		minutes < 60 && seconds <= 60
}
