package dialect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgvalue"
)

// Type is one of PostgreSQL's, together with the form in which the engine holds it.
type Type struct {
	// name is as in pg_type. For a type that only the engine has, it is the engine's, and foreign is set.
	name    string
	foreign bool
	array   bool
	// A numeric is a DECIMAL if it is fixed, which means that all its values have the same scale. Otherwise it is text.
	// One that the engine has made keeps its own precision until it is widened.
	fixed bool
	scale int
	// decimals is the engine's type for an array of numerics that was a list of DECIMALs, and is text here too.
	decimals string
	// fromZero is set for the catalog's vectors, whose first subscript is 0.
	fromZero bool
}

var (
	// unknown is the type of a string, a NULL or a parameter, until its use decides.
	unknown = Type{name: "unknown"}
	record  = Type{name: "record"}

	boolean, text, bytea, uuid      = Type{name: "bool"}, Type{name: "text"}, Type{name: "bytea"}, Type{name: "uuid"}
	int2, int4, int8Type            = Type{name: "int2"}, Type{name: "int4"}, Type{name: "int8"}
	numeric, float4, float8         = Type{name: "numeric"}, Type{name: "float4"}, Type{name: "float8"}
	date, timeOfDay, interval       = Type{name: "date"}, Type{name: "time"}, Type{name: "interval"}
	timestamp, timestamptz          = Type{name: "timestamp"}, Type{name: "timestamptz"}
	json, jsonb                     = Type{name: "json"}, Type{name: "jsonb"}
	regclass, regtype, regnamespace = Type{name: "regclass"}, Type{name: "regtype"}, Type{name: "regnamespace"}
	regproc                         = Type{name: "regproc"}
)

// engineTypes has the engine's type for each of PostgreSQL's.
var engineTypes = map[string]string{
	"bool": "BOOLEAN", "int2": "SMALLINT", "int4": "INTEGER", "int8": "BIGINT", "float4": "FLOAT", "float8": "DOUBLE",
	"text": "VARCHAR", "numeric": "VARCHAR", "json": "VARCHAR", "jsonb": "VARCHAR", "unknown": "VARCHAR",
	"bytea": "BLOB", "uuid": "UUID",
	"date": "DATE", "time": "TIME", "timestamp": "TIMESTAMP", "timestamptz": "TIMESTAMPTZ", "interval": "INTERVAL",
	"regclass": "BIGINT", "regtype": "BIGINT", "regnamespace": "BIGINT", "regproc": "BIGINT",
}

// widenings lists types, each of which becomes any later one with no cast written. The last is the preferred one.
// That JSON does so is our own rule: a stored column is json, whether it was declared JSON or JSONB.
var widenings = [][]Type{
	{int2, int4, int8Type, numeric, float4, float8}, {date, timestamp, timestamptz}, {timeOfDay, interval},
	{json, jsonb}, {text}, {boolean},
}

// category returns the widenings that a type is among, or nil.
func (t Type) category() []Type {
	for _, types := range widenings {
		if slices.Contains(types, t.plain()) {
			return types
		}
	}
	return nil
}

func (t Type) isPreferred() bool {
	types := t.category()
	return types != nil && types[len(types)-1] == t.plain()
}

// widensTo reports whether a value can be used as another type with no cast written.
func (t Type) widensTo(to Type) bool {
	switch t, to = t.plain(), to.plain(); {
	case t == to || t == unknown:
		return true
	case t.array && to.array:
		return t.item().widensTo(to.item())
	case t.isNamedOID():
		return to == int8Type
	}
	types := t.category()
	return types != nil && slices.Index(types, to) > slices.Index(types, t)
}

// plain is the type as PostgreSQL knows it.
func (t Type) plain() Type { return Type{name: t.name, foreign: t.foreign, array: t.array} }

func (t Type) item() Type { return Type{name: t.name} }

func (t Type) arrayOf() Type {
	if t.foreign {
		return Type{name: t.name + "[]", foreign: true}
	}
	if t.array || t == record {
		failf(notSupported, "there are no arrays of %s; use JSON", t)
	}
	return Type{name: t.name, array: true}
}

func (t Type) isInteger() bool { return t == int2 || t == int4 || t == int8Type }

func (t Type) isJSON() bool { return t == json || t == jsonb }

func (t Type) isNamedOID() bool {
	return t == regclass || t == regtype || t == regnamespace || t == regproc
}

func (t Type) orText() Type {
	if t == unknown {
		return text
	}
	return t
}

// engine returns the engine's name for it.
func (t Type) engine() string {
	switch {
	case t.foreign:
		return t.name
	case t.array:
		return engineTypes[t.name] + "[]"
	case t.fixed:
		return fmt.Sprintf("DECIMAL(38,%d)", t.scale)
	case t == record:
		refuseRow()
	}
	return engineTypes[t.name]
}

func refuseRow() { failf(notSupported, "a row can only be compared, counted, or made into JSON") }

func (t Type) String() string {
	if known, _ := pgvalue.Lookup(t.item().oid()); known.Spelling != "" {
		t.name = known.Spelling
	}
	if t.array {
		return t.name + "[]"
	}
	return t.name
}

// oid returns that of the type, or 0.
func (t Type) oid() uint32 {
	for _, known := range pgvalue.Types {
		if known.Name == t.name && t.array {
			return known.ArrayOID
		} else if known.Name == t.name {
			return known.OID
		}
	}
	return 0
}

// typeOfOID returns a parameter's type. One that we lack is read as a string is.
func typeOfOID(oid uint32) Type {
	known, array := pgvalue.Lookup(oid)
	if known.OID == 0 {
		return unknown
	}
	t, ok := typeNames[known.Name]
	if !ok {
		t = text
	}
	t.array = array
	return t
}

// typeOfEngine returns the type for values that the engine has made, and whether they need a cast to be in its form.
func typeOfEngine(name string) (t Type, recast bool) {
	item, array := strings.CutSuffix(name, "[]")
	switch item {
	case "VARCHAR", "TEXT":
		t = text
	case `"NULL"`:
		t, recast = text, true
	case "JSON":
		t, recast = json, array
	case "BLOB", "BYTEA":
		t = bytea
	case "TINYINT", "UTINYINT":
		t, recast = int2, true
	case "USMALLINT":
		t, recast = int4, true
	case "UINTEGER":
		t, recast = int8Type, true
	case "FLOAT":
		t = float4
	case "BOOLEAN", "SMALLINT", "INTEGER", "BIGINT", "DOUBLE", "UUID", "DATE", "TIME", "TIMESTAMP",
		"TIMESTAMPTZ", "INTERVAL":
		t = typeNames[strings.ToLower(item)]
	case "TIMESTAMP WITH TIME ZONE":
		t = timestamptz
	default:
		own, _ := schema.ParseType(item)
		if !own.IsDecimal() {
			return Type{name: name, foreign: true}, false
		} else if array {
			return Type{name: numeric.name, array: true, decimals: name}, true
		}
		return Type{name: numeric.name, fixed: true, scale: own.Scale()}, false
	}
	t.array = array
	return t, recast
}

// commonType returns the one that some values take together, as the branches of a CASE do.
// It is unknown if all are, or if there is none.
func commonType(values []expr) (common Type, ok bool) {
	common = unknown
	for _, v := range values {
		switch {
		case v.typ == unknown:
		case common.widensTo(v.typ):
			common = v.typ.plain()
		case !v.typ.widensTo(common):
			return unknown, false
		}
	}
	if common == numeric {
		return commonScale(values), true
	}
	return common, true
}

// unify gives values their common type. If PostgreSQL finds none, the engine may.
func (c *translator) unify(values []expr) ([]expr, Type) {
	common, ok := commonType(values)
	if !ok {
		common = c.engineExpr(values, func(sql []string) string {
			return "coalesce(" + strings.Join(sql, ", ") + ")"
		}).typ
	}
	unified := make([]expr, len(values))
	for i, v := range values {
		unified[i] = c.conform(v, common.orText())
	}
	return unified, common.orText()
}
