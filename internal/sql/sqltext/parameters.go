package sqltext

import (
	"fmt"
	"strings"
)

// Renumber makes a part of a statement stand by itself, by numbering its parameters from 1 with no gaps.
// It returns the numbers that they had.
func Renumber(sql string) (renumbered string, numbers []int) {
	var out strings.Builder
	places, end := map[int]int{}, 0
	for p := NewParser(sql); p.Token.Kind != End; {
		t := p.Advance()
		if t.Kind != Parameter {
			continue
		}
		if places[t.Number()] == 0 {
			numbers = append(numbers, t.Number())
			places[t.Number()] = len(numbers)
		}
		fmt.Fprintf(&out, "%s$%d", sql[end:t.Start], places[t.Number()])
		end = t.Stop
	}
	return out.String() + sql[end:], numbers
}
