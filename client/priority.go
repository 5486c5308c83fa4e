package client

import (
	"cmp"
	"fmt"
	"slices"
)

// Priority says which uploads are slowed first when a server cannot keep up. If it is empty, it is Normal.
type Priority string

// The priorities.
const (
	Low    Priority = "low"
	Normal Priority = "normal"
	High   Priority = "high"
)

// Priorities has them all, from the lowest.
var Priorities = []Priority{Low, Normal, High}

// ParsePriority takes "" for Normal.
func ParsePriority(text string) (Priority, error) {
	if p := cmp.Or(Priority(text), Normal); slices.Contains(Priorities, p) {
		return p, nil
	}
	return "", fmt.Errorf("%.40q is not low, normal or high", text)
}
