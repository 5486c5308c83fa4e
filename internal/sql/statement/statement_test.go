package statement

import (
	"strings"
	"testing"
)

var definitions = map[string]string{
	`CREATE TABLE t (a TEXT DEFAULT ('it''s')::text NOT NULL, b INT DEFAULT NULL, c JSON DEFAULT '{ "a": 1 }', ` +
		"d TIMESTAMP DEFAULT CURRENT_TIMESTAMP, e FLOAT DEFAULT -.5)": `CREATE TABLE "t" ("a" TEXT NOT NULL DEFAULT ` +
		`'it''s', "b" BIGINT, "c" JSON DEFAULT '{"a":1}', "d" TIMESTAMPTZ DEFAULT now(), "e" DOUBLE DEFAULT -0.5)`,
	"create table T (a int primary key, b character varying(10) not null, c double precision null,);": `CREATE TABLE ` +
		`"T" ("a" BIGINT, "b" TEXT NOT NULL, "c" DOUBLE, PRIMARY KEY ("a"))`,
	`CREATE TABLE t (s TEXT, "a,""b" TIMESTAMP(3) WITHOUT TIME ZONE) /* x /* y */ */ WITH (ORDER = '"a,""b", S', ` +
		`sources = 'it''s%', source = 's')`: `CREATE TABLE "t" ("s" TEXT, "a,""b" TIMESTAMPTZ) WITH (source = 's', ` +
		`sources = 'it''s%', order = '"a,""b", "s"')`,
	"CREATE TABLE t (a BIGINT CHECK (NOT (a BETWEEN -1 AND 5 OR 9 < a)), b BOOL, " +
		"CONSTRAINT c CHECK (b OR a NOT IN (2, NULL, 1)))": `CREATE TABLE "t" ("a" BIGINT, "b" BOOLEAN, ` +
		`CHECK (("a" < -1 OR "a" > 5) AND "a" <= 9), CHECK ("b" = true OR "a" NOT IN (NULL, 1, 2)))`,
	"CREATE TABLE t (f FLOAT CHECK (f <> 'NaN' AND f < 1e30), at TIMESTAMPTZ CHECK (at > TIMESTAMPTZ '2006-03-15 " +
		"01:00:00+01'))": `CREATE TABLE "t" ("f" DOUBLE, "at" TIMESTAMPTZ, CHECK ("f" <> 'NaN' AND "f" < 1e+30), ` +
		`CHECK ("at" > '2006-03-15T00:00:00Z'))`,
}

func TestDefinitionsHaveOneStoredForm(t *testing.T) {
	for sql, want := range definitions {
		table, err := ParseTable(sql, 1, 1)
		if err != nil || table.SQL() != want {
			t.Errorf("%s\n got %v, %v\nwant %s", sql, table, err, want)
		}
	}
}

// FuzzParse checks that whatever is accepted as a definition reads back from its stored form.
func FuzzParse(f *testing.F) {
	for sql := range definitions {
		f.Add(sql)
	}
	f.Add("ALTER TABLE t ALTER a TYPE TEXT USING f(a, [b]) -- c\n, DROP IF EXISTS b CASCADE, ALTER c SET DEFAULT -1")
	f.Add("CREATE OR REPLACE VIEW v (a) AS SELECT 1")
	f.Add("DELETE FROM t x WHERE a = $tag$;$tag$ -- c")
	f.Add(`CREATE TABLE t (a NUMERIC(38,38) CHECK (a > -0.0 OR a < '0.5'), b DEC CHECK (b IN (1, -2.50)), c INT[3] ` +
		`DEFAULT '{}', d DATE CHECK (d > DATE '2006-03-15'), e BLOB DEFAULT '\x006162', f UUID ARRAY)`)
	f.Add("ALTER TABLE t ADD b TEXT CHECK (b LIKE 'x'), SET (time = '')")
	f.Fuzz(func(t *testing.T, sql string) {
		s, _ := Parse(sql)
		if create, ok := s.(Create); ok {
			stored := create.Table.SQL()
			again, err := ParseTable(stored, 1, 1)
			if err != nil || again.SQL() != stored {
				t.Errorf("%s read back as %v, %v", stored, again, err)
			}
		}
	})
}

func TestRefusals(t *testing.T) {
	for columns, want := range map[string]string{
		"a DECIMAL(39, 2))":                             "1 to 38 digits",
		"a DECIMAL(2, 3))":                              "1 to 38 digits",
		"a TEXT[][])":                                   "no lists of TEXT[]",
		"a JSON ARRAY)":                                 "no lists of JSON",
		"a DATE[] PRIMARY KEY)":                         "cannot be in a key",
		"a INET)":                                       `type "inet" is not one of`,
		"a TEXT, A TEXT)":                               `already a column "A"`,
		"_seq BIGINT)":                                  "reserved",
		"_extra TEXT)":                                  "must be JSON",
		"a JSON PRIMARY KEY)":                           "cannot be in a key",
		"a TEXT, PRIMARY KEY (a, a))":                   "listed twice",
		"a TEXT UNIQUE)":                                "UNIQUE is not supported",
		"a TEXT DEFAULT lower('x'))":                    "a constant or now()",
		"a TEXT CHECK (lower(a) = 'x'))":                `functions such as "lower"`,
		"a BIGINT CHECK (a > 1.5))":                     `"1.5" is not a BIGINT`,
		"a BIGINT CHECK (b > 1))":                       `no column "b"`,
		"a BIGINT) WITH (source = 'a')":                 "must be TEXT",
		"a TEXT) WITH (time = 'a')":                     "must be TIMESTAMPTZ",
		"a TEXT) WITH (sources = 'x%')":                 "needs a source column",
		"a TEXT) WITH (colour = 'red')":                 "the options are",
		"a TEXT PRIMARY KEY, b INT) WITH (order = 'b')": "exactly its key",
		"a TEXT":                 "at the end of the statement",
		"a TEXT CHECK (a = 'x))": "not closed",
		"a BOOL CHECK (" + strings.Repeat("NOT ", 1e5) + "a))": "nested more than",
	} {
		_, err := Parse("CREATE TABLE t (" + columns)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50s: got %v, want %q", columns, err, want)
		}
	}
}
