package dialect

import (
	_ "embed"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgcatalog"
	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
)

//go:embed functions.txt
var functionsText string

// class says how an entry is translated. The head of functions.txt explains each.
type class string

const (
	same     class = "same"
	inEngine class = "engine"
	as       class = "as"
	inCode   class = "code"
	refused  class = "refused"
	// inGo is that of the functions of package pgfunc.
	inGo class = "go"
)

// kind is a section of the table.
type kind string

const (
	scalar    kind = "[scalar]"
	aggregate kind = "[aggregate]"
	window    kind = "[window]"
)

// entry is a function, an operator or a cast.
type entry struct {
	name string
	// params is nil if the entry is for any arguments.
	params []Type
	result Type
	setOf  bool
	class  class
	kind   kind
	// text is a template, or what to write instead.
	text  string
	zoned bool
}

// These stand for types in an entry.
var (
	anyType = Type{name: "any"}
	// someType is the same wherever it stands in an entry. So is exactType, which must be one that has no key.
	someType, exactType = Type{name: "T"}, Type{name: "E"}
)

func (t Type) isVariable() bool { return t.item() == someType || t.item() == exactType }

// families are short for a line with each of their types.
var families = map[string][]string{
	"INT": {"int2", "int4", "int8"}, "FLOAT": {"float4", "float8"}, "DOC": {"json", "jsonb"},
}

var goCall = regexp.MustCompile(`\bpg\.\w+\(`)

var entryLine = regexp.MustCompile(
	`^([^(]+)\(([^)]*)\) +(?:(setof )?(\S+) +)??(same|engine|as|code|refused|go)(?: +(.*))?$`)

// table has the entries by name. That of a cast is "::".
var table = sync.OnceValue(func() map[string][]*entry {
	entries := map[string][]*entry{}
	section := scalar
	var add func(line string, zoned bool)
	add = func(line string, zoned bool) {
		for family, members := range families {
			if head, _, _ := strings.Cut(line, ")"); strings.Contains(head, family) {
				for _, member := range members {
					add(regexp.MustCompile(`\b`+family+`(\b|_)`).ReplaceAllString(line, member+"$1"), zoned)
				}
				return
			}
		}
		parts := entryLine.FindStringSubmatch(line)
		if parts == nil {
			panic("functions.txt has the line " + line)
		}
		template := goCall.ReplaceAllStringFunc(parts[6], func(call string) string {
			return entries[call[len("pg."):len(call)-1]][0].text + "("
		})
		for name := range strings.FieldsSeq(parts[1]) {
			entries[name] = append(entries[name], &entry{
				name: name, params: typesOf(parts[2]), setOf: parts[3] != "", result: typeOf(parts[4]),
				class: class(parts[5]), kind: section, zoned: zoned,
				text: strings.ReplaceAll(template, "NAME", name),
			})
		}
	}
	for _, f := range pgfunc.Functions {
		add(f.Signature+" go "+f.Name, f.Zoned)
	}
	for _, line := range pgcatalog.Functions() {
		add(line, false)
	}
	for line := range strings.Lines(strings.ReplaceAll(functionsText, "\n\t", " ")) {
		switch line = strings.TrimSpace(line); {
		case line == "" || strings.HasPrefix(line, "--"):
		case line[0] == '[':
			section = kind(line)
		default:
			add(line, false)
		}
	}
	return entries
})

func typeOf(name string) Type {
	if name == "expanded" { // the rows of _pg_expandarray, which JDBC uses
		return Type{name: "STRUCT(x BIGINT, n BIGINT)", foreign: true}
	}
	item, array := strings.CutSuffix(name, "[]")
	return Type{name: item, array: array}
}

func typesOf(list string) []Type {
	if list == "..." {
		return nil
	}
	types := []Type{}
	for name := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
		types = append(types, typeOf(name))
	}
	return types
}

// variable returns the type for which T or E stands with some arguments, and whether those fit the entry at all.
func (f *entry) variable(arguments []expr) (t Type, fits bool) {
	if f.params == nil || len(f.params) != len(arguments) {
		return t, false
	}
	var values []expr
	for i, p := range f.params {
		switch a := arguments[i]; {
		case p == anyType:
		case !p.isVariable():
			if !a.typ.widensTo(p) {
				return t, false
			}
		case !p.array || a.typ == unknown:
			values = append(values, a)
		case a.typ.array:
			values = append(values, expr{typ: a.typ.item()})
		default:
			return t, false
		}
	}
	t, fits = commonType(values)
	if f.result.array || slices.ContainsFunc(f.params, func(p Type) bool { return p.array }) {
		t, fits = t.plain(), fits && !t.array && !t.foreign && t != record
	}
	return t.orText(), fits
}

// resolve chooses among the entries of a name as PostgreSQL does, by the steps of "Type Conversion" in its manual.
// It may find none.
func resolve(name string, arguments []expr) *entry {
	var candidates []*entry
	for _, f := range table()[name] {
		if _, fits := f.variable(arguments); fits {
			candidates = append(candidates, f)
		}
	}
	// keepBest keeps the candidates for which a test holds at the most places.
	keepBest := func(test func(place int, argument, param Type) bool) {
		score := func(f *entry) (n int) {
			for i, p := range f.params {
				if test(i, arguments[i].typ.plain(), p) {
					n++
				}
			}
			return n
		}
		if len(candidates) > 1 {
			best := score(slices.MaxFunc(candidates, func(a, b *entry) int { return score(a) - score(b) }))
			candidates = slices.DeleteFunc(candidates, func(f *entry) bool { return score(f) < best })
		}
	}
	known := unknown
	for _, a := range arguments {
		known = firstKnown(known, a.typ.plain())
	}
	if isOperatorName(name) {
		i := slices.IndexFunc(candidates, func(f *entry) bool {
			return len(f.params) == 2 && f.params[0] == known && f.params[1] == known
		})
		if i >= 0 && slices.ContainsFunc(arguments, func(a expr) bool { return a.typ == unknown }) {
			return candidates[i]
		}
	}
	keepBest(func(_ int, a, p Type) bool { return a == p })
	keepBest(func(_ int, a, p Type) bool { return a == p || a != unknown && p.isPreferred() })
	keepBest(func(_ int, a, p Type) bool { return a == unknown && p == text })
	keepBest(func(i int, a, p Type) bool {
		return a == unknown && p.isPreferred() &&
			!slices.ContainsFunc(candidates, func(f *entry) bool { return !f.params[i].widensTo(p) })
	})
	keepBest(func(_ int, a, p Type) bool { return a == unknown && known != unknown && known.widensTo(p) })
	switch len(candidates) {
	case 0:
		return nil
	case 1:
		return candidates[0]
	}
	failf(ambiguousCall, "%s could be any of several; cast its arguments", signature(name, arguments))
	return nil
}

func isOperatorName(name string) bool { return strings.IndexByte(operatorBytes, name[0]) >= 0 }

func signature(name string, arguments []expr) string {
	types := make([]string, len(arguments))
	for i, a := range arguments {
		types[i] = a.typ.String()
	}
	return name + "(" + strings.Join(types, ", ") + ")"
}
