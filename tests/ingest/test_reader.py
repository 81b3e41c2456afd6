"""From a file, however it was saved, to rows and bad rows."""

import bz2
import gzip
import io
import json
import lzma
import zipfile
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
import pytest

from tests.support import lines
from touchline import InputError, sql
from touchline.ingest import reader
from touchline.settings import Layout
from touchline.tables import SOURCES

CLEAN = lines("""
    user_id,timestamp,channel,value
    007,2026-03-14 10:00:00,Café,1234.5
    18446744073709551619,2026-03-15 23:30:00,NA,
""")
ROWS = [
    ("007", datetime(2026, 3, 14, 10, tzinfo=UTC), "Café", 1234.5),
    ("18446744073709551619", datetime(2026, 3, 15, 23, 30, tzinfo=UTC), "NA", None),
]
FRAME = pd.DataFrame(ROWS, columns=["user_id", "timestamp", "channel", "value"])


def saved(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def zipped(buffer):
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("log.csv", CLEAN)


def workbook(buffer):
    with pd.ExcelWriter(buffer) as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="About")
        naive = FRAME.assign(timestamp=FRAME["timestamp"].dt.tz_localize(None))
        naive.to_excel(book, sheet_name="Log", startrow=2, index=False)


SAVED_AS = {
    "clean.csv": CLEAN,
    "tabs.tsv": CLEAN.replace(",", "\t").replace("\n", "\r\n"),
    "german.csv": CLEAN.replace(",", ";").replace("1234.5", "1.234,50 €"),
    "american.csv": CLEAN.replace("1234.5", '"$1,234.50"'),
    "headers.csv": CLEAN.replace("user_id,timestamp", " User ID ,TIME_STAMP"),
    "titled.csv": "Export, March\n\n" + CLEAN + ",,,\n\nTotal,,,1234.5\n",
    "trailing.csv": CLEAN.replace("5\n", "5,,\n"),
    "spaces.csv": CLEAN.replace(",", " , "),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf16.csv": CLEAN.encode("utf-16"),
    "windows.csv": CLEAN.encode("cp1252"),
    "log.csv.gz": gzip.compress(CLEAN.encode()),
    "log.csv.bz2": bz2.compress(CLEAN.encode()),
    "log.csv.xz": lzma.compress(CLEAN.encode()),
    "log.csv.zst": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "log.zip": saved(zipped),
    "log.jsonl": FRAME.to_json(orient="records", lines=True, date_format="iso").replace(
        '"18446744073709551619"', "18446744073709551619"
    ),
    "log[1].parquet": saved(FRAME.to_parquet),
    "log.xlsx": saved(workbook),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_rows(read, name):
    assert read(SAVED_AS[name], name) == (ROWS, [])


def test_gbk(read):
    rows, _ = read(CLEAN.replace("Café", "微信搜索").encode("gbk"))
    assert rows[0][2] == "微信搜索"


def test_bad_rows_have_their_true_line_and_reason(read):
    content = lines("""
        A title

        user_id,timestamp,channel,conversion,value,note
        u,2026-03-14,a,yes,1,"two
        lines"

        ,2026-03-14,a,no,,
        u,yesterday,a,no,,
        u,0,a,no,,
        u,2026-03-14,,no,,
        u,2026-03-14,a,maybe,,
        u,2026-03-14,a,1,inf,
        u,2026-03-14
        u,2026-03-14,"a,no,,
        u,2026-03-14,a,no,,
    """)
    rows, bad = read(content)
    assert len(rows) == 1
    expected = [
        (7, "user_id is empty"),
        (8, 'timestamp "yesterday" is not a time'),
        (9, 'timestamp "0" is not a time'),
        (10, "channel is empty"),
        (11, 'conversion "maybe" is not'),
        (12, "is not a number"),
        (13, "has 2 fields where the header has 6"),
        (14, "quote on line 14"),
        (15, "quote on line 14"),
    ]
    assert [line for line, _ in bad] == [line for line, _ in expected]
    assert all(words in reason for (_, words), (_, reason) in zip(expected, bad, strict=True))


def test_bad_json_lines(read):
    good = json.dumps({"user_id": 1, "timestamp": 1773496800, "channel": "a"})
    rows, bad = read(f'{good}\n\n{{"user_id": \n[1]\n{{"user_id": 2}}\n', "log.jsonl")
    assert (len(rows), [line for line, _ in bad]) == (1, [3, 4, 5])


def test_missing_and_doubled_columns_are_named(read):
    with pytest.raises(InputError, match=r"no column for user_id.*It has: customer.*--column"):
        read(CLEAN.replace("user_id", "customer"))
    with pytest.raises(InputError, match="no column 'revenu'"):
        read(CLEAN.replace("value", "revenue"), columns={"value": "revenu"})
    with pytest.raises(InputError, match="more than one column could be channel"):
        read(CLEAN.replace("value", "channel"))


def test_a_float_id_that_lost_digits_is_refused(read):
    frame = FRAME.assign(user_id=[12.0, 1.8e19])
    rows, bad = read(saved(frame.to_parquet), "log.parquet")
    assert (rows[0][0], [line for line, _ in bad]) == ("12", [2])


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl", "log.parquet", "log.xlsx"])
def test_whole_numbers_stay_themselves_when_pandas_saves_them_beside_a_blank(read, name):
    frame = FRAME.assign(user_id=[11.0, 8.5e14], campaign=[300, None], timestamp="2026-03-14")
    save = {
        "log.csv": frame.to_csv,
        "log.jsonl": lambda file: frame.to_json(file, orient="records", lines=True),
        "log.parquet": frame.to_parquet,
        "log.xlsx": frame.to_excel,
    }
    rows, bad = read(saved(save[name]), name, pick="user_id::VARCHAR, campaign")
    assert (rows, bad) == ([("11", "300"), ("850000000000000", None)], [])


@pytest.mark.parametrize(
    "name", ["log.csv.gz", "log[1].parquet", "log.xlsx", "log.zip", "log.csv.xz"]
)
def test_a_file_cut_short_gives_no_rows(read, name):
    with pytest.raises(InputError, match="cut short"):
        read(SAVED_AS[name][:-20], name)


@pytest.mark.parametrize(
    "content", ["", "\n", "user_id,timestamp,channel", "user_id,timestamp,channel\n"]
)
def test_a_file_without_rows(read, content):
    assert read(content) == ([], [])


@pytest.mark.parametrize("closed", ["", '27" monitor'])
def test_a_stray_quote_in_an_unused_column_loses_no_row_silently(read, closed):
    notes = ["", '"gift', "", closed]
    content = "user_id,timestamp,note\n" + "".join(f"u,2026-03-14,{note}\n" for note in notes)
    rows, bad = read(content, source="conversions", pick="user_id")
    assert (len(rows), [line for line, _ in bad]) == (1, [3, 4, 5])


def test_a_title_may_hold_another_delimiter(read):
    content = "user_id;timestamp;Name, Vorname\nu;2026-03-14;A, B\n"
    assert read(content, source="conversions", pick="user_id") == ([("u",)], [])


def test_a_file_that_is_read_in_pieces_gives_the_same_rows_and_lines(tmp_path, monkeypatch):
    rows = [f"{n},2026-03-14 09:{n % 60:02}:00,c{n % 3},{n % 7}" for n in range(3000)]
    for n in range(5, 3000, 97):
        odd = [
            "x,y",
            f'{n},2026-03-14,"two\nlines",1',
            f"{n},never,c,1",
            "",
            f"{n},2026-03-14,c,1,,",
        ]
        rows[n] = odd[n % 5]
    rows[2500] = "007,14 Mar 2026 09:00,c,$5"  # so that no column can stay narrowed
    (path := tmp_path / "log.csv").write_text("\n".join(["user_id,timestamp,channel,value", *rows]))

    def read_whole():
        with sql.connect() as db:
            reading = reader.read(db, path, SOURCES["touchpoints"], Layout())
            return sql.arrow(db, f"FROM {reading.rows} ORDER BY _line"), reading.bad

    whole = read_whole()
    monkeypatch.setattr("touchline.ingest.delimited.BLOCK_BYTES", 4096)
    monkeypatch.setattr("touchline.ingest.narrowing.PIECE_SHARE", 0)
    assert read_whole() == whole
    assert (len(whole[0]), len(whole[1])) == (2975, 19)
