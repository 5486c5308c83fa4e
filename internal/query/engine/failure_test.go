package engine

import (
	"testing"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

func TestValuesInAMessageDoNotDecideItsKind(t *testing.T) {
	for message, want := range map[string]string{
		"Conversion Error: Could not convert string 'Referenced table' to INT32":     "22P02",
		"Conversion Error: Could not convert string 'division by zero' to INT32":     "22P02",
		"Conversion Error: Type INT32 with value 300 is out of range for INT8":       "22003",
		"Binder Error: Referenced table \"x\" not found":                             "42P01",
		"Binder Error: something new\n\nLINE 1: SELECT 'syntax error'":               "42000",
		"Invalid Input Error: More than one row returned by a subquery used as such": "21000",
	} {
		if got := refusal.StateOf(classify(message, Config{})); got != want {
			t.Errorf("%s: got %s, want %s", message, got, want)
		}
	}
}
