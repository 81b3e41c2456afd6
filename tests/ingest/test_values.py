"""What a cell means: times, amounts and ids."""

from datetime import UTC, date, datetime

import pytest

from touchline import InputError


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


def test_other_ids_with_a_point_are_text(read):
    ids = ["007.0", "1.00", "v2.0", "1.10", "123456789.1612345670", "9007199254740992.0"]
    content = "user_id,timestamp\n" + "".join(f"{id_},2026-03-14\n" for id_ in ids)
    rows, [(line, reason)] = read(content, source="conversions", pick="user_id")
    assert (rows, line, "too long" in reason) == ([(id_,) for id_ in ids[:-1]], 7, True)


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
