"""Reads a table into pandas, and prints the time that it took and some totals. See arrow.go."""
import io, json, sys, time, urllib.request

import pandas, psycopg, pyarrow

SQL = "SELECT * FROM readings"


def by_arrow(server):
    request = urllib.request.Request(f"http://{server}/v1/query", json.dumps({"sql": SQL}).encode(),
                                     {"Accept": "application/vnd.apache.arrow.stream"})
    with urllib.request.urlopen(request) as reply:
        return pyarrow.ipc.open_stream(reply).read_pandas()


def by_psycopg(url):
    # In pieces, or the rows would take gigabytes as Python's objects. Binary is the quicker of its formats.
    with psycopg.connect(url) as conn:
        cursor, pieces = conn.execute(SQL, binary=True), []
        while rows := cursor.fetchmany(100_000):
            pieces.append(pandas.DataFrame(rows, columns=[c.name for c in cursor.description]))
        return pandas.concat(pieces, ignore_index=True)


def by_copy(url):
    text = io.BytesIO()
    with psycopg.connect(url) as conn, conn.cursor().copy(f"COPY ({SQL}) TO STDOUT (FORMAT csv, HEADER)") as copy:
        for data in copy:
            text.write(data)
    text.seek(0)
    return pandas.read_csv(text, engine="pyarrow", true_values=["t"], false_values=["f"])


began = time.perf_counter()
frame = {"arrow": by_arrow, "psycopg": by_psycopg, "copy": by_copy}[sys.argv[1]](sys.argv[2])
print(f"{time.perf_counter() - began:.6f}s", len(frame), frame["host"].nunique(), int(frame["seen"].max().timestamp()),
      frame["bytes"].sum(), int(frame["load"].sum() * 64), frame["up"].sum())
