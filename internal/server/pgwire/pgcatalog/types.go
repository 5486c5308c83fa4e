package pgcatalog

import (
	"maps"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgvalue"
)

// typeNames returns a type's name in pg_type, and its spelling.
func typeNames(oid uint32) (name, spelling string) {
	t, array := pgvalue.Lookup(oid)
	if array {
		return "_" + t.Name, t.Spelling + "[]"
	}
	return t.Name, t.Spelling
}

// typeAliases are SQL's words for types, beside their spellings.
var typeAliases = map[string][]string{
	"int4": {"int"}, "float8": {"float"}, "numeric": {"decimal", "dec"}, "varchar": {"char varying"},
	"bpchar": {"char"},
}

func (Catalog) typeOIDs() map[string]int64 {
	oids := map[string]int64{}
	written := func(name string) []string {
		return strings.Fields(strings.ReplaceAll(`@ "@" pg_catalog.@ pg_catalog."@"`, "@", name))
	}
	for _, t := range pgvalue.Types {
		for _, name := range append(append(written(t.Name), t.Spelling), typeAliases[t.Name]...) {
			oids[name], oids[name+"[]"] = int64(t.OID), int64(t.ArrayOID)
		}
		for _, name := range written("_" + t.Name) {
			oids[name] = int64(t.ArrayOID)
		}
	}
	return oids
}

// codecs returns the names of PostgreSQL's functions that read and write a type, by their columns in pg_type.
// Some drivers know a type by these, and not by its OID.
func codecs(oid uint32) row {
	t, array := pgvalue.Lookup(oid)
	stem := t.Name
	if array {
		stem = "array_"
	} else if t.Category == "D" || t.Category == "T" ||
		slices.Contains([]string{"json", "jsonb", "numeric", "uuid"}, stem) {
		stem += "_"
	}
	return row{
		"typinput": stem + "in", "typoutput": stem + "out", "typreceive": stem + "recv", "typsend": stem + "send",
	}
}

// procs are all the functions that the catalog lists. Their OIDs count from firstProc.
var procs = func() (names []string) {
	for _, t := range pgvalue.Types {
		names = slices.AppendSeq(slices.AppendSeq(names, maps.Values(codecs(t.OID))), maps.Values(codecs(t.ArrayOID)))
	}
	slices.Sort(names)
	return slices.Compact(names)
}()

const firstProc = 10_000

func (Catalog) procOIDs() map[string]int64 {
	oids := map[string]int64{}
	for i, name := range procs {
		oids[name], oids[catalog+"."+name] = firstProc+int64(i), firstProc+int64(i)
	}
	return oids
}

func typeRows(Catalog) (rows []row) {
	add := func(oid uint32, r row) {
		for column, name := range codecs(oid) {
			r[column] = str(firstProc + slices.Index(procs, name))
		}
		r["oid"], rows = str(oid), append(rows, r)
	}
	for _, t := range pgvalue.Types {
		add(t.OID, row{
			"typname": t.Name, "typlen": str(t.Size), "typcategory": t.Category, "typarray": str(t.ArrayOID),
		})
		add(t.ArrayOID, row{"typname": "_" + t.Name, "typcategory": "A", "typelem": str(t.OID)})
	}
	return rows
}
