"""A spreadsheet's totals are not rows."""

import pytest

from tests.support import lines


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
