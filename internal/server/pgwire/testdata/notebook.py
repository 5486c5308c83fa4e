"""What a notebook does, with the driver that the argument names: psycopg or psycopg2."""

import datetime
import decimal
import importlib
import io
import sys
import threading
import unittest
import uuid

driver = importlib.import_module(sys.argv[1])
THREE = sys.argv[1] == "psycopg"
SEEN = datetime.datetime(2006, 3, 15, 20, 20, 5, 1, datetime.timezone.utc)
ENDLESS = "SELECT count(*) FROM range(1000000000000000) t(i) WHERE i % 1000003 = 7"


def ask(conn, sql, params=None, **options):
    with conn.cursor(**options) as cursor:
        cursor.execute(sql, params)
        return cursor.fetchall() if cursor.description else cursor.rowcount


class Notebook(unittest.TestCase):
    def setUp(self):
        self.conn, self.other = driver.connect(""), driver.connect("")
        self.other.autocommit = True
        self.addCleanup(self.conn.close)
        self.addCleanup(self.other.close)
        ask(self.other, "DELETE FROM kinds")

    def formats(self):
        return [{}, {"binary": True}] if THREE else [{}]

    def test_a_first_session(self):
        ask(self.conn, "DROP TABLE IF EXISTS first")
        ask(self.conn, "CREATE TABLE first (n BIGINT, s TEXT)")
        self.conn.cursor().executemany("INSERT INTO first VALUES (%s, %s)", [(n, f"it's \\ {n}") for n in range(100)])
        self.assertEqual(ask(self.conn, "SELECT count(*), max(s) FROM first"), [(100, "it's \\ 99")])
        self.assertEqual(ask(self.other, "SELECT count(*) FROM pg_class WHERE relname = 'first'"), [(0,)])
        self.conn.commit()
        self.assertEqual(ask(self.other, "SELECT count(*), count(DISTINCT _seq) FROM first"), [(100, 1)])
        ask(self.conn, "DROP TABLE first")
        self.conn.rollback()
        self.assertEqual(ask(self.other, "SELECT count(*) FROM first"), [(100,)])

    def test_every_type_ten_times(self):
        row = (2**62, True, 0.1, "é\n", SEEN, {"a": [1]})
        ask(self.conn, "INSERT INTO kinds VALUES (%s, %s, %s, %s, %s, %s)", row[:5] + ('{"a": [1]}',))
        for options in self.formats() * 10:
            self.assertEqual(ask(self.conn, "SELECT * FROM kinds WHERE id = %s AND seen = %s AND yes = %s", (2**62, SEEN, True), **options), [row])

    def test_other_types(self):
        values = (
            decimal.Decimal("-12.50"), datetime.date(2006, 3, 15), datetime.timedelta(days=2, seconds=3), datetime.time(14, 20, 5), ["a b", None, '"'], [1, 2**40],
        )
        for options in self.formats():
            self.assertEqual(ask(self.conn, "SELECT %s, %s, %s, %s, %s::TEXT[], %s", values[:4] + (values[4], values[5]), **options), [values])
            self.assertEqual(ask(self.conn, "SELECT sum(i), avg(i) FROM range(5) t(i)", **options), [(10, 2.0)])
        self.assertEqual(bytes(ask(self.conn, "SELECT %s", (b"\x00\\\xffab",))[0][0]), b"\x00\\\xffab")
        if THREE:
            self.assertEqual(ask(self.conn, "SELECT %s", (uuid.UUID(int=7),)), [(uuid.UUID(int=7),)])

    def test_lists_and_reports(self):
        notices = []
        if THREE:
            self.conn.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        else:
            self.conn.notices = notices
        ask(self.conn, "SELECT set_config('hitherto.report', %s, false)", ("joint",))
        self.assertEqual(ask(self.conn, "SELECT value FROM activity WHERE mach_id = ANY(%s) ORDER BY 1", (["m1", "m2"],)), [("busy",), ("idle",)])
        self.assertRegex(notices[0], r"^(NOTICE: +)?Not final: 2 of 11 sources")
        self.assertEqual(ask(self.conn, "SELECT value FROM activity WHERE mach_id = ANY(%s)", ([],)), [])
        self.assertEqual(ask(self.conn, "SELECT * FROM recencyReport(%s)", ("SELECT count(*) FROM activity WHERE value <> '\\'",)), [(11,)])
        self.assertEqual(ask(self.conn, "SELECT source FROM recency_exceptional"), [("m2",)])

    def test_an_error_fails_the_transaction(self):
        ask(self.conn, "INSERT INTO kinds (id) VALUES (1)")
        self.assertEqual(self.conn.info.transaction_status, 2)
        self.assertRaises(driver.errors.UndefinedTable, ask, self.conn, "SELECT * FROM nothing")
        self.assertEqual(self.conn.info.transaction_status, 3)
        self.assertRaises(driver.errors.InFailedSqlTransaction, ask, self.conn, "SELECT 1")
        self.conn.commit()
        self.assertEqual(self.conn.info.transaction_status, 0)
        self.assertEqual(ask(self.conn, "SELECT * FROM kinds"), [])
        self.assertRaises(driver.errors.CheckViolation, ask, self.conn, "INSERT INTO activity VALUES (%s, %s, now())", ("m1", "asleep"))

    def test_a_named_cursor(self):
        with self.conn.cursor(name="paged") as cursor:
            cursor.execute("SELECT * FROM range(%s)", (3000,))
            self.assertEqual([len(cursor.fetchmany(1024)) for _ in range(4)], [1024, 1024, 952, 0])

    def test_copy(self):
        with self.conn.cursor() as cursor:
            if THREE:
                with cursor.copy("COPY kinds (id, note, seen) FROM STDIN") as copy:
                    copy.write_row((1, "a\tb\\", SEEN))
            else:
                cursor.copy_from(io.StringIO(f"1\ta\\tb\\\\\t{SEEN}\n"), "kinds", columns=("id", "note", "seen"))
        self.conn.commit()
        self.assertEqual(ask(self.other, "SELECT id, note, seen FROM kinds"), [(1, "a\tb\\", SEEN)])

    def test_cancel(self):
        ended = threading.Event()

        def keep_cancelling():
            while not ended.wait(0.05):
                self.other.cancel()

        canceller = threading.Thread(target=keep_cancelling)
        canceller.start()
        try:
            self.assertRaises(driver.errors.QueryCanceled, ask, self.other, ENDLESS)
        finally:
            ended.set()
            canceller.join()
        self.assertEqual(ask(self.other, "SELECT 1"), [(1,)])

    def test_version_and_settings(self):
        self.assertEqual(self.conn.info.server_version, 150000)
        ask(self.conn, "SET TimeZone = 'Asia/Kolkata'")
        for options in self.formats():
            [(seen,)] = ask(self.conn, "SELECT %s", (SEEN,), **options)
            self.assertEqual((seen, seen.utcoffset()), (SEEN, datetime.timedelta(hours=5, minutes=30)))


unittest.main(argv=sys.argv[:1])
