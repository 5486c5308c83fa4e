package pgcatalog

import (
	"strconv"

	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
)

// naming is how the values of a type such as regclass are written.
type naming struct {
	// noun and state are those of the error for a name that nothing has.
	noun, state string
	// key returns the form in which oids has a name, and keySQL is the same function in the translator's table.
	key    func(name string) (string, error)
	keySQL string
	oids   func(Catalog) map[string]int64
}

var namings = map[string]naming{
	"regclass":     {"table", "42P01", pgfunc.NameKey, "pg._name_key", Catalog.classOIDs},
	"regnamespace": {"schema", "3F000", pgfunc.NameKey, "pg._name_key", Catalog.namespaceOIDs},
	"regproc":      {"function", "42883", pgfunc.NameKey, "pg._name_key", Catalog.procOIDs},
	"regtype": {
		"type", "42704", func(name string) (string, error) {
			return pgfunc.TypeKey(name), nil
		}, "pg._type_key", Catalog.typeOIDs,
	},
}

// OID reads a value of a type such as regclass. With numbers, the text may be the OID itself.
func (c Catalog) OID(typeName, text string, numbers bool) (int64, error) {
	oid, err := strconv.ParseUint(text, 10, 32)
	if numbers && (err == nil || text == "-") {
		return int64(oid), nil
	}
	n := namings[typeName]
	key, err := n.key(text)
	if err != nil {
		return 0, err
	}
	if oid, ok := n.oids(c)[key]; ok {
		return oid, nil
	}
	return 0, n.errMissing(text)
}

func (n naming) errMissing(name string) error {
	return pgfunc.Errorf(n.state, "there is no %s %s", n.noun, name)
}

func nameRows(c Catalog) (rows []row) {
	for typeName, n := range namings {
		for key, oid := range n.oids(c) {
			rows = append(rows, row{"name": typeName + " " + key, "oid": str(oid)})
		}
	}
	return rows
}

func (c Catalog) classOIDs() map[string]int64 {
	oids := map[string]int64{}
	for _, r := range c.classes() {
		oids[pgfunc.KeyOfName(r.space, r.name)], oids[pgfunc.KeyOfName(Database, r.space, r.name)] = r.oid, r.oid
		if r.space == temporary {
			oids[pgfunc.KeyOfName("pg_temp", r.name)] = r.oid
		}
		if r.visible() {
			oids[pgfunc.KeyOfName(r.name)] = r.oid
		}
	}
	return oids
}

func (Catalog) namespaceOIDs() map[string]int64 {
	oids := map[string]int64{}
	for name, oid := range namespaces {
		oids[name] = int64(oid)
	}
	return oids
}
