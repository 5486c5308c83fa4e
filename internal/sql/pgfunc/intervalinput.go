package pgfunc

import (
	"math"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

func init() {
	fn1("::(text) interval", readInterval)
	fnN("make_interval(int4, int4, int4, int4, int4, int4, float8) interval", makeInterval)
}

// intervalSum adds up the parts of an interval.
type intervalSum struct {
	interval
	overflowed bool
	// seen has a bit for each unit that a text has used, since it may use none twice.
	seen uint
}

const (
	secondBits = 1<<unitSecond | 1<<unitMillisecond | 1<<unitMicrosecond
	clockBits  = secondBits | 1<<unitMinute | 1<<unitHour
)

func (s *intervalSum) claim(bits uint) bool {
	free := s.seen&bits == 0
	s.seen |= bits
	return free
}

// add passes a fraction down: of years to whole months, of months to days, and of days to microseconds.
func (s *intervalSum) add(whole int64, fraction float64, u timeUnit) {
	length := unitLengths[u]
	size := func(have, each int64) float64 {
		return math.Abs(float64(have)) + math.Abs(float64(whole)*float64(each))
	}
	if max(size(s.months, length.months), size(s.days, length.days)) > math.MaxInt32-12000 ||
		size(s.micros, length.micros) > 9.2e18 {
		s.overflowed = true
	}
	s.interval = interval{s.months + whole*length.months, s.days + whole*length.days, s.micros + whole*length.micros}
	switch {
	case fraction == 0:
	case u >= unitYear:
		s.months += int64(math.RoundToEven(fraction * float64(length.months/12) * 12))
	case u >= unitWeek:
		days, rest := math.Modf(fraction * float64(length.months*30+length.days))
		s.add(int64(days), rest, unitDay)
	default:
		micros, rest := math.Modf(fraction * float64(length.days*perDay+length.micros))
		s.micros += int64(micros) + int64(math.RoundToEven(rest))
	}
}

func (s *intervalSum) total() (interval, error) {
	if s.overflowed {
		return interval{}, errIntervalRange
	}
	return s.interval, nil
}

func makeInterval(v []Value) (interval, error) {
	var s intervalSum
	for i, u := range [...]timeUnit{unitYear, unitMonth, unitWeek, unitDay, unitHour, unitMinute} {
		s.add(v[i].Word, 0, u)
	}
	micros, err := wholeMicros(v[6].float() * perSecond)
	if err != nil {
		return interval{}, err
	}
	s.add(micros, 0, unitMicrosecond)
	return s.total()
}

func readInterval(text string) (interval, error) {
	var s intervalSum
	r, ok := reader{text}, false
	switch {
	case len(text) > 2*maxTimeBytes:
	case r.take('P'):
		ok = s.readISO(&r)
	default:
		ok = s.readWords(&r)
	}
	if !ok {
		return interval{}, Errorf(badDatetime,
			"invalid input syntax for type interval: %s; write it as in 1 day 2 hours", refusal.Excerpt(text))
	}
	return s.total()
}

// readISO reads what follows the P of P1Y2M3DT4H5M6.5S.
func (s *intervalSum) readISO(r *reader) (ok bool) {
	designators, units := "YMWD", []timeUnit{unitYear, unitMonth, unitWeek, unitDay}
	for r.rest != "" {
		if r.take('T') {
			designators, units = "HMS", []timeUnit{unitHour, unitMinute, unitSecond}
		}
		n, err := strconv.ParseFloat(r.while(func(c byte) bool { return isDigit(c) || c == '.' || c == '-' }), 64)
		i := strings.IndexByte(designators, r.peek())
		if ok = err == nil && i >= 0 && math.Abs(n) < 1e15; !ok {
			break
		}
		r.next(1)
		whole, fraction := math.Modf(n)
		s.add(int64(whole), fraction, units[i])
	}
	return ok
}

// readWords reads the likes of "@ 1 day 2 hours ago", "1h30m" and "1-2 3 04:05:06".
func (s *intervalSum) readWords(r *reader) bool {
	r.while(func(c byte) bool { return isSpace(c) || c == '@' })
	for r.rest != "" {
		if s.seen != 0 && strings.EqualFold(strings.TrimRight(r.rest, whiteSpace), "ago") {
			s.interval = s.negated()
			break
		}
		if !s.readPart(r) {
			return false
		}
		r.while(func(c byte) bool { return isSpace(c) || c == ',' })
	}
	return s.seen != 0
}

func (s *intervalSum) readPart(r *reader) bool {
	start, sign := r.peek(), r.sign()
	if start == '+' || start == '-' {
		r.while(isSpace)
	}
	n, digits := r.number()
	ended := func() bool { return r.rest == "" || isSpace(r.peek()) || r.peek() == ',' }
	switch {
	case digits == 0 && start != '.':
		return false
	case r.take(':'):
		hours, minutes, micros, ok := r.afterHours(n)
		s.add(sign*hours, 0, unitHour)
		s.add(sign*(minutes*perMinute+micros), 0, unitMicrosecond)
		return ok && ended() && s.claim(clockBits)
	case r.take('-'):
		months, digits := r.number()
		s.add(sign*n, 0, unitYear)
		s.add(sign*months, 0, unitMonth)
		return digits > 0 && months < 12 && ended() && s.claim(1<<unitMonth)
	}
	fraction, found := r.fraction()
	u := r.unitOfNumber()
	bits := uint(1) << u
	if u == unitSecond && fraction != 0 {
		bits = secondBits
	}
	// PostgreSQL loses a fraction that comes after a time.
	if digits == 0 && !found || !u.isLength() || u == unitQuarter || fraction != 0 && s.seen&clockBits == clockBits {
		return false
	}
	s.add(sign*n, float64(sign)*fraction, u)
	return s.claim(bits)
}

// unitOfNumber reads the unit after a number. With none, a number is days before a time, and seconds at the end.
func (r *reader) unitOfNumber() timeUnit {
	spaced := r.while(isSpace) != ""
	word := r.while(isLetter)
	switch ahead := *r; {
	case word == "" && r.rest == "":
		return unitSecond
	case word == "":
		ahead.sign()
		_, digits := ahead.number()
		if spaced && digits > 0 && ahead.take(':') {
			return unitDay
		}
	case r.rest == "" || isSpace(r.peek()) || r.peek() == ',':
		return unitNamed(word)
	case isDigit(r.peek()) && len(word) == 1 && strings.ContainsAny(word, "ydhmsYDHMS"):
		return unitNamed(word)
	}
	return 0
}
