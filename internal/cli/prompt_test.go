package cli

import "testing"

func TestTabSeparatesWordsAndSurvivesInQuotes(t *testing.T) {
	for before, want := range map[string]string{
		"": " ", "SELECT": " ", "SELECT 'a'": " ", "SELECT 'a": "\t", "SELECT 'a;\nb": "\t", `SELECT "a`: "\t",
	} {
		if got := tabAfter(before); got != want {
			t.Errorf("after %q got %q", before, got)
		}
	}
}
