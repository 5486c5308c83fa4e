package format

import (
	"bytes"
	"errors"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
)

var (
	errNotDate     = errors.New("is not a DATE; write it like 2006-03-15, or give load a --time-format")
	errNotWholeDay = errors.New("is not a DATE, which has no time of day and no zone; use TIMESTAMPTZ to keep those")
)

// parseDate returns days since 1970. It takes whatever is a time too, if that is plainly the start of a day.
func (t *Times) parseDate(b []byte) (int64, error) {
	w, err := t.parseAny(b)
	date, isMidnight := schema.DateOf(w.micros)
	switch {
	case errors.Is(err, errAmbiguousDate):
		return 0, err
	case err != nil || date.Validate() != nil:
		return 0, errNotDate
	case !isMidnight || w.zoneName != "" || w.absolute && !t.isInUTC(b):
		return 0, errNotWholeDay
	}
	return date.Word, nil
}

// isInUTC reports whether both an instant's spelling and its reader leave no doubt about its day.
func (t *Times) isInUTC(b []byte) bool {
	ends := func(offset string) bool { return bytes.HasSuffix(b, []byte(offset)) }
	return t.Clocks == nil && (t.Zone == nil || t.Zone == time.UTC) &&
		(isPlainNumber(b) || ends("Z") || ends("+00") || ends("+00:00"))
}
