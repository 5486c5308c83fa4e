package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"unicode/utf8"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

// numberSurvey holds what the values of one field show about the dots and commas in its numbers.
type numberSurvey struct {
	point, comma reading
	// withDot and withComma are values that the two readings disagree on, such as 1.250 and 1,250.
	withDot, withComma string
	// grouped is a value that has its thousands marked, in either reading.
	grouped string
	// other is an excerpt of the first value that is no number, and otherLine is where it is.
	other     string
	otherLine int64

	// commaSeparated is set by a marked number in a file that has commas between its fields.
	// Spreadsheets that write decimal commas choose another separator.
	commaSeparated bool
	// ungrouped is set by a value such as 8080, which whatever marks thousands would have marked.
	ungrouped bool
	// spaced is set by a value such as 200 404, and address by one such as 192.168.100.101.
	spaced, address bool
	// decided is the way that a stream has shown, or Plain.
	decided Digits
}

// reading is a field's values as DecimalPoint or as DecimalComma takes them.
type reading struct {
	fitting int64
	// decimals and thousands are values with that mark which read only this way. both is set by one that has the two.
	decimals, thousands string
	both                bool

	// fraction is set by a value that is not written as an integer, and notBigInt by one that does not equal a BIGINT.
	fraction, notBigInt bool
	// long is set by a value with more digits than every DOUBLE holds.
	long bool
	// rounded is a value of which a DOUBLE would lose digits.
	rounded string
}

// looseNumber is what people and programs write for a number, beyond JSON's grammar.
var looseNumber = regexp.MustCompile(`^([-+]?(\.\d+|(0|[1-9]\d*)\.\d*)([eE][-+]?\d+)?|(?i:nan|[-+]?inf(inity)?))$`)

// mayBeNumber spares most text the patterns, which cost more than all else that is done with a field.
func mayBeNumber(text []byte) bool {
	if len(text) > 400 {
		return false
	}
	for i, c := range text {
		switch {
		case isDigit(c), c == '.':
		case c == '+', c == '-':
			if i > 0 && text[i-1]|0x20 != 'e' {
				return false
			}
		case i == 0 && c == minusSign[0]:
		case i > 0 && (c == ',' || c == ' ' || c == '\'' || c|0x20 == 'e' || c >= utf8.RuneSelf):
		default:
			word := text[i:]
			return i <= 1 && (equalsFolded(word, "nan") || equalsFolded(word, "inf") || equalsFolded(word, "infinity"))
		}
	}
	return true
}

// equalsFolded reports whether b is an ASCII word, in either case.
func equalsFolded(b []byte, word string) bool {
	return len(b) == len(word) && bytes.EqualFold(b, []byte(word))
}

// add reports whether text is a number in either reading.
func (n *numberSurvey) add(text []byte, isJSON, commaSeparated bool) bool {
	if n.addInteger(text) {
		return true
	}
	if !mayBeNumber(text) {
		return false
	}
	plain, dot := isJSON || isPlainNumber(text) || looseNumber.Match(text), bytes.IndexByte(text, '.')
	if plain && dot < 0 {
		n.point.add(text)
		n.comma.add(text)
		n.ungrouped = n.ungrouped || len(text) > 3 && isDigit(text[0])
		return true
	}
	asPoint, isPoint := text, plain
	if !plain {
		asPoint, isPoint = DecimalPoint.plain(text)
	}
	asComma, isComma := text, false
	if !isJSON && (!plain || len(text)-dot == 4) {
		asComma, isComma = DecimalComma.plain(text)
	}
	if isPoint {
		n.point.add(asPoint)
	}
	if isComma {
		n.comma.add(asComma)
	}
	switch {
	case !isPoint && !isComma:
		return false
	case !isComma:
		n.point.addMarks(text, '.', ',')
	case !isPoint:
		n.comma.addMarks(text, ',', '.')
		n.address = n.address || isAddress(text)
	case dot >= 0:
		keepFirst(&n.withDot, text)
	case bytes.IndexByte(text, ',') >= 0:
		keepFirst(&n.withComma, text)
	default:
		n.spaced = n.spaced || bytes.IndexByte(text, ' ') >= 0
	}
	if !plain && bytes.ContainsAny(text, groupSpaces) {
		keepFirst(&n.grouped, text)
	}
	n.commaSeparated = n.commaSeparated || commaSeparated
	return true
}

// needsNoExample reports whether an integer is of no use as a value that a DOUBLE would round.
func (n *numberSurvey) needsNoExample(integer int64) bool {
	return -1<<53 <= integer && integer <= 1<<53 || n.point.rounded != "" && n.comma.rounded != ""
}

// addInteger is the quick way of add for a BIGINT. It reports false, and adds nothing, for any other text.
func (n *numberSurvey) addInteger(text []byte) bool {
	integer, ok := parsePlainInt(text)
	if !ok || !n.needsNoExample(integer) {
		return false
	}
	n.point.fitting++
	n.comma.fitting++
	if len(text) > doubleDigits {
		n.point.long, n.comma.long = true, true
	}
	n.ungrouped = n.ungrouped || len(text) > 3 && text[0] != '-'
	return true
}

// join takes in what later values show.
func (n *numberSurvey) join(later *numberSurvey) {
	n.point.join(&later.point)
	n.comma.join(&later.comma)
	n.withDot, n.withComma = cmp.Or(n.withDot, later.withDot), cmp.Or(n.withComma, later.withComma)
	n.grouped = cmp.Or(n.grouped, later.grouped)
	n.other, n.otherLine = cmp.Or(n.other, later.other), cmp.Or(n.otherLine, later.otherLine)
	n.commaSeparated, n.ungrouped = n.commaSeparated || later.commaSeparated, n.ungrouped || later.ungrouped
	n.spaced, n.address = n.spaced || later.spaced, n.address || later.address
}

func (r *reading) join(later *reading) {
	r.fitting += later.fitting
	r.decimals, r.thousands = cmp.Or(r.decimals, later.decimals), cmp.Or(r.thousands, later.thousands)
	r.both, r.fraction = r.both || later.both, r.fraction || later.fraction
	r.notBigInt, r.long = r.notBigInt || later.notBigInt, r.long || later.long
	r.rounded = cmp.Or(r.rounded, later.rounded)
}

func keepFirst(example *string, text []byte) {
	if *example == "" {
		*example = string(text)
	}
}

func isAddress(text []byte) bool {
	if bytes.Count(text, []byte(".")) != 3 {
		return false
	}
	_, err := netip.ParseAddr(string(text))
	return err == nil
}

func (r *reading) add(plain []byte) {
	r.fitting++
	if isShortInteger(plain) {
		return
	}
	r.long = r.long || len(plain) > doubleDigits
	r.fraction = r.fraction || bytes.ContainsAny(plain, ".eEnN")
	if !r.notBigInt {
		_, fits := parseInt(plain)
		r.notBigInt = !fits
	}
	if r.rounded == "" && !fitsDouble(plain) {
		r.rounded = string(plain)
	}
}

// shown reports whether some value reads only this way.
func (r *reading) shown() bool { return r.decimals != "" || r.thousands != "" }

func (r *reading) addMarks(text []byte, decimal, thousand byte) {
	hasDecimals, hasThousands := bytes.IndexByte(text, decimal) >= 0, bytes.IndexByte(text, thousand) >= 0
	if hasDecimals {
		keepFirst(&r.decimals, text)
	}
	if hasThousands {
		keepFirst(&r.thousands, text)
	}
	r.both = r.both || hasDecimals && hasThousands
}

// convention is what the fields that certainly hold numbers show about the program that wrote them.
type convention struct {
	decimalPoint, commaThousands bool
	decimalComma, dotThousands   bool
}

// convention asks only fields that are declared or prove to be numbers, so that text never sways a number.
func (s *Survey) convention() convention {
	var c convention
	var bareCommas bool
	for _, f := range s.Fields {
		n, declared := &f.numbers, s.isDeclaredNumber(f)
		switch {
		case s.table != nil && !declared:
		case !declared && max(n.point.fitting, n.comma.fitting) < f.values:
		case n.point.fitting >= n.comma.fitting && n.decided != DecimalComma:
			c.decimalPoint = c.decimalPoint || n.point.decimals != ""
			c.commaThousands = c.commaThousands || n.point.both || n.point.thousands != "" && !n.ungrouped
		case n.comma.decimals == "":
		case n.comma.both || declared:
			c.decimalComma, c.dotThousands = true, c.dotThousands || n.comma.thousands != ""
		case !n.commaSeparated:
			bareCommas, c.dotThousands = true, c.dotThousands || n.comma.thousands != ""
		}
	}
	// Beside 0.5, a field of 0,1 holds lists.
	c.decimalComma = c.decimalComma || bareCommas && !c.hasPoints()
	return c
}

func (c convention) hasPoints() bool  { return c.decimalPoint || c.commaThousands }
func (c convention) onlyPoints() bool { return c.hasPoints() && !c.decimalComma }
func (c convention) onlyCommas() bool { return c.decimalComma && !c.hasPoints() }

// digits decides how a field's numbers are written: by its own values, or else by the file's convention.
// With Plain it has found no way, and only what cannot be misread is taken; an error then says what is in doubt.
// A declared field is known to hold numbers. Any other might as well hold lists or addresses, and needs more evidence.
func (n *numberSurvey) digits(file convention, declared bool) (Digits, error) {
	point, comma := &n.point, &n.comma
	switch {
	case point.shown() && comma.shown():
		return Plain, nil
	case point.decimals != "", point.thousands != "" && (declared || !n.ungrouped):
		return DecimalPoint, nil
	case point.thousands != "":
		return Plain, commaDoubt(point.thousands)
	case comma.both:
		return DecimalComma, nil
	case comma.decimals != "":
		switch {
		case !declared && (n.commaSeparated || file.hasPoints()):
			return Plain, commaDoubt(comma.decimals)
		case n.commaSeparated && n.withDot != "":
			return Plain, nil // a stray 0,1 must not make thousands of 1.250
		}
		return DecimalComma, nil
	case comma.thousands != "":
		if file.onlyCommas() && !n.commaSeparated && !n.address {
			return DecimalComma, nil
		}
		return Plain, nil
	}
	return n.digitsOfFile(file, declared)
}

// digitsOfFile is digits for a field whose values all read both ways.
func (n *numberSurvey) digitsOfFile(file convention, declared bool) (Digits, error) {
	switch {
	case n.withComma != "":
		switch {
		case file.onlyCommas() && (declared || !n.commaSeparated):
			return DecimalComma, nil
		case file.onlyPoints() && (declared || file.commaThousands && !n.ungrouped):
			return DecimalPoint, nil
		}
		return Plain, commaDoubt(n.withComma)
	case n.withDot != "" && file.decimalComma:
		if file.onlyCommas() && file.dotThousands && !n.commaSeparated {
			return DecimalComma, nil
		}
		return Plain, fmt.Errorf("the dot in %s %w", refusal.Excerpt(n.withDot), errDotDoubt)
	case n.spaced && !declared && !file.decimalComma:
		return Plain, fmt.Errorf("%s could be one number or several", refusal.Excerpt(n.grouped))
	}
	return DecimalPoint, nil
}

var errDotDoubt = errors.New("could mark decimals or thousands, since another column seems to have decimal commas")

func commaDoubt(example string) error {
	return fmt.Errorf("the comma in %s could mark decimals, thousands or a list", refusal.Excerpt(example))
}

// as returns the reading that goes with d.
func (n *numberSurvey) as(d Digits) *reading {
	if d == DecimalComma {
		return &n.comma
	}
	return &n.point
}

// example returns a value that d takes otherwise than Plain would, or "".
func (n *numberSurvey) example(d Digits) string {
	switch d {
	case DecimalPoint:
		return cmp.Or(n.withComma, n.point.thousands, n.grouped)
	case DecimalComma:
		return cmp.Or(n.withDot, n.withComma, n.comma.thousands, n.comma.decimals, n.grouped)
	}
	return ""
}
