import java.io.StringReader;
import java.math.BigDecimal;
import java.sql.*;
import java.time.*;
import java.util.*;
import org.postgresql.PGConnection;

/** What a program or a database tool does through JDBC. */
public class Client {
    static void expect(Object got, Object want) {
        if (!Objects.equals(got, want)) throw new AssertionError("got " + got + ", want " + want);
    }

    static Connection connect() throws SQLException {
        Map<String, String> env = System.getenv();
        return DriverManager.getConnection("jdbc:postgresql://127.0.0.1:" + env.get("PGPORT") + "/hitherto?sslmode=verify-full&sslrootcert=" + env.get("PGSSLROOTCERT"),
            "hitherto", env.get("PGPASSWORD"));
    }

    /** Returns some columns, with | between cells and ; between rows. */
    static String text(ResultSet rows, String... columns) throws SQLException {
        StringJoiner all = new StringJoiner(";");
        while (rows.next()) {
            StringJoiner row = new StringJoiner("|");
            for (String column : columns) row.add(rows.getString(column));
            all.add(row.toString());
        }
        return all.toString();
    }

    static String count(Connection c) throws SQLException {
        return text(c.createStatement().executeQuery("SELECT count(*) FROM kinds"), "count");
    }

    static String stateOf(Statement statement, String sql) {
        try {
            statement.execute(sql);
            return "no error";
        } catch (SQLException e) {
            return e.getSQLState();
        }
    }

    static void metadata(Connection c) throws SQLException {
        DatabaseMetaData meta = c.getMetaData();
        expect(meta.getDatabaseProductVersion(), "15.0");
        expect(c.isValid(10), true);
        expect(c.getSchema(), "public");
        expect(c.getTransactionIsolation(), Connection.TRANSACTION_READ_COMMITTED);
        expect(text(meta.getTables(c.getCatalog(), "public", "%", new String[] {"TABLE"}), "TABLE_NAME", "TABLE_TYPE"), "activity|TABLE;kinds|TABLE");
        expect(text(meta.getTables(null, null, "act%", null), "TABLE_NAME", "TABLE_TYPE"), "activity_pkey|INDEX;activity|TABLE");
        expect(text(meta.getColumns(null, "public", "kinds", "%"), "COLUMN_NAME", "TYPE_NAME", "ORDINAL_POSITION", "IS_NULLABLE"),
            "id|int8|1|NO;yes|bool|2|YES;x|float8|3|YES;note|text|4|YES;seen|timestamptz|5|YES;doc|json|6|YES");
        expect(text(meta.getPrimaryKeys(null, "public", "activity"), "COLUMN_NAME", "KEY_SEQ"), "mach_id|1");
        c.createStatement().execute("CREATE TABLE disks (\"Slot No\" BIGINT, host TEXT, PRIMARY KEY (host, \"Slot No\"))");
        expect(text(meta.getIndexInfo(null, "public", "disks", false, false), "INDEX_NAME", "NON_UNIQUE", "ORDINAL_POSITION", "COLUMN_NAME", "FILTER_CONDITION"),
            "disks_pkey|f|1|host|null;disks_pkey|f|2|Slot No|null");
        expect(text(meta.getIndexInfo(null, null, "kinds", true, true), "TABLE_SCHEM", "COLUMN_NAME"), "public|id");
        expect(text(meta.getImportedKeys(null, "public", "disks"), "FK_NAME"), "");
        expect(text(meta.getSchemas(null, "pub%"), "TABLE_SCHEM"), "public");
        expect(text(meta.getCatalogs(), "TABLE_CAT"), "hitherto");
    }

    /** The driver names a statement at its fifth run, and then turns to the binary format. */
    static void preparedTenTimes(Connection c) throws SQLException {
        OffsetDateTime seen = OffsetDateTime.parse("2006-03-15T20:20:05.000001Z");
        LocalDateTime local = LocalDateTime.parse("2006-03-16T01:50:05.000001"); // the driver gives the session this program's zone
        PreparedStatement insert = c.prepareStatement("INSERT INTO kinds VALUES (?, ?, ?, ?, ?, ?)");
        PreparedStatement select = c.prepareStatement("SELECT *, id::INT AS small, x::REAL AS single, sum(id) OVER () AS total, 1.25 AS exact, seen::DATE AS day, "
            + "seen::TIMESTAMP AS plain, seen::TIMESTAMP::TIME AS clock, [id, NULL] AS list FROM kinds WHERE id = ? AND seen >= ? AND seen::DATE = ?");
        for (int i = 0; i < 10; i++) {
            insert.setLong(1, i);
            insert.setBoolean(2, true);
            insert.setDouble(3, 0.1);
            insert.setString(4, "\u00e9'");
            if (i % 2 == 0) insert.setTimestamp(5, Timestamp.from(seen.toInstant()));
            else insert.setObject(5, seen);
            insert.setObject(6, "{\"a\": 1}", Types.OTHER);
            expect(insert.executeUpdate(), 1);

            select.setInt(1, i);
            select.setTimestamp(2, Timestamp.from(seen.toInstant()));
            select.setDate(3, java.sql.Date.valueOf("2006-03-16"));
            ResultSet r = select.executeQuery();
            expect(r.next(), true);
            expect(List.of(r.getObject("id"), r.getObject("yes"), r.getObject("x"), r.getObject("note"), r.getString("doc")), List.of((long) i, true, 0.1, "\u00e9'", "{\"a\":1}"));
            expect(List.of(r.getTimestamp("seen").toInstant(), r.getObject("seen", OffsetDateTime.class).toInstant()), List.of(seen.toInstant(), seen.toInstant()));
            expect(List.of(r.getObject("small"), r.getObject("single"), r.getObject("total"), r.getObject("exact")), List.of(i, 0.1f, new BigDecimal(i), new BigDecimal("1.25")));
            expect(List.of(r.getObject("day", LocalDate.class), r.getObject("plain", LocalDateTime.class), r.getObject("clock", LocalTime.class)),
                List.of(local.toLocalDate(), local, local.toLocalTime()));
            expect(Arrays.asList((Object[]) r.getArray("list").getArray()), Arrays.asList((long) i, null));
        }
        expect(select.unwrap(org.postgresql.PGStatement.class).isUseServerPrepare(), true);
        c.createStatement().execute("ALTER TABLE kinds ADD COLUMN extra TEXT");
        expect(text(select.executeQuery(), "id", "extra"), "9|null");
    }

    static void transactions(Connection c, Connection other) throws Exception {
        c.setAutoCommit(false);
        Statement paged = c.createStatement();
        paged.setFetchSize(1024);
        ResultSet rows = paged.executeQuery("SELECT * FROM range(3000)");
        long n = 0;
        for (; rows.next(); n++) expect(rows.getLong(1), n);
        expect(n, 3000L);

        expect(count(c), "10");
        other.createStatement().execute("INSERT INTO kinds (id) VALUES (10)");
        expect(count(c), "11");
        c.unwrap(PGConnection.class).getCopyAPI().copyIn("COPY kinds (id) FROM STDIN", new StringReader("11\n12\n"));
        expect(count(c) + " " + count(other), "13 11");
        c.rollback();
        expect(count(c), "11");
        expect(stateOf(paged, "SELECT nothing FROM kinds"), "42703");
        expect(stateOf(paged, "SELECT 1"), "25P02");
        c.rollback();

        PreparedStatement batch = c.prepareStatement("INSERT INTO kinds (id) VALUES (?)");
        for (int i = 100; i < 1100; i++) {
            batch.setInt(1, i);
            batch.addBatch();
        }
        batch.executeBatch();
        c.commit();
        expect(text(other.createStatement().executeQuery("SELECT count(*), count(DISTINCT _seq) AS uploads FROM kinds WHERE id >= 100"), "count", "uploads"), "1000|1");
        c.setAutoCommit(true);
    }

    static void reportsAndCancelling(Connection c) throws SQLException {
        Statement s = c.createStatement();
        expect(text(s.executeQuery("SELECT * FROM recencyReport($$SELECT value FROM activity WHERE mach_id = 'm1'$$)"), "value"), "idle");
        expect(s.getWarnings().getMessage(), "Not final: 1 of 11 sources could change this answer, as rows of activity can always be replaced.");
        expect(s.execute("-- ping"), false);
        s.setQueryTimeout(1);
        expect(stateOf(s, "SELECT count(*) FROM range(1000000000000000) t(i) WHERE i % 1000003 = 7"), "57014");
        expect(c.isValid(10), true);
    }

    public static void main(String[] arguments) throws Exception {
        try (Connection c = connect(); Connection other = connect()) {
            metadata(c);
            preparedTenTimes(c);
            transactions(c, other);
            reportsAndCancelling(c);
        }
        System.out.println("OK");
    }
}
