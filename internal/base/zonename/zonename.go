// Package zonename finds time zones by their names in any letter case, where Go's own lookup goes by names of files.
package zonename

import (
	"regexp"
	"strings"
	"time"
)

var (
	ianaZone = regexp.MustCompile(`^[A-Za-z][-+\w]*(/[-+\w]+)*$`)
	letters  = regexp.MustCompile(`[a-z]+`)
)

// oddWords are those in the names of zones that are not a capital and then small letters.
var oddWords = strings.Fields(`of au es ACT BajaNorte BajaSur ComodRivadavia DeNoronha DumontDUrville EasterIsland
	GB GMT IN LHI McMurdo NSW UCT US UTC`)

// Load returns the zone with a name of the IANA's, such as Europe/Paris or europe/paris.
func Load(name string) (_ *time.Location, ok bool) {
	usual := letters.ReplaceAllStringFunc(strings.ToLower(name), func(word string) string {
		for _, odd := range oddWords {
			if strings.EqualFold(word, odd) {
				return odd
			}
		}
		return strings.ToUpper(word[:1]) + word[1:]
	})
	for _, spelling := range []string{usual, strings.ToUpper(name)} {
		if ianaZone.MatchString(name) && usual != "Local" {
			if zone, err := time.LoadLocation(spelling); err == nil {
				return zone, true
			}
		}
	}
	return nil, false
}
