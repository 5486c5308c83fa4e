// Package gallop is a binary search whose cost follows the distance to its answer.
package gallop

import "sort"

// Search returns the first index from one up to another that fails a test. All after that must fail it too.
func Search(from, to int, passes func(int) bool) int {
	step := 1
	for from+step <= to && passes(from+step-1) {
		from, step = from+step, 2*step
	}
	return from + sort.Search(min(step-1, to-from), func(i int) bool { return !passes(from + i) })
}
