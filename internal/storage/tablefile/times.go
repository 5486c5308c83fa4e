package tablefile

import (
	"math"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Times is the range of a file's time column, in microseconds. If all are NULL, Least is above Greatest.
type Times struct {
	Column   int   `json:"column"`
	Least    int64 `json:"least"`
	Greatest int64 `json:"greatest"`
	Nulls    bool  `json:"nulls"`
}

// newTimes returns an empty range, or nil for a table whose rows cannot expire.
func newTimes(t *schema.Table) *Times {
	if t.Keyed() || t.Time == schema.None {
		return nil
	}
	return &Times{Column: t.Time, Least: math.MaxInt64, Greatest: math.MinInt64}
}

func (t *Times) include(b *schema.Batch) {
	column := b.Column(t.Column)
	for i, time := range column.Words {
		if column.IsNull(i) {
			t.Nulls = true
		} else {
			t.Least, t.Greatest = min(t.Least, time), max(t.Greatest, time)
		}
	}
}

// TimesOf returns the range of a column.
// It is as wide as can be unless that was the time column when the file was written.
func (f File) TimesOf(column int) Times {
	if f.Times != nil && f.Times.Column == column {
		return *f.Times
	}
	return Times{column, math.MinInt64, math.MaxInt64, true}
}
