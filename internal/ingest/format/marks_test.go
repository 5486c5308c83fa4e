package format

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// surveyCase has | for line ends. With no definition the table is inferred, and with no note there must be none.
type surveyCase struct{ definition, input, want, note string }

func checkSurveys(t *testing.T, cases []surveyCase) {
	t.Helper()
	for _, c := range cases {
		var table *schema.Table
		if c.definition != "" {
			table = decoderFor(t, c.definition, "").table
		}
		got, notes := surveyed(table, strings.ReplaceAll(c.input, "|", "\n"))
		got, _, _ = strings.Cut(strings.ReplaceAll(got, "\n", "|"), "; write ")
		if got != c.want || !strings.Contains(notes, c.note) || c.note == "" && notes != "" {
			t.Errorf("%s %s\n got %s\nwant %s\nnotes %q, want %q", c.definition, c.input, got, c.want, notes, c.note)
		}
	}
}

func TestTextNeverSwaysNumbers(t *testing.T) {
	const dotDoubt = `column "b": the dot in "1.250" could mark decimals or thousands, ` +
		`since another column seems to have decimal commas`
	checkSurveys(t, []surveyCase{
		{"(a TEXT, b DOUBLE)", `a,b|"0,1",1.250`, `TEXT DOUBLE|"0,1" 1.25`, ""},
		{"(a TEXT, b DOUBLE)", `a;b|0,1;1.250`, `TEXT DOUBLE|"0,1" 1.25`, ""},
		{"(a TEXT, b DOUBLE)", `a;b|1.234,5;1.250`, `TEXT DOUBLE|"1.234,5" 1.25`, ""},
		{"(a DOUBLE, b DOUBLE)", `a;b|0,1;1.250`, dotDoubt, ""},
		{"(b DOUBLE)", `b|1.250|"0,1"`, `DOUBLE|1.25|line 3, column "b": "0,1" is not a DOUBLE`, ""},
		{"", `a,b|"0,1",1.250`, `TEXT DOUBLE|"0,1" 1.25`, `"a": kept as TEXT, because the comma in "0,1"`},
		{"", `a;b|0,1;1.250`, dotDoubt, ""},
		{"", `a;b|0,1;1.250|0,1,2;2`, `TEXT DOUBLE|"0,1" 1.25|"0,1,2" 2`, ""},
		{"", `a;b;c|0,1;1.250;0.5`, `TEXT DOUBLE DOUBLE|"0,1" 1.25 0.5`, "kept as TEXT"},
		{"", `a,b|192.168.100.101,1.250`, `TEXT DOUBLE|"192.168.100.101" 1.25`, ""},
		{"", `a;b|192.168.100.101;1.250`, `TEXT DOUBLE|"192.168.100.101" 1.25`, ""},
	})
}

func TestTextStaysText(t *testing.T) {
	checkSurveys(t, []surveyCase{
		{"", `a;b|192.168.100.101;1.234,5`, `TEXT DOUBLE|"192.168.100.101" 1234.5`, `"b": numbers such as`},
		{"", `a;b|1.200.300;x`, `TEXT TEXT|"1.200.300" "x"`, ""},
		{
			"", `a,b|"80,443",0.5|22,1`, `TEXT DOUBLE|"80,443" 0.5|"22" 1`,
			`"a": kept as TEXT, because the comma in "80,443"`,
		},
		{"", `a|"80,443,993"|8080`, `TEXT|"80,443,993"|"8080"`, "kept as TEXT"},
		{"", `a|200 404`, `TEXT|"200 404"`, "could be one number or several"},
		{"", `a|1|2|(3)`, `TEXT|"1"|"2"|"(3)"`, `kept as TEXT, because "(3)" on line 4 is not a number`},
		{"(a BIGINT)", `a|192.168.100.101`, `BIGINT|line 2, column "a": "192.168.100.101" is not a BIGINT`, ""},
		{"(a BIGINT)", `a|"80,443"`, `column "a": the comma in "80,443" could mark decimals, thousands or a list`, ""},
	})
}

func TestNumbersAsSpreadsheetsSaveThem(t *testing.T) {
	checkSurveys(t, []surveyCase{
		{"", `a;b|1.234,56;1.200`, `DOUBLE BIGINT|1234.56 1200`, `"b": numbers such as "1.200" were read as 1200`},
		{"", `a;b|0,5;1.234.567`, `DOUBLE BIGINT|0.5 1234567`, `"a": numbers such as "0,5" were read as 0.5`},
		{"", `a;b|0,5;1 200`, `DOUBLE BIGINT|0.5 1200`, `"1 200" were read as 1200`},
		{"", `a,b|"1,234.56","1,200"`, `DOUBLE BIGINT|1234.56 1200`, `"b": numbers such as "1,200" were read as 1200`},
		{"", `a|"1,234,567"|7`, `BIGINT|1234567|7`, `"1,234,567" were read as 1234567`},
		{"", `a|"1.234,56"|"0,5"`, `DOUBLE|1234.56|0.5`, "were read as 1234.56"},
		{"", "a|1\u00a0200|\u22127", `BIGINT|1200|-7`, "were read as 1200"},
		{"(a DOUBLE)", `a|"0,5"`, `DOUBLE|0.5`, "were read as 0.5"},
		{"(a DOUBLE, b BIGINT)", `a,b|0.5,"1,200"`, `DOUBLE BIGINT|0.5 1200`, "were read as 1200"},
	})
}

func TestOnlyADeclaredDoubleRounds(t *testing.T) {
	checkSurveys(t, []surveyCase{
		{"", `a|9007199254740993.0|1.00`, `BIGINT|9007199254740993|1`, ""},
		{"", `{"a": 9007199254740993.0}`, `BIGINT|9007199254740993`, ""},
		{
			"", `a|9007199254740993.0|0.5`, `TEXT|"9007199254740993.0"|"0.5"`,
			`a DOUBLE would round "9007199254740993.0"`,
		},
		{"", `a|3.14159265358979323846`, `TEXT|"3.14159265358979323846"`, "a DOUBLE would round"},
		{"", `a|1e-400`, `TEXT|"1e-400"`, "a DOUBLE would round"},
		{
			"", `a|0.10000000000000001|1.000000000000000056e-01|0.100000000000000000|0e0|3.0`,
			`DOUBLE|0.1|0.1|0.1|0|3`, "",
		},
		{
			"(a DOUBLE)", `a|9007199254740993`, `DOUBLE|9007199254740992`,
			"more digits than a DOUBLE holds, and are rounded",
		},
	})
}

func TestMayBeNumberRulesOutNoNumber(t *testing.T) {
	pieces := []string{
		"", "1", "0", "234", ".", ",", "-", "+", "e", "E", " ", "'", "\u00a0", "\u202f", minusSign, "NaN", "inf",
		"Infinity", "x",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 200_000 {
		var text []byte
		for range 1 + random.IntN(6) {
			text = append(text, pieces[random.IntN(len(pieces))]...)
		}
		if !mayBeNumber(text) && (looseNumber.Match(text) || digitPatterns[DecimalPoint].Match(text) ||
			digitPatterns[DecimalComma].Match(text)) {
			t.Fatalf("%q is a number", text)
		}
	}
	for _, text := range []string{"node-1", "info", "2006-03-15", "12ms", "e1"} {
		if mayBeNumber([]byte(text)) {
			t.Errorf("%q is left to the patterns", text)
		}
	}
}
