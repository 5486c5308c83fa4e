package format

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

// checkTimes wants an instant in UTC, or a part of an error.
func checkTimes(t *testing.T, times Times, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		micros, err := times.parse([]byte(text))
		got := time.UnixMicro(micros).UTC().Format("2006-01-02 15:04:05.999999")
		if err != nil {
			got = err.Error()
		}
		if got != want && (err == nil || isDigit(want[0]) || !strings.Contains(got, want)) {
			t.Errorf("%s gave %s, want %s", text, got, want)
		}
	}
}

func inZone(t *testing.T, name string) Times {
	t.Helper()
	zone, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return Times{Zone: zone}
}

func TestNumbersAsTimes(t *testing.T) {
	const refused = "--time-format"
	checkTimes(t, Times{}, map[string]string{
		"20060315": "2006-03-15 00:00:00", "200603151420": "2006-03-15 14:20:00",
		"20060315142005.5":  "2006-03-15 14:20:05.5",
		"20060315142005123": "2006-03-15 14:20:05.123", "20060315142005123456": "2006-03-15 14:20:05.123456",
		"0": "1970-01-01 00:00:00", "946684800": "2000-01-01 00:00:00", "946684800000": "2000-01-01 00:00:00",
		"2000000000": "2033-05-18 03:33:20",
		"2006":       refused, "38791.597": refused, "-1": refused, "200603": refused, "20060230": refused,
		"20060315.5":   refused,
		"200613151420": refused, "20061315142005": refused, "20061315142005123": refused, "260315142005": refused,
		"253402300799": refused,
	})
	checkTimes(t, Times{Layout: unixSeconds}, map[string]string{
		"2006": "1970-01-01 00:33:26", "-1.5": "1969-12-31 23:59:58.5", "20060315": "1970-08-21 04:18:35",
		"253402300799": "9999-12-31 23:59:59",
	})
	checkSurveys(t, []surveyCase{
		{
			"(a TIMESTAMPTZ)", "a|2006031514", `column "a": its numbers could be dates with an hour, or Unix times; ` +
				`give load --time-format %Y%m%d%H or %s`, "",
		},
		{"(a TIMESTAMPTZ)", "a|2006031514|2006031599", `TIMESTAMPTZ|"2033-07-26T22:58:34Z"|"2033-07-26T22:59:59Z"`, ""},
	})
}

func TestNamedZones(t *testing.T) {
	const at = "Wed, 15 Mar 2006 14:20:05 "
	checkTimes(t, Times{}, map[string]string{
		at + "EST": "2006-03-15 19:20:05", at + "CST": "2006-03-15 20:20:05", at + "PDT": "2006-03-15 21:20:05",
		at + "UT":                      "2006-03-15 14:20:05",
		"Wed Mar 15 14:20:05 MST 2006": "2006-03-15 21:20:05", "2006-03-15 2:20:05 PM EDT": "2006-03-15 18:20:05",
		at + "CET": "has the zone CET", at + "A": "has the zone A", at + "GMT+3": "has the zone GMT+3",
		at + "+0100 EST":          "is not a TIMESTAMPTZ",
		"Mar 15, 2006 2:20:05 PM": "is not a TIMESTAMPTZ",
	})
	checkTimes(t, inZone(t, "Europe/Paris"), map[string]string{
		at + "CET": "2006-03-15 13:20:05", at + "GMT": "2006-03-15 14:20:05", at + "+0000": "2006-03-15 14:20:05",
	})
	checkTimes(t, inZone(t, "Asia/Shanghai"), map[string]string{at + "CST": "2006-03-15 06:20:05"})
	checkTimes(t, inZone(t, "Europe/Moscow"), map[string]string{at + "MST": "2006-03-15 21:20:05"})
	checkSurveys(t, []surveyCase{{"", "a|2006-03-15 14:20:05 INFO", `TEXT|"2006-03-15 14:20:05 INFO"`, ""}})
}

func TestClockChanges(t *testing.T) {
	const skipped = "does not exist in the zone"
	checkTimes(t, inZone(t, "America/Chicago"), map[string]string{
		"2006-04-02 02:30:00": skipped, "2 Apr 2006 02:30": skipped, "2006/4/2 2:30": skipped, "200604020230": skipped,
		"2006-04-02 01:59:59": "2006-04-02 07:59:59", "2006-04-02 03:00:00": "2006-04-02 08:00:00",
		"2006-04-02 02:30:00-06": "2006-04-02 08:30:00",
		"2006-10-29 01:30:00":    "2006-10-29 06:30:00", "2006-10-29 01:30:00 CST": "2006-10-29 07:30:00",
	})
	checkTimes(t, inZone(t, "Europe/London"), map[string]string{
		"2006-03-26 01:30:00": skipped, "2006-10-29 01:30:00": "2006-10-29 00:30:00",
	})
	checkTimes(t, inZone(t, "America/Sao_Paulo"), map[string]string{"2006-11-05": "2006-11-05 03:00:00"})
}

func TestTimeFormatMustPlaceADate(t *testing.T) {
	for format, missing := range map[string]string{
		"%H:%M:%S": "date", "15:04": "date", "%a %H:%M": "date", "hh:mm": "date", "%Y-%M-%d": "month",
		"%d %H:%M": "month", "%Y-%m %H": "day", "%b": "day",
		"%Y": "", "%Y-%m": "", "%b %e %T": "", "%Y %j": "", "%s": "",
	} {
		_, err := ParseLayout(format)
		if (err == nil) != (missing == "") || err != nil && !strings.Contains(err.Error(), "names no "+missing) {
			t.Errorf("%s gave %v", format, err)
		}
	}
}

func TestYearIsNotInTheFuture(t *testing.T) {
	checkTimes(t, Times{Now: time.Date(2007, 1, 1, 0, 0, 5, 0, time.UTC)}, map[string]string{
		"Dec 31 23:59:59": "2006-12-31 23:59:59", "Jan  1 00:00:01": "2007-01-01 00:00:01",
		"Feb 29 12:00:00": "2004-02-29 12:00:00",
	})
	// East of the reader, the new year has begun.
	checkTimes(t, Times{Zone: time.FixedZone("", 9*3600), Now: time.Date(2006, 12, 31, 16, 0, 0, 0, time.UTC)},
		map[string]string{
			"Jan  1 00:30:00": "2006-12-31 15:30:00",
		})
}
