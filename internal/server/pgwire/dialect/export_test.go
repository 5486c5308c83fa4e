package dialect

import (
	"maps"
	"slices"
	"strings"
)

// Names returns those that the table has.
func Names() []string { return slices.Sorted(maps.Keys(table())) }

// Class returns that of the entry which a call with arguments of these types gets, or "". A cast's result is its last type.
func Class(name string, types ...string) string {
	arguments := make([]expr, len(types))
	for i, t := range types {
		arguments[i].typ = typeOf(t)
	}
	for _, f := range table()[name] {
		if name == "::" && f.params[0] == arguments[0].typ && f.result == arguments[1].typ {
			return string(f.class)
		}
	}
	if name == "::" {
		if arguments[0].typ.widensTo(float8) && arguments[1].typ.widensTo(float8) { // castFixed, and those between integers
			return string(inCode)
		}
		return ""
	}
	var f *entry
	if _ = try(func() { f = resolve(name, arguments) }); f != nil {
		return string(f.class)
	}
	if i := slices.IndexFunc(table()[name], func(f *entry) bool { return f.params == nil }); i >= 0 {
		return string(table()[name][i].class)
	}
	return ""
}

// Refusals returns what the table refuses, by what it says to do instead.
func Refusals() map[string][]string {
	refusals := map[string][]string{}
	for _, name := range Names() {
		for _, f := range table()[name] {
			if f.class != refused {
				continue
			}
			var types []string
			for _, p := range f.params {
				types = append(types, p.String())
			}
			switch spelled := name + "(" + strings.Join(types, ", ") + ")"; {
			case f.params == nil:
				refusals[f.text] = append(refusals[f.text], name)
			case name == "::":
				refusals[f.text] = append(refusals[f.text], types[0]+"::"+f.result.String())
			default:
				refusals[f.text] = append(refusals[f.text], spelled)
			}
		}
	}
	return refusals
}

// RefusedTypes is refusedTypes.
var RefusedTypes = refusedTypes

// HasType reports whether a cast to a name is the translator's, and not the engine's.
func HasType(name string) bool { return typeNames[name] != Type{} || refusedTypes[name] != "" }
