package pgfunc

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/base/zonename"
)

var settingZones, argumentZones = newMemo(settingZone), newMemo(argumentZone)

// LoadZone reads a value of the TimeZone setting:
// a name in any case, a number of hours east, or POSIX's name and hours west.
func LoadZone(name string) (*time.Location, error) { return settingZones.get(name) }

const maxOffsetHours = 15

func settingZone(name string) (*time.Location, error) {
	hours, err := strconv.ParseFloat(name, 64)
	if err == nil && math.Abs(hours) <= maxOffsetHours && !strings.Contains(name, "_") {
		east := int(hours * 3600)
		return time.FixedZone(string(appendOffset(nil, east)), east), nil
	}
	return namedZone(name)
}

// argumentZone reads a zone in a value or after AT TIME ZONE.
// There CET is an offset, and not the zone that has summer time.
func argumentZone(name string) (*time.Location, error) {
	if minutes, ok := abbreviations[strings.ToUpper(name)]; ok {
		return time.FixedZone(strings.ToUpper(name), minutes*60), nil
	}
	return namedZone(name)
}

var posixZone = regexp.MustCompile(`^(?:([A-Za-z]*)|<([-+:\w]*)>)([-+]?\d\d?)(?::([0-5]\d))?$`)

func namedZone(name string) (*time.Location, error) {
	if zone, ok := zonename.Load(name); ok {
		return zone, nil
	}
	if parts := posixZone.FindStringSubmatch(strings.ToUpper(name)); parts != nil {
		west, _ := time.ParseDuration(parts[3] + "h" + cmp.Or(parts[4], "0") + "m")
		if west.Abs() < (maxOffsetHours+1)*time.Hour {
			return time.FixedZone(parts[1]+parts[2], -int(west.Seconds())), nil
		}
	}
	return nil, Errorf(badParameter, "time zone %s not recognized: use a name such as Europe/London",
		refusal.Excerpt(name))
}

// abbreviations have a fixed offset, in minutes east. Those whose meaning has changed over the years are left out.
var abbreviations = map[string]int{
	"Z": 0, "ZULU": 0, "UT": 0, "UTC": 0, "UCT": 0, "GMT": 0, "WET": 0,
	"BST": 60, "CET": 60, "MET": 60, "MEZ": 60, "WAT": 60, "CEST": 120, "MEST": 120, "MESZ": 120, "EET": 120,
	"SAST": 120, "IST": 120,
	"EEST": 180, "EAT": 180, "IDT": 180, "MSD": 240, "PKT": 300, "NPT": 345, "ICT": 420,
	"HKT": 480, "AWST": 480, "MYT": 480, "PHT": 480, "JST": 540, "KST": 540,
	"ACST": 570, "ACDT": 630, "AEST": 600, "AEDT": 660, "NZST": 720, "NZDT": 780,
	"BRST": -120, "BRT": -180, "NDT": -150, "NST": -210, "ADT": -180, "AST": -240, "EDT": -240, "EST": -300,
	"CDT": -300, "CST": -360,
	"MDT": -360, "MST": -420, "PDT": -420, "PST": -480, "AKDT": -480, "AKST": -540, "HST": -600,
}

// appendOffset writes +01, +05:30 or -00:01:15.
func appendOffset(dst []byte, east int) []byte {
	sign := byte('+')
	if east < 0 {
		sign, east = '-', -east
	}
	dst = appendPadded(append(dst, sign), int64(east/3600), 2)
	if east%3600 != 0 {
		dst = appendPadded(append(dst, ':'), int64(east/60%60), 2)
	}
	if east%60 != 0 {
		dst = appendPadded(append(dst, ':'), int64(east%60), 2)
	}
	return dst
}

// appendPadded writes at least so many digits.
func appendPadded(dst []byte, n int64, digits int) []byte {
	size := uint64(n)
	if n < 0 {
		dst, size = append(dst, '-'), -size
	}
	for limit := uint64(10); digits > 1; digits, limit = digits-1, limit*10 {
		if size < limit {
			dst = append(dst, '0')
		}
	}
	return strconv.AppendUint(dst, size, 10)
}
