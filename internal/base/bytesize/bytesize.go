// Package bytesize reads amounts of memory and disk as users write them.
package bytesize

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

var pattern = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?([KMGT])(I?B)?$`)

// Parse reads 512MB or 2GiB. Both mean powers of 1024.
func Parse(text string) (int64, error) {
	m := pattern.FindStringSubmatch(strings.ToUpper(text))
	if m == nil {
		return 0, fmt.Errorf("%q is not a size such as 512MB or 4GB", text)
	}
	count, _ := strconv.ParseFloat(m[1], 64) // the pattern has checked it
	return int64(min(1<<62, math.Ldexp(count, 10+10*strings.Index("KMGT", m[2])))), nil
}
