package client

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Tolerance is how far a number may be from the truth. The zero value allows no difference.
type Tolerance struct {
	Amount float64
	// Percent makes Amount a percentage of the last value sent.
	Percent bool
}

// ParseTolerance reads a number such as "80", or a percentage such as "1%".
func ParseTolerance(text string) (Tolerance, error) {
	number, percent := strings.CutSuffix(text, "%")
	amount, err := strconv.ParseFloat(number, 64)
	if err != nil || !(amount >= 0) || math.IsInf(amount, 0) {
		return Tolerance{},
			fmt.Errorf("a tolerance is a number from 0 up, such as 80, or a percentage, such as 1%%; not %.40q", text)
	}
	return Tolerance{math.Abs(amount), percent}, nil
}

// String writes what ParseTolerance reads.
func (t Tolerance) String() string {
	text := strconv.FormatFloat(t.Amount, 'f', -1, 64)
	if t.Percent {
		return text + "%"
	}
	return text
}

// MarshalJSON writes a number, or a string for a percentage.
func (t Tolerance) MarshalJSON() ([]byte, error) {
	if t.Percent {
		return json.Marshal(t.String())
	}
	return json.Marshal(t.Amount)
}

// UnmarshalJSON reads a number, or a string that ParseTolerance takes.
func (t *Tolerance) UnmarshalJSON(data []byte) (err error) {
	text := string(data)
	if text == "null" {
		return nil
	}
	_ = json.Unmarshal(data, &text) // what is not a string stays as it was written
	*t, err = ParseTolerance(text)
	return err
}
