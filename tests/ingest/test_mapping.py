"""Which columns and rows are read: titles, `select` and `where`."""

from datetime import date

import pytest

from tests.support import lines
from touchline import InputError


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
