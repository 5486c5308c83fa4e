package dialect

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Names returns those that the table has.
func Names() []string { return slices.Sorted(maps.Keys(table())) }

// Class returns that of the entry which a call with arguments of these types gets, or "".
// A cast's result is its last type.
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
		// castFixed, and those between integers
		if arguments[0].typ.widensTo(float8) && arguments[1].typ.widensTo(float8) {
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

// Watched is the application_name of the one session whose use of entries is noted.
const Watched = "every entry"

var used struct {
	sync.Mutex
	entries []string
}

func init() {
	noteUse = func(s Session, f *entry) {
		if name, _ := s.Setting("application_name"); name == Watched {
			used.Lock()
			defer used.Unlock()
			used.entries = append(used.entries, f.String())
			for _, name := range goName.FindAllString(f.text, -1) {
				used.entries = append(used.entries, byGoName()[name])
			}
		}
	}
}

// A template in the engine's SQL calls the functions of package pgfunc by these names.
var (
	goName   = regexp.MustCompile(`hitherto_pg_\w+`)
	byGoName = sync.OnceValue(func() map[string]string {
		names := map[string]string{}
		for _, entries := range table() {
			for _, f := range entries {
				if f.class == inGo {
					names[f.text] = f.String()
				}
			}
		}
		return names
	})
)

// String is the bare name for an entry that takes any arguments.
func (f *entry) String() string {
	if f.params == nil {
		return f.name
	}
	return fmt.Sprint(f.name, f.params, f.result)
}

// TakeUsed returns the entries that the watched session has used since the last call.
func TakeUsed() (entries []string) {
	used.Lock()
	defer used.Unlock()
	entries, used.entries = used.entries, nil
	return entries
}

// Entries returns all that are not refused.
func Entries() (entries []string) {
	for _, name := range Names() {
		for _, f := range table()[name] {
			if f.class != refused {
				entries = append(entries, f.String())
			}
		}
	}
	return entries
}
