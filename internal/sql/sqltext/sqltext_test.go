package sqltext

import (
	"fmt"
	"testing"
)

func TestSplit(t *testing.T) {
	for script, want := range map[string]string{
		"a; b ;; c":                     `["a" "b "] "c"`,
		`a ';' ";" $x$;$$;$x$ E'\';'; `: `["a ';' \";\" $x$;$$;$x$ E'\\';'"] ""`,
		"a -- ;\n/* ; */; -- the end":   `["a -- ;\n/* ; */"] ""`,
		"a $1; b 'open;":                `["a $1"] "b 'open;"`,
		"a; /* open":                    `["a"] " /* open"`,
	} {
		complete, rest := Split(script)
		if got := fmt.Sprintf("%q %q", complete, rest); got != want {
			t.Errorf("%q: got %s, want %s", script, got, want)
		}
	}
	if got := OneLine("SELECT a.b, -- why\n  'x  y'\nFROM t"); got != "SELECT a.b, 'x  y' FROM t" {
		t.Errorf("got %q", got)
	}
}

func TestConstants(t *testing.T) {
	for sql, want := range map[string]string{
		`'a''b\n'`: `a'b\n`, `$x$a'$$b$x$`: `a'$$b`, `E'a\\n''\'\t'`: "a\\n''\t", `E'\x41'`: "", `"a"`: "", `$1`: "",
	} {
		tokens, err := Tokens(sql)
		if err != nil || len(tokens) != 1 || tokens[0].Stop != len(sql) {
			t.Fatalf("%s gives %v, %v", sql, tokens, err)
		}
		got, ok := tokens[0].Constant()
		if ok != (want != "") || ok && got != want {
			t.Errorf("%s is %q, %t, want %q", sql, got, ok, want)
		}
	}
}
