package pgfunc

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

func init() {
	fn2("to_char(numeric, text) text", formatNumber)
	fn2("to_char(float8, text) text", formatFloat)
}

// numberFormat is a format such as FM999,990.00 taken apart. Its whole and fraction have only 9, 0 and the comma.
type numberFormat struct {
	unpadded, point       bool
	signBefore, signAfter string
	whole, fraction       string
	prefix, suffix        string
}

var (
	numberFormatParts = regexp.MustCompile(
		`^(FM)?([$#(]*)(S|MI)?((?:[90][90,G]*)?[90])(?:([.D])([90]+))?(S|MI)?([ %)]*)(?:"([^"\\]*)")?$`)
	numberFormats = newMemo(readNumberFormat)
)

func readNumberFormat(format string) (*numberFormat, error) {
	unquoted := strings.IndexByte(format+`"`, '"')
	p := numberFormatParts.FindStringSubmatch(strings.ToUpper(format[:unquoted]) + format[unquoted:])
	if p == nil || p[3] != "" && p[7] != "" || len(format) > maxTimeBytes || mixedCase.MatchString(format[:unquoted]) {
		return nil, Errorf(notSupported,
			"the format %s is not supported: write one like FM999,990.00, with S or MI at one end",
			refusal.Excerpt(format))
	}
	return &numberFormat{
		unpadded: p[1] != "", prefix: p[2], signBefore: p[3], whole: strings.ReplaceAll(p[4], "G", ","),
		point: p[5] != "", fraction: p[6], signAfter: p[7], suffix: p[8] + p[9],
	}, nil
}

var mixedCase = regexp.MustCompile(`Fm|fM|Mi|mI|[^ -~]`)

func formatNumber(number, format string) (string, error) {
	f, err := numberFormats.get(format)
	if err != nil {
		return "", err
	}
	if !isDigit(number[len(number)-1]) {
		return "", Errorf(notSupported, "to_char cannot format %s: cast it to text", number)
	}
	return f.apply(roundDigits(number, len(f.fraction))), nil
}

// formatFloat rounds the binary value, and keeps the sign of one that comes to zero.
// PostgreSQL drops the places beyond 15 digits.
func formatFloat(x float64, format string) (string, error) {
	f, err := numberFormats.get(format)
	if err != nil {
		return "", err
	}
	whole := strconv.FormatFloat(math.Abs(x), 'f', 0, 64)
	if !isFinite(whole) || f.point && len(whole)+len(f.fraction) > 15 {
		return "", Errorf(notSupported, "to_char cannot format the float %v so: cast it to numeric", x)
	}
	return f.apply(strconv.FormatFloat(x, 'f', len(f.fraction), 64)), nil
}

// apply takes a number that has the format's decimal places.
func (f *numberFormat) apply(number string) string {
	number, negative := strings.CutPrefix(number, "-")
	whole, fraction, _ := strings.Cut(number, ".")
	width := len(f.whole) - strings.Count(f.whole, ",")
	if len(whole) > width {
		whole, fraction = strings.Repeat("#", width), strings.Repeat("#", len(fraction))
	}
	if f.unpadded {
		kept := strings.LastIndexByte(f.fraction, '0') + 1
		fraction = fraction[:kept] + strings.TrimRight(fraction[kept:], "0")
	}
	if whole == "0" && fraction != "" {
		whole = ""
	}
	blanks, digits := f.layOut(whole, width)
	sign, space := "", " "
	if f.unpadded {
		blanks, space = 0, ""
	}
	switch {
	case negative:
		sign = "-"
	case f.signBefore == "S" || f.signAfter == "S":
		sign = "+"
	default:
		sign = space
	}
	if f.point {
		digits += "." + fraction
	}
	padding := strings.Repeat(" ", blanks)
	switch {
	case f.signAfter != "":
		return f.prefix + padding + digits + sign + f.suffix
	case f.signBefore == "MI":
		return f.prefix + sign + padding + digits + f.suffix
	}
	return f.prefix + padding + sign + digits + f.suffix
}

// layOut puts digits in the places before the point.
// Those places are blank up to the first digit or the format's first 0.
func (f *numberFormat) layOut(whole string, width int) (blanks int, _ string) {
	var text []byte
	missing := width - len(whole)
	for _, place := range []byte(f.whole) {
		switch {
		case place == ',' && len(text) == 0:
			blanks++
		case place == ',':
			text = append(text, ',')
		case missing == 0:
			text, whole = append(text, whole[0]), whole[1:]
		case place == '0' || len(text) > 0:
			text, missing = append(text, '0'), missing-1
		default:
			blanks, missing = blanks+1, missing-1
		}
	}
	return blanks, string(text)
}
