import bz2
import gzip
import io
import json
import lzma
import zipfile
from datetime import UTC, date, datetime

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


@pytest.fixture
def read(tmp_path):
    def read(content, name="log[1].csv", source="touchpoints", pick=None, **layout):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with sql.connect() as db:
            reading = reader.read(db, path, SOURCES[source], Layout(**layout))
            columns = pick or "user_id::VARCHAR, timestamp, channel, value"
            rows = db.execute(f"SELECT {columns} FROM {reading.rows} ORDER BY _line").fetchall()
            return rows, [(bad["line"], bad["reason"]) for bad in reading.bad.to_pylist()]

    return read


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


def times(read, *texts, **layout):
    content = "user_id\ttimestamp\n" + "".join(f"u\t{text}\n" for text in texts)
    return read(content, source="conversions", pick="timestamp", **layout)


@pytest.mark.parametrize("beside", [[], ["20 Mar 2026"]], ids=["alone", "mixed"])
@pytest.mark.parametrize(
    "text",
    [
        "2026-03-14 15:00:00",
        "2026-03-14T14:00:00Z",
        "2026-03-14 09:00:00 -05:00",
        "2026-03-14T19:30:00.000+0530",
        "2026-03-14 14:00:00 UTC",
        "2026/3/14 15:00",
        "14.03.2026 15:00",
        "3/14/26 3:00 PM",
        "Mar 14, 2026 3:00:00 PM",
        "1773496800",
        "1773496800000",
        "1773496800000000",
        "46095.625",
        "20260314150000",
    ],
)
def test_times(read, text, beside):
    rows, bad = times(read, text, *beside, timezone="Europe/Berlin")
    assert (rows[0], bad) == ((datetime(2026, 3, 14, 14, tzinfo=UTC),), [])


def test_day_and_month_are_never_guessed(read):
    with pytest.raises(InputError, match=r"line 2.*'2/10/2025'.*date_format"):
        times(read, "2/10/2025")
    with pytest.raises(InputError, match=r"day first on line 2.*month first on line 3"):
        times(read, "13/10/2025", "10/13/2025")
    assert times(read, "2/10/2025", "13/10/2025")[0][0][0].date() == date(2025, 10, 2)
    assert times(read, "2/10/2025", date_format="%m/%d/%Y")[0][0][0].date() == date(2025, 2, 10)


def test_a_separator_that_could_be_either_is_never_guessed(read):
    content = "user_id;timestamp;value\nu;2026-03-14;1.234\n"
    with pytest.raises(InputError, match=r"line 2.*'1.234'.*decimal"):
        read(content, source="conversions")
    assert read(content, source="conversions", pick="value", decimal=",")[0] == [(1234,)]
    assert read(content + "u;2026-03-14;0.5\n", source="conversions", pick="value")[0][0] == (
        1.234,
    )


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


def test_other_ids_with_a_point_are_text(read):
    ids = ["007.0", "1.00", "v2.0", "1.10", "123456789.1612345670", "9007199254740992.0"]
    content = "user_id,timestamp\n" + "".join(f"{id_},2026-03-14\n" for id_ in ids)
    rows, [(line, reason)] = read(content, source="conversions", pick="user_id")
    assert (rows, line, "too long" in reason) == ([(id_,) for id_ in ids[:-1]], 7, True)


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


def test_missing_and_doubled_columns_are_named(read):
    with pytest.raises(InputError, match=r"no column for user_id.*It has: customer.*--column"):
        read(CLEAN.replace("user_id", "customer"))
    with pytest.raises(InputError, match="no column 'revenu'"):
        read(CLEAN.replace("value", "revenue"), columns={"value": "revenu"})
    with pytest.raises(InputError, match="more than one column could be channel"):
        read(CLEAN.replace("value", "channel"))


def test_select_sees_numbers_in_arithmetic_and_text_in_names(read):
    content = "Day,Campaign ID,Cost Micros\n20260314,007,2500000\n20260314,8,oops\n20260315,9,0\n"
    select = {
        "date": "strptime(day, '%Y%m%d')::date",
        "channel": "'search'",
        "campaign": "'c' || campaign_id",
        "cost": "cost_micros / 1e6",
    }
    rows, bad = read(content, source="spend", pick="date, campaign, cost", select=select)
    assert rows == [(date(2026, 3, 14), "c007", 2.5), (date(2026, 3, 15), "c9", 0)]
    assert bad == [(3, "the expression for cost fails on it")]
    with pytest.raises(InputError, match=r"expression 'costs / 2'.*It has: Day"):
        read(content, source="spend", select=select | {"cost": "costs / 2"})


@pytest.mark.parametrize("closed", ["", '27" monitor'])
def test_a_stray_quote_in_an_unused_column_loses_no_row_silently(read, closed):
    notes = ["", '"gift', "", closed]
    content = "user_id,timestamp,note\n" + "".join(f"u,2026-03-14,{note}\n" for note in notes)
    rows, bad = read(content, source="conversions", pick="user_id")
    assert (len(rows), [line for line, _ in bad]) == (1, [3, 4, 5])


def test_a_title_may_hold_another_delimiter(read):
    content = "user_id;timestamp;Name, Vorname\nu;2026-03-14;A, B\n"
    assert read(content, source="conversions", pick="user_id") == ([("u",)], [])


def test_totals_are_skipped_and_a_campaign_called_total_is_not(read):
    content = lines("""
        campaign,date,channel,cost
        Total Gym,2026-03-14,a,10
        Total Gym,soon,a,20
        Total: Account,2026-03-14,a,30
        Total,,,30
    """)
    rows, bad = read(content, source="spend", pick="cost")
    assert (rows, [line for line, _ in bad]) == ([(10,)], [3])


@pytest.mark.parametrize(
    ("label", "cost", "kept", "doubted"),
    [
        ("search,Subtotal", 50, False, False),
        ("search,Total (all campaigns)", 50.01, False, False),
        ("search,Total", 57, False, False),
        ("Search Total,", 50, False, False),
        ("Gesamtergebnis,", 57, False, False),
        ("search,Total", 45, False, True),
        ("search,Total Gym", 50, True, False),
        ("TV Total,", 50, True, False),
    ],
)
def test_a_subtotal_is_neither_spend_nor_a_way_to_lose_some(read, label, cost, kept, doubted):
    parts = ["search,a,20", "search,b,30", f"{label},{cost}", "email,a,7"]
    content = "date,channel,campaign,cost\n" + "".join(f"2026-03-14,{part}\n" for part in parts)
    rows, bad = read(content, source="spend", pick="cost")
    assert rows == [(20,), (30,), *[(cost,)] * kept, (7,)]
    assert ["named like a total" in reason for _, reason in bad] == [True] * doubted


@pytest.mark.parametrize(("second", "doubted"), [(9, [4, 6]), (4, [4])])
def test_rows_with_no_campaign_are_doubted_if_they_are_sums(read, second, doubted):
    parts = ["search,a,20", "search,b,30", "search,,50", "email,a,9", f"email,,{second}", "tv,,9"]
    content = "date,channel,campaign,cost\n" + "".join(f"2026-03-14,{part}\n" for part in parts)
    rows, bad = read(content, source="spend", pick="cost")
    assert [line for line, reason in bad if "subtotals" in reason] == doubted
    assert len(rows) == len(parts) - len(doubted)
    dropped = read(content, source="spend", pick="cost", where="campaign <> '' OR channel = 'tv'")
    assert dropped == ([(20,), (30,), (9,), (9,)], [])
    rows, bad = read(
        content, source="spend", select={"campaign": "coalesce(campaign, 'rest')"}, pick="cost"
    )
    assert (len(rows), bad) == (len(parts), [])


@pytest.mark.parametrize(
    ("unnamed", "doubted"), [((0.36, 0.35, 0.34), 3), ((0.35, 0.35, 7), 2), ((0.35, 5, 7), 0)]
)
def test_subtotals_are_known_by_most_days_and_despite_rounding(read, unnamed, doubted):
    content = "date,channel,campaign,cost\n" + "".join(
        f"2026-03-0{day},search,{part}\n"
        for day, cost in enumerate(unnamed, 1)
        for part in ("a,0.12", "b,0.23", f",{cost}")
    )
    rows, bad = read(content, source="spend", pick="cost")
    assert (len(rows), len(bad)) == (9 - doubted, doubted)


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("1.23457E+15,2026-03-14,5,", "too long to have kept its digits"),
        ("u,1.77236E+12,5,", "too long to have kept its digits"),
        ("u,2026-03-14,1,200", "comma that may be within a number"),
    ],
)
def test_a_cell_that_saving_has_damaged_is_a_bad_row(read, row, reason):
    content = f"user_id,timestamp,value,\na+b,2026-03-14T10:00:00+01:00,7,a note\n{row}\n"
    rows, [(line, given)] = read(content, source="conversions", pick="value")
    assert (rows, line, reason in given) == ([(7,)], 3, True)


def test_placeholders_are_not_ids(read):
    ids = ["N/A", "(not set)", "o1", "1.23457E+15"]
    content = "user_id,timestamp,conversion_id\n" + "".join(f"u,2026-03-14,{id_}\n" for id_ in ids)
    rows, bad = read(content + "NULL,2026-03-14,o2\n", source="conversions", pick="conversion_id")
    assert (rows, [line for line, _ in bad]) == ([(None,), (None,), ("o1",)], [5, 6])


@pytest.mark.parametrize("cost", ["Kosten", "Kosten * 1"])
def test_select_reads_amounts_as_the_file_writes_them(read, cost):
    content = "date;channel;Kosten\n2026-03-14;a;1.234\n2026-03-14;a;250\n"
    rows, _ = read(content, source="spend", pick="cost", decimal=",", select={"cost": cost})
    assert rows == [(1234,), (250,)]


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("status <> 'cancelled'", "13"),
        ("status = ''", "1"),
        ("status IS NOT NULL", "23"),
        ("coalesce(empty, '') <> 'x' AND user_id <> 'test' AND value > 9", "23"),
    ],
)
def test_where_means_what_it_says_on_blank_cells(read, where, kept):
    content = lines("""
        user_id,timestamp,value,status,empty
        1,2026-03-14,9,,
        2,2026-03-14,10,cancelled,
        3,2026-03-14,100,paid,
    """)
    rows, bad = read(content, source="conversions", pick="user_id::VARCHAR", where=where)
    assert ("".join(row[0] for row in rows), bad) == (kept, [])


@pytest.mark.parametrize("title", ["Revenue", "Value (EUR)", "Total Price", "purchase_revenue"])
def test_revenue_under_another_name_is_not_taken_for_zero(read, title):
    with pytest.raises(InputError, match="looks like one"):
        read(f"user_id,timestamp,{title}\nu,2026-03-14,$5\n", source="conversions")


def test_a_column_of_words_is_not_taken_for_revenue(read):
    content = "user_id,timestamp,Sales Rep\nu,2026-03-14,Team 5\n"
    assert read(content, source="conversions", pick="value") == ([(None,)], [])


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
