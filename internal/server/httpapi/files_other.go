//go:build !unix

package httpapi

import "math"

func fileLimit() int64 { return math.MaxInt32 }
