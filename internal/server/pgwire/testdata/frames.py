"""What SQLAlchemy, pandas and polars do, on each of the two psycopg drivers."""

import datetime
import os
import unittest

import pandas
import polars
import sqlalchemy
from pandas.testing import assert_frame_equal

UTC = datetime.timezone.utc
SEEN = datetime.datetime(2006, 3, 15, 20, 20, 5, 1, UTC)
KINDS = [(2**62 + 1, True, 0.1, "é'\\%\n", SEEN), (2**62 + 2, None, None, None, None)]


def described(columns):
    return [(c["name"], c["type"].compile(sqlalchemy.dialects.postgresql.dialect()), c["nullable"]) for c in columns]


class Cases:
    @classmethod
    def setUpClass(cls):
        cls.engine = sqlalchemy.create_engine(f"postgresql+{cls.driver}://")
        cls.addClassCleanup(cls.engine.dispose)
        with cls.engine.begin() as conn:
            conn.exec_driver_sql("DELETE FROM kinds")
            conn.exec_driver_sql("INSERT INTO kinds (id, yes, x, note, seen) VALUES (%s, %s, %s, %s, %s)", KINDS)

    def drop_afterwards(self, table):
        def drop():
            with self.engine.begin() as conn:
                conn.exec_driver_sql(f"DROP TABLE IF EXISTS {table}")

        self.addCleanup(drop)

    def test_reflect(self):
        metadata = sqlalchemy.MetaData()
        metadata.reflect(self.engine, views=True)
        self.assertEqual(sorted(metadata.tables), ["activity", "idle", "kinds"])
        activity, idle, kinds = (metadata.tables[name] for name in sorted(metadata.tables))
        self.assertEqual(described(vars(c) for c in kinds.columns), [
            ("id", "BIGINT", False), ("yes", "BOOLEAN", True), ("x", "DOUBLE PRECISION", True), ("note", "TEXT", True),
            ("seen", "TIMESTAMP WITH TIME ZONE", True), ("doc", "JSON", True),
        ])
        self.assertEqual((activity.primary_key.name, activity.primary_key.columns.keys()), ("activity_pkey", ["mach_id"]))
        self.assertEqual(activity.comment, "owned table; source: mach_id; time: event_time")
        with self.engine.connect() as conn:
            self.assertEqual(conn.scalars(sqlalchemy.select(activity.c.mach_id).where(activity.c.value == "idle").order_by("mach_id")).all(), ["m1", "m3"])
            self.assertEqual(conn.scalar(sqlalchemy.select(idle.c.machines)), 2)

    def test_inspector(self):
        inspector = sqlalchemy.inspect(self.engine)
        self.assertEqual(inspector.default_schema_name, "public")
        self.assertEqual(inspector.get_schema_names(), ["hitherto", "information_schema", "public"])
        self.assertEqual(sorted(inspector.get_table_names()), ["activity", "kinds"])
        self.assertIn("sources", inspector.get_table_names("hitherto"))
        self.assertEqual([inspector.has_table(name) for name in ("kinds", "idle", "sources", "nothing")], [True, True, False, False])
        self.assertEqual(inspector.get_view_names(), ["idle"])
        self.assertEqual(inspector.get_view_definition("idle"), "SELECT count(*) AS machines FROM activity WHERE value = 'idle'")
        self.assertEqual(described(inspector.get_columns("idle")), [("machines", "BIGINT", True)])
        self.assertEqual(inspector.get_check_constraints("activity"), [{"name": "activity_check1", "sqltext": "\"value\" IN ('busy', 'idle')", "comment": None}])
        # The index of a primary key is not among a table's indexes, and there are no others.
        for listing in inspector.get_indexes, inspector.get_unique_constraints, inspector.get_foreign_keys:
            self.assertEqual(listing("activity"), [])
        for listing in inspector.get_sequence_names, inspector.get_materialized_view_names, inspector.get_temp_table_names, inspector.get_enums, inspector.get_domains:
            self.assertEqual(listing(), [])
        self.assertRaises(sqlalchemy.exc.NoSuchTableError, inspector.get_columns, "nothing")

    def test_a_table_comes_back_as_it_was_made(self):
        self.drop_afterwards("disks")
        sqlalchemy.Table(
            "disks", sqlalchemy.MetaData(),
            sqlalchemy.Column("Slot No", sqlalchemy.BigInteger), sqlalchemy.Column("host", sqlalchemy.Text), sqlalchemy.Column("used", sqlalchemy.Double, nullable=False),
            sqlalchemy.PrimaryKeyConstraint("host", "Slot No"), sqlalchemy.CheckConstraint("used >= 0"),
        ).create(self.engine, checkfirst=True)
        inspector = sqlalchemy.inspect(self.engine)
        self.assertEqual(described(inspector.get_columns("disks")), [("Slot No", "BIGINT", False), ("host", "TEXT", False), ("used", "DOUBLE PRECISION", False)])
        self.assertEqual(inspector.get_pk_constraint("disks")["constrained_columns"], ["host", "Slot No"])
        self.assertEqual([check["sqltext"] for check in inspector.get_check_constraints("disks")], ['"used" >= 0'])

    def test_pandas_reads(self):
        table = pandas.read_sql("kinds", self.engine).drop(columns="doc").sort_values("id")
        self.assertEqual([tuple(None if pandas.isna(cell) else cell for cell in row) for row in table.itertuples(index=False)], KINDS)
        query = "SELECT value, count(*) / 2 AS pairs FROM activity WHERE event_time < %(end)s AND mach_id LIKE 'm%%' GROUP BY 1 ORDER BY 1"
        end = SEEN + datetime.timedelta(minutes=10)
        assert_frame_equal(pandas.read_sql(query, self.engine, params={"end": end}), pandas.DataFrame({"value": ["busy", "idle"], "pairs": [4, 0]}))

    def test_pandas_replaces(self):
        self.drop_afterwards("frame")
        frame = pandas.DataFrame({
            "n": [1, -(2**63), 2**63 - 1], "x": [63988350421.25, None, -1e-300], "Some Text": ["é'\\%", "", None], "yes": [True, False, True],
            "naive": pandas.to_datetime(["2006-03-15 14:20:05.000001", None, "1969-12-31 23:59:59.500000"]),
            "aware": pandas.to_datetime([None, "2006-03-15 14:20:05", "2006-07-15 00:00:00"]).tz_localize("America/Chicago"),
        })
        frame[["n"]].head(2).to_sql("frame", self.engine, if_exists="replace")
        frame.to_sql("frame", self.engine, if_exists="replace")
        # Every stored time is an instant, so a naive one is read in the session's zone.
        want = frame.assign(naive=frame.naive.dt.tz_localize(UTC), aware=frame.aware.dt.tz_convert(UTC)).rename_axis("index")
        assert_frame_equal(pandas.read_sql("frame", self.engine, index_col="index").sort_index(), want, check_exact=True)

    def test_polars(self):
        query = "SELECT id, yes, x, note, seen FROM kinds ORDER BY id"
        types = [polars.Int64, polars.Boolean, polars.Float64, polars.String, polars.Datetime("us", "UTC")]
        with self.engine.connect() as conn:
            frames = [polars.read_database(query, connection) for connection in (conn, conn.connection.driver_connection)]
        frames.append(polars.read_database_uri(query, f"postgresql://hitherto@127.0.0.1:{os.environ['PGPORT']}/hitherto", engine="adbc"))
        for frame in frames:
            self.assertEqual((frame.dtypes, frame.rows()), (types, KINDS))


class Psycopg2(Cases, unittest.TestCase):
    driver = "psycopg2"


class Psycopg3(Cases, unittest.TestCase):
    driver = "psycopg"


unittest.main()
