package pgwire_test

import "testing"

func (w twins) alterations(t *testing.T) {
	const (
		rows    = "SELECT * FROM parts ORDER BY 1"
		catalog = `SELECT column_name, ordinal_position::bigint, is_nullable, column_default IS NULL AS plain
			FROM information_schema.columns WHERE table_name = 'parts' ORDER BY 2`
		attributes = `SELECT attnum::bigint, attisdropped, atthasdef FROM pg_attribute
			WHERE attrelid = 'parts'::regclass AND attnum > 0 ORDER BY 1`
	)
	for _, sql := range []string{
		`CREATE TABLE parts (id BIGINT PRIMARY KEY, name TEXT DEFAULT 'it''s'::text NOT NULL, count BIGINT DEFAULT -1
			CHECK (count <> 0), weight DOUBLE PRECISION DEFAULT (0.5), made TIMESTAMPTZ DEFAULT '2026-03-01 09:00+01');
			INSERT INTO parts (id) VALUES (1)`,
		"INSERT INTO parts VALUES (2, DEFAULT, NULL, DEFAULT, NULL), (1 + 2, '7', DEFAULT, 1e20, DEFAULT)",
		"INSERT INTO parts (id, weight) SELECT id + 10, NULL FROM parts",
		"ALTER TABLE parts ADD COLUMN sound BOOLEAN NOT NULL DEFAULT true, ADD note TEXT",
		"ALTER TABLE ONLY public.parts ALTER sound SET DEFAULT false, ALTER COLUMN note SET DEFAULT 'new'",
		"INSERT INTO parts (id) VALUES (4)",
		"ALTER TABLE parts DROP COLUMN count, ADD COLUMN count BIGINT",
		"INSERT INTO parts VALUES (5, 'x', 2.5, NULL, true, NULL, 0)",
		"ALTER TABLE parts RENAME name TO label",
		"ALTER TABLE parts ALTER label DROP NOT NULL, ALTER label DROP DEFAULT, ALTER weight DROP DEFAULT",
		"INSERT INTO parts (id) VALUES (6)",
		"BEGIN; ALTER TABLE parts RENAME TO pieces; ALTER TABLE pieces DROP note; ROLLBACK",
		"BEGIN; ALTER TABLE parts RENAME TO pieces; ALTER TABLE pieces RENAME TO parts; COMMIT",
		"ALTER TABLE parts ALTER weight TYPE TEXT, ALTER count SET DATA TYPE DOUBLE PRECISION USING id / 2 + 0.5",
		"BEGIN; ALTER TABLE parts ALTER made DROP DEFAULT, ALTER made TYPE TEXT; " +
			"ALTER TABLE parts ALTER id TYPE TEXT USING 'p' || id; ALTER TABLE parts ALTER count SET NOT NULL; COMMIT",
	} {
		w.exec(t, sql)
		w.agree(t, rows, catalog, attributes)
	}
	w.refuse(t, "ALTER TABLE parts DROP nothing", "ALTER TABLE parts RENAME nothing TO x",
		"ALTER TABLE parts RENAME TO events", "ALTER TABLE parts ALTER note SET NOT NULL",
		"ALTER TABLE parts ALTER label TYPE BIGINT USING label::bigint",
		"ALTER TABLE parts ALTER id TYPE TEXT USING 'p'",
		"INSERT INTO parts (id, count, sound) VALUES ('p9', 1, NULL)", "SELECT name FROM parts")
	w.exec(t, "DROP TABLE public.parts")
}

func (w twins) views(t *testing.T) {
	w.exec(t, `CREATE VIEW public.busy (name) AS SELECT host, jobs / 2 AS pairs, at::date AS day, 'x' AS mark,
		jobs * 1.5 AS more, jsonb_build_array(jobs) -> 0 AS doc FROM samples WHERE up`)
	w.exec(t, `BEGIN; CREATE VIEW totals AS SELECT name, sum(pairs), count(*), max(day) - min(day) AS days FROM busy
		GROUP BY 1 ORDER BY 1 DESC; CREATE VIEW clock AS SELECT now() AS at`)
	w.agree(t, "SELECT * FROM totals")
	w.exec(t, "COMMIT")
	w.agree(t, "SELECT * FROM totals",
		"SELECT name, pairs, day, mark, more::float8, doc::text FROM busy ORDER BY 1, 5",
		"SELECT at > now() - interval '1 ms' AS moves FROM clock",
		"SELECT table_name::text FROM information_schema.views WHERE table_schema = 'public' ORDER BY 1")
	w.refuse(t, "DROP VIEW busy", "DROP TABLE samples", "DROP TABLE busy", "DROP VIEW samples", "DROP VIEW nothing",
		"ALTER TABLE samples DROP jobs", "CREATE VIEW busy AS SELECT 1",
		"CREATE TABLE busy (n BIGINT)", "CREATE VIEW twice AS SELECT 1 AS a, 2 AS a")
	w.exec(t, "CREATE OR REPLACE VIEW clock AS SELECT now() AS at, 7 / 2 AS n")
	w.exec(t, "BEGIN; DROP VIEW clock; ROLLBACK")
	w.agree(t, "SELECT n FROM clock")
	w.exec(t, "DROP VIEW busy CASCADE; DROP VIEW IF EXISTS totals; DROP VIEW public.clock")
	w.refuse(t, "SELECT * FROM totals")
}

func TestShowCreate(t *testing.T) {
	t.Parallel()
	c := start(t).connect()
	c.exec("CREATE TABLE t (a TEXT, n BIGINT DEFAULT 1); ALTER TABLE t DROP a")
	c.expect("SHOW CREATE TABLE t", `CREATE TABLE "t" ("n" BIGINT DEFAULT 1)`)
	c.expect("SHOW CREATE TABLE public.t", `CREATE TABLE "t" ("n" BIGINT DEFAULT 1)`)
}
