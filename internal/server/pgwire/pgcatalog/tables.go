package pgcatalog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgvalue"
)

// str writes a number or a truth for a row.
func str[T int | int16 | int64 | uint32 | bool](v T) string { return fmt.Sprint(v) }

// oneRow has nothing but the defaults.
func oneRow(Catalog) []row { return []row{nil} }

func when(condition bool, text, otherwise string) string {
	if condition {
		return text
	}
	return otherwise
}

// Those with no rows are of things that Hitherto does not have, and are here because clients join them.
var tables = map[string]table{
	"pg_namespace": {`oid:int nspname nspowner:int=10 nspacl:texts`, func(Catalog) (rows []row) {
		for _, name := range slices.Sorted(maps.Keys(namespaces)) {
			rows = append(rows, row{"oid": str(namespaces[name]), "nspname": name})
		}
		return rows
	}},
	"pg_class": {
		`oid:int relname relnamespace:int reltype:int=0 reloftype:int=0 relowner:int=10
			relam:int=0 relfilenode:int=0 reltablespace:int=0
		relpages:int=0 reltuples:int=-1 reltoastrelid:int=0 relhasindex:bool=false relisshared:bool=false
		relpersistence=p relkind relnatts:int relchecks:int=0
		relhasrules:bool=false relhastriggers:bool=false relhassubclass:bool=false
		relrowsecurity:bool=false relforcerowsecurity:bool=false
		relispopulated:bool=true relreplident=d relispartition:bool=false relacl:texts reloptions:texts relpartbound`,
		eachClass(classRows),
	},
	"pg_attribute": {
		`attrelid:int attname atttypid:int attstattarget:int=-1 attlen:int attnum:int
			attndims:int=0 atttypmod:int attstorage=p attcompression=''
		attnotnull:bool atthasdef:bool=false attidentity='' attgenerated='' attisdropped:bool=false
		attislocal:bool=true attinhcount:int=0 attcollation:int=0
		attacl:texts attoptions:texts attfdwoptions:texts`, eachClass(attributeRows),
	},
	"pg_type": {
		`oid:int typname typnamespace:int=11 typowner:int=10 typlen:int=-1 typtype=b
			typcategory typisdefined:bool=true typdelim=, typrelid:int=0
		typelem:int=0 typarray:int=0 typinput:regproc typoutput:regproc typreceive:regproc
		typsend:regproc typnotnull:bool=false typbasetype:int=0
		typtypmod:int=-1 typndims:int=0 typcollation:int=0 typdefault typacl:texts`, typeRows,
	},
	"pg_proc": {
		`oid:int proname pronamespace:int=11 proowner:int=10 prokind=f prorettype:int proargtypes:ints`,
		func(Catalog) (rows []row) {
			for i, name := range procs {
				rows = append(rows, row{"oid": str(firstProc + i), "proname": name})
			}
			return rows
		},
	},
	"pg_index": {
		`indexrelid:int indrelid:int indnatts:int indnkeyatts:int indisunique:bool=true
			indnullsnotdistinct:bool=false indisprimary:bool=true
		indisexclusion:bool=false indimmediate:bool=true indisclustered:bool=false indisvalid:bool=true
		indisready:bool=true indisreplident:bool=false indkey:vector
		indexprs indcollation:vector indclass:vector indoption:vector indpred`, each(func(r relation) []row {
			if !r.keyed() {
				return nil
			}
			n := str(len(r.table.Key))
			zeros := "[0" + strings.Repeat(",0", len(r.table.Key)-1) + "]"
			return []row{{
				"indexrelid": str(r.oid + 1), "indrelid": str(r.oid), "indnatts": n, "indnkeyatts": n,
				"indkey":       r.keyNumbers(),
				"indcollation": zeros, "indclass": zeros, "indoption": zeros,
			}}
		}),
	},
	"pg_indexes": {`schemaname tablename indexname tablespace indexdef`, each(func(r relation) []row {
		if !r.keyed() {
			return nil
		}
		return []row{
			{
				"schemaname": r.space, "tablename": r.name, "indexname": r.keyName(),
				"indexdef": r.indexDefinition(r.fullName()),
			},
		}
	})},
	"pg_constraint": {
		`oid:int conname connamespace:int contype condeferrable:bool=false condeferred:bool=false
			convalidated:bool=true conrelid:int contypid:int=0
		conindid:int=0 conparentid:int=0 confrelid:int=0 confupdtype confdeltype confmatchtype
		conislocal:bool=true coninhcount:int=0 connoinherit:bool=false
		conkey:ints confkey:ints conbin`, func(c Catalog) (rows []row) {
			for _, k := range c.constraints() {
				r := row{
					"oid": str(k.oid), "conname": k.name, "connamespace": str(namespaces[k.space]), "contype": "c",
					"conrelid": str(k.relation.oid),
				}
				if rows = append(rows, r); k.isKey {
					r["contype"], r["conindid"], r["conkey"] = "p", str(k.oid), k.keyNumbers()
				}
			}
			return rows
		},
	},
	// PostgreSQL lacks these three, which are for functions.
	"pg_definitions": {`oid:int name visible:bool publishable:bool viewdef indexdef prettyindexdef constraintdef
		relprivileges nspprivileges datprivileges`, definitionRows},
	"pg_sizes": {`oid:int bytes:int`, func(c Catalog) []row {
		sizes := c.Sizes()
		size := func(r relation) []row { return []row{{"oid": str(r.oid), "bytes": str(sizes[r.table])}} }
		return rowsOfAll(c.classes(), size)
	}},
	"pg_names": {`name oid:int`, nameRows},
	"pg_description": {`objoid:int classoid:int=1259 objsubid:int=0 description`, each(func(r relation) []row {
		if r.description() == "" {
			return nil
		}
		return []row{{"objoid": str(r.oid), "description": r.description()}}
	})},
	"pg_tables": {
		`schemaname tablename tableowner=hitherto tablespace hasindexes:bool hasrules:bool=false ` +
			`hastriggers:bool=false rowsecurity:bool=false`, each(func(r relation) []row {
			if r.kind != tableKind {
				return nil
			}
			return []row{{"schemaname": r.space, "tablename": r.name, "hasindexes": str(r.keyed())}}
		}),
	},
	"pg_views": {`schemaname viewname viewowner=hitherto definition`, each(func(r relation) []row {
		if r.kind != viewKind {
			return nil
		}
		return []row{{"schemaname": r.space, "viewname": r.name, "definition": r.sql}}
	})},
	"pg_settings": {
		`name setting='' unit category short_desc context=user vartype=string source=session`,
		func(c Catalog) (rows []row) {
			for _, s := range c.Settings {
				rows = append(rows, row{"name": s.Name, "setting": s.Value, "short_desc": s.About})
			}
			return rows
		},
	},
	"pg_database": {
		`oid:int=1 datname=hitherto datdba:int=10 encoding:int=6 datlocprovider=c
			datistemplate:bool=false datallowconn:bool=true datconnlimit:int=-1
		dattablespace:int=1663 datcollate=C datctype=C.UTF-8 daticulocale datacl:texts`, oneRow,
	},
	"pg_roles": {
		`oid:int=10 rolname=hitherto rolsuper:bool=false rolinherit:bool=true
			rolcreaterole:bool=false rolcreatedb:bool=false rolcanlogin:bool=true
		rolreplication:bool=false rolconnlimit:int=-1 rolvaliduntil rolbypassrls:bool=false`, oneRow,
	},
	"pg_am":         {`oid:int=1 amname=sorted amtype=i`, oneRow},
	"pg_user":       {`usename=hitherto usesysid:int=10 usecreatedb:bool=false usesuper:bool=false`, oneRow},
	"pg_tablespace": {`oid:int=1663 spcname=pg_default spcowner:int=10`, oneRow},

	"pg_attrdef":              {`oid:int adrelid:int adnum:int adbin`, each(defaultRows)},
	"pg_auth_members":         {columns: `roleid:int member:int`},
	"pg_available_extensions": {columns: `name default_version comment`},
	"pg_collation":            {columns: `oid:int collname collnamespace:int`},
	"pg_depend": {
		columns: `classid:int objid:int objsubid:int refclassid:int refobjid:int refobjsubid:int deptype`,
	},
	"pg_enum":      {columns: `oid:int enumtypid:int enumsortorder:int enumlabel`},
	"pg_extension": {columns: `oid:int extname extowner:int extnamespace:int extversion`},
	"pg_inherits":  {columns: `inhrelid:int inhparent:int inhseqno:int inhdetachpending:bool`},
	"pg_matviews":  {columns: `schemaname matviewname matviewowner definition`},
	"pg_opclass": {
		columns: `oid:int opcmethod:int opcname opcnamespace:int opcintype:int opcdefault:bool`,
	},
	"pg_policy": {
		columns: `oid:int polname polrelid:int polcmd polpermissive:bool polroles:ints polqual polwithcheck`,
	},
	"pg_publication":           {columns: `oid:int pubname puballtables:bool`},
	"pg_publication_namespace": {columns: `oid:int pnpubid:int pnnspid:int`},
	"pg_publication_rel":       {columns: `oid:int prpubid:int prrelid:int prqual prattrs:ints`},
	"pg_range":                 {columns: `rngtypid:int rngsubtype:int rngmultitypid:int`},
	"pg_rewrite":               {columns: `oid:int rulename ev_class:int ev_enabled`},
	"pg_sequence": {
		columns: `seqrelid:int seqstart:int seqincrement:int seqmax:int seqmin:int seqcache:int seqcycle:bool`,
	},
	"pg_statistic_ext": {
		columns: `oid:int stxrelid:int stxname stxnamespace:int stxstattarget:int stxkeys:ints stxkind:texts`,
	},
	"pg_trigger": {
		columns: `oid:int tgrelid:int tgparentid:int tgname tgenabled tgisinternal:bool tgconstraint:int`,
	},

	Information + ".schemata": {`catalog_name=hitherto schema_name schema_owner=hitherto`, func(Catalog) []row {
		return []row{
			{"schema_name": Schema}, {"schema_name": system}, {"schema_name": catalog}, {"schema_name": Information},
		}
	}},
	Information + ".tables": {
		`table_catalog=hitherto table_schema table_name table_type is_insertable_into`, each(func(r relation) []row {
			kind := when(r.kind == viewKind, "VIEW", when(r.space == temporary, "LOCAL TEMPORARY", "BASE TABLE"))
			return []row{
				{
					"table_schema": r.space, "table_name": r.name, "table_type": kind,
					"is_insertable_into": when(r.table != nil && r.space == Schema, "YES", "NO"),
				},
			}
		}),
	},
	Information + ".views": {
		`table_catalog=hitherto table_schema table_name view_definition`, each(func(r relation) []row {
			if r.kind != viewKind {
				return nil
			}
			return []row{{"table_schema": r.space, "table_name": r.name, "view_definition": r.sql}}
		}),
	},
	Information + ".columns": {
		`table_catalog=hitherto table_schema table_name column_name
			ordinal_position:int column_default is_nullable data_type
		character_maximum_length:int character_octet_length:int numeric_precision:int numeric_precision_radix:int
		numeric_scale:int datetime_precision:int collation_name
		udt_catalog=hitherto udt_schema=pg_catalog udt_name is_identity=NO is_generated=NEVER is_updatable=NO`,
		each(columnRows),
	},
	Information + ".table_constraints": {
		`constraint_catalog=hitherto constraint_schema constraint_name table_catalog=hitherto table_schema ` +
			`table_name constraint_type`,
		func(c Catalog) (rows []row) {
			for _, k := range c.constraints() {
				rows = append(rows, row{
					"constraint_schema": k.space, "constraint_name": k.name, "table_schema": k.space,
					"table_name": k.relation.name, "constraint_type": when(k.isKey, "PRIMARY KEY", "CHECK"),
				})
			}
			return rows
		},
	},
	Information + ".key_column_usage": {
		`constraint_catalog=hitherto constraint_schema constraint_name table_catalog=hitherto table_schema ` +
			`table_name column_name ordinal_position:int`,
		each(func(r relation) (rows []row) {
			for i := 0; r.keyed() && i < len(r.table.Key); i++ {
				rows = append(rows, row{
					"constraint_schema": r.space, "constraint_name": r.keyName(), "table_schema": r.space,
					"table_name":  r.name,
					"column_name": r.columns[r.table.Key[i]].name, "ordinal_position": str(i + 1),
				})
			}
			return rows
		}),
	},
}

func classRows(r relation) []row {
	class := row{
		"oid": str(r.oid), "relname": r.name, "relnamespace": str(namespaces[r.space]), "relkind": r.kind,
		"relpersistence": when(r.space == temporary, "t", "p"), "relam": when(r.kind == indexKind, "1", "0"),
		"relhasindex": str(r.keyed()),
	}
	if r.columns != nil { // those of a user's view may not have been asked for
		class["relnatts"] = str(len(r.columns))
	}
	if r.table != nil {
		class["relchecks"] = str(len(r.table.Checks))
	}
	return []row{class}
}

func attributeRows(r relation) (rows []row) {
	for i, c := range r.columns {
		rows = append(rows, row{
			"attrelid": str(r.oid), "attname": c.name, "atttypid": str(c.oid), "attlen": str(pgvalue.Size(c.oid)),
			"attnum": str(i + 1), "attisdropped": str(c.dropped), "atthasdef": str(c.declared != ""),
			"attnotnull": str(c.notNull && r.kind != indexKind), "atttypmod": str(c.modifier),
		})
	}
	return rows
}

func defaultRows(r relation) (rows []row) {
	for i, c := range r.columns {
		if c.declared != "" {
			rows = append(rows, row{"adrelid": str(r.oid), "adnum": str(i + 1), "adbin": c.declared})
		}
	}
	return rows
}

// definitionRows may have several rows for one OID, in which each column has a value at most once.
func definitionRows(c Catalog) (rows []row) {
	for _, k := range c.constraints() {
		if rows = append(rows, row{"oid": str(k.oid), "constraintdef": k.definition}); k.isKey {
			rows = append(rows, row{
				"oid": str(k.oid), "indexdef": k.indexDefinition(k.fullName()),
				"prettyindexdef": k.indexDefinition(k.shortName()),
			})
		}
	}
	for _, r := range c.classes() {
		rows = append(rows, row{
			"oid": str(r.oid), "name": r.shortName(), "visible": str(r.visible()), "viewdef": r.sql,
			"relprivileges": c.privileges(r), "publishable": str(r.table != nil && r.space == Schema),
		})
	}
	for name, oid := range namespaces {
		held := when(name == Schema && c.Grant.Is(access.Write), "usage create", "usage")
		rows = append(rows, row{"oid": str(oid), "nspprivileges": held})
	}
	return append(rows, row{"oid": "1", "datprivileges": "connect"})
}

// privileges has a word for each thing that the session may do with a relation.
func (c Catalog) privileges(r relation) string {
	readable := c.Grant.Is(access.Read) || r.space == catalog || r.space == Information
	writable := c.Grant.Is(access.Write) && r.table != nil && r.space == Schema
	return cmp.Or(when(readable, "select", "")+when(writable, " insert delete", ""), empty)
}

func columnRows(r relation) (rows []row) {
	for i, c := range r.columns {
		if c.dropped {
			continue
		}
		name, spelling := typeNames(c.oid)
		rows = append(rows, row{
			"table_schema": r.space, "table_name": r.name, "column_name": c.name, "ordinal_position": str(i + 1),
			"is_nullable": when(c.notNull, "NO", "YES"), "data_type": when(name[0] == '_', "ARRAY", spelling),
			"udt_name": name,
		})
		added, size := rows[len(rows)-1], c.modifier-pgvalue.ModifierBase
		if c.declared != "" {
			added["column_default"] = c.declared
		}
		if name == "numeric" && size > 0 {
			added["numeric_precision"], added["numeric_scale"] = str(size>>16), str(size&0xffff)
			added["numeric_precision_radix"] = "10"
		}
	}
	return rows
}
