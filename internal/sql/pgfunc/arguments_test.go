package pgfunc

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"
)

// generator makes arguments, as texts.
type generator struct{ *rand.Rand }

// of picks one of the choices between bars.
func (g generator) of(choices string) string { return g.among(strings.Split(choices, "|")...) }

func (g generator) among(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g generator) between(least, most int) string { return strconv.Itoa(least + g.IntN(most-least+1)) }

func (g generator) some(least, most int, separator string, item func() string) string {
	items := make([]string, least+g.IntN(most-least+1))
	for i := range items {
		items[i] = item()
	}
	return strings.Join(items, separator)
}

// arguments are values of their types, but for those that must mean something to one function.
func (g generator) arguments(name string, params []string, result string) []string {
	args := make([]string, len(params))
	for i, param := range params {
		args[i] = g.value(param)
	}
	last := len(args) - 1
	switch {
	case name == "::" && params[0] == "text":
		args[0] = g.damage(g.spelling(result))
	case name == "extract" || name == "date_part" || name == "date_trunc":
		if args[0] = g.unit(); last == 2 {
			args[2] = g.zone()
		}
	case name == "timezone" && params[0] == "text":
		args[0] = g.zone()
	case name == "timezone":
		args[0] = g.of("0|1 hour|-08:00|05:45|00:00:01.5|-00:00:01.5|1 day|23 hours")
	case name == "date_bin" && !g.oneIn(4):
		args[0] = g.of("15 min|1 hour|1 day|7 days|1 day -1 hour|0.000007 s|0|-1 s")
	case name == "generate_series" && typeOf(result).Kind >= TimestampKind:
		start := g.time()
		args[0], args[1] = start.Format(time.DateTime), start.AddDate(0, 0, g.IntN(130)-40).Format(time.DateTime)
		args[2] = g.of("1 day|24 hours|-1 day|1 mon|-1 mon|1 week 30 min|0|1 mon -30 days|1 day -1 hour")
	case name == "generate_series":
		args = []string{g.of("0|1.5|-2.00|10|NaN"), g.of("0|3|1.50|-3.1"), g.of("1|0.25|-0.5|-1.10|0")}
	case name == "to_char" && (params[0] == "numeric" || params[0] == "float8"):
		args[1] = g.numberFormat()
	case name == "to_char":
		args[1] = g.timeFormat(params[0] == "interval")
	case (name == "to_date" || name == "to_timestamp") && last == 1:
		args[0], args[1] = g.formattedTime()
	case strings.HasPrefix(name, "regexp_"):
		args[0], args[1] = g.some(0, 7, "", func() string { return g.of("a|a|b|b|c|A| |\n|1|é") }), g.regexp(2)
		if args[last] = g.of("|||i|n|p|w|q"); name == "regexp_replace" {
			args[2], args[last] = g.of(`<\1,\2>|[\&]|\\\x|`), args[last]+g.of("g|g|")
		}
	case name == "make_interval":
		args[6] = g.decimal()
	case strings.HasPrefix(name, "make_"):
		g.timeFields(args, name == "make_time")
	case last > 0 && strings.HasPrefix(params[0], "json") && params[1] == "text[]" && g.oneIn(2):
		path, _ := json.Marshal(g.pathIn(strings.TrimSpace(args[0])))
		args[1] = string(path)
	case (name == "@>" || name == "<@") && g.oneIn(4):
		args[1] = strings.ReplaceAll(args[0], ":1,", g.of(":1.0,|:2,"))
		args[0] = g.among(args[0], "[2,"+args[0]+"]")
	case name == "::" && params[0] == "jsonb" && g.oneIn(2):
		args[0] = g.among(g.json(0), g.value("bool"))
	}
	return args
}

func (g generator) value(typ string) string {
	switch typ {
	case "bool":
		return g.of("true|false")
	case "int2", "int4", "int8":
		if most := 1<<(8*(typ[3]-'0')-1) - 1; g.oneIn(30) {
			return strconv.Itoa([]int{most, -most - 1}[g.IntN(2)])
		}
		return g.between(-3, 3+30*g.IntN(2))
	case "float4":
		return g.among(g.of("0|-0|NaN|Infinity|1e6|999999|0.0001|1e-45"), fmt.Sprint(math.Float32frombits(g.Uint32())),
			g.between(0, 1e9), g.decimal())
	case "float8":
		edge := g.of("0|-0|NaN|Infinity|-Infinity|1e15|999999999999999|0.0001|0.00001|1e23|5e-324|0.5|-1|3|0.1")
		return g.among(edge, fmt.Sprint(math.Float64frombits(g.Uint64())), g.between(0, 1e18),
			g.decimal(), g.decimal(), g.decimal(), fmt.Sprint(g.Float64()*2e9))
	case "numeric":
		return g.among(g.of("0|0.00|0.5|-0.5|0.004|-0.004|9.995|1|-1|100|999.5|1000000|NaN"), g.decimal(), g.decimal())
	case "date", "timestamp", "timestamptz":
		if g.oneIn(25) {
			return g.of("infinity|-infinity|0001-01-02 12:00|9999-12-30 12:00|2000-12-31|2001-01-01|epoch")
		}
		return g.time().Format("2006-01-02 15:04:05.999999-07")
	case "time":
		return g.among(g.of("00:00|24:00|12:00|23:59:59.999999"), g.time().Format("15:04:05.999999"))
	case "interval":
		part := func(most int) string {
			return g.among("0", "0", g.of("1|-1"), g.between(-most, most), g.between(0, most))
		}
		return fmt.Sprintf("%s mon %s days %s hours %s min %s us",
			part(30+2000*(g.IntN(10)/9)), part(70), part(50), part(70), part(1e8))
	case "json":
		if g.oneIn(30) {
			return g.of(`{"a":"\u0000","b":1}|["\ud83d",1]|"\\u0000"`)
		}
		fallthrough
	case "jsonb":
		return g.space() + g.json(g.IntN(4)) + g.space()
	case "text":
		return g.word()
	}
	items := make([]*string, g.IntN(3)+g.IntN(2))
	for i := range items {
		if item := g.value(strings.TrimSuffix(typ, "[]")); !g.oneIn(20) {
			items[i] = &item
		}
	}
	text, _ := json.Marshal(items)
	return string(text)
}

func (g generator) word() string {
	return g.among(g.of("a|b"), g.of("a|b|0|1|-1"), g.of("aa|é||A b|/x|2|-2|9|-9|+1| 0|x\"y|\n|😀"))
}

func (g generator) decimal() string {
	return g.of("||-") + g.between(1, int(math.Pow10(g.IntN(6)))) + g.among("", ".5", ".10", "."+g.between(0, 99999))
}

// damage now and then drops, adds or changes a character.
func (g generator) damage(text string) string {
	runes := []rune(text)
	for len(runes) > 0 && g.oneIn(4) {
		i := g.IntN(len(runes))
		runes = slices.Replace(runes, i, i+g.IntN(2), []rune(g.of("||| |,|-|+|.|:|/|0|1|6|9|T|Z|e|m|_"))...)
	}
	return string(runes)
}

// spelling is a text that might be cast to a type.
func (g generator) spelling(typ string) string {
	switch typ {
	case "bool":
		return g.space() + g.of("t|TRUE|tr|Yes|y|on|o|of|OFF|no|n|f|fals|1|0|2|") + g.space()
	case "int2", "int4", "int8":
		return g.space() + g.among(g.value(typ), g.value(typ),
			g.of("+1|-0|007|1.0|0x1|1_0|32768|2147483648|9223372036854775808")) + g.space()
	case "float4", "float8":
		return g.space() + g.among(g.value(typ), g.value(typ),
			g.of("inf|-INF|+infinity|nan|.5|5.|1e|1e400|1e-400|1e39|1e-46|0e-999|1E+2")) + g.space()
	case "date", "timestamp", "timestamptz":
		return g.space() + g.writtenTime() + g.space()
	case "time":
		return g.among("", "", g.time().Format("2006-01-02"+g.of(" |T"))) + g.writtenClock() + g.writtenZone()
	case "interval":
		return g.writtenInterval()
	}
	return g.value(typ)
}

// time is often near a change of the clocks, or the end of a month.
func (g generator) time() time.Time {
	t := time.Unix(g.Int64N(3e9)-4e8, 0).UTC()
	switch g.IntN(8) {
	case 0:
		t = t.AddDate(g.IntN(3000)-1900, 0, 0)
	case 1, 2:
		t = time.Date(t.Year(), []time.Month{1, 1, 2, 3, 6}[g.IntN(5)], g.IntN(7)-3, g.IntN(24), 0, 0, 0, time.UTC)
	case 3, 4, 5:
		zone, _ := LoadZone(g.of("Europe/London|Australia/Lord_Howe|America/Sao_Paulo"))
		_, change := time.Unix(1e9+g.Int64N(5e8), 0).In(zone).ZoneBounds()
		_, east := change.Zone()
		t = change.UTC().Add(time.Duration(east*g.IntN(2)+900*(g.IntN(13)-6))*time.Second).AddDate(0,
			0, g.IntN(5)/4*(g.IntN(3)-1))
	}
	return t.Add(time.Duration([]int{0, 0, 500_000, g.IntN(1e6)}[g.IntN(4)]) * time.Microsecond)
}

func (g generator) zone() string {
	return g.among(g.among(testZones...), g.among(testZones...),
		g.of("asia/kolkata|America/New_York|CET|pst|BST|Z|UTC+3|GMT-02:00|+03|-05:30|3|EST5EDT|Nowhere"))
}

func (g generator) unit() string {
	return g.among(g.among(slices.Sorted(maps.Keys(timeUnits))...),
		g.of("second|minute|HOUR|Day|week|month|year|epoch|dow|doy|fortnight"))
}

func (g generator) writtenZone() string {
	return g.among("", "", g.of("| ")+g.of("Z|+00|-08|+5|+0530|-03:30|+01:02:03|+16|UTC"), " "+g.zone())
}

func (g generator) writtenClock() string {
	if g.oneIn(10) {
		return g.of("24:00|24:00:01|23:59:60|23:59:60.5|12:00:60.5|00:30 AM|12:30 am|13:00 PM|" +
			"11:59:60 pm|11:59:60.5 pm|12:59:60 am|01:02:03.0000005|23:59:59.9999999|10:30.5|1:2:3")
	}
	return g.time().Format(g.of("15:04|15:04:05|15:04:05.999999|15:04:05.000|3:04 PM|3:04:05pm"))
}

func (g generator) writtenTime() string {
	t := g.time()
	day := t.Format(
		g.of("2006-01-02|2006-01-02|2006-1-2|2006/01/02|2006.01.02|1/2/2006|01-02-06|02/01/2006|20060102|Jan 2 " +
			"2006|January 2, 2006|" +
			"2 Jan 2006|02-Jan-2006|02-Jan-06|2006-Jan-02|2006 Jan 2|Mon, 02 Jan 2006|Monday January 2 2006"))
	switch g.IntN(10) {
	case 0:
		return g.among(g.of("epoch|Infinity|-infinity|+infinity|2026-02-29|2024-02-29|0000-01-01|"),
			t.Format(time.UnixDate), t.Format(time.ANSIC))
	case 1:
		return day + g.writtenZone()
	case 2:
		return day + g.of(" |T") + t.Format(g.of("150405|150405.000")) + g.writtenZone()
	case 3, 4, 5:
		return t.Format("2006-01-02"+g.of(" |T")+"15:04:05.999999") + g.writtenZone()
	}
	return day + g.of(" | | |T|, ") + g.writtenClock() + g.writtenZone()
}

func (g generator) writtenInterval() string {
	number := func() string {
		return g.of("|||-") + g.between(0, 100) + g.among("", "", "", ".5", "."+g.between(0, 9999999))
	}
	designated := func(letters string) (text string) {
		for _, letter := range letters {
			if g.oneIn(2) {
				text += number() + string(letter)
			}
		}
		return text
	}
	words := g.some(1, 3, g.of(" |, "), func() string { return g.of("||||+") + number() + g.of("| ") + g.unit() })
	clock := g.of("||-|+") + g.between(0, 200) + g.time().Format(g.of(":04|:04:05|:04:05.999999|:04.000"))
	return g.among(
		g.of("|||@ ")+words+g.of("||| ago"), words, clock, number(), number()+" "+clock, words+" "+clock,
		clock+" "+words,
		g.of("|-")+g.between(0, 20)+"-"+g.between(0, 12)+g.among("", " 3 "+clock, " "+words),
		"P"+designated("YMWD")+g.of("T|T|")+designated("HMS"), designated("ywdhms"),
		g.of("2147483648 days|178956971 years|9223372036854775808 us|2562047789 hours|.5 s|- 1 day|1 day 5|1hr30min"),
	)
}

func (g generator) timeFields(args []string, onlyClock bool) {
	fields := strings.Fields(g.time().Format("2006 1 2 15 4 5.999999"))
	if onlyClock {
		fields = fields[3:]
	}
	if g.oneIn(3) {
		fields[g.IntN(len(fields))] = g.of("0|-1|13|24|31|60|61")
	}
	copy(args, append(fields, g.zone()))
}

func (g generator) timeFormat(ofInterval bool) string {
	return g.some(0, 4, g.of(" |-|:||, |\"T\""), func() string {
		pattern := g.among(timePatterns...)
		if ofInterval && !g.oneIn(30) {
			pattern = g.of("YYYY|YYY|YY|Y|MM|DD|DDD|HH24|HH12|HH|MI|SS|MS|US|FF2|SSSS")
		}
		if g.oneIn(4) {
			pattern = strings.ToLower(pattern)
		}
		if g.oneIn(10) {
			pattern = g.of(`é|"Day \"x\""|\"|\|"open|Mm|at|T|Z`)
		}
		return g.of("||||||FM|fm|TM") + pattern + g.of("||||||||TH|th|SP")
	})
}

func (g generator) formattedTime() (text, format string) {
	t := g.time().In(time.FixedZone("", 1800*(g.IntN(30)-15)))
	for _, pairs := range []string{
		"2006-01-02=YYYY-MM-DD|20060102=YYYYMMDD|2/1/06=DD/MM/YY|060102=yymmdd|02 Jan 2006=DD " +
			"Mon YYYY|02Jan2006=DDMONYYYY|2006-01=YYYY-MM|" +
			"January 2, 2006=Month DD, YYYY|Mon Jan _2 2006=Dy Mon DD YYYY|2006 002=YYYY " +
			"DDD|2006/1/2=YYYY-FMMM-FMDD|2nd 1 2006=DDth MM YYYY",
		`=| 15:04:05= HH24:MI:SS|T15:04:05.000="T"HH24:MI:SS.MS|150405=HH24MISS| 3:04 PM= HH12:MI AM|` +
			` 15:04= HH:MI|:15:04:05.999999=:HH24:MI:SS.US|= HH24:MI`,
		`=|=|=|-07:00=TZH:TZM| -0700= TZHTZM| -07=TZH|Z="Z"| UTC=`,
	} {
		layout, pattern, _ := strings.Cut(g.of(pairs), "=")
		text, format = text+t.Format(layout), format+pattern
	}
	if g.oneIn(3) {
		format = g.damage(format)
	}
	return g.damage(text), format
}

func (g generator) numberFormat() string {
	places := func() string { return g.some(1, 3, "", func() string { return g.of("9|9|0") }) }
	format := g.some(1, 3, g.of(",|G|"), places) + g.among("", g.of(".|.|D")+places())
	return g.of("|FM|fm") + g.of("|||$") + fmt.Sprintf(g.of("%s|%s|%s|S%s|%sS|MI%s|%sMI"), format) +
		g.of(`|||%| %|" ms"`)
}

// pathIn mostly leads to a value.
func (g generator) pathIn(doc string) []string {
	if doc[0] != '{' && doc[0] != '[' {
		return []string{}
	}
	paths := [][]string{{g.word()}}
	for quoted, value := range jsonItems(doc) {
		step := strconv.Itoa(len(paths) - 1 - g.IntN(4)/3*int(jsonLength(doc)))
		if quoted != "" {
			step, _ = unquoteJSON(quoted)
		}
		paths = append(paths, append([]string{step}, g.pathIn(value)...))
	}
	return paths[g.IntN(len(paths))]
}

func (g generator) space() string { return g.of("|||| |\n\t") }

func (g generator) json(depth int) string {
	key := func() string {
		quoted, _ := json.Marshal(g.word())
		return g.among(string(quoted), string(quoted), string(quoted),
			g.of(`"\u0061"|"\/x"|"\ud83d\ude00"|"a\u0001"|"\u0002\b\\"|"}]"`))
	}
	item := func() string { return g.space() + g.json(g.IntN(depth)) + g.space() }
	switch {
	case depth == 0:
		return g.among(g.of("null|true|false|1|1.0|2"), key(), g.decimal(),
			g.of("0|-0|-0.0|0e3|1e2|100|1.50E1|-12e-4|0.05|2.5|-2.5|1e30|2147483647.5"))
	case g.oneIn(2):
		return "[" + g.some(0, 3, ",", item) + g.space() + "]"
	}
	return "{" + g.some(0, 4, ",", func() string { return key() + g.space() + ":" + item() }) + g.space() + "}"
}

func (g generator) regexp(depth int) string {
	quantifiers := g.of("|*|+|?|{2}|{1,2}") + "|||" + g.of("*|+|*|+|?|*?|+?")
	return g.of("||||^") + g.some(1, 3, "", func() string {
		atom := g.of(`a|a|b|b|c|.|[ab]|[^a]|\w|\s|\D|[[:alpha:]]|[a-c\d]|\x20|\.|]`)
		if depth > 0 && g.oneIn(3) {
			atom = g.of("(|(|(?:") + g.some(1, 1+g.IntN(4)/3, "|", func() string { return g.regexp(depth - 1) }) + ")"
		}
		return atom + g.of(quantifiers)
	}) + g.of(`||||||$|\y`)
}
