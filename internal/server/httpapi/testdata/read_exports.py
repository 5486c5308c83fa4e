"""Reads the files that export_formats_test.go has left in the working directory."""
import json, math, sys, uuid
from datetime import date, datetime, timezone
from decimal import Decimal

import pandas, polars, pyarrow as pa, pyarrow.parquet as pq

U, AT = uuid.UUID("f0e1d2c3-b4a5-4697-8879-6a5b4c3d2e1f"), datetime(2006, 3, 15, 14, 20, 5, 1, timezone.utc)
UTC = pa.timestamp("us", "UTC")
STORED = {
    "k": (pa.int64(), 1), "b": (pa.bool_(), True), "i": (pa.int64(), -2**63), "f": (pa.float64(), -math.inf),
    "s": (pa.string(), '=é\n"\0'), "t": (UTC, AT), "j": (pa.json_(), '{"a":[1]}'), "d": (pa.date32(), date(1, 1, 1)),
    "u": (pa.uuid(), U), "y": (pa.binary(), b"\0\xffA"), "n": (pa.decimal128(4, 2), Decimal("-1.50")),
    "w": (pa.decimal128(38, 9), Decimal("-12345678901234567890123456789.123456789")),
    "ls": (pa.list_(pa.string()), ["", None, "a"]), "ln": (pa.list_(pa.decimal128(20, 1)), [None, Decimal("-0.1")]),
    "lt": (pa.list_(UTC), [AT]), "lb": (pa.list_(pa.bool_()), []),
}
OTHERS = {
    "a": (pa.int64(), -3), "A_1": (pa.decimal128(38, 0), 10**30), "big": (pa.decimal128(20, 0), 2**64 - 1),
    "fl": (pa.float64(), 0.10000000149011612), "clock": (pa.timestamp("us"), AT.replace(tzinfo=None)),
    "span": (pa.string(), "1 day"), "st": (pa.json_(), '{"x":1}'), "fls": (pa.list_(pa.float64()), [0.5, None]),
    "deep": (pa.json_(), "[[1]]"), "nothing": (pa.string(), None),
}
READERS = {
    "arrow": (lambda path: pa.ipc.open_stream(path).read_all(), polars.read_ipc_stream),
    "parquet": (lambda path: pq.ParquetFile(path, arrow_extensions_enabled=True).read(), polars.read_parquet),
}


def check(path, read, read_polars, columns, nulls):
    table = read(path)
    table.validate(full=True)
    assert table.column_names == list(columns), table.column_names
    frame, other = table.to_pandas(), read_polars(path)
    for name, (kind, value) in columns.items():
        got = table[name]
        assert got.type == kind and got.to_pylist() == [value] + nulls, (path, name, got.type, got.to_pylist())
        if other[name].dtype == polars.Binary and kind != pa.binary():  # it has no UUID, nor Parquet's JSON
            value = value.bytes if kind == pa.uuid() else value.encode()
        assert other[name].to_list() == [value] + nulls, (path, name, other[name])
    assert len(frame) == 1 + len(nulls)
    return table


for ending, (read, read_polars) in READERS.items():
    check("others." + ending, read, read_polars, OTHERS, [])
    check("lookup." + ending, read, read_polars, STORED, [])
    stored = check("stored." + ending, read, read_polars, {k: v for k, v in STORED.items() if k != "k"}, [None])
    summary = json.loads(stored.schema.metadata[b"hitherto"])
    assert summary["snapshot"]["seq"] > 0 and summary["report"]["mode"] == "joint", summary
    assert read("none." + ending).shape == read_polars("none." + ending).shape == (0, len(STORED))

    n = 150_000
    want = {"i": list(range(n)), "s": [None if i % 7 == 0 else str(i) for i in range(n)],
            "b": [None if i % 5 == 0 else i % 3 == 0 for i in range(n)], "l": [[i, None] for i in range(n)]}
    assert read("many." + ending).to_pydict() == read_polars("many." + ending).to_dict(as_series=False) == want
    assert read("many." + ending).to_pandas()["i"].sum() == n * (n - 1) // 2

    for reader in read, read_polars:
        try:
            reader("broken." + ending)
        except Exception:
            continue
        sys.exit(f"{reader} took broken.{ending} for whole")
assert pandas.read_parquet("lookup.parquet")["t"][0] == AT
