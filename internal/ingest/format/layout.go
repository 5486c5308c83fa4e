package format

import (
	"fmt"
	"strings"
	"time"
)

// unixSeconds is the Layout for Unix time in seconds, of any size.
const unixSeconds = "%s"

var strftime = map[byte]string{
	'Y': "2006", 'y': "06", 'm': "1", 'd': "2", 'e': "_2", 'j': "002", 'b': "Jan", 'B': "January", 'a': "Mon",
	'A': "Monday",
	'H': "15", 'I': "3", 'M': "04", 'S': "05", 'f': "999999999", 'p': "PM", 'z': "Z0700", 'Z': "MST",
	'F': "2006-01-02", 'T': "15:04:05", '%': "%",
}

// ParseLayout returns the Layout for a time format, which is in strftime's
// notation (%d/%m/%Y %H:%M) or already in Go's (02/01/2006 15:04).
func ParseLayout(format string) (layout string, err error) {
	if layout = format; format == unixSeconds {
		return layout, nil
	}
	if strings.Contains(format, "%") {
		if layout, err = fromStrftime(format); err != nil {
			return "", err
		}
	}
	if part := missingPart(layout); part != "" {
		return "", fmt.Errorf("%q names no %s; write it like %%d/%%m/%%Y %%H:%%M:%%S", format, part)
	}
	return layout, nil
}

func fromStrftime(format string) (string, error) {
	var layout strings.Builder
	for i := 0; i < len(format); i++ {
		if format[i] != '%' {
			layout.WriteByte(format[i])
			continue
		}
		i++
		if i == len(format) || strftime[format[i]] == "" {
			return "", fmt.Errorf("%q has an unknown directive at %q", format, format[i-1:])
		}
		// Where fields touch, only fixed widths can tell them apart.
		part := strftime[format[i]]
		touches := i > 2 && format[i-3] == '%' || strings.HasPrefix(format[i+1:], "%")
		if touches && len(part) == 1 && part != "%" {
			part = "0" + part
		}
		layout.WriteString(part)
	}
	return layout.String(), nil
}

// missingPart names what a layout would have to make up, or returns "". A layout may stop
// at any part, as 2006-01 does, and a month and a day are enough to find their year.
func missingPart(layout string) string {
	at := time.Date(2008, 11, 17, 8, 34, 0, 0, time.UTC)
	shows := func(other time.Time) bool { return other.Format(layout) != at.Format(layout) }
	// Each step keeps the weekday, which does not place a date.
	year, month, day := shows(at.AddDate(-28, 0, 0)), shows(at.AddDate(0, -8, 0)), shows(at.AddDate(0, 0, 7))
	clock := shows(at.Add(time.Hour + time.Minute + time.Second))
	switch {
	case !year && !month && !day:
		return "date"
	case !month && (day || clock):
		return "month"
	case !day && (clock || !year):
		return "day"
	}
	return ""
}
