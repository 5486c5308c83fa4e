// Package distinct tells apart the columns of an answer, for the formats in which two cannot have one name.
package distinct

import (
	"slices"
	"strconv"
	"strings"
)

// Names gives each name that repeats an earlier one, in any case, the first free ending of _1, _2 and so on.
func Names(names []string) []string {
	taken, repeats := map[string]bool{}, map[string]int{}
	for _, name := range names {
		taken[strings.ToLower(name)] = true
	}
	distinct := slices.Clone(names)
	for i, name := range names {
		folded := strings.ToLower(name)
		n, repeated := repeats[folded]
		for repeated && taken[strings.ToLower(distinct[i])] {
			n++
			distinct[i] = name + "_" + strconv.Itoa(n)
		}
		taken[strings.ToLower(distinct[i])], repeats[folded] = true, n
	}
	return distinct
}
