package tail

import (
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// naming is how a file's name was made from that of the file which is written to.
type naming int

const (
	unrotated naming = iota
	// numberInside is app.1.log for app.log. It might as well be another log.
	numberInside
	rotatedName
)

var (
	packedExtensions = []string{".gz", ".zst", ".xz", ".bz2", ".lz4", ".zip", ".Z"}

	// A stamp is a number, a date, or a date and time, perhaps with a counter.
	stampAtEnd  = regexp.MustCompile(`^[-._](\d[-\d._T:]*Z?(\.backup)?|old)$`)
	dateInside  = regexp.MustCompile(`^[-._]\d{4}-?\d\d-?\d\d[-\d._T:]*Z?$`)
	numberAlone = regexp.MustCompile(`^\.\d{1,3}$`)
)

// age returns 1 for app.log.0, 2 for app.log.1.gz or app.1.log, and so on. It is 0 for a name without such a number.
func age(path, home name) (age int, inside bool) {
	stamp, atEnd := strings.CutPrefix(unpackedName(string(path)), string(home))
	if !atEnd {
		extension := filepath.Ext(string(home))
		stamp = strings.TrimSuffix(strings.TrimPrefix(stamp, strings.TrimSuffix(string(home), extension)), extension)
	}
	if !numberAlone.MatchString(stamp) {
		return 0, false
	}
	number, _ := strconv.Atoi(stamp[1:]) // the pattern has checked it
	return number + 1, !atEnd
}

// unpackedName returns a name without the extension of a compressed file.
func unpackedName(base string) string {
	if extension := filepath.Ext(base); slices.Contains(packedExtensions, extension) {
		return strings.TrimSuffix(base, extension)
	}
	return base
}

// rotatedFrom returns the name from which rotation could have made this one, among those that isHome accepts.
// It knows app.log.1, app.log-20060315, app.log.old, app-2006-03-15.log and app.1.log, each also compressed.
func rotatedFrom(base string, isHome func(string) bool) (home string, how naming) {
	plain := unpackedName(base)
	extension := filepath.Ext(plain)
	stem := strings.TrimSuffix(plain, extension)
	// The shortest name is tried first, so that app.log.1.gz is of app.log, and not of app.log.1.
	for i := 1; i < len(plain)-1; i++ {
		c := plain[i]
		if c != '.' && c != '-' && c != '_' {
			continue
		}
		next := plain[i+1]
		if (next < '0' || next > '9') && next != 'o' {
			continue
		}
		if isHome(plain[:i]) && stampAtEnd.MatchString(plain[i:]) {
			return plain[:i], rotatedName
		}
		home := plain[:i] + extension
		if i < len(stem) && isHome(home) {
			if dateInside.MatchString(stem[i:]) {
				return home, rotatedName
			} else if numberAlone.MatchString(stem[i:]) {
				return home, numberInside
			}
		}
	}
	if plain != base && isHome(plain) {
		return plain, rotatedName
	}
	return base, unrotated
}
