package pgfunc

import (
	"strings"
	"time"
	"unicode/utf8"
)

func init() {
	fn2("to_char(timestamp, text) text", func(t timestamp, format string) (string, error) {
		return formatInstant(noZone, instant(t), format)
	})
	fn3("to_char(timestamptz, text) text", formatInstant)
	fn2("to_char(interval, text) text", formatInterval)
}

var noZone = time.FixedZone("", 0)

// formatItem is a pattern of a format such as YYYY-MM-DD, or one character of its text.
type formatItem struct {
	// pattern is in capitals, and empty for a character. text is as it was written.
	pattern, text string
	quoted        bool
	// The prefixes FM and TM, and the suffix TH or th.
	unpadded, translated bool
	ordinal              string
}

// timePatterns may also be written in small letters. Each comes before those that it starts with.
var timePatterns = strings.Fields(
	`A.D. A.M. AD AM B.C. BC CC DAY Day DDD DD DY Dy D FF1 FF2 FF3 FF4 FF5 FF6 FX HH24 HH12 HH
	IDDD ID IW IYYY IYY IY I J MI MM MONTH Month MON Mon MS OF P.M. PM Q RM
	SSSSS SSSS SS TZH TZM TZ US WW W Y,YYY YYYY YYY YY Y`)

var timeFormats = newMemo(readTimeFormat)

func readTimeFormat(format string) (items []formatItem, _ error) {
	if len(format) > maxMemoBytes {
		return nil, Errorf(limitExceeded, "a format may have at most %d bytes", maxMemoBytes)
	}
	r := reader{format}
	word := func(choices ...string) string {
		for _, choice := range choices {
			if strings.HasPrefix(r.rest, choice) || strings.HasPrefix(r.rest, strings.ToLower(choice)) {
				return r.next(len(choice))
			}
		}
		return ""
	}
	character := func() string {
		_, size := utf8.DecodeRuneInString(r.rest)
		return r.next(size)
	}
	for r.rest != "" {
		prefix := strings.ToUpper(word("FM", "TM"))
		switch text := word(timePatterns...); {
		case text != "":
			item := formatItem{
				pattern: strings.ToUpper(text), text: text, unpadded: prefix == "FM", translated: prefix == "TM",
			}
			item.ordinal = word("TH")
			if item.ordinal == "" && strings.HasPrefix(r.rest, "SP") {
				r.next(2) // PostgreSQL accepts this suffix, and does nothing for it
			}
			items = append(items, item)
		case r.take('"'):
			for r.rest != "" && !r.take('"') {
				if len(r.rest) > 1 {
					r.take('\\')
				}
				items = append(items, formatItem{text: character(), quoted: true})
			}
		case r.rest != "":
			if strings.HasPrefix(r.rest, `\"`) {
				r.next(1)
			}
			items = append(items, formatItem{text: character()})
		}
	}
	return items, nil
}

// formatted is what a format shows: a time, or else an interval.
type formatted struct {
	// local is the zero time for an interval.
	local                       time.Time
	isInterval                  bool
	year, month, day, dayOfYear int64
	micros                      int64
}

func formatInstant(zone *time.Location, t instant, format string) (string, error) {
	wall, err := toWall(zone, t)
	if err != nil {
		return "", err
	}
	if isInfinite(t) {
		return "", errNull
	}
	local := time.UnixMicro(int64(t)).In(zone)
	year, month, day := wall.civil().Date()
	f := formatted{
		local, false, int64(year), int64(month), int64(day), int64(wall.civil().YearDay()), int64(wall.clock()),
	}
	return f.format(format)
}

func formatInterval(i interval, format string) (string, error) {
	f := formatted{time.Time{}, true, i.months / 12, i.months % 12, i.days, i.months*30 + i.days, i.micros}
	if f.dayOfYear != int64(int32(f.dayOfYear)) {
		return "", errIntervalRange
	}
	return f.format(format)
}

func (f *formatted) format(format string) (string, error) {
	items, err := timeFormats.get(format)
	if err != nil {
		return "", err
	}
	if format == "" {
		return "", errNull
	}
	text := make([]byte, 0, 64)
	for i := range items {
		item := &items[i]
		if item.pattern == "" {
			text = append(text, item.text...)
			continue
		}
		n, digits := f.number(item)
		switch {
		case digits == 0 && f.isInterval:
			return "", Errorf(notSupported,
				"%s is not supported in the format of an interval: use YYYY, MM, DD, HH24, MI, SS, MS or US", item.text)
		case digits == 0:
			if n, digits = f.calendarNumber(item.pattern); digits == 0 {
				text = f.appendWord(text, item)
				continue
			}
		}
		text = item.appendNumber(text, n, digits)
	}
	return string(text), nil
}

// number returns no digits unless the pattern is a number that an interval has too.
func (f *formatted) number(item *formatItem) (n int64, digits int) {
	signInside := false // whether a minus takes the place of a digit
	switch p := item.pattern; p {
	case "YYYY":
		n, digits = f.year, 4
	case "YYY", "YY", "Y":
		n, digits = f.year%powersOfTen[len(p)], len(p)
		if n == 0 && f.year < 0 && p != "Y" {
			digits++
		}
	case "MM":
		n, digits = f.month, 2
	case "DD":
		n, digits, signInside = f.day, 2, true
	case "DDD":
		n, digits, signInside = f.dayOfYear, 3, true
	case "HH24":
		n, digits = f.micros/perHour, 2
	case "HH", "HH12":
		if n, digits = f.micros/perHour%12, 2; n == 0 {
			if n = 12; f.micros <= -perHour {
				digits++
			}
		}
	case "MI":
		n, digits = f.micros/perMinute%60, 2
	case "SS":
		n, digits = f.micros/perSecond%60, 2
	case "SSSS", "SSSSS":
		n, digits = f.micros/perSecond, 1
	}
	if places := fractionPlaces(item.pattern); places > 0 {
		n, digits, signInside = f.micros%perSecond/powersOfTen[6-places], places, true
	}
	if signInside && n < 0 {
		digits = max(1, digits-1)
	}
	return n, digits
}

// fractionPlaces is 0 unless the pattern is a fraction of a second.
func fractionPlaces(pattern string) int {
	switch {
	case pattern == "MS":
		return 3
	case pattern == "US":
		return 6
	case strings.HasPrefix(pattern, "FF"):
		return int(pattern[2] - '0')
	}
	return 0
}

func (f *formatted) calendarNumber(pattern string) (n int64, digits int) {
	isoYear, isoWeek := f.local.ISOWeek()
	switch pattern {
	case "IYYY":
		return int64(isoYear), 4
	case "IYY", "IY", "I":
		return int64(isoYear) % powersOfTen[len(pattern)], len(pattern)
	case "IW":
		return int64(isoWeek), 2
	case "ID":
		return isoWeekday(f.local), 1
	case "IDDD":
		return int64(isoWeek-1)*7 + isoWeekday(f.local), 3
	case "D":
		return int64(f.local.Weekday()) + 1, 1
	case "W":
		return (f.day + 6) / 7, 1
	case "WW":
		return (f.dayOfYear + 6) / 7, 2
	case "Q":
		return (f.month + 2) / 3, 1
	case "CC":
		return (f.year + 99) / 100, 2
	case "J":
		return int64(dateOf(f.local.Date())) + julian1970, 1
	}
	return 0, 0
}

func (item *formatItem) appendNumber(dst []byte, n int64, digits int) []byte {
	if item.unpadded && fractionPlaces(item.pattern) == 0 {
		digits = 1
	}
	return item.appendOrdinal(appendPadded(dst, n, digits), max(n, -n))
}

func (item *formatItem) appendOrdinal(dst []byte, n int64) []byte {
	if item.ordinal == "" {
		return dst
	}
	suffix := "TH"
	if n%10 >= 1 && n%10 <= 3 && n/10%10 != 1 {
		suffix = [...]string{"ST", "ND", "RD"}[n%10-1]
	}
	return appendInCase(dst, suffix, item.ordinal)
}

// appendInCase writes a word in small letters or in capitals if the model is, and otherwise as it is.
func appendInCase(dst []byte, word, model string) []byte {
	small, capitals := model[0] >= 'a', model[1] < 'a'
	for _, c := range []byte(word) {
		if isLetter(c) && small {
			c |= 0x20
		} else if isLetter(c) && capitals {
			c &^= 0x20
		}
		dst = append(dst, c)
	}
	return dst
}

var romanMonths = strings.Fields("I II III IV V VI VII VIII IX X XI XII")

func (f *formatted) appendWord(dst []byte, item *formatItem) []byte {
	abbreviation, east := f.local.Zone()
	sign, minutes := byte('+'), int64(max(east, -east)/60)
	if east < 0 {
		sign = '-'
	}
	word, width := "", 0
	switch item.pattern {
	case "MONTH":
		word, width = f.local.Month().String(), 9
	case "MON":
		word = f.local.Month().String()[:3]
	case "DAY":
		word, width = f.local.Weekday().String(), 9
	case "DY":
		word = f.local.Weekday().String()[:3]
	case "RM":
		word, width = romanMonths[f.month-1], 4
	case "AM", "PM":
		word = [...]string{"AM", "PM"}[f.micros/(12*perHour)]
	case "A.M.", "P.M.":
		word = [...]string{"A.M.", "P.M."}[f.micros/(12*perHour)]
	case "AD", "BC":
		word = "AD"
	case "A.D.", "B.C.":
		word = "A.D."
	case "TZ":
		if word = abbreviation; item.text == "TZ" {
			return append(dst, word...)
		}
	case "TZH":
		return appendPadded(append(dst, sign), minutes/60, 2)
	case "TZM":
		return appendPadded(dst, minutes%60, 2)
	case "OF":
		hours := formatItem{unpadded: item.unpadded}
		if dst = hours.appendNumber(append(dst, sign), minutes/60, 2); east%3600 != 0 {
			dst = appendPadded(append(dst, ':'), minutes%60, 2)
		}
	case "Y,YYY":
		return item.appendOrdinal(appendPadded(append(appendPadded(dst, f.year/1000, 1), ','), f.year%1000, 3), f.year)
	}
	if item.unpadded || item.translated && item.pattern != "RM" {
		width = 0
	}
	return append(appendInCase(dst, word, item.text), "         "[:max(0, width-len(word))]...)
}
